// Dense matmuls.

#include "treadle/ops/matmul.h"
#include "bindings.h"

namespace treadle::python {

void bind_matmul(nb::module_& m) {
  const auto none = nb::none();
  def_op(m, "matmul", matmul,
         Docstring("Matrix multiplication, also written `a @ b`.")
             .arg("a", "Matrices of shape (..., m, k), or one vector.")
             .arg("b", "Matrices of shape (..., k, n), or one vector. The leading axes broadcast.")
             .returns("An array of shape (..., m, n), without the axis that a vector lacks.")
             .example("mx.matmul(mx.ones((5, 2, 3)), mx.ones(3)).shape", "(5, 2)"),
         "a"_a, "b"_a);
  def_op(m, "addmm", addmm,
         Docstring("`alpha * (a @ b) + beta * c`, rounded once.")
             .arg("c", "It broadcasts to the shape of `a @ b`.")
             .arg("a", "The left matrices.")
             .arg("b", "The right ones.")
             .arg("alpha", "The scale of `a @ b`.")
             .arg("beta", "The scale of `c`.")
             .returns("An array of the shape of `a @ b`."),
         "c"_a, "a"_a, "b"_a, "alpha"_a = 1.0, "beta"_a = 1.0);
  def_op(
      m, "gather_mm",
      [](const Array& a, const Array& b, const OptionalArray& lhs, const OptionalArray& rhs,
         bool /*sorted*/, Stream s) { return gather_mm(a, b, lhs, rhs, s); },
      Docstring("Multiplies the matrices that indices pick, without copying them out.")
          .arg("a", "Matrices of shape (..., m, k).")
          .arg("b", "Matrices of shape (..., k, n).")
          .arg("lhs_indices", "Positions among all the matrices of `a`; by default each in turn.")
          .arg("rhs_indices", "The same for `b`. Both broadcast against each other.")
          .arg("sorted_indices", "It has no effect: sorted indices are faster without it.")
          .returns("An array of the indices' shape, followed by (m, n).")
          .example("tokens, experts = mx.ones((5, 1, 3)), mx.ones((8, 3, 2))")
          .example("mx.gather_mm(tokens, experts, rhs_indices=mx.array([7, 0, 0, 2, 7])).shape",
                   "(5, 1, 2)"),
      "a"_a, "b"_a, "lhs_indices"_a = none, "rhs_indices"_a = none, "sorted_indices"_a = false);
  def_op(m, "outer", outer,
         Docstring("Every product of an element of `a` and one of `b`.")
             .arg("a", "It is flattened.")
             .arg("b", "Likewise.")
             .returns("A matrix of shape (a.size, b.size)."),
         "a"_a, "b"_a);
  def_op(m, "inner", inner,
         Docstring("Sums products over the last axes.")
             .arg("a", "The first operand.")
             .arg("b", "The second, with a last axis of the same length.")
             .returns("An array with the other axes of `a`, and then those of `b`."),
         "a"_a, "b"_a);
}

}  // namespace treadle::python
