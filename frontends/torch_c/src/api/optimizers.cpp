// The ato_ functions: PyTorch's optimizers, made of the engine's update rules.

#include <algorithm>
#include <cfloat>

#include "api/boundary.h"
#include "dispatch.h"
#include "graph.h"
#include "mutation.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/layout.h"
#include "treadle/optim.h"

using namespace treadle;
using namespace treadle::torch;

namespace {

double not_negative(const char* name, double value) {
  require(value >= 0, "{} must not be negative, got {}", name, value);
  return value;
}

// For Adam, the momentum is `beta1`. Without any, there is no Nesterov's method and no buffer.
optim::Rule with_momentum(optim::Rule rule, double momentum) {
  if (auto* adam = std::get_if<optim::Adam>(&rule)) {
    adam->beta1 = momentum;
  } else if (auto* sgd = std::get_if<optim::Sgd>(&rule)) {
    sgd->momentum = momentum;
    sgd->nesterov = sgd->nesterov && momentum > 0;
  } else if (momentum > 0) {
    std::get<optim::RmsProp>(rule).momentum = momentum;
  }
  return rule;
}

class Optimizer {
 public:
  Optimizer(const optim::Rule& rule, double momentum, double learning_rate, double weight_decay)
      : rule_(rule),
        learning_rate_(not_negative("the learning rate", learning_rate)),
        weight_decay_(not_negative("the weight decay", weight_decay)) {
    optim::validate(rule);
    set_momentum(momentum);
  }

  void set_learning_rate(double rate) { learning_rate_ = rate; }
  void set_momentum(double momentum) {
    optim::validate(with_momentum(rule_, not_negative("the momentum", momentum)));
    momentum_ = momentum;
  }

  void add(const Tensors& parameters) {
    require(std::ranges::all_of(parameters, is_leaf), "only a leaf can be optimized");
    for (const Tensor& parameter : parameters) entries_.push_back({.parameter = parameter});
  }

  void zero_grad() const {
    const GradMode mode(false);
    for (const Entry& entry : entries_) {
      const Tensor& grad = entry.parameter.body().grad;
      if (!grad.is_defined()) continue;
      const DeviceScope scope(grad.device());
      grad.body().edge = {};
      grad.body().collects_grad = false;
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

 private:
  struct Entry {
    Tensor parameter;
    optim::State state = {};
    Index steps = 0;
    bool has_velocity = false;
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

  // Gives the next parameter, and advances the entry.
  Array follow_rule(Entry& entry, const Array& parameter, Array gradient) const {
    if (weight_decay_ != 0) gradient = gradient + weight_decay_ * parameter;
    optim::Rule rule = with_momentum(rule_, momentum_);
    // The velocity starts as the first gradient that meets a momentum, undamped.
    if (auto* sgd = std::get_if<optim::Sgd>(&rule); sgd != nullptr && !entry.has_velocity) {
      sgd->dampening = 0;
      entry.has_velocity = momentum_ > 0;
    }
    entry.state.merge(optim::initial_state(rule, parameter));
    optim::Updated updated = optim::update(rule, parameter, gradient, std::move(entry.state),
                                           learning_rate_, ++entry.steps);
    entry.state = std::move(updated.state);
    return updated.parameter;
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
    Arrays results{follow_rule(entry, turned(parameter.array(), order),
                               turned(parameter.body().grad.dense(), order))};
    results[0] = turned(results[0], inverse_permutation(order));
    for (auto& [key, value] : entry.state)
      results.push_back(value = turned(value, inverse_permutation(order)));
    eval(results);
    // libtorch's SGD alone writes through `data`.
    const bool is_sgd = std::holds_alternative<optim::Sgd>(rule_);
    overwrite(is_sgd ? unversioned(parameter) : parameter, Tensor(results[0]));
  }

  optim::Rule rule_;
  double momentum_ = 0;
  double learning_rate_;
  double weight_decay_;
  std::vector<Entry> entries_;
};

optimizer new_optimizer(const optim::Rule& rule, double momentum, double learning_rate,
                        double weight_decay) {
  return reinterpret_cast<optimizer>(new Optimizer(rule, momentum, learning_rate, weight_decay));
}

}  // namespace

optimizer ato_adam(double learning_rate, double beta1, double beta2, double weight_decay) {
  return guarded(__func__, [&] {
    require(beta1 < 1 && beta2 < 1, "the betas must be below 1, got {} and {}", beta1, beta2);
    const optim::Adam rule{.beta2 = beta2, .bias_correction = true};
    return new_optimizer(rule, beta1, learning_rate, weight_decay);
  });
}

optimizer ato_rmsprop(double learning_rate, double alpha, double eps, double weight_decay,
                      double momentum, int centered) {
  // The engine refuses an eps of zero, and this one is lost in any sum.
  const optim::RmsProp rule{
      .alpha = alpha, .eps = eps == 0 ? DBL_MIN : eps, .centered = centered != 0};
  return guarded(__func__,
                 [&] { return new_optimizer(rule, momentum, learning_rate, weight_decay); });
}

optimizer ato_sgd(double learning_rate, double momentum, double dampening, double weight_decay,
                  int nesterov) {
  const optim::Sgd rule{.momentum = momentum, .dampening = dampening, .nesterov = nesterov != 0};
  return guarded(__func__,
                 [&] { return new_optimizer(rule, momentum, learning_rate, weight_decay); });
}

void ato_add_parameters(optimizer o, tensor* tensors, int ntensors) {
  guarded(__func__, [&] { behind<Optimizer>(o).add(tensors_of(tensors, ntensors)); });
}

void ato_set_learning_rate(optimizer o, double learning_rate) {
  guarded(__func__, [&] { behind<Optimizer>(o).set_learning_rate(learning_rate); });
}

void ato_set_momentum(optimizer o, double momentum) {
  guarded(__func__, [&] { behind<Optimizer>(o).set_momentum(momentum); });
}

void ato_zero_grad(optimizer o) {
  guarded(__func__, [&] { behind<Optimizer>(o).zero_grad(); });
}
void ato_step(optimizer o) {
  guarded(__func__, [&] { behind<Optimizer>(o).step(); });
}
void ato_free(optimizer o) { delete reinterpret_cast<Optimizer*>(o); }
