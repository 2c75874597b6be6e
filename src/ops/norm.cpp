#include <cmath>

#include "ops/linalg.h"
#include "ops/reduce.h"
#include "treadle/linalg.h"

namespace treadle::linalg {
namespace {

// These keep the axes that they reduce.

// The largest of the sizes `x` if `ord` is positive, which is zero for none; else the smallest.
Array extreme(const Array& x, double ord, const Axes& axes) {
  if (ord < 0) return min(x, axes, true);
  return x.size() == 0 ? sum(x, axes, true) : max(x, axes, true);
}

Array of_vectors(const Array& a, double ord, const Axes& axes) {
  const Array x = abs(a);
  if (std::isinf(ord)) return extreme(x, ord, axes);
  if (ord == 0) return sum(astype(x != 0, x.dtype()), axes, true);
  if (ord == 1) return sum(x, axes, true);
  if (ord == 2) return sqrt(sum(square(x), axes, true));
  return power(sum(power(x, ord), axes, true), 1 / ord);
}

// Along a last axis, in place of the two.
Array singular_values(const Array& a, const Axes& axes) {
  Axes order = other_axes(axes, a.ndim());
  order.append(axes.begin(), axes.end());
  return matrix_function("norm", MatrixFn::singular_values, transpose(a, order))[0];
}

Array of_matrices(const Array& a, double ord, const Axes& axes) {
  if (std::abs(ord) == 2) return extreme(singular_values(a, axes), ord, {-1});
  require(std::abs(ord) == 1 || std::isinf(ord), "norm",
          "a matrix's order must be 1, -1, 2, -2, inf or -inf, got {}", ord);
  return extreme(sum(abs(a), axes[std::isinf(ord) ? 1 : 0], true), ord, axes);
}

Array computed(const Array& a) { return astype(a, lane_dtype(to_inexact(a.dtype()))); }

Array finished(const Array& result, const Array& a, const Axes& axes, bool keepdims) {
  return reshape(is_half(a.dtype()) ? astype(result, a.dtype()) : result,
                 reduced_shape(a.shape(), axes, keepdims));
}

}  // namespace

Array norm(const Array& a, std::optional<double> ord, const AxisSet& axis_set, bool keepdims,
           Stream s) {
  const StreamScope scope(s);
  const Axes axes = normalize_axes("norm", axis_set, a.ndim());
  require(!ord || axes.size() == 1 || axes.size() == 2, "norm",
          "an order needs one or two axes, got {}", axes);
  const Array result = ord && axes.size() == 2 ? of_matrices(computed(a), *ord, axes)
                                               : of_vectors(computed(a), ord.value_or(2), axes);
  return finished(result, a, axes, keepdims);
}

Array matrix_norm(const Array& a, std::string_view ord, const AxisSet& axis_set, bool keepdims,
                  Stream s) {
  const StreamScope scope(s);
  const Axes axes = normalize_axes("norm", axis_set, a.ndim());
  require(ord == "fro" || ord == "f" || ord == "nuc", "norm",
          "a named order must be 'fro' or 'nuc', got '{}'", ord);
  require(axes.size() == 2, "norm", "the order '{}' needs two axes, got {}", ord, axes);
  if (ord != "nuc") return norm(a, {}, axes, keepdims);
  return finished(sum(singular_values(computed(a), axes), -1), a, axes, keepdims);
}

}  // namespace treadle::linalg
