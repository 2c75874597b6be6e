#pragma once

#include <cstdint>
#include <memory>
#include <variant>

#include "treadle/graph/tensor.h"

namespace treadle::graph::detail {
struct OptimizerState;
}  // namespace treadle::graph::detail

TREADLE_PUBLIC_BEGIN
namespace treadle::graph {

// The rules are PyTorch's. Each comment lists what `Tensor::optimizer_state` holds.

/// The momentum.
struct Sgd {
  double momentum = 0;
  bool nesterov = false;
};
/// The averages of the gradient and of its square, and with `amsgrad` the largest of the latter.
struct Adam {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool amsgrad = false;
};
/// Adam's. A weight loses the share `learning_rate * regularization_scale`, whatever the type of
/// regularization, and nothing is added to its gradient.
struct AdamW {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool amsgrad = false;
};
/// The momentum, the average of the gradient's square, and if it is `centered` of the gradient.
struct RmsProp {
  double momentum = 0;
  double alpha = 0.99;
  double epsilon = 1e-8;
  bool centered = false;
};
using UpdateRule = std::variant<Sgd, Adam, AdamW, RmsProp>;

enum class Clipping : std::uint8_t { by_value, by_norm, by_global_norm };
enum class Regularization : std::uint8_t { none, l1, l2 };

/// A gradient is clipped, then rescaled, then regularized, and then follows the rule.
struct OptimizerOptions {
  double learning_rate = 1e-3;
  bool clips = false;
  Clipping clipping = Clipping::by_value;
  double clip_min = -1;
  double clip_max = 1;
  double max_norm = 1;
  /// Unless it is zero, `by_global_norm` takes this for the norm of all gradients together.
  double global_norm = 0;
  double gradient_rescale = 1;
  Regularization regularization = Regularization::none;
  double regularization_scale = 0;
};

class Optimizer {
 public:
  /// `time_step` is the number of the first update.
  Optimizer(const UpdateRule& rule, const OptimizerOptions& options = {}, Index time_step = 1);

  const UpdateRule& rule() const;
  OptimizerOptions options() const;
  /// These two hold for the runs that are started from now on.
  void set_learning_rate(double learning_rate) const;
  void set_clips(bool clips) const;
  /// The number of the next update.
  Index time_step() const;

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::OptimizerState> state_;
};

}  // namespace treadle::graph
TREADLE_PUBLIC_END
