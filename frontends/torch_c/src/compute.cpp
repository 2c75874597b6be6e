#include "compute.h"

#include <algorithm>

#include "graph.h"
#include "treadle/extension/pullback.h"

namespace treadle::torch {
namespace {

thread_local const Storage* overwritten = nullptr;
thread_local bool recording = false;

class Recording {
 public:
  Recording() : outer_(std::exchange(recording, true)) {}
  ~Recording() { recording = outer_; }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

 private:
  bool outer_;
};

// An array that a step holds, and the storage that had it at `version`.
struct Saved {
  Array value;
  std::shared_ptr<Storage> storage;
  std::uint64_t version;
  bool is_result;

  bool has_changed() const { return storage->version != version; }
};

class FormulaGradNode final : public GradNode {
 public:
  FormulaGradNode(std::vector<Edge> sources, Pullback pullback)
      : GradNode(std::move(sources)), pullback_(std::move(pullback)) {}

  void save(const Tensor& tensor, const Array& value, bool is_result) {
    if (&tensor.storage() == overwritten) return;
    saved_.push_back({value, tensor.body().storage, tensor.storage().version, is_result});
  }

  void follow(const Storage& from, const std::shared_ptr<Storage>& to) override {
    for (Saved& saved : saved_) {
      if (saved.is_result && saved.storage.get() == &from) {
        saved.storage = to;
        saved.version = to->version;
      }
    }
  }

  void release() override {
    pullback_.reset();
    saved_.clear();
  }

  Tensors pull(const Tensors& gradients) override {
    if (!pullback_) {
      fail("a backward pass has already freed this graph; set keep_graph in all but the last one");
    }
    Pullback::Cotangents seeds(pullback_->outputs().size());
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].is_defined()) seeds[i] = gradients[i].array();
    }
    const bool any_changed = std::ranges::any_of(saved_, &Saved::has_changed);
    const Pullback::Cotangents found =
        !is_grad_enabled() || any_changed ? (*pullback_)(seeds) : Pullback::Cotangents();
    if (any_changed) check_changes(found);
    if (is_grad_enabled()) return pull_differentiably(*pullback_, gradients);
    Tensors pulled;
    for (const OptionalArray& gradient : found)
      pulled.push_back(gradient ? Tensor(*gradient) : Tensor());
    return pulled;
  }

 private:
  // The arrays never change, so the gradient would still be right. The error is PyTorch's contract,
  // and is raised for what PyTorch too must have saved: a result counts only if the derivative
  // takes nothing from the arguments.
  void check_changes(const Pullback::Cotangents& found) const {
    Arrays lazy;
    for (const OptionalArray& gradient : found) {
      if (gradient) lazy.push_back(*gradient);
    }
    const bool reads_argument = std::ranges::any_of(
        saved_, [&](const Saved& saved) { return !saved.is_result && reads(lazy, saved.value); });
    for (const Saved& saved : saved_) {
      if (!saved.has_changed() || (saved.is_result && reads_argument)) continue;
      require(!reads(lazy, saved.value),
              "a {} tensor of sizes {} that the gradient needs has been modified by an in-place "
              "operation: it is at version {}, and was saved at version {}",
              saved.value.dtype(), saved.value.shape(), saved.storage->version, saved.version);
    }
  }

  Tensors pull_differentiably(const Pullback& pullback, const Tensors& gradients) const {
    const std::size_t count = inputs.size();
    Tensors arguments;
    for (std::size_t i = 0; i < count; ++i) {
      arguments.emplace_back(pullback.primals()[i]);
      arguments.back().body().edge = inputs[i];
    }
    arguments.insert(arguments.end(), gradients.begin(), gradients.end());
    return compute_all(arguments, [&](const Operands& in) {
      Arrays primals;
      for (std::size_t i = 0; i < count; ++i) primals.push_back(in[i]);
      Pullback::Cotangents seeds(in.arrays.begin() + count, in.arrays.end());
      seeds.resize(pullback.outputs().size());
      Arrays pulled;
      for (const OptionalArray& gradient : pullback.at(primals, seeds))
        pulled.push_back(gradient ? *gradient : zeros_like(primals[pulled.size()]));
      return pulled;
    });
  }

  std::optional<Pullback> pullback_;
  SmallVector<Saved, 3> saved_;
};

Operands operands_of(TensorList inputs) {
  Operands in;
  for (const Tensor& input : inputs)
    in.arrays.push_back(input.is_defined() ? OptionalArray(input.array()) : std::nullopt);
  return in;
}

bool wants_gradient(const Tensor& input) { return input.is_defined() && input.requires_grad(); }
bool joins_graph(TensorList inputs) {
  return std::ranges::any_of(inputs, wants_gradient) && is_grad_enabled();
}

Tensors record(TensorList inputs, FunctionRef<Arrays(const Operands&)> formula) {
  const Operands in = operands_of(inputs);
  Arrays primals;
  std::vector<Edge> sources;
  primals.reserve(inputs.size());
  sources.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!wants_gradient(inputs[i])) continue;
    primals.push_back(in[i]);
    sources.push_back(inputs[i].edge());
  }
  const auto on_tracers = [&](const Arrays& tracers) {
    const Recording scope;
    Operands traced = in;
    const Array* next = tracers.data();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (wants_gradient(inputs[i])) traced.arrays[i] = *next++;
    }
    return formula(traced);
  };
  const Pullback pullback(std::cref(on_tracers), primals);
  const auto step = std::make_shared<FormulaGradNode>(std::move(sources), pullback);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_defined()) step->save(inputs[i], in[i], false);
  }
  Tensors results;
  for (const Array& output : pullback.outputs()) {
    Tensor result(output);
    if (is_inexact(output.dtype())) result.body().edge = {step, static_cast<int>(results.size())};
    step->save(result, output, true);
    results.push_back(std::move(result));
  }
  return results;
}

}  // namespace

const Array& Operands::operator[](std::size_t i) const {
  const OptionalArray& array = arrays[i];
  if (!array) fail("a tensor that the op needs is undefined");
  return *array;
}

Arrays Operands::all(std::size_t first) const {
  Arrays found;
  for (std::size_t i = first; i < size(); ++i) found.push_back((*this)[i]);
  return found;
}

Tensor compute(TensorList inputs, Formula formula) {
  if (!joins_graph(inputs)) return Tensor(formula(operands_of(inputs)));
  return record(inputs, [&](const Operands& in) { return Arrays{formula(in)}; })[0];
}

Tensors compute_all(TensorList inputs, FormulaOf<Arrays> formula) {
  if (joins_graph(inputs)) return record(inputs, formula);
  Tensors results;
  for (Array& output : formula(operands_of(inputs))) results.emplace_back(std::move(output));
  return results;
}

bool is_recording() { return recording; }

Array with_gradient(const Array& y, const Arrays& arguments, std::shared_ptr<GradientRule> rule) {
  CustomRules rules;
  rules.vjp = [kept = std::move(rule)](const Arrays& in, const Arrays& gradients,
                                       const Arrays& out) {
    return (*kept)(gradients[0], in, out[0]);
  };
  return custom_function([&](const Arrays&) { return Arrays{y}; }, std::move(rules))(arguments)[0];
}

Array with_gradient(const Array& y, const Array& x,
                    Array (*rule)(const Array&, const Array&, const Array&)) {
  if (!recording) return y;
  return with_gradient(y, Arrays{x}, [rule](const Array& g, const Arrays& in, const Array& out) {
    return Arrays{rule(g, in[0], out)};
  });
}

Array pull_back(FunctionRef<Array(const Array&)> function, const Array& x, const Array& gradient) {
  const Recording scope;
  return vjp([&](const Arrays& in) { return Arrays{function(in[0])}; }, {x}, {gradient})
      .gradients[0];
}

Overwriting::Overwriting(const Tensor& target)
    : outer_(std::exchange(overwritten, &target.storage())) {}
Overwriting::~Overwriting() { overwritten = outer_; }

}  // namespace treadle::torch
