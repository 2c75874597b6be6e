#include "graph.h"

#include <algorithm>
#include <unordered_map>

#include "compute.h"
#include "dispatch.h"
#include "mutation.h"

namespace treadle::torch {
namespace {

thread_local bool grad_enabled = true;
std::atomic<std::uint64_t> steps_made = 0;

Tensor sum_of(const Tensor& a, const Tensor& b) {
  require(a.sizes() == b.sizes(), "a gradient of sizes {} cannot be added to one of sizes {}",
          b.sizes(), a.sizes());
  if (!a.body().extension && !b.body().extension) return pointwise({a, b}, a.dtype(), treadle::add);
  // A dense term must come before a sparse one.
  const Value terms[] = {Value(a.body().extension ? b : a), Value(a.body().extension ? a : b)};
  return call("add", terms).to_tensor();
}

// A contiguous tensor on `device` that shares its storage with nothing.
Tensor own_copy(const Tensor& gradient, int device) {
  if (gradient.body().extension) {
    const Value source(gradient);
    return call("clone", {&source, 1}).to_tensor();
  }
  const DeviceScope scope(device);
  Tensor copy = compute({gradient}, [](const Array& x) { return x; });
  settle(copy);
  return copy;
}

class Leaf final : public GradNode {
 public:
  explicit Leaf(const Tensor& tensor) : GradNode({}), tensor_(tensor.weak()) {}
  bool is_leaf() const override { return true; }

  void require_no_history() const {
    const std::shared_ptr<TensorBody> leaf = tensor_.lock();
    require(!leaf || !leaf->collects_grad || !leaf->edge,
            "a leaf that requires grad was changed in place through a view, and is a leaf no more; "
            "turn grad off for such a write");
  }

  Tensors pull(const Tensors& gradients) override {
    const std::shared_ptr<TensorBody> leaf = tensor_.lock();
    if (!leaf || !leaf->collects_grad) return {};
    const Tensor& gradient = gradients[0];
    if (!leaf->grad.is_defined()) {
      leaf->grad = own_copy(gradient, leaf->storage->device);
    } else if (is_grad_enabled() || (leaf->grad.body().extension && !gradient.body().extension)) {
      leaf->grad = sum_of(leaf->grad, gradient);
      settle(leaf->grad);
    } else {
      overwrite(leaf->grad, sum_of(leaf->grad, gradient));
    }
    return {};
  }

 private:
  std::weak_ptr<TensorBody> tensor_;
};

// Takes the steps from the newest to the oldest, which is an order that respects every edge.
class Pass {
 public:
  Pass(const Tensors& roots, BackwardOptions options)
      : options_(options), mode_(options.create_graph) {
    for (const Tensor& root : roots) {
      require(root.requires_grad(), "the tensor does not require grad, and has no history");
      meet(root.edge());
    }
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      for (const Edge& input : steps_[i]->inputs) meet(input);
    }
    std::ranges::sort(steps_, [](const auto& a, const auto& b) { return a->number > b->number; });
    for (const Tensor& root : roots) {
      const DeviceScope scope(root.device());
      add(root.edge(), Tensor(broadcast_to(constant(1, root.dtype()), root.sizes())));
    }
  }

  void accumulate() {
    for (auto& [step, state] : states_) {
      state.is_target = step->is_leaf();
      if (const auto* leaf = dynamic_cast<const Leaf*>(step)) leaf->require_no_history();
    }
    run();
    for (const std::shared_ptr<GradNode>& step : steps_) {
      const Tensors& arrived = states_[step.get()].gradients;
      if (!step->is_leaf() || arrived.empty()) continue;
      const DeviceScope scope(step->device);
      step->pull(arrived);
    }
  }

  Tensors collect(const Tensors& inputs) {
    for (const Tensor& input : inputs) states_[input.edge().step.get()].is_target = true;
    run();
    Tensors found;
    for (const Tensor& input : inputs) {
      const Tensors& arrived = states_[input.edge().step.get()].gradients;
      const int output = input.edge().output;
      const bool is_used = output < std::ssize(arrived) && arrived[output].is_defined();
      found.push_back(is_used ? own_copy(arrived[output], input.device()) : Tensor());
    }
    return found;
  }

 private:
  struct State {
    Tensors gradients;
    bool is_target = false;
    bool leads_to_target = false;
  };

  void meet(const Edge& edge) {
    if (edge && states_.try_emplace(edge.step.get()).second) steps_.push_back(edge.step);
  }

  bool is_wanted(const Edge& edge) {
    if (!edge) return false;
    const State& state = states_[edge.step.get()];
    return state.is_target || state.leads_to_target;
  }

  const Tensor& add(const Edge& edge, const Tensor& gradient) {
    Tensors& sums = states_[edge.step.get()].gradients;
    if (std::ssize(sums) <= edge.output) sums.resize(edge.output + 1);
    Tensor& sum = sums[edge.output];
    return sum = sum.is_defined() ? sum_of(sum, gradient) : gradient;
  }

  void run() {
    for (std::size_t i = steps_.size(); i-- > 0;) {
      states_[steps_[i].get()].leads_to_target =
          std::ranges::any_of(steps_[i]->inputs, [&](const Edge& edge) { return is_wanted(edge); });
    }
    for (const std::shared_ptr<GradNode>& step : steps_) {
      State& state = states_[step.get()];
      if (!state.leads_to_target || state.gradients.empty()) continue;
      const DeviceScope scope(step->device);
      Tensors pulled = step->pull(state.gradients);
      // The sooner these are let go, the more of their memory the gradients can take over.
      if (!state.is_target) state.gradients.clear();
      if (!options_.keep_graph) step->release();
      for (std::size_t i = 0; i < pulled.size(); ++i) {
        const bool counts = pulled[i].is_defined() && is_wanted(step->inputs[i]);
        pulled[i] = counts ? add(step->inputs[i], pulled[i]) : Tensor();
      }
      settle(pulled);
    }
  }

  BackwardOptions options_;
  GradMode mode_;
  std::vector<std::shared_ptr<GradNode>> steps_;
  std::unordered_map<const GradNode*, State> states_;
};

}  // namespace

bool is_grad_enabled() { return grad_enabled; }
bool set_grad_enabled(bool enabled) { return std::exchange(grad_enabled, enabled); }

GradNode::GradNode(std::vector<Edge> sources) : inputs(std::move(sources)), number(++steps_made) {}

GradNode::~GradNode() {
  std::vector<Edge> doomed = std::move(inputs);
  while (!doomed.empty()) {
    const std::shared_ptr<GradNode> next = std::move(doomed.back().step);
    doomed.pop_back();
    if (next.use_count() != 1) continue;
    for (Edge& edge : next->inputs) doomed.push_back(std::move(edge));
  }
}

bool is_leaf(const Tensor& tensor) { return !tensor.edge() || tensor.edge().step->is_leaf(); }

const Edge& accumulator_of(const Tensor& tensor) {
  Edge& accumulator = tensor.body().accumulator;
  if (!accumulator) {
    const DeviceScope scope(tensor.device());
    accumulator = {std::make_shared<Leaf>(tensor)};
  }
  return accumulator;
}

void set_requires_grad(const Tensor& tensor, bool requires_grad) {
  if (requires_grad) {
    require(is_inexact(tensor.dtype()),
            "only floating and complex tensors can require grad, got {}", tensor.dtype());
    accumulator_of(tensor);
  }
  tensor.body().collects_grad = requires_grad;
}

void backward(const Tensor& root, BackwardOptions options) { Pass({root}, options).accumulate(); }

Tensors gradients(const Tensors& roots, const Tensors& inputs, BackwardOptions options) {
  return Pass(roots, options).collect(inputs);
}

}  // namespace treadle::torch
