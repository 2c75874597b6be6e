// Reductions, scans and sorting.

#include "adapters.h"
#include "transformed.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

Docstring of_reduction(Docstring doc) {
  return doc.arg("a", "The input.")
      .arg("axis", "The axis or axes to reduce; by default all.")
      .arg("keepdims", "Whether they stay, with length one.")
      .returns("The result for each position along the other axes.");
}

void def_spread(nb::module_& m, const char* name, decltype(&var) spread, const Docstring& doc) {
  const auto function = [=](const Array& a, const AxisSet& axes, bool keepdims, int ddof,
                            std::optional<int> correction, Stream s) {
    if (ddof != 0 && correction.value_or(ddof) != ddof) {
      throw std::invalid_argument(nb::str("[{}] ddof and correction are one setting, got {} and {}")
                                      .format(name, ddof, correction)
                                      .c_str());
    }
    return spread(a, axes, keepdims, correction.value_or(ddof), s);
  };
  def_op_and_method(m, name, function,
                    of_reduction(doc)
                        .arg("ddof", "What is taken off the number of elements, in the divisor.")
                        .arg("correction", "Another name for `ddof`."),
                    "axis"_a = nb::none(), "keepdims"_a = false, "ddof"_a = 0,
                    "correction"_a = nb::none());
}

void bind_folds(nb::module_& m) {
  const auto none = nb::none();
  const auto def_fold = [&](const char* name, decltype(&sum) function, const Docstring& doc) {
    def_op_and_method(m, name, function, of_reduction(doc), "axis"_a = none, "keepdims"_a = false);
  };
  def_fold(
      "sum", sum,
      Docstring(
          "The sum. Bools and narrow integers give 32 bits, and half precision adds up in float32.")
          .example("mx.sum(mx.array([[1, 2], [3, 4]]), axis=0)", "array([4, 6], dtype=int32)"));
  def_fold("prod", prod, "The product. Bools and narrow integers give 32 bits.");
  def_fold("max", max, "The largest element, or NaN if there is one.");
  def_fold("min", min, "The smallest element, or NaN if there is one.");
  def_fold("all", all, "Whether no element is zero.");
  def_fold("any", any, "Whether some element is not zero.");
  def_fold("mean", mean, "The mean. Integers give float32.");
  def_fold("logsumexp", logsumexp, "`log(sum(exp(x)))`, without overflow.");
  def_spread(m, "var", var,
             Docstring("The variance.")
                 .example("mx.var(mx.array([1.0, 3.0]), ddof=1)", "array(2, dtype=float32)"));
  def_spread(m, "std", stddev, "The standard deviation: the square root of `var`.");
  def_op(m, "median", median, of_reduction("The median, or NaN if an element is."), "a"_a,
         "axis"_a = none, "keepdims"_a = false);
  def_op(m, "count_nonzero", count_nonzero,
         of_reduction("The number of elements that are not zero."), "a"_a, "axis"_a = none,
         "keepdims"_a = false);
  def_op(
      m, "minmax",
      [](const Array& a, const AxisSet& axes, bool keepdims, Stream s) {
        return std::pair(min(a, axes, keepdims, s), max(a, axes, keepdims, s));
      },
      of_reduction("Both extremes.").returns("The results of `min` and of `max`."), "a"_a,
      "axis"_a = none, "keepdims"_a = false);
  def_op(m, "trace", trace,
         Docstring("The sum along a diagonal.")
             .arg("a", "An array of two or more axes.")
             .arg("offset", "The diagonal: 0 is the main one, and positive ones lie above it.")
             .arg("axis1", "The axis of the rows.")
             .arg("axis2", "That of the columns.")
             .arg("dtype", "That of the sum.")
             .returns("An array without those two axes."),
         "a"_a, "offset"_a = 0, "axis1"_a = 0, "axis2"_a = 1, "dtype"_a = none);
  def_op(m, "diff", diff,
         Docstring("The differences between neighbours.")
             .arg("a", "The input.")
             .arg("n", "How many times over to take them.")
             .arg("axis", "The axis that the neighbours lie along.")
             .returns("An array that is `n` shorter along `axis`.")
             .example("mx.diff(mx.array([1, 4, 9]))", "array([3, 5], dtype=int32)"),
         "a"_a, "n"_a = 1, "axis"_a = -1);
  const auto def_position = [&](const char* name, decltype(&argmax) function, Docstring doc) {
    doc.arg("a", "The input.")
        .arg("axis", "The axis to search; by default the array is flattened.")
        .arg("keepdims", "Whether it stays, with length one.")
        .returns("A uint32 for each position along the other axes.");
    def_op_and_method(m, name, function, doc, "axis"_a = none, "keepdims"_a = false);
  };
  def_position(
      "argmax", argmax,
      Docstring("The position of the first maximum, or of the first NaN.")
          .example("mx.argmax(mx.array([[1, 9], [7, 7]]), axis=1)", "array([1, 0], dtype=uint32)"));
  def_position("argmin", argmin, "The position of the first minimum, or of the first NaN.");
  def_op(
      m, "softmax",
      [](const Array& a, const AxisSet& axes, bool /*precise*/, Stream s) {
        return softmax(a, axes, s);
      },
      Docstring("`exp(a) / sum(exp(a))`, without overflow.")
          .arg("a", "The scores.")
          .arg("axis", "The axis or axes that add up to one; by default all together.")
          .arg("precise", "It has no effect, since half precision is always computed in float32.")
          .returns("A floating array of the same shape.")
          .example("mx.softmax(mx.zeros((1, 2)), axis=-1).tolist()", "[[0.5, 0.5]]"),
      "a"_a, "axis"_a = none, "precise"_a = false);
  def_op(m, "array_equal", array_equal,
         Docstring("Whether the shapes and all elements are equal. The dtypes may differ.")
             .arg("a", "An array or a number.")
             .arg("b", "Another.")
             .arg("equal_nan", "Whether NaN equals NaN.")
             .returns("A 0-d bool array."),
         "a"_a, "b"_a, "equal_nan"_a = false);
  def_op(m, "allclose", allclose,
         Docstring("Whether `isclose` holds everywhere.")
             .arg("a", "The values to test.")
             .arg("b", "The reference, which broadcasts against them.")
             .arg("rtol", "The tolerance, relative to `b`.")
             .arg("atol", "The absolute tolerance.")
             .arg("equal_nan", "Whether NaN is close to NaN.")
             .returns("A 0-d bool array."),
         "a"_a, "b"_a, "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false);
}

void bind_scans(nb::module_& m) {
  const auto def_scan = [&](const char* name, decltype(&cumsum) scan, Docstring doc) {
    const auto with_dtype = [scan](const Array& a, std::optional<int> axis, bool reverse,
                                   bool inclusive, std::optional<Dtype> dtype, Stream s) {
      return scan(astype(a, dtype.value_or(a.dtype()), s), axis, reverse, inclusive, s);
    };
    doc.arg("a", "The input.")
        .arg("axis", "The axis to run along; by default the array is flattened.")
        .arg("reverse", "Whether to run from the end.")
        .arg("inclusive", "Whether a result includes the element at its own position.")
        .arg("dtype", "What to convert the input to first.")
        .returns("A result for each element.");
    def_op_and_method(m, name, with_dtype, doc, "axis"_a = nb::none(), "reverse"_a = false,
                      "inclusive"_a = true, "dtype"_a = nb::none());
  };
  def_scan("cumsum", cumsum,
           Docstring("The running sum.")
               .example("mx.cumsum(mx.array([1, 2, 3]), inclusive=False)",
                        "array([0, 1, 3], dtype=int32)"));
  def_scan("cumprod", cumprod, "The running product.");
  def_scan("cummax", cummax, "The running maximum.");
  def_scan("cummin", cummin, "The running minimum.");
  def_scan("logcumsumexp", logcumsumexp, "`log(cumsum(exp(x)))`, without overflow.");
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
  const char* sorted_axis = "The axis to order; with None, the array is flattened.";
  def_op(m, "sort", sort,
         Docstring("Sorts in ascending order, with NaN last.")
             .arg("a", "The input.")
             .arg("axis", sorted_axis)
             .returns("The sorted elements."),
         "a"_a, last);
  def_op(m, "argsort", argsort,
         Docstring("The order that sorts an array. Equal elements keep theirs.")
             .arg("a", "The input.")
             .arg("axis", sorted_axis)
             .returns("The uint32 positions of the sorted elements.")
             .example("mx.argsort(mx.array([30, 10, 20]))", "array([1, 2, 0], dtype=uint32)"),
         "a"_a, last);
  def_op(m, "partition", partition,
         Docstring("Puts one element in its sorted place, with none larger before it and none "
                   "smaller after.")
             .arg("a", "The input.")
             .arg("kth", "That place. A negative one counts from the end.")
             .arg("axis", sorted_axis)
             .returns("The rearranged elements."),
         "a"_a, "kth"_a, last);
  def_op(
      m, "argpartition", argpartition,
      Docstring("The order that `partition` gives an array.")
          .arg("a", "The input.")
          .arg("kth", "The place that gets its sorted element. A negative one counts from the end.")
          .arg("axis", sorted_axis)
          .returns("The uint32 positions of the rearranged elements.")
          .example("mx.argpartition(mx.array([30, 10, 20]), kth=0)[0]", "array(1, dtype=uint32)"),
      "a"_a, "kth"_a, last);
  def_op(m, "topk", topk,
         Docstring("The largest elements, in no particular order.")
             .arg("a", "The input.")
             .arg("k", "How many to keep.")
             .arg("axis", sorted_axis)
             .returns("An array of length `k` along `axis`."),
         "a"_a, "k"_a, last);
  def_op(m, "searchsorted", search,
         Docstring("Finds where values belong among sorted ones.")
             .arg("sorted_sequence", "An ascending vector.")
             .arg("values", "The values to place.")
             .arg("side", "Whether a value goes 'left' or 'right' of its equals.")
             .arg("axis",
                  "If it is given, each lane of `values` along it is sought in its own lane of "
                  "`sorted_sequence`, and the other axes must agree.")
             .returns("A uint32 position for each value.")
             .example("mx.searchsorted(mx.array([1, 3, 5]), mx.array([3, 4]))",
                      "array([1, 2], dtype=uint32)"),
         "sorted_sequence"_a, "values"_a, "side"_a = "left", "axis"_a = nb::none());
}

}  // namespace

void bind_reductions(nb::module_& core) {
  bind_folds(core);
  bind_scans(core);
  bind_sorting(core);
}

}  // namespace treadle::python
