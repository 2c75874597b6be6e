// Special functions, under the names of SciPy, NumPy and PyTorch.

#include "adapters.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

using Binary = Array (*)(const Array&, const Array&);

// A number takes the dtype of the array beside it, as it does in `add`.
Array beside(Operand operand, Operand other) {
  if (operand.array() != nullptr || other.array() == nullptr) return operand.to_array();
  return Array(operand.number(), operand.number().dtype_beside(other.array()->dtype()));
}

auto on_operands(Binary op) {
  return [op](Operand a, Operand b, Stream s) {
    const StreamScope scope(s);
    return op(beside(a, b), beside(b, a));
  };
}

template <Binary op>
Array evaluating(const Array& a, const Array& b) {
  return call_without_gil(op, a, b);
}

}  // namespace

void bind_special(nb::module_& m) {
  def_op(m, "lgamma", with_stream(special::lgamma),
         Docstring("`log(abs(gamma(a)))`, which is infinite at zero and the negative integers.")
             .arg("a", "The input.")
             .returns("A floating array of the same shape."),
         "a"_a);
  def_op(m, "digamma", with_stream(special::digamma),
         Docstring("The derivative of `lgamma`. It is NaN at the negative integers.")
             .arg("a", "The input.")
             .returns("A floating array of the same shape."),
         "a"_a);
  def_op(m, "polygamma", with_stream(special::polygamma),
         Docstring("A derivative of `digamma`.")
             .arg("n", "Its order, from 0 to 170.")
             .arg("x", "The input.")
             .returns("A floating array of the same shape."),
         "n"_a, "x"_a);
  def_op(m, "multigammaln", with_stream(special::multivariate_lgamma),
         Docstring("The logarithm of the multivariate gamma function.")
             .arg("a", "The input, above `(d - 1) / 2`.")
             .arg("d", "The dimension.")
             .returns("A floating array of the same shape."),
         "a"_a, "d"_a);
  def_op(m, "erfc", with_stream(special::erfc),
         Docstring("`1 - erf(a)`, accurate however small it is.")
             .arg("a", "The input.")
             .returns("A floating array of the same shape."),
         "a"_a);
  def_op(m, "i0", with_stream(special::i0),
         Docstring("The modified Bessel function of the first kind and order zero.")
             .arg("a", "The input.")
             .returns("A floating array of the same shape."),
         "a"_a);
  def_op(m, "xlogy", on_operands(nn::losses::weighted_log),
         Docstring("`x * log(y)`, which is zero where `x` is, unless `y` is NaN.")
             .arg("x", "An array or a number.")
             .arg("y", "Another.")
             .returns("An array of the shape that they broadcast to."),
         "x"_a, "y"_a);
  def_op(m, "hypot", on_operands(special::hypot),
         Docstring("`sqrt(a * a + b * b)`, without overflow or underflow on the way.")
             .arg("a", "An array or a number.")
             .arg("b", "Another.")
             .returns("An array of the shape that they broadcast to."),
         "a"_a, "b"_a);
  def_op(
      m, "nextafter", on_operands(special::nextafter),
      Docstring(
          "The floating number next to `a` in the direction of `b`. It is constant to derivatives.")
          .arg("a", "An array or a number.")
          .arg("b", "Another.")
          .returns("An array of the shape that they broadcast to."),
      "a"_a, "b"_a);
  def_op(m, "gcd", on_operands(evaluating<special::gcd>),
         Docstring("The greatest common divisor of integers. It evaluates them.")
             .arg("a", "An array or a number.")
             .arg("b", "Another.")
             .returns("An array of the shape that they broadcast to."),
         "a"_a, "b"_a);
  def_op(m, "lcm", on_operands(evaluating<special::lcm>),
         Docstring("The least common multiple of integers, which wraps if it is too large. It "
                   "evaluates them.")
             .arg("a", "An array or a number.")
             .arg("b", "Another.")
             .returns("An array of the shape that they broadcast to."),
         "a"_a, "b"_a);
}

}  // namespace treadle::python
