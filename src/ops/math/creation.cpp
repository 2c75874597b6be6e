#include "ops/math/creation.h"

#include <algorithm>
#include <cmath>

#include "graph/trace.h"
#include "ops/math/elementwise.h"

namespace treadle {
namespace {

bool is_whole(const Scalar& number) { return number.kind() <= Scalar::Kind::integer; }

double range_length(const Scalar& start, const Scalar& stop, const Scalar& step) {
  if (!is_whole(start) || !is_whole(stop) || !is_whole(step)) {
    if (std::isinf(step.real())) return (stop.real() - start.real()) * step.real() > 0 ? 1 : 0;
    return std::ceil((stop.real() - start.real()) / step.real());
  }
  __extension__ using Wide = __int128;
  const auto exact = [](const Scalar& n) {
    return n.real() < 0 ? Wide{static_cast<Index>(n.bits())} : Wide{n.bits()};
  };
  const Wide length =
      (exact(stop) - exact(start) + exact(step) - (step.real() > 0 ? 1 : -1)) / exact(step);
  return static_cast<double>(length);
}

// For each position of a matrix, its column and that at which diagonal `k` meets its row.
struct Diagonal {
  Array column;
  Array edge;
};
Diagonal diagonal_of(const char* op, Index rows, Index columns, Index k) {
  checked_count(op, {rows, columns});
  const Dtype dtype = std::max(rows, columns) < 1 << 30 ? Dtype::int32 : Dtype::int64;
  return {astype(positions(columns, 1, 2), dtype),
          astype(positions(rows, 0, 2) + std::clamp(k, -rows, columns), dtype)};
}

// `x` up to diagonal `k`, or from it on, and zero elsewhere.
Array triangle(const char* op, const Array& x, Index k, bool is_lower) {
  require(x.ndim() >= 2, op, "the input must have at least two axes, got shape {}", x.shape());
  Trace::fix_shapes();
  const Index lowest = 1 - x.shape(-2);
  const Index highest = x.shape(-1) - 1;
  if (is_lower ? k >= highest : k <= lowest) return x;
  if (is_lower ? k < lowest : k > highest) return zeros_like(x);
  const auto [column, edge] = diagonal_of(op, x.shape(-2), x.shape(-1), k);
  return where(is_lower ? column <= edge : column >= edge, x, false);
}

}  // namespace

Array full(const Shape& shape, Operand value, std::optional<Dtype> dtype, Stream s) {
  checked_count("full", shape);
  const Array filler = dtype ? as_array("full", value, *dtype, s) : value.to_array();
  require(broadcasts_to(filler.shape(), shape), "full", "values of shape {} cannot fill shape {}",
          filler.shape(), shape);
  return make_array(shape, filler.dtype(), elementwise_primitive(Fn::full), {filler}, s);
}

Array full_like(const Array& a, Operand value, std::optional<Dtype> dtype, Stream s) {
  const Dtype result = dtype.value_or(a.dtype());
  if (!Trace::is_shapeless() || value.to_array().ndim() > 0)
    return full(a.shape(), value, result, s);
  // This takes its shape from `a` whenever it is built again.
  const StreamScope scope(s);
  const Array filler = as_array("full", value, result);
  return where(astype(a, Dtype::bool_), filler, filler);
}

Array zeros(const Shape& shape, Dtype dtype, Stream s) {
  checked_count("zeros", shape);
  return full(shape, 0, dtype, s);
}

Array ones(const Shape& shape, Dtype dtype, Stream s) {
  checked_count("ones", shape);
  return full(shape, 1, dtype, s);
}

Array zeros_like(const Array& a, std::optional<Dtype> dtype, Stream s) {
  return full_like(a, 0, dtype, s);
}
Array ones_like(const Array& a, std::optional<Dtype> dtype, Stream s) {
  return full_like(a, 1, dtype, s);
}

Array arange(const Scalar& start, const Scalar& stop, const Scalar& step,
             std::optional<Dtype> dtype, Stream s) {
  const Dtype natural = promote_types(promote_types(start.default_dtype(), stop.default_dtype()),
                                      promote_types(step.default_dtype(), Dtype::int32));
  require(!is_complex(natural) && std::isfinite(start.real()) && std::isfinite(stop.real()) &&
              !std::isnan(step.real()) && step.real() != 0,
          "arange", "the bounds must be finite and the step not zero, got {}, {} and {}", start,
          stop, step);
  const Dtype result = dtype.value_or(natural);
  require(result != Dtype::bool_, "arange", "the dtype must be a number, got {}", result);
  const double length = std::max(range_length(start, stop, step), 0.0);
  require(length < 0x1p53, "arange", "the range from {} to {} by {} is too long", start, stop,
          step);
  require(dtype || length <= INT32_MAX, "arange",
          "the range from {} to {} by {} has 2^31 values or more; if that is meant, give a dtype",
          start, stop, step);

  PrimitivePtr range = primitive<Arange>(start, length > 1 ? step : 0);
  if (is_integer(result) && length > 1 && !(is_whole(start) && is_whole(step))) {
    // As in NumPy, the first two values are truncated, and fix the step.
    const auto first = element_cast<Index>(start.real());
    range = primitive<Arange>(first, element_cast<Index>(std::trunc(start.real() + step.real()) -
                                                         std::trunc(start.real())));
  }
  return make_array({static_cast<Index>(length)}, result, std::move(range), {}, s);
}

Array linspace(double start, double stop, Index num, bool endpoint, Dtype dtype, Stream s) {
  require(num >= 0, "linspace", "the number of samples must not be negative, got {}", num);
  const StreamScope scope(s);
  const Array steps = arange(0, num, 1, Dtype::float64);
  const Index intervals = std::max<Index>(endpoint ? num - 1 : num, 1);
  const Array values = start + steps * ((stop - start) / static_cast<double>(intervals));
  return astype(where(steps == intervals, stop, values), dtype);
}

Array eye(Index n, std::optional<Index> m, Index k, Dtype dtype, Stream s) {
  const StreamScope scope(s);
  const auto [column, edge] = diagonal_of("eye", n, m.value_or(n), k);
  return astype(column == edge, dtype);
}

Array identity(Index n, Dtype dtype, Stream s) { return eye(n, n, 0, dtype, s); }

Array tri(Index n, std::optional<Index> m, Index k, Dtype dtype, Stream s) {
  const StreamScope scope(s);
  const auto [column, edge] = diagonal_of("tri", n, m.value_or(n), k);
  return astype(column <= edge, dtype);
}

Array tril(const Array& x, Index k, Stream s) {
  const StreamScope scope(s);
  return triangle("tril", x, k, true);
}

Array triu(const Array& x, Index k, Stream s) {
  const StreamScope scope(s);
  return triangle("triu", x, k, false);
}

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

}  // namespace treadle
