#include <nanobind/stl/variant.h>

#include "adapters.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

using Pair = std::pair<Array, Array>;
using Triple = std::tuple<Array, Array, Array>;

template <class Results>
Pair as_pair(const Results& results) {
  const auto& [first, second] = results;
  return {first, second};
}

template <class Results>
Triple as_triple(const Results& results) {
  const auto& [first, second, third] = results;
  return {first, second, third};
}

Array norm(const Array& a, const std::optional<std::variant<double, std::string>>& ord,
           const AxisSet& axes, bool keepdims, Stream s) {
  if (!ord) return linalg::norm(a, {}, axes, keepdims, s);
  const auto* name = std::get_if<std::string>(&*ord);
  return name != nullptr ? linalg::matrix_norm(a, *name, axes, keepdims, s)
                         : linalg::norm(a, std::get<double>(*ord), axes, keepdims, s);
}

Array lu_solve(const Pair& lu, const Array& b) {
  const bool is_vector = b.ndim() == 1;
  const Array x = call_without_gil(linalg::lu_solve, linalg::PackedLu{lu.first, lu.second},
                                   is_vector ? expand_dims(b, -1) : b, Stream());
  return is_vector ? squeeze(x, -1) : x;
}

Pair geqrf(const Array& a) { return as_pair(linalg::householder_qr(a)); }

Array ormqr(const Array& a, const Array& tau, const Array& other, bool left, bool transposed) {
  if (left || other.ndim() < 2) return linalg::reflect({a, tau}, other, transposed);
  return swapaxes(linalg::reflect({a, tau}, swapaxes(other, -1, -2), !transposed), -1, -2);
}

void bind_matrix_functions(nb::module_& m) {
  def_op(
      m, "expm", [](const Array& a, Stream s) { return call_without_gil(linalg::expm, a, s); },
      "The matrix exponential. It evaluates `a`, whose norm sets the number of steps.", "a"_a);
  def_op(m, "matrix_power", linalg::matrix_power,
         "The product of `n` copies of the matrix, or of `-n` copies of its inverse.", "a"_a,
         "n"_a);
}

void bind_inverses(nb::module_& m) {
  const auto upper = "upper"_a = false;
  def_op(m, "inv", linalg::inv, "The inverse. Evaluating that of a singular matrix is an error.",
         "a"_a);
  def_op(m, "tri_inv", linalg::tri_inv, "The inverse of the lower or the upper triangle.", "a"_a,
         upper);
  def_op(m, "pinv", linalg::pinv,
         "The Moore-Penrose inverse. Singular values at the level of rounding count as zero.",
         "a"_a);
  def_op(m, "cholesky_inv", linalg::cholesky_inv,
         "The inverse of the matrix whose Cholesky factor is `a`.", "a"_a, upper);
  def_op(m, "solve", linalg::solve,
         "The x of a @ x == b. Leading axes broadcast, and a `b` with one axis is a vector.", "a"_a,
         "b"_a);
  m.def("solve_triangular", linalg::solve_triangular, "a"_a, "b"_a, nb::kw_only(), upper,
        "stream"_a = nb::none(), "`solve` for the lower or the upper triangle of `a`.");
  def_op(m, "lu_solve", with_stream(lu_solve),
         "`solve`, given the pair that `lu_factor` made of the matrix. It evaluates the pivots.",
         "lu_and_piv"_a, "b"_a);
}

void bind_factorizations(nb::module_& m) {
  def_op(m, "cholesky", linalg::cholesky,
         "The lower L of a == L @ L.T, or the upper U of a == U.T @ U, from the same triangle of "
         "`a`, which must be positive semidefinite.",
         "a"_a, "upper"_a = false);
  def_op(
      m, "lu", [](const Array& a, Stream s) { return as_triple(linalg::lu(a, s)); },
      "(p, L, U) such that a == L[p] @ U, where L is lower triangular with ones on its diagonal.",
      "a"_a);
  def_op(
      m, "lu_factor", [](const Array& a, Stream s) { return as_pair(linalg::lu_factor(a, s)); },
      "Both LU factors in one matrix, and the row that each step swapped with its own.", "a"_a);
  def_op(
      m, "qr", [](const Array& a, Stream s) { return as_pair(linalg::qr(a, s)); },
      "(Q, R) such that a == Q @ R, with min(m, n) orthonormal columns and an upper triangle.",
      "a"_a);
  def_op(m, "geqrf", with_stream(geqrf),
         "`qr` of real matrices in LAPACK's form: R with Q's reflections below it, and their "
         "scales `tau`. It has no derivative.",
         "a"_a);
  def_op(m, "ormqr", with_stream(ormqr),
         "Q @ other, or without `left`, other @ Q, for the square Q that `geqrf` gave as `a` and "
         "`tau`, or its transpose.",
         "a"_a, "tau"_a, "other"_a, "left"_a = true, "transpose"_a = false);
  def_op(m, "det", linalg::det, "The determinant of real matrices.", "a"_a);
  def_op(
      m, "slogdet", [](const Array& a, Stream s) { return as_pair(linalg::slogdet(a, s)); },
      "The determinant's sign, and the logarithm of its size.", "a"_a);
}

void bind_spectra(nb::module_& m) {
  def_op(
      m, "svd",
      [](const Array& a, bool compute_uv, bool full_matrices, Stream s) -> nb::any {
        if (!compute_uv) return nb::borrow<nb::any>(nb::cast(linalg::svdvals(a, s)));
        const linalg::Svd factors = full_matrices ? linalg::svd(a, s) : linalg::thin_svd(a, s);
        return nb::borrow<nb::any>(nb::cast(as_triple(factors)));
      },
      "(U, S, Vt) with descending singular values, or without `compute_uv`, S. U and Vt are "
      "square, or without `full_matrices` hold only min(m, n) vectors.",
      "a"_a, "compute_uv"_a = true, "full_matrices"_a = true);
  def_op(
      m, "eig", [](const Array& a, Stream s) { return as_pair(linalg::eig(a, s)); },
      "The eigenvalues, and the eigenvectors as columns, in complex64.", "a"_a);
  def_op(m, "eigvals", linalg::eigvals, "The eigenvalues, in complex64.", "a"_a);
  def_op(
      m, "eigh",
      [](const Array& a, std::string_view triangle, Stream s) {
        return as_pair(linalg::eigh(a, triangle, s));
      },
      "The ascending eigenvalues, and the eigenvectors as columns, of the symmetric or Hermitian "
      "matrix whose lower ('L') or upper ('U') triangle `a` holds.",
      "a"_a, "UPLO"_a = "L");
  def_op(m, "eigvalsh", linalg::eigvalsh, "The eigenvalues of `eigh`.", "a"_a, "UPLO"_a = "L");
}

}  // namespace

void bind_linalg(nb::module_& core) {
  nb::module_ m = core.def_submodule(
      "linalg", "Linear algebra. Matrices lie in the last two axes, and any others are a batch.");
  def_op(m, "norm", norm,
         "The norm of vectors along one axis, or of matrices along two, whose orders are 'fro', "
         "'nuc', and 1, 2 and inf with either sign. By default, the root of the sum of squares.",
         "a"_a, "ord"_a = nb::none(), "axis"_a = nb::none(), "keepdims"_a = false);
  def_op(m, "cross", linalg::cross,
         "The cross product along `axis`. A vector of two elements has zero as its third.", "a"_a,
         "b"_a, "axis"_a = -1);
  bind_matrix_functions(m);
  bind_inverses(m);
  bind_factorizations(m);
  bind_spectra(m);
}

}  // namespace treadle::python
