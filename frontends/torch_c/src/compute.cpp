#include "compute.h"

#include <algorithm>
#include <unordered_map>

#include "saved.h"
#include "treadle/extension/pullback.h"

namespace treadle::torch {
namespace {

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

// The engine leaves out a gradient that is zero. PyTorch does not, and an optimizer can tell.
Array or_zeros(const OptionalArray& gradient, const Array& primal) {
  return gradient ? *gradient : broadcast_to(constant(0, primal.dtype()), primal.shape());
}

class FormulaGradNode final : public ValueGradNode {
 public:
  FormulaGradNode(std::vector<Edge> sources, Pullback pullback)
      : ValueGradNode(std::move(sources)), pullback_(std::move(pullback)) {}

  void note_origin(const Array& value, const Tensor& tensor, bool is_result) {
    origins_.push_back({value, tensor.body().storage, tensor.geometry(), is_result});
  }

  void shed_values() override {
    if (!pullback_ || std::ranges::none_of(origins_, &Origin::is_large)) return;
    if (std::optional<Pullback> lean = pullback_->without_values()) {
      pullback_ = std::move(lean);
      origins_.clear();
    }
  }

  void release() override {
    if (is_reusable) return;
    pullback_.reset();
    origins_.clear();
    saved.reset();
  }

  Tensors pull(const Tensors& gradients) override {
    if (!pullback_) {
      fail("a backward pass has already freed this graph; set keep_graph in all but the last one");
    }
    if (saved) saved->check();
    const Pullback pullback = with_rewritten_values(*pullback_);
    if (is_grad_enabled()) return pull_differentiably(pullback, gradients);
    Pullback::Cotangents seeds(pullback.outputs().size());
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].is_defined()) seeds[i] = gradients[i].array();
    }
    Tensors pulled;
    for (const OptionalArray& gradient : pullback(seeds))
      pulled.emplace_back(or_zeros(gradient, pullback.primals()[pulled.size()]));
    return pulled;
  }

 private:
  // Where an array of the pullback was read from, or is stored.
  struct Origin {
    Array value;
    std::weak_ptr<Storage> storage;
    Geometry window;
    bool is_result;

    // Whether holding it costs more than finding out if that is needed.
    bool is_large() const {
      constexpr std::size_t least_bytes = 64 << 10;
      const std::shared_ptr<Storage> whole = storage.lock();
      return (whole ? whole->value() : value).nbytes() >= least_bytes;
    }
  };

  // A write through `data` is no error, and PyTorch's derivative then reads the new values.
  Pullback with_rewritten_values(const Pullback& pullback) const {
    std::unordered_map<std::uintptr_t, Array> current;
    for (const Origin& origin : origins_) {
      const std::shared_ptr<Storage> storage = origin.storage.lock();
      if (saved && storage && saved->was_rewritten(*storage, origin.is_result))
        current.emplace(origin.value.id(), storage->read(origin.window, origin.value.dtype()));
    }
    if (current.empty()) return pullback;
    return pullback.replaced([&](const Array& value) {
      const auto found = current.find(value.id());
      return found == current.end() ? value : found->second;
    });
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
        pulled.push_back(or_zeros(gradient, primals[pulled.size()]));
      return pulled;
    });
  }

  std::optional<Pullback> pullback_;
  SmallVector<Origin, 3> origins_;
};

Operands operands_of(TensorList inputs) {
  Operands in;
  for (const Tensor& input : inputs)
    in.arrays.push_back(input.is_defined() ? OptionalArray(input.array()) : std::nullopt);
  return in;
}

bool wants_gradient(const Tensor& input) { return input.is_defined() && input.requires_grad(); }
bool joins_graph(TensorList inputs) {
  return is_grad_enabled() && std::ranges::any_of(inputs, wants_gradient);
}

// A copy may share its source's array, and a later write through `data` must reach only one.
Operands distinct_operands_of(TensorList inputs) {
  Operands in = operands_of(inputs);
  for (std::size_t i = 1; i < in.size(); ++i) {
    OptionalArray& array = in.arrays[i];
    for (std::size_t earlier = 0; array && earlier < i; ++earlier) {
      const bool is_shared = in.optional(earlier) && in[earlier].id() == array->id();
      if (is_shared && &inputs[earlier].storage() != &inputs[i].storage())
        array = stop_gradient(*array);
    }
  }
  return in;
}

Tensors record(TensorList inputs, FunctionRef<Arrays(const Operands&)> formula) {
  const Operands in = distinct_operands_of(inputs);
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
    if (inputs[i].is_defined()) step->note_origin(in[i], inputs[i], false);
  }
  RecordedOp::join(step);
  Tensors results;
  for (const Array& output : pullback.outputs()) {
    Tensor result(output);
    if (is_inexact(output.dtype())) {
      result.body().edge = {step, static_cast<int>(results.size())};
      step->note_origin(output, result, true);
    }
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

}  // namespace treadle::torch
