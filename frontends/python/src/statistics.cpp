// Order statistics and counting.

#include <algorithm>

#include "adapters.h"
#include "convert.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

using Pair = std::pair<Array, Array>;
using Interval = std::pair<double, double>;

// Python's numbers keep all their digits. An array is not looked at, and so stays lazy.
Array quantiles_of(const char* op, nb::handle q) {
  if (const Array* array = as_array(q)) return *array;
  Array numbers = to_array(q, Dtype::float64);
  for (const double number : evaluated(numbers).to_vector<double>()) {
    if (number >= 0 && number <= 1) continue;
    refuse(nb::str("[{}] quantiles must be in [0, 1], got {}").format(op, number));
  }
  return numbers;
}

// `a` with `axes` merged into a last one.
Array merged(const char* op, const Array& a, const Axes& axes) {
  Axes reduced;
  for (const int axis : axes) {
    const int place = checked_axis(op, a, axis);
    if (std::ranges::count(reduced, place) > 0)
      refuse(nb::str("[{}] axis {} is given twice").format(op, axis));
    reduced.push_back(place);
  }
  Axes order;
  for (int axis = 0; axis < a.ndim(); ++axis) {
    if (std::ranges::count(reduced, axis) == 0) order.push_back(axis);
  }
  const auto kept = static_cast<int>(order.size());
  order.append(reduced.begin(), reduced.end());
  return flatten(expand_dims(transpose(a, order), -1), kept);
}

void def_quantile(nb::module_& m, const char* name, bool skips_nan, const char* doc) {
  const auto function = [=](const Array& a, nb::handle q, const AxisSet& axis_set, bool keepdims,
                            Stream s) {
    const StreamScope scope(s);
    Axes all_axes;
    for (int axis = 0; axis < a.ndim(); ++axis) all_axes.push_back(axis);
    Axes axes = axis_set.listed().value_or(all_axes);
    const Array values = is_inexact(a.dtype()) ? a : astype(a, Dtype::float32);
    Array found =
        statistics::quantile(merged(name, values, axes), quantiles_of(name, q), -1, skips_nan);
    if (!keepdims) return found;
    for (int& axis : axes) axis = checked_axis(name, a, axis) - a.ndim();  // The axes of `q` lead.
    return expand_dims(found, axes);
  };
  def_op(m, name, function, doc, "a"_a, "q"_a, "axis"_a = nb::none(), "keepdims"_a = false);
}

Pair mode(const Array& a, int axis, bool keepdims) {
  const Array positions = statistics::argmode(a, checked_axis("mode", a, axis));
  const Array values = take_along_axis(a, positions, axis);
  if (keepdims) return {values, positions};
  return {squeeze(values, axis), squeeze(positions, axis)};
}

// It evaluates `a`, which must not be empty.
Interval extremes_of(const Array& a) {
  const auto both = evaluated(stack({min(a), max(a)})).to_vector<double>();
  return {both[0], both[1]};
}

Index needed_length(const Array& x) {
  if (x.size() == 0 || !is_integer(x.dtype())) return 0;  // The engine refuses other dtypes.
  const auto [least, most] = extremes_of(x);
  constexpr double limit = 0x1p53;
  if (least < 0 || most >= limit) {
    refuse(nb::str("[bincount] the numbers must be in [0, 2^53), got {:.0f}")
               .format(least < 0 ? least : most));
  }
  return static_cast<Index>(most) + 1;
}

Array bincount(const Array& x, const OptionalArray& weights, Index minlength,
               std::optional<Index> length) {
  if (minlength < 0 || length.value_or(0) < 0) {
    refuse(nb::str("[bincount] minlength and length must not be negative, got {} and {}")
               .format(minlength, length));
  }
  const Array numbers = x;  // Another thread may assign to `x` while it is evaluated.
  const Index bins = std::max(minlength, length ? *length : needed_length(numbers));
  return statistics::bincount(numbers, bins, weights);
}

Pair histogram(const Array& a, Index bins, const std::optional<Interval>& range) {
  const Dtype edge_dtype = a.dtype() == Dtype::float64 ? Dtype::float64 : Dtype::float32;
  const Array values = is_inexact(a.dtype()) ? a : astype(a, Dtype::float64);
  const bool has_extremes = values.size() > 0 && is_floating(values.dtype());
  auto [low, high] = range ? *range : has_extremes ? extremes_of(values) : Interval(0, 1);
  if (low == high) {
    low -= 0.5;
    high += 0.5;
  }
  const Array counts = statistics::histogram(values, bins, low, high);
  return {counts, linspace(low, high, bins + 1, true, edge_dtype)};
}

}  // namespace

void bind_statistics(nb::module_& m) {
  const auto none = nb::none();
  def_quantile(m, "quantile", false,
               "The quantiles `q` over the axes, by default all, interpolated linearly.\n\n"
               "`q` is a number, a sequence or an array, and its axes come first in the result. "
               "That is NaN where an element is, and where an array `q` lies outside [0, 1].");
  def_quantile(m, "nanquantile", true, "`quantile` of the elements that are not NaN.");
  def_op(m, "mode", with_stream(mode),
         "The most frequent value along `axis`, and its int64 position. Of several such values it "
         "is the smallest, and of its positions the last.",
         "a"_a, "axis"_a = -1, "keepdims"_a = false);
  def_op(m, "bincount", with_stream(bincount),
         "How often each integer from zero on occurs in `x`, as int64, or the sum of its "
         "`weights`.\n\n"
         "The result has at least `minlength` entries. It evaluates `x` to find their number, "
         "unless `length` gives that. `x` then holds indices: a negative one counts from the end, "
         "and one out of bounds is an error.",
         "x"_a, "weights"_a = none, "minlength"_a = 0, "length"_a = none);
  def_op(m, "histogram", with_stream(histogram),
         "The int64 counts of `bins` equal intervals, and their `bins + 1` edges.\n\n"
         "`range` is (low, high), and by default it evaluates `a` to find its extremes. Only the "
         "last interval includes its end. A value within rounding of an inner edge may count on "
         "either side of it.",
         "a"_a, "bins"_a = 10, "range"_a = none);
}

}  // namespace treadle::python
