#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "nn/precision.h"
#include "treadle/linalg.h"
#include "treadle/ops.h"
#include "treadle/optim.h"

namespace treadle::optim {
namespace {

/// One update as a rule sees it: everything in the working precision.
class Context {
 public:
  Context(const Array& parameter, const Array& gradient, State& state, Operand learning_rate,
          Operand step)
      : working_dtype_(nn::wide(promote_types(parameter.dtype(), gradient.dtype()))),
        parameter_(working(parameter)),
        gradient_(working(gradient)),
        learning_rate_(learning_rate),
        step_(step),
        state_(&state) {}

  const Array& parameter() const { return parameter_; }
  const Array& gradient() const { return gradient_; }
  Array learning_rate() const { return working(learning_rate_); }
  Array step() const { return working(step_); }

  Array load(const char* key) const { return load(key, parameter_.shape()); }
  Array load(const char* key, const Shape& shape) const {
    const Array& value = stored(key);
    require(value.shape() == shape, "optimizer",
            "the state '{}' has shape {}, which does not belong to a parameter of shape {}", key,
            value.shape(), parameter_.shape());
    return working(value);
  }
  Array store(const char* key, Array value) { return stored(key) = std::move(value); }
  /// Whether the state was saved in float16, in which a small square is zero.
  bool is_float16(const char* key) const { return stored(key).dtype() == Dtype::float16; }
  /// Moves the average `key` towards `value`, keeping the share `decay` of it.
  Array average(const char* key, double decay, const Array& value) {
    return store(key, decay * load(key) + (1 - decay) * value);
  }

 private:
  Array working(Operand value) const {
    if (value.array() == nullptr) return Array(value.number(), working_dtype_);
    return astype(*value.array(), working_dtype_);
  }
  Array& stored(const char* key) const {
    const auto found = state_->find(key);
    require(found != state_->end(), "optimizer",
            "the state lacks '{}'; was it made by another optimizer?", key);
    return found->second;
  }

  Dtype working_dtype_;
  Array parameter_;
  Array gradient_;
  Operand learning_rate_;
  Operand step_;
  State* state_;
};

/// `x` plus `weight_decay` times the parameter.
Array with_decay(const Array& x, double weight_decay, const Context& context) {
  return weight_decay == 0 ? x : x + weight_decay * context.parameter();
}

Array root_mean_square(const Array& x) { return sqrt(mean(square(x))); }

/// `1 - decay^step`, without the cancellation of that form.
Array weight_so_far(double decay, const Array& step) { return -expm1(step * std::log(decay)); }

// Each `change` updates the state, and gives what the parameter loses.

Array change(const Sgd& rule, Context& context) {
  Array direction = with_decay(context.gradient(), rule.weight_decay, context);
  if (rule.momentum > 0) {
    const Array push = rule.dampening > 0 ? (1 - rule.dampening) * direction : direction;
    const Array velocity = context.store("v", rule.momentum * context.load("v") + push);
    direction = rule.nesterov ? direction + rule.momentum * velocity : velocity;
  }
  return context.learning_rate() * direction;
}

Array change(const RmsProp& rule, Context& context) {
  const Array& gradient = context.gradient();
  Array v = context.average("v", rule.alpha, square(gradient));
  if (rule.centered) {  // Rounding can take the difference below zero.
    v = maximum(v - square(context.average("u", rule.alpha, gradient)), 0);
  }
  const Array divisor = sqrt(v) + rule.eps;
  if (!rule.momentum) return context.learning_rate() * gradient / divisor;
  return context.learning_rate() *
         context.store("m", *rule.momentum * context.load("m") + gradient / divisor);
}

Array change(const Adagrad& rule, Context& context) {
  const Array v = context.store("v", context.load("v") + square(context.gradient()));
  return context.learning_rate() * context.gradient() / (sqrt(v) + rule.eps);
}

Array change(const AdaDelta& rule, Context& context) {
  const Array v = context.average("v", rule.rho, square(context.gradient()));
  const Array direction =
      context.gradient() * sqrt((context.load("u") + rule.eps) / (v + rule.eps));
  context.average("u", rule.rho, square(direction));
  return context.learning_rate() * direction;
}

Array change(const Adam& rule, Context& context) {
  if (context.is_float16("v")) {  // A step would divide "m" by `eps` alone.
    const Array v = context.load("v");
    context.store("v", where(v == 0, square(context.load("m")), v));
  }
  Array m = context.average("m", rule.beta1, context.gradient());
  Array v = context.average("v", rule.beta2, square(context.gradient()));
  if (rule.amsgrad) v = context.store("v_max", maximum(context.load("v_max"), v));
  if (rule.bias_correction) {
    const Array step = context.step();
    m = m * reciprocal(weight_so_far(rule.beta1, step));
    v = v * reciprocal(weight_so_far(rule.beta2, step));
  }
  return context.learning_rate() * with_decay(m / (sqrt(v) + rule.eps), rule.weight_decay, context);
}

Array change(const Adamax& rule, Context& context) {
  const Array m = context.average("m", rule.beta1, context.gradient());
  const Array v =
      context.store("v", maximum(rule.beta2 * context.load("v"), abs(context.gradient())));
  return context.learning_rate() * m / (v + rule.eps);
}

Array change(const Lion& rule, Context& context) {
  const Array blend = rule.beta1 * context.load("m") + (1 - rule.beta1) * context.gradient();
  context.average("m", rule.beta2, context.gradient());
  return context.learning_rate() * with_decay(sign(blend), rule.weight_decay, context);
}

Array adafactor_rate(const Adafactor& rule, const Context& context) {
  const Array step = context.step();
  Array rate = context.learning_rate();
  if (rule.relative_step) {
    rate = rule.warmup_init ? minimum(1e-6 * step, rsqrt(step)) : minimum(0.01, rsqrt(step));
  }
  if (!rule.scale_parameter) return rate;
  return rate * maximum(root_mean_square(context.parameter()), rule.least_scale);
}

Array change(const Adafactor& rule, Context& context) {
  const Array share = power(context.step(), rule.decay_rate);
  const auto track = [&](const char* key, const Array& value) {
    return context.store(key, (1 - share) * context.load(key, value.shape()) + share * value);
  };
  const Array squares = square(context.gradient()) + rule.eps;
  const Array scale = squares.ndim() < 2
                          ? rsqrt(track("exp_avg_sq", squares))
                          : factored_rsqrt(track("exp_avg_sq_row", mean(squares, -1)),
                                           track("exp_avg_sq_col", mean(squares, -2)));
  const Array direction = context.gradient() * scale;
  const Array excess = maximum(root_mean_square(direction) / rule.clip_threshold, 1);
  const Array rate = adafactor_rate(rule, context);
  Array result = direction * (rate / excess);
  if (rule.beta1) result = context.average("exp_avg", *rule.beta1, result);
  if (rule.weight_decay == 0) return result;
  return result + (rule.weight_decay * rate) * context.parameter();
}

/// Keeps the singular vectors of `matrix` and moves its singular values close to one, by Keller
/// Jordan's quintic Newton-Schulz iteration.
Array orthogonalize(const Array& matrix, int steps) {
  const bool tall = matrix.shape(0) > matrix.shape(1);  // The Gram matrix takes the short side.
  Array x = matrix / (linalg::norm(matrix) + 1e-7);
  if (tall) x = transpose(x);
  for (int i = 0; i < steps; ++i) {
    const Array gram = matmul(x, transpose(x));
    const Array polynomial = addmm(gram, gram, gram, /*alpha=*/2.0315, /*beta=*/-4.7750);
    x = addmm(x, polynomial, x, /*alpha=*/1, /*beta=*/3.4445);
  }
  return tall ? transpose(x) : x;
}

Array change(const Muon& rule, Context& context) {
  const Array gradient = with_decay(context.gradient(), rule.weight_decay, context);
  Array direction = context.average("v", rule.momentum, gradient);
  if (rule.nesterov) direction = rule.momentum * direction + (1 - rule.momentum) * gradient;
  if (direction.ndim() < 2 || direction.size() == 0) return context.learning_rate() * direction;
  const Array matrix = orthogonalize(flatten(direction, 1), rule.newton_schulz_steps);
  const double aspect =
      static_cast<double>(direction.shape(-2)) / static_cast<double>(direction.shape(-1));
  const Array rate = context.learning_rate() * std::sqrt(std::max(aspect, 1.0));
  return rate * reshape(matrix, direction.shape());
}

State adafactor_state(const Adafactor& rule, const Array& parameter) {
  const auto zeros_without_axis = [&](int axis) {
    Shape shape = parameter.shape();
    shape.erase_at(parameter.ndim() + axis);
    return zeros(shape, parameter.dtype());
  };
  State state;
  if (parameter.ndim() < 2) {
    state.emplace("exp_avg_sq", zeros_like(parameter));
  } else {
    state.emplace("exp_avg_sq_row", zeros_without_axis(-1));
    state.emplace("exp_avg_sq_col", zeros_without_axis(-2));
  }
  if (rule.beta1) state.emplace("exp_avg", zeros_like(parameter));
  return state;
}

template <class... Options>
bool is_one_of(const Rule& rule) {
  return (std::holds_alternative<Options>(rule) || ...);
}

}  // namespace

State initial_state(const Rule& rule, const Array& parameter) {
  const auto* sgd = std::get_if<Sgd>(&rule);
  const bool is_unused = sgd != nullptr && sgd->momentum == 0;
  const Array like = is_half(parameter.dtype()) && !is_unused ? nn::widen(parameter) : parameter;
  if (const auto* adafactor = std::get_if<Adafactor>(&rule))
    return adafactor_state(*adafactor, like);
  const auto* adam = std::get_if<Adam>(&rule);
  const auto* rms = std::get_if<RmsProp>(&rule);
  State state;
  const auto keep_if = [&](bool is_kept, const char* key) {
    if (is_kept) state.emplace(key, zeros_like(like));
  };
  keep_if(is_one_of<Adam, Adamax, Lion>(rule) || (rms != nullptr && rms->momentum), "m");
  keep_if(is_one_of<AdaDelta>(rule) || (rms != nullptr && rms->centered), "u");
  keep_if(!is_one_of<Lion>(rule), "v");
  keep_if(adam != nullptr && adam->amsgrad, "v_max");
  return state;
}

Updated update(const Rule& rule, const Array& parameter, const Array& gradient, State state,
               Operand learning_rate, Operand step) {
  validate(rule);
  require(gradient.shape() == parameter.shape(), "optimizer",
          "a gradient must have the shape of its parameter, got {} for {}", gradient.shape(),
          parameter.shape());
  Context context(parameter, gradient, state, learning_rate, step);
  const Array lost =
      std::visit([&](const auto& options) { return change(options, context); }, rule);
  const Dtype dtype = promote_types(parameter.dtype(), gradient.dtype());
  return {nn::round_to(context.parameter() - lost, dtype), std::move(state)};
}

Array factored_rsqrt(const Array& row_means, const Array& column_means) {
  const Array relative_rows = row_means / mean(row_means, -1, /*keepdims=*/true);
  return expand_dims(rsqrt(relative_rows), -1) * expand_dims(rsqrt(column_means), -2);
}

}  // namespace treadle::optim
