#include "ops/linalg/linalg.h"

#include "ops/shape/slicing.h"
#include "treadle/linalg.h"
#include "treadle/ops/matmul.h"

namespace treadle::linalg {
namespace {

// The results of `fn`, in half precision if `a` is.
Arrays results_of(const char* op, MatrixFn fn, const Array& a, Stream s) {
  const StreamScope scope(s);
  Arrays results = matrix_function(op, fn, a);
  for (Array& result : results) {
    if (is_half(a.dtype()) && is_floating(result.dtype())) result = astype(result, a.dtype());
    if (is_integer(result.dtype())) result = stop_gradient(result);  // To serve as indices.
  }
  return results;
}

// For a function from a lower triangle to a lower triangle that commutes with conjugation.
Array on_triangle(const char* op, MatrixFn fn, const Array& a, bool upper, Stream s) {
  const StreamScope scope(s);
  require_square(op, a);
  return upper ? transposed(results_of(op, fn, transposed(a), {})[0])
               : results_of(op, fn, a, {})[0];
}

Arrays of_hermitian(const char* op, MatrixFn fn, const Array& a, std::string_view triangle,
                    Stream s) {
  const StreamScope scope(s);
  require_square(op, a);
  const bool upper = triangle == "U" || triangle == "u";
  require(upper || triangle == "L" || triangle == "l", op,
          "the triangle must be 'L' or 'U', got '{}'", triangle);
  return results_of(op, fn, upper ? adjoint(a) : a, {});
}

Array solve_system(const char* op, Part part, const Array& a, const Array& b, Stream s) {
  const StreamScope scope(s);
  const Dtype dtype = promote_types(a.dtype(), b.dtype());
  require(is_inexact(dtype), op, "the inputs must be floating or complex, got {} and {}", a.dtype(),
          b.dtype());
  const Array x = solve_matrices(op, part, a, b.ndim() == 1 ? as_column(b) : b);
  return astype(b.ndim() == 1 ? squeeze(x, -1) : x, dtype);
}

// Up to 3 by 3, expanding in float64 is faster than a factorization, and its products of float32
// are exact.
bool expands(const Array& a) {
  return a.shape(-1) >= 1 && a.shape(-1) <= 3 && lane_dtype(a.dtype()) == Dtype::float32;
}

Array expanded_determinant(const Array& a) {
  const Array wide = astype(a, Dtype::float64);
  const auto at = [&](Index row, Index column) {
    return subscript(wide, {Ellipsis{}, row, column});
  };
  const auto upper_minor = [&](Index left, Index right) {
    return at(0, left) * at(1, right) - at(0, right) * at(1, left);
  };
  if (a.shape(-1) < 3) return a.shape(-1) == 1 ? at(0, 0) : upper_minor(0, 1);
  return at(2, 0) * upper_minor(1, 2) - at(2, 1) * upper_minor(0, 2) + at(2, 2) * upper_minor(0, 1);
}

Array inexact_square(const char* op, const Array& a) {
  Array matrices = astype(a, to_inexact(a.dtype()));
  require_square(op, matrices);
  return matrices;
}

// The three components of the vectors along `axis`.
Arrays components(const Array& vectors, int axis, Dtype dtype) {
  axis = normalize_axis("cross", axis, vectors.ndim());
  require(vectors.shape(axis) == 2 || vectors.shape(axis) == 3, "cross",
          "axis {} must have 2 or 3 elements, got shape {}", axis, vectors.shape());
  Arrays parts = unstack(astype(vectors, dtype), axis);
  if (parts.size() == 2) parts.push_back(zeros_like(parts[0]));
  return parts;
}

}  // namespace

Array cross(const Array& a, const Array& b, int axis, Stream s) {
  const StreamScope scope(s);
  const Dtype dtype = promote_types(a.dtype(), b.dtype());
  const Arrays x = components(a, axis, lane_dtype(dtype));
  const Arrays y = components(b, axis, lane_dtype(dtype));
  broadcast_shapes("cross", x[0].shape(), y[0].shape());
  const auto area = [&](int i, int j) { return astype(x[i] * y[j] - x[j] * y[i], dtype); };
  return stack({area(1, 2), area(2, 0), area(0, 1)}, axis);
}

Array inv(const Array& a, Stream s) { return results_of("inv", MatrixFn::inverse, a, s)[0]; }

Array tri_inv(const Array& a, bool upper, Stream s) {
  return on_triangle("tri_inv", MatrixFn::lower_inverse, a, upper, s);
}

Array pinv(const Array& a, Stream s) {
  return results_of("pinv", MatrixFn::pseudo_inverse, a, s)[0];
}

Array solve(const Array& a, const Array& b, Stream s) {
  return solve_system("solve", Part::whole, a, b, s);
}

Array solve_triangular(const Array& a, const Array& b, bool upper, Stream s) {
  return solve_system("solve_triangular", upper ? Part::upper : Part::lower, a, b, s);
}

Array cholesky(const Array& a, bool upper, Stream s) {
  return on_triangle("cholesky", MatrixFn::cholesky, a, upper, s);
}

Array cholesky_inv(const Array& factor, bool upper, Stream s) {
  const char* op = "cholesky_inv";
  const StreamScope scope(s);
  require_square(op, factor);
  const Array x = matrix_function(op, MatrixFn::lower_inverse, upper ? adjoint(factor) : factor)[0];
  return astype(matmul(adjoint(x), x), factor.dtype());
}

Lu lu(const Array& a, Stream s) {
  const StreamScope scope(s);
  const Arrays results = results_of("lu", MatrixFn::lu, a, {});
  const Index m = a.shape(-2);
  const Index n = a.shape(-1);
  const Index k = std::min(m, n);
  return {results[2], tril(resized(results[0], m, k), -1) + eye(m, k, 0, a.dtype()),
          triu(resized(results[0], k, n))};
}

PackedLu lu_factor(const Array& a, Stream s) {
  const Arrays results = results_of("lu_factor", MatrixFn::lu, a, s);
  return {results[0], results[1]};
}

Array det(const Array& a, Stream s) {
  const StreamScope scope(s);
  const Array matrices = inexact_square("det", a);
  return expands(matrices) ? astype(expanded_determinant(matrices), matrices.dtype())
                           : results_of("det", MatrixFn::determinant, matrices, {})[0];
}

SignedLog slogdet(const Array& a, Stream s) {
  const StreamScope scope(s);
  const Array matrices = inexact_square("slogdet", a);
  if (expands(matrices)) {
    const Array value = expanded_determinant(matrices);
    return {astype(sign(value), matrices.dtype()), astype(log(abs(value)), matrices.dtype())};
  }
  const Arrays results = results_of("slogdet", MatrixFn::determinant, matrices, {});
  return {results[1], results[2]};
}

Qr qr(const Array& a, Stream s) {
  const Arrays results = results_of("qr", MatrixFn::qr, a, s);
  return {results[0], results[1]};
}

Reflectors householder_qr(const Array& a) {
  const Arrays results = results_of("householder_qr", MatrixFn::householder, a, {});
  return {results[0], results[1]};
}

Svd thin_svd(const Array& a, Stream s) {
  const Arrays results = results_of("thin_svd", MatrixFn::thin_svd, a, s);
  return {results[0], results[1], results[2]};
}

Svd svd(const Array& a, Stream s) {
  const Arrays results = results_of("svd", MatrixFn::full_svd, a, s);
  return {results[0], results[1], results[2]};
}

Array svdvals(const Array& a, Stream s) {
  return results_of("svd", MatrixFn::singular_values, a, s)[0];
}

Eigenpairs eig(const Array& a, Stream s) {
  const Arrays results = results_of("eig", MatrixFn::eig, a, s);
  return {results[0], results[1]};
}

// Without the vectors, LAPACK may give the values in another order than their derivatives have.
Array eigvals(const Array& a, Stream s) { return results_of("eigvals", MatrixFn::eig, a, s)[0]; }

Eigenpairs real_eig(const Array& a) {
  const Arrays results = results_of("real_eig", MatrixFn::real_eig, a, {});
  return {results[0], results[1]};
}

Eigenpairs eigh(const Array& a, std::string_view triangle, Stream s) {
  const Arrays results = of_hermitian("eigh", MatrixFn::eigh, a, triangle, s);
  return {results[0], results[1]};
}

Array eigvalsh(const Array& a, std::string_view triangle, Stream s) {
  return of_hermitian("eigvalsh", MatrixFn::hermitian_values, a, triangle, s)[0];
}

}  // namespace treadle::linalg
