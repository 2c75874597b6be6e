#include "treadle/ops/elementwise.h"

#include "bindings.h"
#include "random_state.h"
#include "terms.h"
#include "treadle/ops/matmul.h"

namespace treadle::python {
namespace {

using Binary = Array (*)(Operand, Operand, Stream);

struct UnaryRow {
  const char* name;
  Array (*function)(const Array&, Stream);
  const char* doc;
  bool is_method = false;
};

constexpr UnaryRow unary_rows[] = {
    {"abs", abs, "The absolute value.", true},
    {"negative", negative, "The negative."},
    {"sign", sign, "-1, 0 or 1 by the sign; for a complex number, that over its size."},
    {"square", square, "The square.", true},
    {"sqrt", sqrt, "The square root.", true},
    {"rsqrt", rsqrt, "One over the square root.", true},
    {"reciprocal", reciprocal, "The reciprocal.", true},
    {"exp", exp, "The exponential.", true},
    {"expm1", expm1, "The exponential less one, accurate near zero."},
    {"log", log, "The natural logarithm.", true},
    {"log2", log2, "The logarithm to base 2.", true},
    {"log10", log10, "The logarithm to base 10.", true},
    {"log1p", log1p, "The logarithm of one plus the value, accurate near zero.", true},
    {"sigmoid", sigmoid, "The logistic function, 1 / (1 + exp(-a))."},
    {"erf", erf, "The error function."},
    {"erfinv", erfinv, "The inverse error function."},
    {"sin", sin, "The sine of an angle in radians.", true},
    {"cos", cos, "The cosine of an angle in radians.", true},
    {"tan", tan, "The tangent of an angle in radians."},
    {"arcsin", arcsin, "The inverse sine."},
    {"arccos", arccos, "The inverse cosine."},
    {"arctan", arctan, "The inverse tangent."},
    {"sinh", sinh, "The hyperbolic sine."},
    {"cosh", cosh, "The hyperbolic cosine."},
    {"tanh", tanh, "The hyperbolic tangent."},
    {"arcsinh", arcsinh, "The inverse hyperbolic sine."},
    {"arccosh", arccosh, "The inverse hyperbolic cosine."},
    {"arctanh", arctanh, "The inverse hyperbolic tangent."},
    {"degrees", degrees, "Radians as degrees."},
    {"radians", radians, "Degrees as radians."},
    {"floor", floor, "The value rounded down."},
    {"ceil", ceil, "The value rounded up."},
    {"trunc", trunc, "The value rounded toward zero."},
    {"real", real, "The real part."},
    {"imag", imag, "The imaginary part."},
    {"conjugate", conjugate, "The complex conjugate."},
    {"conj", conjugate, "The complex conjugate.", true},
    {"logical_not", logical_not, "Whether the value is zero."},
    {"bitwise_invert", bitwise_invert, "The value with its bits flipped."},
    {"isnan", isnan, "Whether the value is NaN."},
    {"isinf", isinf, "Whether the value is infinite."},
    {"isfinite", isfinite, "Whether the value is neither infinite nor NaN."},
    {"isposinf", isposinf, "Whether the value is positive infinity."},
    {"isneginf", isneginf, "Whether the value is negative infinity."},
};

struct BinaryRow {
  const char* name;
  Binary function;
  const char* doc;
};

constexpr BinaryRow binary_rows[] = {
    {"add", add, "a + b."},
    {"subtract", subtract, "a - b."},
    {"multiply", multiply, "a * b."},
    {"divide", divide, "a / b; integers give float32."},
    {"floor_divide", floor_divide, "a / b, rounded down. An integer over zero gives zero."},
    {"remainder", remainder, "a modulo b, with the sign of b. An integer modulo zero gives zero."},
    {"power", power, "a to the power of b."},
    {"maximum", maximum, "The larger, or NaN if either is."},
    {"minimum", minimum, "The smaller, or NaN if either is."},
    {"logaddexp", logaddexp, "log(exp(a) + exp(b)), without overflow."},
    {"arctan2", arctan2, "The angle of the point (b, a), from -pi to pi."},
    {"equal", equal, "a == b."},
    {"not_equal", not_equal, "a != b."},
    {"less", less, "a < b."},
    {"less_equal", less_equal, "a <= b."},
    {"greater", greater, "a > b."},
    {"greater_equal", greater_equal, "a >= b."},
    {"logical_and", logical_and, "Whether both are true."},
    {"logical_or", logical_or, "Whether either is true."},
    {"logical_xor", logical_xor, "Whether exactly one is true."},
    {"bitwise_and", bitwise_and, "a & b."},
    {"bitwise_or", bitwise_or, "a | b."},
    {"bitwise_xor", bitwise_xor, "a ^ b."},
    {"left_shift", left_shift, "a << b."},
    {"right_shift", right_shift, "a >> b."},
};

Arrays divmod_list(Operand a, Operand b, Stream s) {
  const auto [quotient, rest] = divmod(a, b, s);
  return {quotient, rest};
}

Array matmul_operands(Operand a, Operand b, Stream s) {
  return matmul(a.to_array(), b.to_array(), s);
}

Array where_terms(Operand condition, Term x, Term y, Stream s) {
  return where(condition, x.beside(y), y.beside(x), s);
}

Array clip_terms(const Array& a, std::optional<Term> low, std::optional<Term> high, Stream s) {
  const auto bound = [&](std::optional<Term>& term) {
    return term ? std::optional(term->beside(a)) : std::nullopt;
  };
  return clip(a, bound(low), bound(high), s);
}

bool is_sequence(PyObject* p) { return PyUnicode_Check(p) || PyList_Check(p) || PyTuple_Check(p); }

class Sequence : public nb::object {
  NB_OBJECT_DEFAULT(Sequence, object, "str | list | tuple", is_sequence)
};

void bind_operators(nb::class_<Array>& array) {
  const auto forward = [&](const std::string& name, Binary f) {
    array.def(("__" + name + "__").c_str(),
              [f](const Array& a, Term b) { return f(a, b.beside(a), {}); }, nb::is_operator());
    if (f == equal || f == not_equal) return;
    // Python would go on to repeat such a sequence, by a 0-d array.
    array.def(("__" + name + "__").c_str(),
              [name](const Array& /*a*/, const Sequence& b) -> Array {
                throw std::invalid_argument("[" + name +
                                            "] an operand must be an array or a number, got " +
                                            nb::inst_name(b).c_str());
              },
              nb::is_operator());
  };
  const std::pair<const char*, Binary> comparisons[] = {{"eq", equal},   {"ne", not_equal},
                                                        {"lt", less},    {"le", less_equal},
                                                        {"gt", greater}, {"ge", greater_equal}};
  for (const auto& [name, f] : comparisons) forward(name, f);

  const std::pair<std::string, Binary> arithmetic[] = {
      {"add", add},           {"sub", subtract},           {"mul", multiply},
      {"truediv", divide},    {"floordiv", floor_divide},  {"mod", remainder},
      {"pow", power},         {"matmul", matmul_operands}, {"and", bitwise_and},
      {"or", bitwise_or},     {"xor", bitwise_xor},        {"lshift", left_shift},
      {"rshift", right_shift}};
  for (const auto& row : arithmetic) {
    const Binary f = row.second;
    forward(row.first, f);
    array.def(("__r" + row.first + "__").c_str(),
              [f](const Array& a, Term b) { return f(b.beside(a), a, {}); }, nb::is_operator());
    // The Python object stays, and gets a new value.
    array.def(("__i" + row.first + "__").c_str(),
              [f](Array& a, Term b) -> Array& {
                if (f == divide && !is_inexact(a.dtype())) {
                  throw std::invalid_argument(
                      std::string("[divide] /= needs a floating array, got ") + name_of(a.dtype()));
                }
                assign(a, f(a, b.beside(a), {}));
                return a;
              },
              nb::is_operator(), nb::rv_policy::none);
  }
  array.attr("__div__") = array.attr("__truediv__");
  array.attr("__rdiv__") = array.attr("__rtruediv__");
  array.def("__neg__", [](const Array& a) { return negative(a); })
      .def("__pos__", [](const Array& a) { return a; })
      .def("__abs__", [](const Array& a) { return abs(a); })
      .def("__invert__", [](const Array& a) { return bitwise_invert(a); });
}

}  // namespace

void bind_elementwise(nb::module_& core) {
  nb::class_<Array> array = array_class();
  for (const UnaryRow& row : unary_rows) {
    Docstring doc(row.doc);
    doc.arg("a", "An array or a number.")
        .returns("The result for each element, in the same shape.");
    def_op(core, row.name, row.function, doc, "a"_a);
    if (row.is_method) def_op(array, row.name, row.function, doc.without("a"));
  }
  for (const BinaryRow& row : binary_rows) {
    def_op(core, row.name, of_terms(row.function),
           Docstring(row.doc)
               .arg("a", "An array or a number.")
               .arg("b", "Another. The two broadcast, and are promoted to one dtype.")
               .returns("The result for each pair of elements, in their common shape."),
           "a"_a, "b"_a);
  }
  bind_operators(array);

  def_op(
      core, "positive", [](const Array& a, Stream /*s*/) { return a; },
      Docstring("The same values.").arg("a", "The input.").returns("An array equal to `a`."),
      "a"_a);
  def_op(core, "divmod", of_terms(divmod_list),
         Docstring("Divides, and keeps the rest.")
             .arg("a", "The dividend: an array or a number.")
             .arg("b", "The divisor, which broadcasts against it.")
             .returns("A list of the results of `floor_divide` and of `remainder`.")
             .example("mx.divmod(mx.array([7, -7]), 2)",
                      "[array([3, -4], dtype=int32), array([1, 1], dtype=int32)]"),
         "a"_a, "b"_a);
  Docstring converts(
      "Converts to another dtype. A float becomes an integer by dropping its fraction.");
  converts.arg("a", "The input.")
      .arg("dtype", "The new dtype.")
      .returns("An array of the same shape.");
  def_op(core, "astype", astype, converts, "a"_a, "dtype"_a);
  array.def("astype", astype, "dtype"_a, "stream"_a = nb::none(),
            converts.without("a").stream().c_str());
  def_op_and_method(
      core, "round", round,
      Docstring("Rounds each element, with ties to even.")
          .arg("a", "The input.")
          .arg("decimals",
               "The places to keep after the point; a negative number rounds to tens and so on.")
          .returns("An array of the same shape and dtype.")
          .example("mx.round(mx.array([0.5, 1.5, 2.6]))", "array([0, 2, 3], dtype=float32)"),
      "decimals"_a = 0);
  def_op(core, "where", where_terms,
         Docstring("Chooses each element from one of two arrays or numbers.")
             .arg("condition", "It is true where it is not zero.")
             .arg("x", "The values where it is true.")
             .arg("y", "The values elsewhere.")
             .returns("An array of the shape that all three broadcast to.")
             .example("mx.where(mx.array([True, False]), mx.array([1, 2]), 0)",
                      "array([1, 0], dtype=int32)"),
         "condition"_a, "x"_a, "y"_a);
  def_op(core, "clip", clip_terms,
         Docstring("Limits each element to a range.")
             .arg("a", "The input.")
             .arg("a_min", "The lower bound, which broadcasts; or None.")
             .arg("a_max", "The upper bound; or None, if there is a lower one.")
             .returns("An array of their common shape.")
             .example("mx.clip(mx.array([-2, 3, 9]), 0, 5)", "array([0, 3, 5], dtype=int32)"),
         "a"_a, "a_min"_a.none(), "a_max"_a.none());
  def_op(core, "nan_to_num", nan_to_num,
         Docstring("Replaces NaN and the infinities.")
             .arg("a", "The input.")
             .arg("nan", "What stands for NaN.")
             .arg("posinf", "What stands for infinity; by default the dtype's largest number.")
             .arg("neginf", "What stands for minus infinity; by default its lowest.")
             .returns("An array of the same shape and dtype."),
         "a"_a, "nan"_a = 0.0, "posinf"_a = nb::none(), "neginf"_a = nb::none());
  def_op(core, "isclose", isclose,
         Docstring(
             "Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself.")
             .arg("a", "The values to test.")
             .arg("b", "The reference, which broadcasts against them.")
             .arg("rtol", "The tolerance, relative to `b`.")
             .arg("atol", "The absolute tolerance.")
             .arg("equal_nan", "Whether NaN is close to NaN.")
             .returns("A bool for each element."),
         "a"_a, "b"_a, "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false);
}

}  // namespace treadle::python
