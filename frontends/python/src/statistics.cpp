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

void def_quantile(nb::module_& m, const char* name, bool skips_nan, Docstring doc) {
  doc.arg("a", "The input.")
      .arg("q",
           "A number, a sequence or an array, in [0, 1]. An array gives NaN where it lies outside.")
      .arg("axis", "The axis or axes to reduce; by default all.")
      .arg("keepdims", "Whether they stay, with length one.")
      .returns("An array with the axes of `q`, and then the other axes of `a`.");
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
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): another thread may assign to `x`.
  const Array numbers = x;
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
               Docstring("Quantiles, interpolated linearly. They are NaN if an element is.")
                   .example("mx.quantile(mx.array([1.0, 2.0, 3.0, 10.0]), [0.5, 0.75])",
                            "array([2.5, 4.75], dtype=float32)"));
  def_quantile(m, "nanquantile", true, "`quantile` of the elements that are not NaN.");
  def_op(m, "mode", with_stream(mode),
         Docstring("The most frequent value. Of several such values it is the smallest.")
             .arg("a", "The input.")
             .arg("axis", "The axis to reduce.")
             .arg("keepdims", "Whether it stays, with length one.")
             .returns("The value, and the last int64 position that has it."),
         "a"_a, "axis"_a = -1, "keepdims"_a = false);
  def_op(m, "bincount", with_stream(bincount),
         Docstring("Counts how often each integer from zero on occurs.")
             .arg("x", "The integers.")
             .arg("weights", "What each counts for; by default one.")
             .arg("minlength", "The least length of the result.")
             .arg("length",
                  "Its length. Without it, `x` is evaluated. With it, `x` holds indices: a "
                  "negative one counts from the end, and one out of bounds is an error.")
             .returns("A vector of int64 counts, or of sums of `weights`.")
             .example("mx.bincount(mx.array([2, 0, 2]))", "array([1, 0, 2], dtype=int64)"),
         "x"_a, "weights"_a = none, "minlength"_a = 0, "length"_a = none);
  def_op(
      m, "histogram", with_stream(histogram),
      Docstring("Counts the elements in equal intervals. Only the last includes its end.\n\nA "
                "value within rounding of an inner edge may count on either side of it.")
          .arg("a", "The input.")
          .arg("bins", "The number of intervals.")
          .arg("range", "The pair (low, high). By default it evaluates `a` to find its extremes.")
          .returns("The int64 counts, and the `bins + 1` edges."),
      "a"_a, "bins"_a = 10, "range"_a = none);
}

}  // namespace treadle::python
