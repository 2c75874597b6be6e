// Making arrays from shapes and ranges.

#include "treadle/ops/creation.h"

#include "array_lists.h"
#include "bindings.h"

namespace treadle::python {
namespace {

using OptionalDtype = std::optional<Dtype>;
Dtype or_float(OptionalDtype dtype) { return dtype.value_or(Dtype::float32); }

void bind_patterns(nb::module_& m) {
  const auto none = nb::none();
  def_op(m, "full", full,
         Docstring("Fills a shape with a value.")
             .arg("shape", "The lengths of the result.")
             .arg("vals", "A number, or an array that broadcasts to `shape`.")
             .arg("dtype", "That of the result; by default that of `vals`.")
             .returns("The new array.")
             .example("mx.full((2,), 7)", "array([7, 7], dtype=int32)"),
         "shape"_a, "vals"_a, "dtype"_a = none);
  def_op(m, "full_like", full_like,
         Docstring("Fills the shape of an array with a value.")
             .arg("a", "The model.")
             .arg("vals", "A number, or an array that broadcasts to its shape.")
             .arg("dtype", "That of the result; by default that of `a`.")
             .returns("The new array."),
         "a"_a, "vals"_a, "dtype"_a = none);
  def_op(
      m, "zeros",
      [](const Shape& shape, OptionalDtype dtype, Stream s) {
        return zeros(shape, or_float(dtype), s);
      },
      Docstring("Fills a shape with zeros.")
          .arg("shape", "The lengths of the result.")
          .arg("dtype", "That of the result; by default float32.")
          .returns("The new array."),
      "shape"_a, "dtype"_a = none);
  def_op(
      m, "ones",
      [](const Shape& shape, OptionalDtype dtype, Stream s) {
        return ones(shape, or_float(dtype), s);
      },
      Docstring("Fills a shape with ones.")
          .arg("shape", "The lengths of the result.")
          .arg("dtype", "That of the result; by default float32.")
          .returns("The new array."),
      "shape"_a, "dtype"_a = none);
  def_op(m, "zeros_like", zeros_like,
         Docstring("Zeros in the shape of `a`.")
             .arg("a", "The model.")
             .arg("dtype", "That of the result; by default that of `a`.")
             .returns("The new array."),
         "a"_a, "dtype"_a = none);
  def_op(m, "ones_like", ones_like,
         Docstring("Ones in the shape of `a`.")
             .arg("a", "The model.")
             .arg("dtype", "That of the result; by default that of `a`.")
             .returns("The new array."),
         "a"_a, "dtype"_a = none);
  def_op(
      m, "arange",
      [](const Scalar& start, const std::optional<Scalar>& stop, const std::optional<Scalar>& step,
         OptionalDtype dtype, Stream s) {
        return arange(stop ? start : 0, stop.value_or(start), step.value_or(1), dtype, s);
      },
      Docstring("Evenly spaced values, short of a bound.")
          .arg("start", "The first value.")
          .arg("stop", "The bound. With None, `start` is the bound, and the first value is zero.")
          .arg("step", "The spacing; by default one.")
          .arg("dtype",
               "That of the result; by default int32, or float32 if an argument is a float.")
          .returns("A vector.")
          .example("mx.arange(2, 9, 3)", "array([2, 5, 8], dtype=int32)"),
      "start"_a, "stop"_a.none(), "step"_a = none, "dtype"_a = none);
  def_op(
      m, "arange",
      [](const Scalar& stop, const std::optional<Scalar>& step, OptionalDtype dtype, Stream s) {
        return arange(0, stop, step.value_or(1), dtype, s);
      },
      Docstring("Evenly spaced values from zero, short of a bound.")
          .arg("stop", "The bound.")
          .arg("step", "The spacing; by default one.")
          .arg("dtype",
               "That of the result; by default int32, or float32 if an argument is a float.")
          .returns("A vector."),
      "stop"_a, "step"_a = none, "dtype"_a = none);
  m.def(
      "linspace",
      [](double start, double stop, std::optional<Index> num, bool endpoint, OptionalDtype dtype,
         Stream s) {
        return linspace(start, stop, num.value_or(50), endpoint, or_float(dtype), s);
      },
      "start"_a, "stop"_a, "num"_a.none() = 50, "endpoint"_a = true, "dtype"_a = none,
      "stream"_a = none,
      Docstring("A number of evenly spaced values between two ends.")
          .arg("start", "The first value.")
          .arg("stop", "The other end.")
          .arg("num", "How many there are.")
          .arg("endpoint", "Whether `stop` is the last of them, and not one step beyond.")
          .arg("dtype", "That of the result; by default float32.")
          .stream()
          .returns("A vector.")
          .example("mx.linspace(0, 1, 3)", "array([0, 0.5, 1], dtype=float32)")
          .c_str());
  def_op(
      m, "eye",
      [](Index n, std::optional<Index> columns, Index k, OptionalDtype dtype, Stream s) {
        return eye(n, columns, k, or_float(dtype), s);
      },
      Docstring("Ones on a diagonal, and zeros elsewhere.")
          .arg("n", "The number of rows.")
          .arg("m", "That of columns; by default `n`.")
          .arg("k", "The diagonal: 0 is the main one, and positive ones lie above it.")
          .arg("dtype", "That of the result; by default float32.")
          .returns("An (n, m) matrix."),
      "n"_a, "m"_a = none, "k"_a = 0, "dtype"_a = none);
  def_op(
      m, "identity",
      [](Index n, OptionalDtype dtype, Stream s) { return identity(n, or_float(dtype), s); },
      Docstring("The identity matrix.")
          .arg("n", "The number of rows.")
          .arg("dtype", "That of the result; by default float32.")
          .returns("An (n, n) matrix."),
      "n"_a, "dtype"_a = none);
  def_op(
      m, "tri",
      [](Index n, std::optional<Index> columns, Index k, OptionalDtype dtype, Stream s) {
        return tri(n, columns, k, or_float(dtype), s);
      },
      Docstring("Ones on and below a diagonal, and zeros above it.")
          .arg("n", "The number of rows.")
          .arg("m", "That of columns; by default `n`.")
          .arg("k", "The diagonal: 0 is the main one, and positive ones lie above it.")
          .arg("dtype", "That of the result; by default float32.")
          .returns("An (n, m) matrix."),
      "n"_a, "m"_a = none, "k"_a = 0, "dtype"_a = none);
  def_op(m, "tril", tril,
         Docstring("Zeroes what lies above a diagonal.")
             .arg("x", "Matrices in the last two axes.")
             .arg("k", "The diagonal: 0 is the main one, and positive ones lie above it.")
             .returns("An array like `x`.")
             .example("mx.tril(mx.array([[1, 2], [3, 4]])).tolist()", "[[1, 0], [3, 4]]"),
         "x"_a, "k"_a = 0);
  def_op(m, "triu", triu,
         Docstring("Zeroes what lies below a diagonal.")
             .arg("x", "Matrices in the last two axes.")
             .arg("k", "The diagonal: 0 is the main one, and positive ones lie above it.")
             .returns("An array like `x`."),
         "x"_a, "k"_a = 0);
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
      Docstring("The coordinates of each point of a grid.")
          .arg("*arrays", "The coordinates along each axis.")
          .arg("sparse", "Whether the results are left to broadcast.")
          .arg("indexing", "'ij' keeps the arrays' order of axes, and 'xy' swaps the first two.")
          .stream()
          .returns("An array for each of `arrays`.")
          .example("[x.tolist() for x in mx.meshgrid(mx.array([1, 2]), mx.array([7]))]",
                   "[[[1, 2]], [[7, 7]]]")
          .c_str());
}

}  // namespace

void bind_creation(nb::module_& core) {
  bind_patterns(core);
  bind_grids(core);
}

}  // namespace treadle::python
