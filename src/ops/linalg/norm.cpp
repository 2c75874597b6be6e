#include <cmath>

#include "ops/linalg/linalg.h"
#include "ops/math/magnitude.h"
#include "ops/reduce/reduce.h"
#include "treadle/extension/gradients.h"
#include "treadle/linalg.h"

namespace treadle::linalg {
namespace {

// These keep the axes that they reduce.

// The largest of the sizes `x` if `ord` is positive, which is zero for none; else the smallest.
Array extreme(const Array& x, double ord, const Axes& axes) {
  return ord < 0 ? min(x, axes, true) : largest_magnitude(x, axes);
}

// The sizes are divided by the one that matters most, so that their powers stay in range. A zero
// is kept from the power, whose slope there may be infinite.
Array of_any_order(const Array& x, double ord, const Axes& axes) {
  const Array leading = stop_gradient(extreme(x, x.size() > 0 ? ord : 1, axes));
  const Array is_regular = (leading > 0) & isfinite(leading);
  const Array scale = where(is_regular, leading, 1);
  const Array counts = is_regular & (x != 0) & isfinite(x);
  const Array powers = where(counts, power(where(counts, x, scale) / scale, ord), 0);
  const Array total = sum(powers, axes, true);
  return where(is_regular | (x.size() == 0), root(total, ord) * scale, leading);
}

Array of_vectors(const Array& a, double ord, const Axes& axes) {
  const Array x = abs(a);
  if (std::isinf(ord)) return extreme(x, ord, axes);
  if (ord == 0) return sum(astype(x != 0, x.dtype()), axes, true);
  if (ord == 1) return sum(x, axes, true);
  if (ord != 2) return of_any_order(x, ord, axes);
  const Array scale = binary_scale(largest_magnitude(x, axes));
  return root(sum(square((is_complex(a.dtype()) ? x : a) / scale), axes, true), 2) * scale;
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
  const Array rounded = is_half(a.dtype()) ? astype(result, a.dtype()) : result;
  if (rounded.ndim() != a.ndim()) return reshape(rounded, reduced_shape(a.shape(), axes, keepdims));
  return keepdims ? rounded : squeeze(rounded, axes);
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

Array vector_norm(const Array& a, double ord, const AxisSet& axis_set, bool keepdims, Stream s) {
  const StreamScope scope(s);
  const Axes axes = normalize_axes("vector_norm", axis_set, a.ndim());
  return finished(of_vectors(computed(a), ord, axes), a, axes, keepdims);
}

Array norm_slope(const Array& x, const Array& norm, double p) {
  if (p == 0) return zeros_like(x);
  if (p == 1) return sign(x);
  if (std::isinf(p)) return where(abs(x) == norm, sign(x), 0);
  const Array divisor = where(norm == 0, 1, norm);
  if (p == 2) return where(norm == 0, 0, x / divisor);
  const Array is_flat = (x == 0) | (norm == 0);
  return where(is_flat, 0, sign(x) * power(where(is_flat, 1, abs(x)) / divisor, p - 1));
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
