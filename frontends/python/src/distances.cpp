#include "bindings.h"
#include "treadle/linalg.h"

namespace treadle::python {

void bind_distances(nb::module_& core) {
  auto m = nb::borrow<nb::module_>(core.attr("linalg"));
  def_op(m, "vector_norm", linalg::vector_norm,
         Docstring("The norm of the elements along any axes, taken as one vector.")
             .arg("a", "The input.")
             .arg("ord", "The order, which may be infinite.")
             .arg("axis", "The axis or axes to reduce; by default all.")
             .arg("keepdims", "Whether the reduced axes stay, with length one.")
             .returns("A real array without those axes."),
         "a"_a, "ord"_a = 2.0, "axis"_a = nb::none(), "keepdims"_a = false);
  def_op(m, "cdist", linalg::cdist,
         Docstring("The distance of each row of one matrix from each of another.")
             .arg("a", "Of shape (..., m, d).")
             .arg("b", "Of shape (..., n, d).")
             .arg("p", "The order of the norm.")
             .arg("by_matmul",
                  "Faster, for p = 2 alone, but loses the digits of distances that are small "
                  "beside the rows.")
             .returns("An array of shape (..., m, n)."),
         "a"_a, "b"_a, "p"_a = 2.0, "by_matmul"_a = false);
  def_op(m, "pdist", linalg::pdist,
         Docstring("The distance of each pair of rows.")
             .arg("a", "Of shape (..., m, d).")
             .arg("p", "The order of the norm.")
             .returns(
                 "What lies above the diagonal of `cdist(a, a, p)`, row by row along a last axis."),
         "a"_a, "p"_a = 2.0);
}

}  // namespace treadle::python
