#pragma once

// Relatives of the rules in treadle/optim.h. The arguments are those of `update`.

#include "treadle/optim.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::optim {

/// `rule`, which divides by "v_max", the largest "v" so far, in place of "v".
Updated amsgrad_update(const Adam& rule, const Array& parameter, const Array& gradient, State state,
                       Operand learning_rate, Operand step);

/// Follows "m" = momentum * m + g / (sqrt(v - u^2) + eps), where "v" and "u" are moving averages of
/// `g^2` and of `g` that decay by `alpha`. Unless it is `centered`, there is no "u".
struct MomentumRmsProp {
  double momentum = 0;
  double alpha = 0.99;
  double eps = 1e-8;
  bool centered = false;
};
Updated rmsprop_update(const MomentumRmsProp& rule, const Array& parameter, const Array& gradient,
                       State state, Operand learning_rate);

/// Each gradient times `max_norm / max(norm, max_norm)`, where `norm` is by default their joint
/// 2-norm. The results are at least float32.
Arrays limit_norm(Arrays gradients, double max_norm, std::optional<double> norm = {});

}  // namespace treadle::optim
TREADLE_PUBLIC_END
