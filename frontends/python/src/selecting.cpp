// Ops whose positions come from the values of an array.

#include "adapters.h"
#include "array_lists.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

nb::any requested(const Unique& found, bool index, bool inverse, bool counts) {
  Arrays results{found.values};
  if (index) results.push_back(astype(found.index, Dtype::uint32));
  if (inverse) results.push_back(astype(found.inverse, Dtype::uint32));
  if (counts) results.push_back(astype(found.counts, Dtype::int32));
  return nb::borrow<nb::any>(results.size() == 1 ? nb::cast(results[0]) : to_tuple(results));
}

// For a `find` that compares the entries of the first axis.
Unique along_axis(const char* op, Unique (*find)(const Array&), const Array& a, int axis) {
  Unique found = call_without_gil(find, moveaxis(a, checked_axis(op, a, axis), 0));
  found.values = moveaxis(found.values, 0, axis);
  return found;
}

nb::any find_unique(const Array& a, std::optional<Index> size, bool return_index,
                    bool return_inverse, bool return_counts, std::optional<Operand> fill,
                    std::optional<int> axis) {
  if (axis && size) refuse(nb::str("[unique] give a size or an axis, but not both"));
  const auto find = [&] {
    if (axis) return along_axis("unique", statistics::unique_entries, a, *axis);
    return size ? unique(a, size, fill) : call_without_gil(unique, a, size, std::nullopt, Stream());
  };
  return requested(find(), return_index, return_inverse, return_counts);
}

nb::any find_runs(const Array& a, bool return_inverse, bool return_counts,
                  std::optional<int> axis) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): another thread may assign to `a`.
  const Shape shape = a.shape();
  Unique found =
      along_axis("unique_consecutive", statistics::runs, axis ? a : flatten(a), axis.value_or(0));
  if (!axis) found.inverse = reshape(found.inverse, shape);
  return requested(found, false, return_inverse, return_counts);
}

}  // namespace

void bind_selecting(nb::module_& core) {
  def_op(core, "slice", slice_dynamic,
         Docstring(
             "Reads a block whose position is an array, and so may change in a compiled function.")
             .arg("a", "The input.")
             .arg("start_indices", "A vector with the block's start along each of `axes`.")
             .arg("axes", "The axes that it names. Along the others, the block starts at zero.")
             .arg("slice_size", "The block's length along every axis.")
             .returns("An array of shape `slice_size`.")
             .example("mx.slice(mx.arange(5), mx.array([2]), axes=[0], slice_size=[2])",
                      "array([2, 3], dtype=int32)"),
         "a"_a, "start_indices"_a, "axes"_a, "slice_size"_a);
  def_op(core, "slice_update", slice_update_dynamic,
         Docstring("Writes a block where `slice` reads it.")
             .arg("a", "The input.")
             .arg("update", "The block.")
             .arg("start_indices", "A vector with its start along each of `axes`.")
             .arg("axes", "The axes that it names. Along the others, the block starts at zero.")
             .returns("A new array like `a`."),
         "a"_a, "update"_a, "start_indices"_a, "axes"_a);
  def_op(
      core, "masked_select",
      [](const Array& a, const Array& mask, Stream s) {
        return call_without_gil(masked_select, a, mask, s);
      },
      Docstring("NumPy's `a[mask]`. It evaluates `mask`, so it cannot be compiled or vectorized "
                "over one.")
          .arg("a", "The input.")
          .arg("mask", "Bools, with the leading axes of `a`.")
          .returns("The entries where it is true, along one first axis."),
      "a"_a, "mask"_a);
  def_op(
      core, "nonzero",
      [](const Array& a, Stream s) { return to_tuple(call_without_gil(nonzero, a, s)); },
      Docstring("Finds the elements that are not zero. It evaluates `a`.")
          .arg("a", "The input.")
          .returns("Their int64 positions, as a vector for each axis.")
          .example("mx.nonzero(mx.array([0, 5, 7]))", "(array([1, 2], dtype=int64),)"),
      "a"_a);
  def_op(
      core, "unique", with_stream(find_unique),
      Docstring("The distinct elements, in ascending order. Each NaN is distinct.")
          .arg("a", "The input.")
          .arg("size",
               "The length that the results are cut or padded to. With None it evaluates `a`.")
          .arg("return_index", "Whether to give where each value first occurs.")
          .arg("return_inverse", "Whether to give, for each element, the position of its value.")
          .arg("return_counts", "Whether to give how often each value occurs.")
          .arg("fill_value", "What pads the values; by default the smallest.")
          .arg("axis",
               "If it is given, whole entries along it are compared, in lexicographic order.")
          .returns("The values; or a tuple of them and whatever else was asked for, in that order.")
          .example("mx.unique(mx.array([3, 1, 3]), return_counts=True)",
                   "(array([1, 3], dtype=int32), array([1, 2], dtype=int32))"),
      "a"_a, "size"_a = nb::none(), "return_index"_a = false, "return_inverse"_a = false,
      "return_counts"_a = false, "fill_value"_a = nb::none(), "axis"_a = nb::none());
  def_op(core, "unique_consecutive", with_stream(find_runs),
         Docstring("One element for each run of equal ones. It evaluates `a`.")
             .arg("a", "The input.")
             .arg("return_inverse", "Whether to give the run of each element.")
             .arg("return_counts", "Whether to give the runs' lengths.")
             .arg("axis",
                  "The axis whose whole entries are compared; by default the array is flattened.")
             .returns(
                 "The values; or a tuple of them and whatever else was asked for, in that order."),
         "a"_a, "return_inverse"_a = false, "return_counts"_a = false, "axis"_a = nb::none());
}

}  // namespace treadle::python
