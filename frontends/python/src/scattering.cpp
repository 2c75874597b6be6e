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
         Docstring("What `a[mask] = source` would make of an array.")
             .arg("a", "The input.")
             .arg("mask", "Bools, with the leading axes of `a`.")
             .arg("source", "The entries to write, in order, where it is true.")
             .returns("A new array like `a`."),
         "a"_a, "mask"_a, "source"_a);
  def_op(
      m, "scatter_reduce",
      [](const Array& a, int axis, const Array& index, const Array& source, std::string_view reduce,
         Stream s) {
        return update_along_axis(a, index, source, axis, update_named("scatter_reduce", reduce), s);
      },
      Docstring("Combines values into an array, where `take_along_axis` reads.")
          .arg("a", "The old values, which take part.")
          .arg("axis", "The axis that `index` counts along.")
          .arg("index", "The position of each new value.")
          .arg("src", "The new values.")
          .arg("reduce", "'sum', 'prod', 'amax' or 'amin'.")
          .returns("A new array like `a`.")
          .example(
              "mx.scatter_reduce(mx.zeros(2), 0, mx.array([1, 1]), mx.array([2.0, 3.0]), 'sum')",
              "array([0, 5], dtype=float32)"),
      "a"_a, "axis"_a, "index"_a, "src"_a, "reduce"_a);
  def_op(m, "gather_blocks", gather_blocks,
         Docstring("Reads many blocks of one shape.")
             .arg("a", "The input.")
             .arg("indices", "The blocks' starts: an array for each of `axes`. They broadcast.")
             .arg("axes", "The axes that they name. Along the others, a block starts at zero.")
             .arg("slice_size", "A block's length along every axis.")
             .returns("An array of the indices' shape, followed by `slice_size`.")
             .example("mx.gather_blocks(mx.arange(5), [mx.array([3, 0])], [0], [2]).tolist()",
                      "[[3, 4], [0, 1]]"),
         "a"_a, "indices"_a, "axes"_a, "slice_size"_a);
  def_op(
      m, "scatter_blocks",
      [](const Array& a, const Arrays& indices, const Array& updates, const Axes& axes,
         std::optional<std::string_view> reduce, Stream s) {
        const Update mode = reduce ? update_named("scatter_blocks", *reduce) : Update::assign;
        return scatter_blocks(a, indices, updates, axes, mode, s);
      },
      Docstring("Writes blocks where `gather_blocks` reads them.")
          .arg("a", "The input.")
          .arg("indices", "The blocks' starts: an array for each of `axes`. They broadcast.")
          .arg("updates", "The blocks, each in the last `a.ndim` axes.")
          .arg("axes", "The axes that they name. Along the others, a block starts at zero.")
          .arg("reduce",
               "How to combine them with the old values, as in `scatter_reduce`; by default they "
               "replace those.")
          .returns("A new array like `a`."),
      "a"_a, "indices"_a, "updates"_a, "axes"_a, "reduce"_a = nb::none());
}

}  // namespace treadle::python
