#include "treadle/ops/sort.h"

#include <bit>
#include <cmath>

#include "ops/reduce/reduce.h"
#include "ops/shape/indexing.h"
#include "ops/shape/slicing.h"

namespace treadle::statistics {
namespace {

// `a` with `axis` last, which must not be empty.
Array lanes_of(const char* op, const Array& a, int axis) {
  Array lanes = moveaxis(a, normalize_axis(op, axis, a.ndim()), -1);
  require(lanes.shape(-1) > 0, op, "cannot reduce the empty axis {} of shape {}", axis, a.shape());
  return lanes;
}

Array as_int64(const Array& a) { return astype(a, Dtype::int64); }

Array entries_as_rows(const char* op, const Array& a) {
  require(a.ndim() > 0, op, "the input must have at least one axis");
  return reshape(a, {a.shape(0), element_count(part(a.shape(), 1))});
}

}  // namespace

Array quantile(const Array& a, const Array& q, int axis, bool skips_nan) {
  require(is_floating(a.dtype()) && !is_complex(q.dtype()), "quantile",
          "needs a floating array and real quantiles, got {} and {}", a.dtype(), q.dtype());
  const Array sorted = astype(sort(lanes_of("quantile", a, axis)), lane_dtype(a.dtype()));
  const Array shares = astype(flatten(q), Dtype::float64);  // Float32 cannot count every rank.
  const Array numbers = as_int64(sum(!isnan(sorted), -1, true));
  const Array needed(skips_nan ? 1 : sorted.shape(-1), Dtype::int64);
  const Array is_defined = (numbers >= needed) & (shares >= 0) & (shares <= 1);
  const Array ranks = where(is_defined, shares * astype(numbers - 1, Dtype::float64), 0);
  const Array lower = floor(stop_gradient(ranks));
  const Array below = take_along_axis(sorted, as_int64(lower), -1);
  const Array above = take_along_axis(sorted, as_int64(ceil(stop_gradient(ranks))), -1);
  const Array weight = astype(ranks - lower, sorted.dtype());
  const Array between = below + weight * (above - below);
  // An infinite neighbour wins, where the difference would make NaN.
  const Array found = where(is_defined, where(isinf(below), below, between), NAN);
  return reshape(moveaxis(astype(found, a.dtype()), -1, 0),
                 join(q.shape(), part(sorted.shape(), 0, -1)));
}

Array argmode(const Array& a, int axis) {
  const Array lanes = lanes_of("argmode", stop_gradient(a), axis);
  const Array order = argsort(lanes);
  const Array sorted = take_along_axis(lanes, order);
  const Array steps = positions(lanes.shape(-1), 0, 1);
  const Array run_starts = cummax(where(sorted != roll(sorted, {1}, -1), steps, 0), -1);
  return moveaxis(as_int64(take_along_axis(order, argmax(steps - run_starts, -1, true))), -1, axis);
}

Array bincount(const Array& a, Index length, const OptionalArray& weights) {
  require_indices("bincount", a);
  require(!weights || weights->shape() == a.shape(), "bincount",
          "the weights must have the shape {} of the numbers", a.shape());
  // A sum over no axes widens bool and narrow integers.
  const Array terms = weights ? sum(*weights, Axes{}) : Array(1, Dtype::int64);
  return scatter({"bincount", {0}}, zeros({length}, terms.dtype()), {a}, terms, Update::add);
}

Array histogram(const Array& a, Index bins, double low, double high) {
  require(bins > 0 && std::isfinite(low) && std::isfinite(high) && low < high, "histogram",
          "needs a bin and a finite range, got {} bins from {} to {}", bins, low, high);
  require(!is_complex(a.dtype()), "histogram", "the input must be real, got {}", a.dtype());
  const Array x = astype(stop_gradient(a), lane_dtype(to_inexact(a.dtype())));
  // Multiplying first keeps integers on the edges exact, and a power of two keeps that finite.
  const double unit = std::ldexp(1.0, -static_cast<int>(std::bit_width<std::uint64_t>(bins)));
  const Array place = (x - low) * (static_cast<double>(bins) * unit) / ((high - low) * unit);
  const Array bin = clip(as_int64(place), 0, bins - 1);
  return bincount(bin, bins, as_int64((x >= low) & (x <= high)));
}

Array search_rows(const Array& sorted, const Array& values, std::string_view side) {
  require(sorted.ndim() > 0 && values.ndim() == sorted.ndim() &&
              part(sorted.shape(), 0, -1) == part(values.shape(), 0, -1),
          "search_rows", "the shapes must differ only in the last axis, got {} and {}",
          sorted.shape(), values.shape());
  require(side == "left" || side == "right", "search_rows",
          "the side must be 'left' or 'right', got '{}'", side);
  const Index length = sorted.shape(-1);
  // How many elements come before each value, found bit by bit from the highest.
  Array passed = zeros(values.shape(), Dtype::int64);
  for (auto step = static_cast<Index>(std::bit_floor<std::uint64_t>(length)); step > 0; step /= 2) {
    const Array tried = minimum(passed + step, length);
    const Array last = take_along_axis(sorted, tried - 1);
    const Array is_before = side == "left" ? (last < values) | (isnan(values) & !isnan(last))
                                           : (last <= values) | isnan(values);
    passed = where(is_before, tried, passed);
  }
  return passed;
}

Unique runs(const Array& a) {
  const Array rows = entries_as_rows("runs", stop_gradient(a));
  const Index length = a.shape(0);
  const Array is_first = any(rows != roll(rows, {1}, 0), 1) | (positions(length, 0, 1) == 0);
  const Array starts = nonzero(is_first)[0];
  return {take(a, starts, 0), starts, cumsum(as_int64(is_first)) - 1,
          diff(concatenate({starts, full({1}, length, Dtype::int64)}))};
}

Unique unique_entries(const Array& a) {
  const Array rows = entries_as_rows("unique_entries", stop_gradient(a));
  Array order = as_int64(positions(a.shape(0), 0, 1));
  for (Index column = rows.shape(1); column-- > 0;)
    order = take(order, argsort(take(subscript(rows, {Range{}, column}), order)));
  const Unique sorted = runs(take(a, order, 0));
  return {sorted.values, take(order, sorted.index),
          put_along_axis(zeros_like(order), order, sorted.inverse, 0), sorted.counts};
}

}  // namespace treadle::statistics
