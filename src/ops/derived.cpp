// Ops of NumPy's that are a few lines of the others.

#include <numbers>

#include "ops/reduce.h"
#include "ops/slicing.h"
#include "treadle/ops/sort.h"

namespace treadle {
namespace {

// `shape(x)`, with `x` going from -1 to 1 across the window.
template <class F>
Array window(const char* op, Index length, Stream s, F shape) {
  require(length >= 0, op, "the length must not be negative, got {}", length);
  const StreamScope scope(s);
  if (length == 1) return ones({1});
  return astype(shape(linspace(-1, 1, length, true, Dtype::float64)), Dtype::float32);
}

Array cosine_window(const char* op, Index length, Stream s, double a0, double a1, double a2) {
  return window(op, length, s, [=](const Array& x) {
    return a0 + a1 * cos(std::numbers::pi * x) + a2 * cos(2 * std::numbers::pi * x);
  });
}

}  // namespace

Array bartlett(Index length, Stream s) {
  return window("bartlett", length, s, [](const Array& x) { return 1 - abs(x); });
}
Array blackman(Index length, Stream s) {
  return cosine_window("blackman", length, s, 0.42, 0.5, 0.08);
}
Array hamming(Index length, Stream s) { return cosine_window("hamming", length, s, 0.54, 0.46, 0); }
Array hanning(Index length, Stream s) { return cosine_window("hanning", length, s, 0.5, 0.5, 0); }

Arrays meshgrid(const Arrays& arrays, bool sparse, std::string_view indexing, Stream s) {
  require(indexing == "xy" || indexing == "ij", "meshgrid",
          "the indexing must be 'xy' or 'ij', got '{}'", indexing);
  Arrays grids;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    Shape shape(arrays.size(), 1);
    shape[indexing == "xy" && arrays.size() > 1 && i < 2 ? 1 - i : i] = arrays[i].size();
    grids.push_back(reshape(arrays[i], shape, s));
  }
  return sparse ? grids : broadcast_arrays(grids, s);
}

std::pair<Array, Array> divmod(Operand a, Operand b, Stream s) {
  return {floor_divide(a, b, s), remainder(a, b, s)};
}

Array atleast_1d(const Array& a, Stream s) { return a.ndim() < 1 ? expand_dims(a, 0, s) : a; }
Array atleast_2d(const Array& a, Stream s) {
  return a.ndim() < 2 ? expand_dims(atleast_1d(a, s), 0, s) : a;
}
Array atleast_3d(const Array& a, Stream s) {
  return a.ndim() < 3 ? expand_dims(atleast_2d(a, s), 2, s) : a;
}

Arrays unstack(const Array& a, int axis, Stream s) {
  axis = normalize_axis("unstack", axis, a.ndim());
  Arrays entries;
  for (Index i = 0; i < a.shape(axis); ++i)
    entries.push_back(squeeze(slice_axis(a, axis, {i, i + 1}, s), axis, s));
  return entries;
}

Array median(const Array& a, const AxisSet& axis_set, bool keepdims, Stream s) {
  const StreamScope scope(s);
  const Axes axes = normalize_axes("median", axis_set, a.ndim());
  const Array sorted = sort(AsRows(a, axes).rows());
  const Index length = sorted.shape(-1);
  require(length > 0, "median", "cannot reduce the empty axes {} of shape {}", axes, a.shape());
  const Array middle = mean(slice_axis(sorted, -1, {(length - 1) / 2, length / 2 + 1}), -1, true);
  const Array last = slice_axis(sorted, -1, {.start = -1});
  return reshape(where(isnan(last), last, middle), reduced_shape(a.shape(), axes, keepdims));
}

Array count_nonzero(const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
  return sum(astype(a, Dtype::bool_, s), normalize_axes("count_nonzero", axes, a.ndim()), keepdims,
             s);
}

Array trace(const Array& a, Index offset, int axis1, int axis2, std::optional<Dtype> dtype,
            Stream s) {
  require(a.ndim() >= 2, "trace", "the input must have at least two axes, got shape {}", a.shape());
  normalize_axes("trace", {axis1, axis2}, a.ndim());
  const Array total =
      sum(astype(diagonal(a, offset, axis1, axis2, s), dtype.value_or(a.dtype()), s), -1, false, s);
  return astype(total, dtype.value_or(total.dtype()), s);
}

Array diff(const Array& a, int n, int axis, Stream s) {
  require(n >= 0, "diff", "the order must not be negative, got {}", n);
  axis = normalize_axis("diff", axis, a.ndim());
  const StreamScope scope(s);
  Array x = a;
  for (; n > 0 && x.shape(axis) > 0; --n) {
    x = slice_axis(x, axis, {.start = 1}) - slice_axis(x, axis, {.stop = -1});
  }
  return x;
}

}  // namespace treadle
