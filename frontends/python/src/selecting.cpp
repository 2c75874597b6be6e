// Ops whose positions come from the values of an array.

#include "array_lists.h"
#include "bindings.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/sort.h"

namespace treadle::python {
namespace {

// For an op that evaluates its inputs. They are passed by value, since another thread may assign to
// the originals meanwhile.
template <class F, class... Arguments>
auto call_without_gil(F op, Arguments... arguments) {
  std::optional<decltype(op(arguments...))> result;
  without_gil([&] { result = op(arguments...); });
  return *std::move(result);  // NOLINT(bugprone-unchecked-optional-access)
}

nb::any find_unique(const Array& a, std::optional<Index> size, bool return_index,
                    bool return_inverse, bool return_counts, std::optional<Operand> fill,
                    Stream s) {
  const Unique found =
      size ? unique(a, size, fill, s) : call_without_gil(unique, a, size, std::nullopt, s);
  Arrays results{found.values};
  if (return_index) results.push_back(found.index);
  if (return_inverse) results.push_back(found.inverse);
  if (return_counts) results.push_back(found.counts);
  return nb::borrow<nb::any>(results.size() == 1 ? nb::cast(results[0]) : to_tuple(results));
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
  def_op(core, "unique", find_unique,
         "The distinct elements in ascending order and, on request, where each first occurs, which "
         "each element is, and how often each occurs. With no `size` it evaluates `a`. With one, "
         "the result is cut or padded with `fill_value`, by default the smallest element.",
         "a"_a, "size"_a = nb::none(), "return_index"_a = false, "return_inverse"_a = false,
         "return_counts"_a = false, "fill_value"_a = nb::none());
}

}  // namespace treadle::python
