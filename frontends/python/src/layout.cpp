// Making arrays, and rearranging their elements.

#include "array_lists.h"
#include "bindings.h"
#include "transformed.h"
#include "treadle/ops.h"

namespace treadle::python {
namespace {

using OptionalDtype = std::optional<Dtype>;
Dtype or_float(OptionalDtype dtype) { return dtype.value_or(Dtype::float32); }

void bind_creation(nb::module_& m) {
  const auto none = nb::none();
  def_op(m, "full", full, "`vals` broadcast to `shape`.", "shape"_a, "vals"_a, "dtype"_a = none);
  def_op(m, "full_like", full_like, "`vals` broadcast to the shape of `a`.", "a"_a, "vals"_a,
         "dtype"_a = none);
  def_op(
      m, "zeros",
      [](const Shape& shape, OptionalDtype dtype, Stream s) {
        return zeros(shape, or_float(dtype), s);
      },
      "An array of zeros, by default float32.", "shape"_a, "dtype"_a = none);
  def_op(
      m, "ones",
      [](const Shape& shape, OptionalDtype dtype, Stream s) {
        return ones(shape, or_float(dtype), s);
      },
      "An array of ones, by default float32.", "shape"_a, "dtype"_a = none);
  def_op(m, "zeros_like", zeros_like, "Zeros in the shape of `a`.", "a"_a, "dtype"_a = none);
  def_op(m, "ones_like", ones_like, "Ones in the shape of `a`.", "a"_a, "dtype"_a = none);
  def_op(
      m, "arange",
      [](const Scalar& start, const std::optional<Scalar>& stop, const std::optional<Scalar>& step,
         OptionalDtype dtype, Stream s) {
        return arange(stop ? start : 0, stop.value_or(start), step.value_or(1), dtype, s);
      },
      "Values from `start` short of `stop`, `step` apart. With one bound, from zero.", "start"_a,
      "stop"_a.none(), "step"_a = none, "dtype"_a = none);
  def_op(
      m, "arange",
      [](const Scalar& stop, const std::optional<Scalar>& step, OptionalDtype dtype, Stream s) {
        return arange(0, stop, step.value_or(1), dtype, s);
      },
      "Values from zero short of `stop`, `step` apart.", "stop"_a, "step"_a = none,
      "dtype"_a = none);
  m.def(
      "linspace",
      [](double start, double stop, std::optional<Index> num, bool endpoint, OptionalDtype dtype,
         Stream s) {
        return linspace(start, stop, num.value_or(50), endpoint, or_float(dtype), s);
      },
      "start"_a, "stop"_a, "num"_a.none() = 50, "endpoint"_a = true, "dtype"_a = none,
      "stream"_a = none, "`num` evenly spaced values from `start` to `stop`.");
  def_op(
      m, "eye",
      [](Index n, std::optional<Index> columns, Index k, OptionalDtype dtype, Stream s) {
        return eye(n, columns, k, or_float(dtype), s);
      },
      "An `n` by `m` matrix with ones on diagonal `k`.", "n"_a, "m"_a = none, "k"_a = 0,
      "dtype"_a = none);
  def_op(
      m, "identity",
      [](Index n, OptionalDtype dtype, Stream s) { return identity(n, or_float(dtype), s); },
      "The `n` by `n` identity matrix.", "n"_a, "dtype"_a = none);
  def_op(
      m, "tri",
      [](Index n, std::optional<Index> columns, Index k, OptionalDtype dtype, Stream s) {
        return tri(n, columns, k, or_float(dtype), s);
      },
      "An `n` by `m` matrix with ones on and below diagonal `k`.", "n"_a, "m"_a = none, "k"_a = 0,
      "dtype"_a = none);
  def_op(m, "tril", tril, "`x` with zeros above diagonal `k`.", "x"_a, "k"_a = 0);
  def_op(m, "triu", triu, "`x` with zeros below diagonal `k`.", "x"_a, "k"_a = 0);
}

void bind_grids(nb::module_& m) {
  m.def(
      "meshgrid",
      [](const nb::args& arrays, std::optional<bool> sparse,
         const std::optional<std::string>& indexing, Stream s) {
        return to_tuple(meshgrid(to_arrays("meshgrid", arrays), sparse.value_or(false),
                                 indexing.value_or("xy"), s));
      },
      "arrays"_a, "sparse"_a.none() = false, "indexing"_a.none() = "xy", "stream"_a = nb::none(),
      "The coordinates of each point of the grid that the arrays span. 'xy' indexing swaps the "
      "first "
      "two axes, and 'ij' does not. If `sparse`, the results are left to broadcast.");
}

void def_atleast(nb::module_& m, const char* name, decltype(&atleast_1d) widen, const char* doc) {
  m.def(
      name,
      [=](const nb::args& arrays, Stream s) {
        Arrays results = to_arrays(name, arrays);
        for (Array& result : results) result = widen(result, s);
        return nb::borrow<nb::any>(results.size() == 1 ? nb::cast(results[0]) : nb::cast(results));
      },
      "arys"_a, "stream"_a = nb::none(), doc);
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
  def_op(m, "reshape", reshape, "The same elements in another shape. One length may be -1.", "a"_a,
         "shape"_a);
  def_op(m, "transpose", transpose, "Permutes the axes; by default reverses them.", "a"_a,
         "axes"_a = none);
  def_op(
      m, "matrix_transpose", [](const Array& a, Stream s) { return swapaxes(a, -1, -2, s); },
      "Exchanges the last two axes.", "a"_a);
  def_atleast(m, "atleast_1d", atleast_1d,
              "Each array with one axis or more; several give a list.");
  def_atleast(m, "atleast_2d", atleast_2d,
              "Each array with two axes or more; several give a list.");
  def_atleast(m, "atleast_3d", atleast_3d,
              "Each array with three axes or more; several give a list.");
  array_class()
      .def(
          "reshape",
          [](const Array& a, const nb::args& shape, Stream s) {
            return reshape(a, gathered<Shape>("reshape", shape), s);
          },
          "shape"_a, "stream"_a = none, "The same elements in another shape. One length may be -1.")
      .def(
          "transpose",
          [](const Array& a, const nb::args& axes, Stream s) {
            return transpose(a, axes.size() == 0 ? AxisSet() : gathered<Axes>("transpose", axes),
                             s);
          },
          "axes"_a, "stream"_a = none, "Permutes the axes; by default reverses them.");
  def_op_and_method(m, "flatten", flatten, "Merges the axes from `start_axis` to `end_axis`.",
                    "start_axis"_a = 0, "end_axis"_a = -1);
  def_op(m, "unflatten", unflatten, "Splits one axis into `shape`.", "a"_a, "axis"_a, "shape"_a);
  def_op_and_method(m, "squeeze", squeeze, "Removes axes of length one.", "axis"_a = none);
  def_op(m, "expand_dims", expand_dims, "Inserts axes of length one.", "a"_a, "axis"_a);
  def_op_and_method(m, "swapaxes", swapaxes, "Exchanges two axes.", "axis1"_a, "axis2"_a);
  def_op_and_method(m, "moveaxis", moveaxis, "Moves one axis.", "source"_a, "destination"_a);
  def_op(m, "flip", flip, "Reverses the order along the axes.", "a"_a, "axis"_a = none);
  def_op(m, "broadcast_to", broadcast_to, "Repeats the array to fill `shape`, without a copy.",
         "a"_a, "shape"_a);
  m.def(
      "broadcast_arrays",
      [](const nb::args& arrays, Stream s) {
        return to_tuple(broadcast_arrays(to_arrays("broadcast_arrays", arrays), s));
      },
      "arrays"_a, "stream"_a = none, "Broadcasts the arrays to one shape.");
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
      "The shape that the given ones broadcast to.");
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
      "Reads the row-major elements through other strides.", "a"_a, "shape"_a = none,
      "strides"_a = none, "offset"_a = 0);
  def_op_and_method(m, "view", view, "Reinterprets the bytes as `dtype`.", "dtype"_a);
  def_op(m, "contiguous", contiguous, "The array in row-major memory.", "a"_a,
         "allow_col_major"_a = false);
  def_op(m, "stop_gradient", stop_gradient, "The array, but constant to every derivative.", "a"_a);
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
      "`inputs`, an array or a list, but computed only after `dependencies`.");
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
    def_op(m, name, join, "Joins arrays along an axis; with None, flattened.", "arrays"_a,
           "axis"_a.none() = 0);
  }
  def_op(
      m, "stack",
      [](const Arrays& arrays, std::optional<int> axis, Stream s) {
        return stack(arrays, axis.value_or(0), s);
      },
      "Joins arrays of one shape along a new axis.", "arrays"_a, "axis"_a.none() = 0);
  m.def(
      "unstack", [](const Array& x, int axis, Stream s) { return to_tuple(unstack(x, axis, s)); },
      "x"_a, nb::kw_only(), "axis"_a = 0, "stream"_a = none, "The entries along an axis.");
  def_op_and_method(m, "split", split, "Cuts into equal parts.", "indices_or_sections"_a,
                    "axis"_a = 0);
  def_op_and_method(m, "split", split_at, "Cuts before each index.", "indices_or_sections"_a,
                    "axis"_a = 0);
  def_op(m, "repeat", repeat, "Repeats each element.", "array"_a, "repeats"_a, "axis"_a = none);
  def_op(m, "tile", tile, "Repeats the whole array along each axis.", "a"_a, "reps"_a);
  def_op(m, "roll", roll, "Rotates the elements along the axes.", "a"_a, "shift"_a,
         "axis"_a = none);
  def_op(
      m, "pad",
      [](const Array& a, nb::handle widths, std::string_view mode, Operand value, Stream s) {
        if (value.array() == nullptr) return pad(a, pad_widths(widths), mode, value, s);
        const char* refusal =
            "[pad] vmap cannot map over constant_values; use where(pad(ones_like(a), widths), "
            "pad(a, widths), values)";
        return pad(a, pad_widths(widths), mode, unmappable(*value.array(), refusal), s);
      },
      "Extends each axis, in the mode 'constant', 'edge', 'reflect' or 'symmetric'.", "a"_a,
      "pad_width"_a, "mode"_a = "constant", "constant_values"_a = 0);
}

}  // namespace

void bind_layout(nb::module_& core) {
  bind_creation(core);
  bind_grids(core);
  bind_views(core);
  bind_joining(core);
}

}  // namespace treadle::python
