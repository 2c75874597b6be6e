// Rearranging the elements of arrays.

#include "array_lists.h"
#include "bindings.h"
#include "transformed.h"
#include "treadle/ops.h"

namespace treadle::python {
namespace {

void def_atleast(nb::module_& m, const char* name, decltype(&atleast_1d) widen, Docstring doc) {
  doc.arg("*arys", "Arrays or numbers.")
      .stream()
      .returns("An array for one, and a list for several.");
  m.def(
      name,
      [=](const nb::args& arrays, Stream s) {
        Arrays results = to_arrays(name, arrays);
        for (Array& result : results) result = widen(result, s);
        return nb::borrow<nb::any>(results.size() == 1 ? nb::cast(results[0]) : nb::cast(results));
      },
      "arys"_a, "stream"_a = nb::none(), doc.c_str());
}

// A method takes its integers one by one, or as one sequence.
template <class Integers>
Integers gathered(const char* op, const nb::args& values) {
  std::optional<Integers> result;
  if (!nb::try_cast(values.size() == 1 ? values[0] : nb::handle(values), result) || !result) {
    throw nb::type_error(nb::str("[{}] expected integers, got {!r}").format(op, values).c_str());
  }
  return *result;
}

void bind_views(nb::module_& m) {
  const auto none = nb::none();
  def_op(m, "reshape", reshape,
         Docstring("The same elements, in row-major order, in another shape.")
             .arg("a", "The input.")
             .arg("shape", "The new lengths. One may be -1, and follows from the others.")
             .returns("An array of that shape.")
             .example("mx.reshape(mx.arange(6), (2, -1)).tolist()", "[[0, 1, 2], [3, 4, 5]]"),
         "a"_a, "shape"_a);
  def_op(m, "transpose", transpose,
         Docstring("Reorders the axes.")
             .arg("a", "The input.")
             .arg("axes",
                  "For each axis of the result, that of the input; by default they are reversed.")
             .returns("A view with the axes in that order.")
             .example("mx.transpose(mx.zeros((2, 3, 4)), (2, 0, 1)).shape", "(4, 2, 3)"),
         "a"_a, "axes"_a = none);
  def_op(
      m, "matrix_transpose", [](const Array& a, Stream s) { return swapaxes(a, -1, -2, s); },
      Docstring("Exchanges the last two axes.")
          .arg("a", "Matrices of shape (..., m, n).")
          .returns("A view of shape (..., n, m)."),
      "a"_a);
  def_atleast(m, "atleast_1d", atleast_1d,
              "Turns a 0-d array into a vector, and leaves others as they are.");
  def_atleast(m, "atleast_2d", atleast_2d, "Adds leading axes of length one, until there are two.");
  def_atleast(
      m, "atleast_3d", atleast_3d,
      "Adds axes until there are three: (n,) becomes (1, n, 1), and (m, n) becomes (m, n, 1).");
  array_class()
      .def(
          "reshape",
          [](const Array& a, const nb::args& shape, Stream s) {
            return reshape(a, gathered<Shape>("reshape", shape), s);
          },
          "shape"_a, "stream"_a = none,
          Docstring("The same elements, in row-major order, in another shape.")
              .arg("*shape", "The new lengths, one by one or as a sequence. One may be -1.")
              .stream()
              .returns("An array of that shape.")
              .c_str())
      .def(
          "transpose",
          [](const Array& a, const nb::args& axes, Stream s) {
            return transpose(a, axes.size() == 0 ? AxisSet() : gathered<Axes>("transpose", axes),
                             s);
          },
          "axes"_a, "stream"_a = none,
          Docstring("Reorders the axes.")
              .arg("*axes",
                   "For each axis of the result, that of this array; by default they are reversed.")
              .stream()
              .returns("A view with the axes in that order.")
              .c_str());
  def_op_and_method(m, "flatten", flatten,
                    Docstring("Merges a run of axes into one.")
                        .arg("a", "The input.")
                        .arg("start_axis", "The first of them.")
                        .arg("end_axis", "The last.")
                        .returns("An array with the same elements in row-major order.")
                        .example("mx.flatten(mx.zeros((2, 3, 4)), 1).shape", "(2, 12)"),
                    "start_axis"_a = 0, "end_axis"_a = -1);
  def_op(m, "unflatten", unflatten,
         Docstring("Splits one axis into several.")
             .arg("a", "The input.")
             .arg("axis", "The axis to split.")
             .arg("shape", "The lengths that replace it. One may be -1.")
             .returns("An array with the same elements in row-major order.")
             .example("mx.unflatten(mx.zeros((2, 12)), 1, (3, -1)).shape", "(2, 3, 4)"),
         "a"_a, "axis"_a, "shape"_a);
  def_op_and_method(m, "squeeze", squeeze,
                    Docstring("Removes axes of length one.")
                        .arg("a", "The input.")
                        .arg("axis", "The axis or axes to remove; by default all of length one.")
                        .returns("A view without them."),
                    "axis"_a = none);
  def_op(m, "expand_dims", expand_dims,
         Docstring("Inserts axes of length one.")
             .arg("a", "The input.")
             .arg("axis", "Their position or positions in the result.")
             .returns("A view with those axes."),
         "a"_a, "axis"_a);
  def_op_and_method(m, "swapaxes", swapaxes,
                    Docstring("Exchanges two axes.")
                        .arg("a", "The input.")
                        .arg("axis1", "One axis.")
                        .arg("axis2", "The other.")
                        .returns("A view with each in the other's place."),
                    "axis1"_a, "axis2"_a);
  def_op_and_method(m, "moveaxis", moveaxis,
                    Docstring("Moves one axis. The others keep their order.")
                        .arg("a", "The input.")
                        .arg("source", "The axis to move.")
                        .arg("destination", "Its position in the result.")
                        .returns("A view with the axes in that order."),
                    "source"_a, "destination"_a);
  def_op(m, "flip", flip,
         Docstring("Reverses the order of the elements.")
             .arg("a", "The input.")
             .arg("axis", "The axis or axes to reverse; by default all.")
             .returns("A view of the same shape."),
         "a"_a, "axis"_a = none);
  def_op(
      m, "broadcast_to", broadcast_to,
      Docstring("Repeats an array along new leading axes and those of length one, without a copy.")
          .arg("a", "The input.")
          .arg("shape", "The lengths of the result.")
          .returns("A view of that shape."),
      "a"_a, "shape"_a);
  m.def(
      "broadcast_arrays",
      [](const nb::args& arrays, Stream s) {
        return to_tuple(broadcast_arrays(to_arrays("broadcast_arrays", arrays), s));
      },
      "arrays"_a, "stream"_a = none,
      Docstring("Broadcasts the arrays to one shape.")
          .arg("*arrays", "Arrays or numbers.")
          .stream()
          .returns("A view of each, in the common shape.")
          .c_str());
  m.def(
      "broadcast_shapes",
      [](const nb::args& shapes) {
        if (shapes.size() == 0)
          throw std::invalid_argument("[broadcast_shapes] at least one shape is needed");
        Shape result;
        for (const nb::handle shape : shapes)
          result = broadcast_shapes(
              result,
              gathered<Shape>("broadcast_shapes", nb::borrow<nb::args>(nb::make_tuple(shape))));
        return result;
      },
      Docstring("Applies the rule of broadcasting to shapes alone.")
          .arg("*args", "One shape or more.")
          .returns("The shape that they broadcast to.")
          .example("mx.broadcast_shapes((3, 1), (4,))", "(3, 4)")
          .c_str());
  def_op(
      m, "as_strided",
      [](const Array& a, const std::optional<Shape>& shape, const std::optional<Shape>& strides,
         Index offset, Stream s) {
        const Shape lengths = shape.value_or(a.shape());
        Strides row_major(lengths.size(), 1);
        for (std::size_t i = lengths.size(); i-- > 1;)
          __builtin_mul_overflow(row_major[i], lengths[i], &row_major[i - 1]);
        return as_strided(a, lengths, strides.value_or(row_major), offset, s);
      },
      Docstring("Reads the row-major elements of an array through other strides.")
          .arg("a", "The input.")
          .arg("shape", "The lengths of the result; by default those of `a`.")
          .arg("strides",
               "The step of each axis, in elements; by default row-major. They must stay inside "
               "`a`.")
          .arg("offset", "The position of the first element.")
          .returns("An array of that shape.")
          .example("mx.as_strided(mx.arange(4), (3, 2), (1, 1)).tolist()",
                   "[[0, 1], [1, 2], [2, 3]]"),
      "a"_a, "shape"_a = none, "strides"_a = none, "offset"_a = 0);
  def_op_and_method(
      m, "view", view,
      Docstring("Reads the bytes as another dtype.")
          .arg("a", "The input.")
          .arg("dtype", "The new dtype.")
          .returns("An array whose last axis has grown or shrunk to hold the same bytes.")
          .example("hex(mx.view(mx.array(1.0), mx.uint32).item())", "'0x3f800000'"),
      "dtype"_a);
  def_op(m, "contiguous", contiguous,
         Docstring("Lays an array out in row-major memory, unless it is so already.")
             .arg("a", "The input.")
             .arg("allow_col_major", "Whether column-major memory may stay as it is too.")
             .returns("An array with the same values."),
         "a"_a, "allow_col_major"_a = false);
  def_op(m, "stop_gradient", stop_gradient,
         Docstring("Makes an array constant to every derivative.")
             .arg("a", "The input.")
             .returns("An array with the same values.")
             .example("mx.grad(lambda x: x * mx.stop_gradient(x))(mx.array(3.0))",
                      "array(3, dtype=float32)"),
         "a"_a);
  m.def(
      "depends",
      [](nb::handle inputs, nb::handle dependencies) {
        const auto listed = [](nb::handle x) {
          return as_array(x) != nullptr ? Arrays{*as_array(x)}
                                        : cast_or_refuse<Arrays>(x, "depends", "expected arrays");
        };
        const Arrays results = depends(listed(inputs), listed(dependencies));
        return as_array(inputs) != nullptr ? nb::cast(results[0]) : nb::cast(results);
      },
      "inputs"_a, "dependencies"_a,
      Docstring("Makes arrays wait for others that they do not read.")
          .arg("inputs", "An array, or a list of them.")
          .arg("dependencies", "Likewise. They are computed first.")
          .returns("The values of `inputs`, in the same form.")
          .c_str());
}

// One number, one pair, or a pair for each axis.
std::vector<std::pair<Index, Index>> pad_widths(nb::handle widths) {
  const auto pair_of = [&](const std::optional<Shape>& numbers) {
    if (!numbers || numbers->empty() || numbers->size() > 2) {
      throw std::invalid_argument(
          nb::str("[pad] widths must be a number, a pair or a list of pairs, got {!r}")
              .format(widths)
              .c_str());
    }
    return std::pair(numbers->front(), numbers->back());
  };
  const std::optional<Shape> flat = as_integers(widths);
  if (flat && !flat->empty()) return {pair_of(flat)};
  std::vector<std::pair<Index, Index>> pairs;
  for (const nb::handle pair : widths) pairs.push_back(pair_of(as_integers(pair)));
  return pairs;
}

void bind_joining(nb::module_& m) {
  const auto none = nb::none();
  const auto join = [](Arrays arrays, std::optional<int> axis, Stream s) {
    for (Array& a : arrays) a = axis ? a : flatten(a, 0, -1, s);
    return concatenate(arrays, axis.value_or(0), s);
  };
  for (const char* name : {"concatenate", "concat"}) {
    def_op(m, name, join,
           Docstring("Joins arrays along an axis that they have.")
               .arg("arrays", "Their other lengths must agree.")
               .arg("axis", "The axis to join along; with None, they are flattened first.")
               .returns("One array, in their common dtype.")
               .example("mx.concatenate([mx.zeros((2, 3)), mx.ones((1, 3))]).shape", "(3, 3)"),
           "arrays"_a, "axis"_a.none() = 0);
  }
  def_op(
      m, "stack",
      [](const Arrays& arrays, std::optional<int> axis, Stream s) {
        return stack(arrays, axis.value_or(0), s);
      },
      Docstring("Joins arrays along a new axis.")
          .arg("arrays", "They have one shape.")
          .arg("axis", "The position of the new axis.")
          .returns("One array, in their common dtype.")
          .example("mx.stack([mx.zeros(3), mx.ones(3)], axis=1).shape", "(3, 2)"),
      "arrays"_a, "axis"_a.none() = 0);
  m.def(
      "unstack", [](const Array& x, int axis, Stream s) { return to_tuple(unstack(x, axis, s)); },
      "x"_a, nb::kw_only(), "axis"_a = 0, "stream"_a = none,
      Docstring("Undoes `stack`.")
          .arg("x", "The input.")
          .arg("axis", "The axis to take apart.")
          .stream()
          .returns("Its entries, which lack that axis.")
          .c_str());
  def_op_and_method(m, "split", split,
                    Docstring("Cuts an array into equal parts.")
                        .arg("a", "The input.")
                        .arg("indices_or_sections", "Their number, which must divide the length.")
                        .arg("axis", "The axis to cut.")
                        .returns("A list of the parts."),
                    "indices_or_sections"_a, "axis"_a = 0);
  def_op_and_method(m, "split", split_at,
                    Docstring("Cuts an array at given positions.")
                        .arg("a", "The input.")
                        .arg("indices_or_sections", "Where each part but the first starts.")
                        .arg("axis", "The axis to cut.")
                        .returns("A list of the parts.")
                        .example("[part.tolist() for part in mx.split(mx.arange(5), [1, 3])]",
                                 "[[0], [1, 2], [3, 4]]"),
                    "indices_or_sections"_a, "axis"_a = 0);
  def_op(m, "repeat", repeat,
         Docstring("Repeats each element.")
             .arg("array", "The input.")
             .arg("repeats", "How often each occurs.")
             .arg("axis", "The axis to repeat along; by default the array is flattened.")
             .returns("An array that is `repeats` times as long there.")
             .example("mx.repeat(mx.array([1, 2]), 2)", "array([1, 1, 2, 2], dtype=int32)"),
         "array"_a, "repeats"_a, "axis"_a = none);
  def_op(m, "tile", tile,
         Docstring("Repeats the whole array.")
             .arg("a", "The input.")
             .arg("reps", "How often it occurs along each of the last axes.")
             .returns("An array whose lengths are multiplied by `reps`.")
             .example("mx.tile(mx.array([1, 2]), 2)", "array([1, 2, 1, 2], dtype=int32)"),
         "a"_a, "reps"_a);
  def_op(m, "roll", roll,
         Docstring("Shifts the elements. Those that leave at one end enter at the other.")
             .arg("a", "The input.")
             .arg("shift", "The steps toward the end: one number for all axes, or one for each.")
             .arg("axis", "The axis or axes; by default the elements shift in row-major order.")
             .returns("An array like `a`.")
             .example("mx.roll(mx.array([1, 2, 3]), 1)", "array([3, 1, 2], dtype=int32)"),
         "a"_a, "shift"_a, "axis"_a = none);
  def_op(
      m, "pad",
      [](const Array& a, nb::handle widths, std::string_view mode, Operand value, Stream s) {
        if (value.array() == nullptr) return pad(a, pad_widths(widths), mode, value, s);
        const char* refusal =
            "[pad] vmap cannot map over constant_values; use where(pad(ones_like(a), widths), "
            "pad(a, widths), values)";
        return pad(a, pad_widths(widths), mode, unmappable(*value.array(), refusal), s);
      },
      Docstring("Extends the axes at both ends.")
          .arg("a", "The input.")
          .arg("pad_width", "One number, one pair (before, after), or such a pair for each axis.")
          .arg("mode",
               "'constant', 'edge', 'reflect', or 'symmetric', which repeats the edge as it "
               "mirrors.")
          .arg("constant_values", "The value of the mode 'constant'.")
          .returns("The larger array.")
          .example("mx.pad(mx.array([1, 2, 3]), (2, 0), 'reflect')",
                   "array([3, 2, 1, 2, 3], dtype=int32)"),
      "a"_a, "pad_width"_a, "mode"_a = "constant", "constant_values"_a = 0);
}

}  // namespace

void bind_layout(nb::module_& core) {
  bind_views(core);
  bind_joining(core);
}

}  // namespace treadle::python
