#include "treadle/nn/dropout.h"
#include "base/error.h"
#include "nn/precision.h"
#include "treadle/ops.h"
#include "treadle/random.h"

namespace treadle::nn {
namespace {

Array drop(const Array& x, double p, const Shape& mask_shape) {
  require(0 <= p && p < 1, "dropout", "the probability must be in [0, 1), got {}", p);
  if (p == 0) return x;
  const Array kept = random::bernoulli(1 - p, mask_shape);
  return narrow(where(kept, widen(x) * (1 / (1 - p)), 0), x);
}

}  // namespace

Array dropout(const Array& x, double p) { return drop(x, p, x.shape()); }

Array channel_dropout(const Array& x, double p, int spatial_axes) {
  const int batch_axes = x.ndim() - 1 - spatial_axes;
  require(spatial_axes >= 0 && (batch_axes == 0 || batch_axes == 1), "dropout",
          "needs {} spatial axes and then the channels, with or without a batch axis, got shape {}",
          spatial_axes, x.shape());
  Shape mask_shape = x.shape();
  for (int axis = batch_axes; axis < x.ndim() - 1; ++axis) mask_shape[axis] = 1;
  return drop(x, p, mask_shape);
}

}  // namespace treadle::nn
