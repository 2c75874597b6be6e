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
  const Shape shape = a.shape();
  Unique found =
      along_axis("unique_consecutive", statistics::runs, axis ? a : flatten(a), axis.value_or(0));
  if (!axis) found.inverse = reshape(found.inverse, shape);
  return requested(found, false, return_inverse, return_counts);
}

}  // namespace

void bind_selecting(nb::module_& core) {
  def_op(core, "slice", slice_dynamic,
         "The block of shape `slice_size` that begins at `start_indices` along `axes`, and at zero "
         "along the others.",
         "a"_a, "start_indices"_a, "axes"_a, "slice_size"_a);
  def_op(core, "slice_update", slice_update_dynamic,
         "The array with `update` written to the block that `slice` reads.", "a"_a, "update"_a,
         "start_indices"_a, "axes"_a);
  def_op(
      core, "masked_select",
      [](const Array& a, const Array& mask, Stream s) {
        return call_without_gil(masked_select, a, mask, s);
      },
      "NumPy's `a[mask]`. It evaluates `mask`, so it cannot be compiled or vectorized over one.",
      "a"_a, "mask"_a);
  def_op(
      core, "nonzero",
      [](const Array& a, Stream s) { return to_tuple(call_without_gil(nonzero, a, s)); },
      "For each axis, the int64 positions of the elements that are not zero. It evaluates `a`.",
      "a"_a);
  def_op(core, "unique", with_stream(find_unique),
         "The distinct elements in ascending order and, on request, where each first occurs, which "
         "each element is, and how often each occurs. With no `size` it evaluates `a`. With one, "
         "the result is cut or padded with `fill_value`, by default the smallest element. "
         "With `axis`, it compares the whole entries along that, in lexicographic order.",
         "a"_a, "size"_a = nb::none(), "return_index"_a = false, "return_inverse"_a = false,
         "return_counts"_a = false, "fill_value"_a = nb::none(), "axis"_a = nb::none());
  def_op(core, "unique_consecutive", with_stream(find_runs),
         "One element for each run of equal ones in the flattened array, or one entry for each run "
         "along `axis`. On request, also the run of each, and the runs' lengths. It evaluates `a`.",
         "a"_a, "return_inverse"_a = false, "return_counts"_a = false, "axis"_a = nb::none());
}

}  // namespace treadle::python
