#include "treadle/optim/variants.h"

#include <cmath>

#include "base/error.h"
#include "nn/precision.h"
#include "treadle/ops.h"

namespace treadle::optim {
namespace {

Array& entry(State& state, const char* key, const Array& parameter) {
  const auto found = state.find(key);
  require(found != state.end() && found->second.shape() == parameter.shape(), "optimizer",
          "the state lacks '{}' of shape {}", key, parameter.shape());
  return found->second;
}

/// Replaces the entry by `kept` of it plus `added`, in at least float32.
Array accumulate(State& state, const char* key, double kept, const Array& added) {
  Array& stored = entry(state, key, added);
  return stored = kept * nn::widen(stored) + added;
}

}  // namespace

Updated amsgrad_update(const Adam& rule, const Array& parameter, const Array& gradient, State state,
                       Operand learning_rate, Operand step) {
  state = update(rule, parameter, gradient, std::move(state), learning_rate, step).state;
  Array& largest = entry(state, "v_max", parameter);
  largest = maximum(largest, state.at("v"));
  const auto unbiased = [&](const Array& average, double decay) {
    const Array value = nn::widen(average);
    if (!rule.bias_correction) return Array(value);
    return value / -expm1(astype(step.to_array(), value.dtype()) * std::log(decay));
  };
  Array direction =
      unbiased(state.at("m"), rule.beta1) / (sqrt(unbiased(largest, rule.beta2)) + rule.eps);
  if (rule.weight_decay != 0) direction = direction + rule.weight_decay * nn::widen(parameter);
  return {nn::narrow(parameter - learning_rate * direction, parameter), std::move(state)};
}

Updated rmsprop_update(const MomentumRmsProp& rule, const Array& parameter, const Array& gradient,
                       State state, Operand learning_rate) {
  require(gradient.shape() == parameter.shape(), "optimizer",
          "a gradient must have the shape of its parameter, got {} for {}", gradient.shape(),
          parameter.shape());
  const Array g = nn::widen(gradient);
  Array spread = accumulate(state, "v", rule.alpha, (1 - rule.alpha) * square(g));
  if (rule.centered) {  // Rounding can take the difference below zero.
    spread = maximum(spread - square(accumulate(state, "u", rule.alpha, (1 - rule.alpha) * g)), 0);
  }
  const Array direction = accumulate(state, "m", rule.momentum, g / (sqrt(spread) + rule.eps));
  return {nn::narrow(parameter - learning_rate * direction, parameter), std::move(state)};
}

Arrays limit_norm(Arrays gradients, double max_norm, std::optional<double> norm) {
  require(max_norm >= 0, "limit_norm", "max_norm must not be negative, got {}", max_norm);
  for (Array& gradient : gradients) gradient = nn::widen(gradient);
  const Array size = norm ? Array(*norm) : clip_grad_norm(gradients, max_norm).norm;
  const Array scale = where(size <= max_norm, 1, max_norm / size);
  for (Array& gradient : gradients) gradient = gradient * scale;
  return gradients;
}

}  // namespace treadle::optim
