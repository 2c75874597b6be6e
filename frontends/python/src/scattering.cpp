// Gathers and scatters that a subscript does not express.

#include "adapters.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

Update update_named(const char* op, std::string_view reduce) {
  return choice_named<Update>(op, "reduce", reduce,
                              {{"sum", Update::add},
                               {"prod", Update::multiply},
                               {"amax", Update::maximum},
                               {"amin", Update::minimum}});
}

}  // namespace

void bind_scattering(nb::module_& m) {
  def_op(m, "masked_scatter", masked_scatter,
         "The array with the entries of `source`, in order, where `mask` is true. The mask has the "
         "leading axes of `a`, as in `a[mask] = source`.",
         "a"_a, "mask"_a, "source"_a);
  def_op(
      m, "scatter_reduce",
      [](const Array& a, int axis, const Array& index, const Array& source, std::string_view reduce,
         Stream s) {
        return update_along_axis(a, index, source, axis, update_named("scatter_reduce", reduce), s);
      },
      "The array with `src` combined into it where `take_along_axis` reads `index`. `reduce` is "
      "'sum', 'prod', 'amax' or 'amin', and includes the old value.",
      "a"_a, "axis"_a, "index"_a, "src"_a, "reduce"_a);
  def_op(m, "gather_blocks", gather_blocks,
         "The blocks of shape `slice_size` that begin at `indices`, one array for each of `axes`, "
         "and at zero along the others. The indices broadcast, and the result has their shape "
         "followed by `slice_size`.",
         "a"_a, "indices"_a, "axes"_a, "slice_size"_a);
  def_op(
      m, "scatter_blocks",
      [](const Array& a, const Arrays& indices, const Array& updates, const Axes& axes,
         std::optional<std::string_view> reduce, Stream s) {
        const Update mode = reduce ? update_named("scatter_blocks", *reduce) : Update::assign;
        return scatter_blocks(a, indices, updates, axes, mode, s);
      },
      "The array with `updates` written where `gather_blocks` reads, or combined into it by "
      "`reduce`, as in `scatter_reduce`. The last `a.ndim` axes of `updates` are those of a block.",
      "a"_a, "indices"_a, "updates"_a, "axes"_a, "reduce"_a = nb::none());
}

}  // namespace treadle::python
