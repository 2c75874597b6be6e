#include "bindings.h"
#include "treadle/linalg.h"

namespace treadle::python {

void bind_distances(nb::module_& core) {
  auto m = nb::borrow<nb::module_>(core.attr("linalg"));
  def_op(m, "vector_norm", linalg::vector_norm,
         "The norm of order `ord` of all the elements along `axis`, by default every axis.", "a"_a,
         "ord"_a = 2.0, "axis"_a = nb::none(), "keepdims"_a = false);
  def_op(m, "cdist", linalg::cdist,
         "The `p`-norm of the difference of each row of `a` (..., m, d) and each of `b` (..., n, "
         "d), as (..., m, n). `by_matmul` is faster, for p = 2 alone, but loses the digits of "
         "distances that are small beside the rows.",
         "a"_a, "b"_a, "p"_a = 2.0, "by_matmul"_a = false);
  def_op(m, "pdist", linalg::pdist,
         "The distances above the diagonal of `cdist(a, a, p)`, row by row along a last axis.",
         "a"_a, "p"_a = 2.0);
}

}  // namespace treadle::python
