// Dense matrix products.

#include "bindings.h"
#include "treadle/ops/matmul.h"

namespace treadle::python {

void bind_products(nb::module_& m) {
  const auto none = nb::none();
  def_op(m, "matmul", matmul, "The matrix product. Leading axes broadcast.", "a"_a, "b"_a);
  def_op(m, "addmm", addmm, "alpha * (a @ b) + beta * c.", "c"_a, "a"_a, "b"_a, "alpha"_a = 1.0,
         "beta"_a = 1.0);
  def_op(
      m, "gather_mm",
      [](const Array& a, const Array& b, const OptionalArray& lhs, const OptionalArray& rhs,
         bool /*sorted*/, Stream s) { return gather_mm(a, b, lhs, rhs, s); },
      "Multiplies the matrices that the indices pick. Sorted indices are faster, and need not be "
      "declared.",
      "a"_a, "b"_a, "lhs_indices"_a = none, "rhs_indices"_a = none, "sorted_indices"_a = false);
  def_op(m, "outer", outer, "Every product of an element of `a` and one of `b`, as a matrix.",
         "a"_a, "b"_a);
  def_op(m, "inner", inner, "Sums products over the last axes.", "a"_a, "b"_a);
}

}  // namespace treadle::python
