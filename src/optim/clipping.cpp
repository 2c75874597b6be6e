#include "base/error.h"
#include "nn/precision.h"
#include "treadle/linalg.h"
#include "treadle/ops.h"
#include "treadle/optim.h"

namespace treadle::optim {
namespace {

Array joint_norm(const Arrays& gradients, const distributed::Group& group) {
  Arrays norms{Array(0.0)};
  for (const Array& gradient : gradients) norms.push_back(linalg::norm(nn::widen(gradient)));
  const Array own = linalg::norm(stack(norms));
  return group.size() > 1 ? linalg::norm(distributed::all_gather(expand_dims(own, 0), group)) : own;
}

}  // namespace

Clipped clip_grad_norm(const Arrays& gradients, double max_norm, const ClipOptions& options) {
  require(max_norm >= 0, "clip_grad_norm", "max_norm must not be negative, got {}", max_norm);
  const Array norm = options.norm ? Array(*options.norm) : joint_norm(gradients, options.group);
  const Array divisor = norm + options.eps;
  const Array scale = where(divisor <= max_norm, 1, max_norm / divisor);

  Clipped clipped{{}, norm};
  clipped.gradients.reserve(gradients.size());
  for (const Array& gradient : gradients) {
    clipped.gradients.push_back(nn::round_to(gradient * scale, gradient.dtype()));
  }
  return clipped;
}

}  // namespace treadle::optim
