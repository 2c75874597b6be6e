// Reductions, scans and sorting.

#include "adapters.h"
#include "transformed.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

void def_spread(nb::module_& m, const char* name, decltype(&var) spread, const char* doc) {
  const auto function = [=](const Array& a, const AxisSet& axes, bool keepdims, int ddof,
                            std::optional<int> correction, Stream s) {
    if (ddof != 0 && correction.value_or(ddof) != ddof) {
      throw std::invalid_argument(nb::str("[{}] ddof and correction are one setting, got {} and {}")
                                      .format(name, ddof, correction)
                                      .c_str());
    }
    return spread(a, axes, keepdims, correction.value_or(ddof), s);
  };
  def_op_and_method(m, name, function, doc, "axis"_a = nb::none(), "keepdims"_a = false,
                    "ddof"_a = 0, "correction"_a = nb::none());
}

void bind_folds(nb::module_& m) {
  const auto none = nb::none();
  const auto def_fold = [&](const char* name, decltype(&sum) function, const char* doc) {
    def_op_and_method(m, name, function, doc, "axis"_a = none, "keepdims"_a = false);
  };
  def_fold("sum", sum, "The sum over the axes, by default all.");
  def_fold("prod", prod, "The product over the axes, by default all.");
  def_fold("max", max, "The maximum over the axes, by default all.");
  def_fold("min", min, "The minimum over the axes, by default all.");
  def_fold("all", all, "Whether every element along the axes is true.");
  def_fold("any", any, "Whether some element along the axes is true.");
  def_fold("mean", mean, "The mean over the axes, by default all.");
  def_fold("logsumexp", logsumexp, "log(sum(exp(a))) over the axes, without overflow.");
  def_spread(m, "var", var,
             "The variance, with `ddof`, also called `correction`, taken off the divisor.");
  def_spread(m, "std", stddev, "The square root of `var`.");
  def_op(m, "median", median, "The median over the axes, by default all; NaN if any element is.",
         "a"_a, "axis"_a = none, "keepdims"_a = false);
  def_op(m, "count_nonzero", count_nonzero,
         "The number of elements along the axes that are not zero.", "a"_a, "axis"_a = none,
         "keepdims"_a = false);
  def_op(
      m, "minmax",
      [](const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
        return std::pair(min(a, axes, keepdims, s), max(a, axes, keepdims, s));
      },
      "The results of `min` and of `max`.", "a"_a, "axis"_a = none, "keepdims"_a = false);
  def_op(m, "trace", trace, "The sum along a diagonal of two axes.", "a"_a, "offset"_a = 0,
         "axis1"_a = 0, "axis2"_a = 1, "dtype"_a = none);
  def_op(m, "diff", diff, "The differences between neighbours along an axis, taken `n` times over.",
         "a"_a, "n"_a = 1, "axis"_a = -1);
  def_op_and_method(m, "argmax", argmax, "The position of the first maximum, or of the first NaN.",
                    "axis"_a = none, "keepdims"_a = false);
  def_op_and_method(m, "argmin", argmin, "The position of the first minimum, or of the first NaN.",
                    "axis"_a = none, "keepdims"_a = false);
  def_op(
      m, "softmax",
      [](const Array& a, const AxisSet& axes, bool /*precise*/, Stream s) {
        return softmax(a, axes, s);
      },
      "exp(a) / sum(exp(a)) over the axes. It is always computed precisely.", "a"_a,
      "axis"_a = none, "precise"_a = false);
  def_op(m, "array_equal", array_equal, "Whether the shapes and all elements are equal.", "a"_a,
         "b"_a, "equal_nan"_a = false);
  def_op(m, "allclose", allclose, "Whether `isclose` holds everywhere.", "a"_a, "b"_a,
         "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false);
}

void bind_scans(nb::module_& m) {
  const auto def_scan = [&](const char* name, decltype(&cumsum) scan, const char* doc) {
    const auto with_dtype = [scan](const Array& a, std::optional<int> axis, bool reverse,
                                   bool inclusive, std::optional<Dtype> dtype, Stream s) {
      return scan(astype(a, dtype.value_or(a.dtype()), s), axis, reverse, inclusive, s);
    };
    def_op_and_method(m, name, with_dtype, doc, "axis"_a = nb::none(), "reverse"_a = false,
                      "inclusive"_a = true, "dtype"_a = nb::none());
  };
  def_scan("cumsum", cumsum, "The running sum along an axis; with None, of the flattened array.");
  def_scan("cumprod", cumprod,
           "The running product along an axis; with None, of the flattened array.");
  def_scan("cummax", cummax,
           "The running maximum along an axis; with None, of the flattened array.");
  def_scan("cummin", cummin,
           "The running minimum along an axis; with None, of the flattened array.");
  def_scan("logcumsumexp", logcumsumexp, "log(cumsum(exp(a))), without overflow.");
}

Array search_along(const Array& sorted, const Array& values, std::string_view side, int axis) {
  const auto as_rows = [&](const Array& a) {
    return moveaxis(a, checked_axis("searchsorted", a, axis), -1);
  };
  const Array places = statistics::search_rows(as_rows(sorted), as_rows(values), side);
  return moveaxis(astype(places, Dtype::uint32), -1, axis);
}

Array search(const Array& sorted, const Array& values, std::string_view side,
             std::optional<int> axis, Stream s) {
  if (axis) return with_stream(search_along)(sorted, values, side, *axis, s);
  const char* refusal =
      "[searchsorted] vmap cannot map over the sorted array; count with (sorted < values[..., "
      "None]).sum(-1)";
  return searchsorted(unmappable(sorted, refusal), values, side, s);
}

void bind_sorting(nb::module_& m) {
  const auto last = "axis"_a.none() = -1;
  def_op(m, "sort", sort, "The elements in ascending order, with NaN last.", "a"_a, last);
  def_op(m, "argsort", argsort,
         "The positions that sort the array. Equal elements keep their order.", "a"_a, last);
  def_op(m, "partition", partition,
         "Puts element `kth` in its sorted place, with the smaller ones before it.", "a"_a, "kth"_a,
         last);
  def_op(m, "argpartition", argpartition, "The positions that partition the array.", "a"_a, "kth"_a,
         last);
  def_op(m, "topk", topk, "The `k` largest elements, in no particular order.", "a"_a, "k"_a, last);
  def_op(m, "searchsorted", search,
         "Where each value belongs in a sorted array. With `axis`, each lane of the values is "
         "sought in its own sorted lane, and the other axes must agree.",
         "sorted_sequence"_a, "values"_a, "side"_a = "left", "axis"_a = nb::none());
}

}  // namespace

void bind_reductions(nb::module_& core) {
  bind_folds(core);
  bind_scans(core);
  bind_sorting(core);
}

}  // namespace treadle::python
