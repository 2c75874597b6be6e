#include "base/error.h"
#include "nn/precision.h"
#include "treadle/linalg.h"
#include "treadle/ops.h"
#include "treadle/optim.h"

namespace treadle::optim {

Clipped clip_grad_norm(const Arrays& gradients, double max_norm, const distributed::Group& group) {
  require(max_norm >= 0, "clip_grad_norm", "max_norm must not be negative, got {}", max_norm);
  Arrays norms{Array(0.0)};
  for (const Array& gradient : gradients) norms.push_back(linalg::norm(nn::widen(gradient)));
  Array norm = linalg::norm(stack(norms));
  if (group.size() > 1) norm = linalg::norm(distributed::all_gather(expand_dims(norm, 0), group));
  const Array scale = minimum(max_norm / (norm + 1e-6), 1);

  Clipped clipped{{}, norm};
  clipped.gradients.reserve(gradients.size());
  for (const Array& gradient : gradients) {
    clipped.gradients.push_back(nn::round_to(gradient * scale, gradient.dtype()));
  }
  return clipped;
}

}  // namespace treadle::optim
