#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>

#include "treadle/array.h"
#include "treadle/distributed.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::optim {

// Update rules. Below, `g` is the gradient, and quoted names are the keys of a rule's state. Each
// state starts at zero.

/// Gradient descent. With momentum it follows "v" = momentum * v + (1 - dampening) * g.
struct Sgd {
  double momentum = 0;
  /// This much of the parameter is added to `g`.
  double weight_decay = 0;
  double dampening = 0;
  /// Follows `g + momentum * v`. Needs momentum, and no dampening.
  bool nesterov = false;
};

/// Follows `g / (sqrt(v) + eps)`, where "v" is a moving average of `g^2` that decays by `alpha`.
struct RmsProp {
  double alpha = 0.99;
  double eps = 1e-8;
  /// If given, it follows "m" = momentum * m + that direction.
  std::optional<double> momentum = std::nullopt;
  /// Takes `v - u^2` for `v`, where "u" is the moving average of `g`.
  bool centered = false;
};

/// Follows `g / (sqrt(v) + eps)`, where "v" is the sum of all `g^2`.
struct Adagrad {
  double eps = 1e-8;
};

/// Follows `g * sqrt((u + eps) / (v + eps))`, where "v" is a moving average of `g^2`, and "u" one
/// of the squares of the earlier directions.
struct AdaDelta {
  double rho = 0.9;
  double eps = 1e-6;
};

/// Follows `m / (sqrt(v) + eps)`, where "m" and "v" are moving averages of `g` and `g^2`.
struct Adam {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// Makes up for the averages' start at zero. PyTorch always does.
  bool bias_correction = false;
  /// The parameter also loses this share times the learning rate, which makes the rule AdamW.
  double weight_decay = 0;
  /// Divides by "v_max", the largest "v" so far, in place of "v".
  bool amsgrad = false;
};

/// Follows `m / (v + eps)`, with Adam's "m" and with "v" = max(beta2 * v, |g|).
struct Adamax {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
};

/// Follows the sign of `beta1 * m + (1 - beta1) * g`; then "m" averages `g` with `beta2`.
struct Lion {
  double beta1 = 0.9;
  double beta2 = 0.99;
  /// As in `Adam`.
  double weight_decay = 0;
};

/// Divides `g` by the root of a moving average of `g^2`: "exp_avg_sq" for a vector, and only its
/// means over the last two axes, "exp_avg_sq_row" and "exp_avg_sq_col", for anything larger.
struct Adafactor {
  /// Added to `g^2`.
  double eps = 1e-30;
  /// The least factor that `scale_parameter` applies.
  double least_scale = 1e-3;
  /// The most that a direction's root mean square may be.
  double clip_threshold = 1;
  /// The newest `g^2` gets the share `step^decay_rate`.
  double decay_rate = -0.8;
  /// If given, the changes pass through the moving average "exp_avg".
  std::optional<double> beta1 = std::nullopt;
  /// As in `Adam`.
  double weight_decay = 0;
  /// Multiplies the learning rate by the parameter's root mean square.
  bool scale_parameter = true;
  /// Replaces the learning rate by `min(0.01, 1 / sqrt(step))`.
  bool relative_step = true;
  /// Replaces that 0.01 by `1e-6 * step`.
  bool warmup_init = false;
};

/// Follows the moving average "v" of `g`, with its singular values moved close to one if it has two
/// or more axes; those after the first count as one. If the last axis is the shorter of the last
/// two, the learning rate grows by the root of their ratio.
struct Muon {
  double momentum = 0.95;
  /// As in `Sgd`.
  double weight_decay = 0.01;
  bool nesterov = true;
  int newton_schulz_steps = 5;
};

using Rule = std::variant<Sgd, RmsProp, Adagrad, AdaDelta, Adam, Adamax, Lion, Adafactor, Muon>;
/// What a rule remembers about one parameter.
using State = std::map<std::string, Array>;

struct Updated {
  Array parameter;
  State state;
};

/// Throws if an option is out of its range.
void validate(const Rule& rule);
State initial_state(const Rule& rule, const Array& parameter);
/// One update; `step` is 1 for the first. Half precision is computed in float32, and the state
/// stays in float32. The parameter keeps its dtype, promoted with that of the gradient.
Updated update(const Rule& rule, const Array& parameter, const Array& gradient, State state,
               Operand learning_rate, Operand step);
/// Adafactor's estimate of `1 / sqrt(v)`, from the means of the rows and of the columns of `v`.
Array factored_rsqrt(const Array& row_means, const Array& column_means);

// Gradient clipping.

struct Clipped {
  Arrays gradients;
  /// The norm before clipping, in at least float32.
  Array norm;
};
struct ClipOptions {
  /// Each rank gives its own shard of the gradients.
  distributed::Group group = {};
  /// Added to the norm.
  double eps = 1e-6;
  /// If given, this is taken for the norm.
  std::optional<double> norm = std::nullopt;
};
/// Scales all gradients by one factor, at most 1, so that their joint 2-norm is within `max_norm`.
Clipped clip_grad_norm(const Arrays& gradients, double max_norm, const ClipOptions& options = {});

// Schedules.

/// Maps the number of updates made so far to a value, such as a learning rate. The schedules below
/// give float32, or float64 for a float64 step.
using Schedule = std::function<Array(const Array& step)>;

/// `initial * rate^step`.
Schedule exponential_decay(double initial, double rate);
/// `initial`, multiplied by `rate` after every `interval` steps.
Schedule step_decay(double initial, double rate, double interval);
/// Half a cosine wave from `initial` to `end`, which it reaches after `steps` and then keeps.
Schedule cosine_decay(double initial, double steps, double end = 0);
/// A straight line from `initial` to `end`, which it reaches after `steps` and then keeps.
Schedule linear_schedule(double initial, double end, double steps);
/// Goes on to the next schedule at each boundary; that one counts its steps from there.
Schedule join_schedules(std::vector<Schedule> schedules, std::vector<Index> boundaries);

}  // namespace treadle::optim
TREADLE_PUBLIC_END
