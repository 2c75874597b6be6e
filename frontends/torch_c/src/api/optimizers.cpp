// The ato_ functions: PyTorch's optimizers, made of the engine's update rules.

#include <algorithm>

#include "api/boundary.h"
#include "dispatch.h"
#include "graph.h"
#include "mutation.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/layout.h"
#include "treadle/optim/variants.h"

using namespace treadle;
using namespace treadle::torch;

namespace {

struct Settings {
  enum class Method : std::uint8_t { sgd, adam, rmsprop };
  Method method;
  double learning_rate;
  double weight_decay;
  double momentum;   // Adam's beta1.
  double decay = 0;  // Of the average of squares: Adam's beta2 and RMSProp's alpha.
  double eps = 1e-8;
  double dampening = 0;
  bool nesterov = false;
  bool centered = false;
};

void validate(const Settings& s) {
  using Named = std::pair<const char*, double>;
  for (const auto& [name, value] :
       {Named{"the learning rate", s.learning_rate}, Named{"the weight decay", s.weight_decay},
        Named{"the momentum", s.momentum}, Named{"the decay", s.decay}, Named{"eps", s.eps}}) {
    require(value >= 0, "{} must not be negative, got {}", name, value);
  }
  require(s.method != Settings::Method::adam || (s.momentum < 1 && s.decay < 1),
          "the betas must be below 1, got {} and {}", s.momentum, s.decay);
  require(!s.nesterov || (s.momentum > 0 && s.dampening == 0),
          "Nesterov's method needs momentum, and no dampening");
}

// Applies `rule`, and adds to `state` what that lacks.
Array follow(const optim::Rule& rule, const Array& parameter, const Array& gradient,
             optim::State& state, double rate, Index step) {
  state.merge(optim::initial_state(rule, parameter));
  optim::Updated updated = optim::update(rule, parameter, gradient, std::move(state), rate, step);
  state = std::move(updated.state);
  return updated.parameter;
}

Array follow_rmsprop(const Settings& s, const Array& parameter, const Array& gradient,
                     optim::State& state) {
  for (const char* key : {"m", "v"}) state.try_emplace(key, zeros_like(parameter));
  if (s.centered) state.try_emplace("u", zeros_like(parameter));
  optim::Updated updated =
      optim::rmsprop_update({s.momentum, s.decay, s.eps, s.centered}, parameter, gradient,
                            std::move(state), s.learning_rate);
  state = std::move(updated.state);
  return updated.parameter;
}

Array updated(const Settings& s, const Array& parameter, Array gradient, optim::State& state,
              Index step) {
  if (s.weight_decay != 0) gradient = gradient + s.weight_decay * parameter;
  if (s.method == Settings::Method::adam) {
    const optim::Adam rule{s.momentum, s.decay, s.eps, true};
    return follow(rule, parameter, gradient, state, s.learning_rate, step);
  }
  if (s.method == Settings::Method::rmsprop) return follow_rmsprop(s, parameter, gradient, state);
  // The velocity starts as the first gradient, undamped.
  const optim::Sgd rule{s.momentum, 0, state.contains("v") ? s.dampening : 0,
                        s.nesterov && s.momentum > 0};
  return follow(rule, parameter, gradient, state, s.learning_rate, step);
}

class Optimizer {
 public:
  explicit Optimizer(const Settings& given) : settings(given) { validate(given); }

  void add(const Tensors& parameters) {
    require(std::ranges::all_of(parameters, is_leaf), "only a leaf can be optimized");
    for (const Tensor& parameter : parameters) entries_.push_back({parameter, {}, 0});
  }

  void zero_grad() const {
    const GradMode mode(false);
    for (const Entry& entry : entries_) {
      const Tensor& grad = entry.parameter.body().grad;
      if (!grad.is_defined()) continue;
      const DeviceScope scope(grad.device());
      grad.body().edge = {};
      if (grad.body().extension) {
        const Value sparse(grad);
        call("zero_", {&sparse, 1});
        continue;
      }
      // One zero stands for them all.
      overwrite(grad, Tensor(broadcast_to(constant(0, grad.dtype()), grad.sizes())));
    }
  }

  void step() {
    const GradMode mode(false);
    for (const Entry& entry : entries_) check(entry);
    for (Entry& entry : entries_) {
      if (entry.parameter.body().grad.is_defined()) update(entry);
    }
  }

  Settings settings;

 private:
  struct Entry {
    Tensor parameter;
    optim::State state;
    Index steps;
  };

  static void check(const Entry& entry) {
    const Tensor& grad = entry.parameter.body().grad;
    if (!grad.is_defined()) return;
    const Shape& sizes = entry.parameter.sizes();
    const Shape& known = entry.state.empty() ? grad.sizes() : entry.state.begin()->second.shape();
    require(grad.sizes() == sizes && known == sizes,
            "a parameter has changed its sizes to {}, which its gradient or state does not have",
            sizes);
  }

  // One fused pass in the order of the parameter's memory, which the state takes on as well.
  void update(Entry& entry) const {
    const Tensor& parameter = entry.parameter;
    const DeviceScope scope(parameter.device());
    const Axes order = parameter.memory_order().value_or(Axes());
    const auto turned = [](const Array& x, const Axes& axes) {
      return axes.empty() ? x : transpose(x, axes);
    };
    for (auto& [key, value] : entry.state) value = turned(value, order);
    Arrays results{updated(settings, turned(parameter.array(), order),
                           turned(parameter.body().grad.dense(), order), entry.state,
                           ++entry.steps)};
    results[0] = turned(results[0], inverse_permutation(order));
    for (auto& [key, value] : entry.state)
      results.push_back(value = turned(value, inverse_permutation(order)));
    eval(results);
    overwrite(parameter, Tensor(results[0]));
  }

  std::vector<Entry> entries_;
};

optimizer new_optimizer(const char* symbol, const Settings& settings) {
  return guarded(symbol, [&] { return reinterpret_cast<optimizer>(new Optimizer(settings)); });
}

}  // namespace

optimizer ato_adam(double learning_rate, double beta1, double beta2, double weight_decay) {
  return new_optimizer(__func__,
                       {Settings::Method::adam, learning_rate, weight_decay, beta1, beta2});
}

optimizer ato_rmsprop(double learning_rate, double alpha, double eps, double weight_decay,
                      double momentum, int centered) {
  Settings settings{Settings::Method::rmsprop, learning_rate, weight_decay, momentum, alpha, eps};
  settings.centered = centered != 0;
  return new_optimizer(__func__, settings);
}

optimizer ato_sgd(double learning_rate, double momentum, double dampening, double weight_decay,
                  int nesterov) {
  Settings settings{Settings::Method::sgd, learning_rate, weight_decay, momentum};
  settings.dampening = dampening;
  settings.nesterov = nesterov != 0;
  return new_optimizer(__func__, settings);
}

void ato_add_parameters(optimizer o, tensor* tensors, int ntensors) {
  guarded(__func__, [&] { behind<Optimizer>(o).add(tensors_of(tensors, ntensors)); });
}

void ato_set_learning_rate(optimizer o, double learning_rate) {
  guarded(__func__, [&] { behind<Optimizer>(o).settings.learning_rate = learning_rate; });
}

void ato_set_momentum(optimizer o, double momentum) {
  guarded(__func__, [&] {
    Settings& settings = behind<Optimizer>(o).settings;
    Settings changed = settings;
    changed.momentum = momentum;
    changed.nesterov = false;
    validate(changed);
    settings.momentum = momentum;
  });
}

void ato_zero_grad(optimizer o) {
  guarded(__func__, [&] { behind<Optimizer>(o).zero_grad(); });
}
void ato_step(optimizer o) {
  guarded(__func__, [&] { behind<Optimizer>(o).step(); });
}
void ato_free(optimizer o) { delete reinterpret_cast<Optimizer*>(o); }
