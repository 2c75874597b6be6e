#include <cmath>

#include "ops/reduce.h"
#include "treadle/linalg.h"

namespace treadle {
namespace {

// Of the sizes `x`, keeping the axes.
Array vector_norm(const Array& x, double ord, const Axes& axes) {
  if (std::isinf(ord)) return ord > 0 ? max(x, axes, true) : min(x, axes, true);
  if (ord == 0) return sum(astype(x != 0, x.dtype()), axes, true);
  if (ord == 1) return sum(x, axes, true);
  if (ord == 2) return sqrt(sum(square(x), axes, true));
  return power(sum(power(x, ord), axes, true), 1 / ord);
}

Array matrix_norm(const Array& x, double ord, const Axes& axes) {
  require(std::abs(ord) == 1 || std::isinf(ord), "norm",
          "a matrix's order must be 1, -1, inf or -inf, got {}", ord);
  const Array sums = sum(x, axes[std::isinf(ord) ? 1 : 0], true);
  return ord > 0 ? max(sums, axes, true) : min(sums, axes, true);
}

}  // namespace

Array linalg::norm(const Array& a, std::optional<double> ord, const AxisSet& axis_set,
                   bool keepdims, Stream s) {
  const StreamScope scope(s);
  const Axes axes = normalize_axes("norm", axis_set, a.ndim());
  require(!ord || axes.size() == 1 || axes.size() == 2, "norm",
          "an order needs one or two axes, got {}", axes);
  const Array sizes = abs(astype(a, to_inexact(a.dtype())));
  const Array x = widened(sizes);
  const Array result =
      ord && axes.size() == 2 ? matrix_norm(x, *ord, axes) : vector_norm(x, ord.value_or(2), axes);
  return reshape(astype(result, sizes.dtype()), reduced_shape(a.shape(), axes, keepdims));
}

}  // namespace treadle
