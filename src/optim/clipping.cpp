#include "base/error.h"
#include "nn/precision.h"
#include "treadle/ops.h"
#include "treadle/optim.h"

namespace treadle::optim {

Clipped clip_grad_norm(const Arrays& gradients, double max_norm, const distributed::Group& group) {
  require(max_norm >= 0, "clip_grad_norm", "max_norm must not be negative, got {}", max_norm);
  Array squares(0.0);
  Dtype dtype = Dtype::bool_;
  for (const Array& gradient : gradients) {
    const Array size = is_complex(gradient.dtype()) ? abs(gradient) : gradient;
    squares = squares + sum(square(nn::widen(size)));
    dtype = promote_types(dtype, size.dtype());
  }
  const Array norm = sqrt(distributed::all_sum(squares, group));
  const Array scale = minimum(max_norm / (norm + 1e-6), 1);

  Clipped clipped{{}, nn::round_to(norm, dtype)};
  clipped.gradients.reserve(gradients.size());
  for (const Array& gradient : gradients) {
    clipped.gradients.push_back(nn::round_to(gradient * scale, gradient.dtype()));
  }
  return clipped;
}

}  // namespace treadle::optim
