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
      Docstring("The matrix exponential. It evaluates `a`, whose norm sets the number of steps.")
          .arg("a", "Square matrices.")
          .returns("An array like `a`."),
      "a"_a);
  def_op(m, "matrix_power", linalg::matrix_power,
         Docstring("Multiplies a matrix by itself.")
             .arg("a", "Square matrices.")
             .arg("n", "The exponent. A negative one takes the inverse.")
             .returns("An array like `a`."),
         "a"_a, "n"_a);
}

void bind_inverses(nb::module_& m) {
  const auto upper = "upper"_a = false;
  def_op(m, "inv", linalg::inv,
         Docstring("The inverse. Evaluating that of a singular matrix is an error.")
             .arg("a", "Square matrices.")
             .returns("An array like `a`."),
         "a"_a);
  def_op(m, "tri_inv", linalg::tri_inv,
         Docstring("The inverse of a triangular matrix.")
             .arg("a", "Square matrices.")
             .arg("upper", "Whether to read the upper triangle, and not the lower.")
             .returns("An array like `a`, with the same triangle."),
         "a"_a, upper);
  def_op(m, "pinv", linalg::pinv,
         Docstring(
             "The Moore-Penrose inverse. Singular values at the level of rounding count as zero.")
             .arg("a", "Matrices of shape (..., m, n).")
             .returns("An array of shape (..., n, m)."),
         "a"_a);
  def_op(m, "cholesky_inv", linalg::cholesky_inv,
         Docstring("The inverse of a matrix, from its Cholesky factor.")
             .arg("a", "The factors that `cholesky` gave.")
             .arg("upper", "Whether they are the upper ones.")
             .returns("An array like `a`."),
         "a"_a, upper);
  def_op(
      m, "solve", linalg::solve,
      Docstring("Solves `a @ x == b`. Evaluating that for a singular matrix is an error.")
          .arg("a", "Square matrices.")
          .arg("b", "The right sides, as (..., n, k), or one vector. The leading axes broadcast.")
          .returns("The solutions `x`.")
          .example("mx.linalg.solve(mx.array([[2.0, 0.0], [1.0, 1.0]]), mx.array([4.0, 5.0]))",
                   "array([2, 3], dtype=float32)"),
      "a"_a, "b"_a);
  m.def("solve_triangular", linalg::solve_triangular, "a"_a, "b"_a, nb::kw_only(), upper,
        "stream"_a = nb::none(),
        Docstring("`solve` for a triangular matrix.")
            .arg("a", "Square matrices.")
            .arg("b", "The right sides, as (..., n, k), or one vector. The leading axes broadcast.")
            .arg("upper", "Whether to read the upper triangle, and not the lower.")
            .stream()
            .returns("The solutions.")
            .c_str());
  def_op(
      m, "lu_solve", with_stream(lu_solve),
      Docstring("`solve` for a matrix that is factored already. It evaluates the pivots.")
          .arg("lu_and_piv", "The pair that `lu_factor` gave.")
          .arg("b", "The right sides, as (..., n, k), or one vector. The leading axes broadcast.")
          .returns("The solutions."),
      "lu_and_piv"_a, "b"_a);
}

void bind_factorizations(nb::module_& m) {
  def_op(
      m, "cholesky", linalg::cholesky,
      Docstring("The triangular `L` of `a == L @ L.T`.")
          .arg("a",
               "Symmetric or Hermitian matrices. Evaluation fails unless they are positive "
               "semidefinite.")
          .arg("upper", "Whether to read the upper triangle, and give the `U` of `a == U.T @ U`.")
          .returns("An array like `a`.")
          .example("mx.linalg.cholesky(mx.array([[4.0, 2.0], [2.0, 10.0]])).tolist()",
                   "[[2.0, 0.0], [1.0, 3.0]]"),
      "a"_a, "upper"_a = false);
  def_op(
      m, "lu", [](const Array& a, Stream s) { return as_triple(linalg::lu(a, s)); },
      Docstring("The LU factorization, with partial pivoting.")
          .arg("a", "Matrices of shape (..., m, n).")
          .returns("`(p, L, U)` such that `a == L[p] @ U`. `L` is lower triangular with ones on "
                   "its diagonal, and `U` upper triangular."),
      "a"_a);
  def_op(
      m, "lu_factor", [](const Array& a, Stream s) { return as_pair(linalg::lu_factor(a, s)); },
      Docstring("`lu` in the packed form that `lu_solve` takes.")
          .arg("a", "Matrices of shape (..., m, n).")
          .returns("Both factors in one matrix, and the row that each step swapped with its own."),
      "a"_a);
  def_op(
      m, "qr", [](const Array& a, Stream s) { return as_pair(linalg::qr(a, s)); },
      Docstring("The QR factorization.")
          .arg("a", "Matrices of shape (..., m, n).")
          .returns("`(Q, R)` such that `a == Q @ R`. `Q` has min(m, n) orthonormal columns, and "
                   "`R` is upper triangular."),
      "a"_a);
  def_op(m, "geqrf", with_stream(geqrf),
         Docstring("`qr` in LAPACK's form. It has no derivative.")
             .arg("a", "Real matrices of shape (..., m, n).")
             .returns("`R` with the reflections of `Q` below it, and their scales `tau`."),
         "a"_a);
  def_op(m, "ormqr", with_stream(ormqr),
         Docstring("Multiplies by the square `Q` that `geqrf` gave.")
             .arg("a", "The first result of `geqrf`.")
             .arg("tau", "Its second.")
             .arg("other", "The other operand.")
             .arg("left", "Whether `Q` stands on the left.")
             .arg("transpose", "Whether to take the transpose of `Q`.")
             .returns("An array like `other`."),
         "a"_a, "tau"_a, "other"_a, "left"_a = true, "transpose"_a = false);
  def_op(m, "det", linalg::det,
         Docstring("The determinant.")
             .arg("a", "Real square matrices.")
             .returns("One number for each."),
         "a"_a);
  def_op(
      m, "slogdet", [](const Array& a, Stream s) { return as_pair(linalg::slogdet(a, s)); },
      Docstring("The determinant, in a form that does not overflow.")
          .arg("a", "Real square matrices.")
          .returns("Its sign, and the logarithm of its size. A singular matrix gives 0 and -inf."),
      "a"_a);
}

void bind_spectra(nb::module_& m) {
  def_op(
      m, "svd",
      [](const Array& a, bool compute_uv, bool full_matrices, Stream s) -> nb::any {
        if (!compute_uv) return nb::borrow<nb::any>(nb::cast(linalg::svdvals(a, s)));
        const linalg::Svd factors = full_matrices ? linalg::svd(a, s) : linalg::thin_svd(a, s);
        return nb::borrow<nb::any>(nb::cast(as_triple(factors)));
      },
      Docstring("The singular value decomposition.")
          .arg("a", "Matrices of shape (..., m, n).")
          .arg("compute_uv", "Whether to give the vectors too.")
          .arg("full_matrices",
               "Whether `U` and `Vt` are square, and not cut to min(m, n) vectors.")
          .returns("`(U, S, Vt)`, or `S` alone. The values descend.")
          .example("mx.linalg.svd(mx.array([[2.0, 0.0], [0.0, -3.0]]), compute_uv=False)",
                   "array([3, 2], dtype=float32)"),
      "a"_a, "compute_uv"_a = true, "full_matrices"_a = true);
  def_op(
      m, "eig", [](const Array& a, Stream s) { return as_pair(linalg::eig(a, s)); },
      Docstring("The eigenvalues and eigenvectors, in no particular order.")
          .arg("a", "Square matrices.")
          .returns("The values, and the vectors as columns of length one, in complex64."),
      "a"_a);
  def_op(m, "eigvals", linalg::eigvals,
         Docstring("The eigenvalues, in no particular order.")
             .arg("a", "Square matrices.")
             .returns("A complex64 vector for each."),
         "a"_a);
  def_op(
      m, "eigh",
      [](const Array& a, std::string_view triangle, Stream s) {
        return as_pair(linalg::eigh(a, triangle, s));
      },
      Docstring("The eigenvalues and eigenvectors of symmetric or Hermitian matrices.")
          .arg("a", "Square matrices.")
          .arg("UPLO", "Whether to read the lower ('L') or the upper ('U') triangle.")
          .returns("The real values in ascending order, and the vectors as columns of length one."),
      "a"_a, "UPLO"_a = "L");
  def_op(m, "eigvalsh", linalg::eigvalsh,
         Docstring("The eigenvalues of symmetric or Hermitian matrices.")
             .arg("a", "Square matrices.")
             .arg("UPLO", "Whether to read the lower ('L') or the upper ('U') triangle.")
             .returns("The real values, in ascending order."),
         "a"_a, "UPLO"_a = "L");
}

}  // namespace

void bind_linalg(nb::module_& core) {
  nb::module_ m = core.def_submodule(
      "linalg", "Linear algebra. Matrices lie in the last two axes, and any others are a batch.");
  def_op(m, "norm", norm,
         Docstring("The norm of vectors or of matrices.")
             .arg("a", "The input.")
             .arg("ord",
                  "Any number for vectors. For matrices, 'fro', 'nuc', or 1, 2 or inf with either "
                  "sign. By default, the root of the sum of squares.")
             .arg("axis", "One axis for vectors, or two for matrices; by default all.")
             .arg("keepdims", "Whether the reduced axes stay, with length one.")
             .returns("A real array without those axes.")
             .example("mx.linalg.norm(mx.array([[3.0, 4.0], [0.0, 1.0]]), axis=1)",
                      "array([5, 1], dtype=float32)"),
         "a"_a, "ord"_a = nb::none(), "axis"_a = nb::none(), "keepdims"_a = false);
  def_op(m, "cross", linalg::cross,
         Docstring("The cross product. A vector of two elements has zero as its third.")
             .arg("a", "The first vectors.")
             .arg("b", "The second. The other axes broadcast.")
             .arg("axis", "The axis that they lie along.")
             .returns("Vectors of three elements along that axis."),
         "a"_a, "b"_a, "axis"_a = -1);
  bind_matrix_functions(m);
  bind_inverses(m);
  bind_factorizations(m);
  bind_spectra(m);
}

}  // namespace treadle::python
