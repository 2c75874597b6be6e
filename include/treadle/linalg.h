#pragma once

#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::linalg {

/// NumPy's `linalg.norm`: of vectors along one axis, or of matrices along two. With no `ord` it is
/// the root of the sum of squares, over any axes. Matrices take the orders ±1, ±2 and ±inf.
Array norm(const Array& a, std::optional<double> ord = {}, const AxisSet& axes = {},
           bool keepdims = false, Stream s = {});
/// The norm of order `ord` of all the elements along `axes`, as one vector.
Array vector_norm(const Array& a, double ord = 2, const AxisSet& axes = {}, bool keepdims = false,
                  Stream s = {});
/// The Frobenius norm ("fro") or the sum of the singular values ("nuc"), along two axes.
Array matrix_norm(const Array& a, std::string_view ord, const AxisSet& axes = {},
                  bool keepdims = false, Stream s = {});
/// The cross product of the vectors along `axis`. One of two elements has zero as its third.
Array cross(const Array& a, const Array& b, int axis = -1, Stream s = {});

/// The `p`-norm of the difference of each row of `a` and each of `b`. Leading axes broadcast.
/// `by_matmul` is faster, for `p` = 2 alone, but loses the digits of distances that are small
/// beside the rows. Where two rows coincide, the derivatives are zero.
Array cdist(const Array& a, const Array& b, double p = 2, bool by_matmul = false, Stream s = {});
/// The distances above the diagonal of `cdist(a, a)`, row by row along a last axis.
Array pdist(const Array& a, double p = 2, Stream s = {});

// The ops below work on each matrix of the last two axes, which must be floating or complex. A
// matrix that holds NaN or an infinity gives NaN. One that is singular where an inverse is needed
// throws std::runtime_error when it is evaluated.
//
// They use LAPACK, which is loaded when the first of them is built: the library that
// TREADLE_LAPACK names, else the one installed beside Treadle's, else the system's.

Array inv(const Array& a, Stream s = {});
/// The inverse of one triangle of `a`. The other is not read.
Array tri_inv(const Array& a, bool upper = false, Stream s = {});
/// The Moore-Penrose inverse. A singular value counts as zero if its ratio to the largest is at
/// most the lesser of `10 max(m, n) eps` and `sqrt(eps)`.
Array pinv(const Array& a, Stream s = {});
/// The `x` of `matmul(a, x) == b`. Leading axes broadcast, and a `b` with one axis is a vector.
Array solve(const Array& a, const Array& b, Stream s = {});
/// `solve` for one triangle of `a`. The other is not read.
Array solve_triangular(const Array& a, const Array& b, bool upper = false, Stream s = {});

/// The matrix exponential. It evaluates `a`, whose norm sets the number of steps.
Array expm(const Array& a, Stream s = {});
/// The product of `n` copies of `a`, or of `-n` copies of its inverse.
Array matrix_power(const Array& a, Index n, Stream s = {});

/// The triangular L of `a = L L^H`, or U of `a = U^H U`, from the same triangle of `a`. Evaluation
/// throws unless `a` is positive semidefinite to within rounding.
Array cholesky(const Array& a, bool upper = false, Stream s = {});
/// The inverse of the matrix whose Cholesky factor is `factor`.
Array cholesky_inv(const Array& factor, bool upper = false, Stream s = {});

/// Row `i` of the matrix is row `rows[i]` of `matmul(lower, upper)`.
struct Lu {
  Array rows;
  Array lower;  ///< With ones on its diagonal.
  Array upper;
};
Lu lu(const Array& a, Stream s = {});

struct PackedLu {
  Array factors;  ///< Both triangles, without the lower one's diagonal.
  Array pivots;   ///< Step `i` swapped rows `i` and `pivots[i]`.
};
PackedLu lu_factor(const Array& a, Stream s = {});
/// `solve` for the matrices that `lu_factor` gave. It evaluates the pivots.
Array lu_solve(const PackedLu& lu, const Array& b, Stream s = {});

/// The determinant of real matrices; integers give float32.
Array det(const Array& a, Stream s = {});

struct SignedLog {
  Array sign;
  Array log_abs;
};
/// The determinant in a form that does not overflow. A singular matrix gives 0 and -inf.
SignedLog slogdet(const Array& a, Stream s = {});

struct Qr {
  Array q;  ///< `min(m, n)` orthonormal columns.
  Array r;  ///< Upper triangular.
};
Qr qr(const Array& a, Stream s = {});

/// A real Q, as the product of the reflections `I - scales[i] v v^T`, where `v` is column `i` of
/// `packed` below the diagonal, after a one.
struct Reflectors {
  Array packed;
  Array scales;
};
/// `qr` with Q as reflections, and with R in the upper triangle of `packed`. It has no derivative.
Reflectors householder_qr(const Array& a);
/// `matmul(Q, b)`, or the same with the transpose of Q.
Array reflect(const Reflectors& q, const Array& b, bool transposed = false);

// Singular vectors and eigenvectors are fixed only up to a sign or phase, and their derivatives
// serve functions that do not depend on it. Where two values are equal, the derivative of their
// vectors is not finite.

/// The matrix is `u diag(values) vh`, over the first `min(m, n)` columns of `u` and rows of `vh`.
struct Svd {
  Array u;       ///< m by m.
  Array values;  ///< Real and descending.
  Array vh;      ///< n by n.
};
Svd svd(const Array& a, Stream s = {});
/// `svd` with only the first `min(m, n)` columns of `u` and rows of `vh`.
Svd thin_svd(const Array& a, Stream s = {});
Array svdvals(const Array& a, Stream s = {});

struct Eigenpairs {
  Array values;
  Array vectors;  ///< One in each column, of length one.
};
/// In complex64 and in no particular order.
Eigenpairs eig(const Array& a, Stream s = {});
Array eigvals(const Array& a, Stream s = {});
/// `eig` of real matrices, in their dtype. The values are (..., n, 2) real and imaginary parts.
/// Conjugates are neighbours, with the positive part first, and their two columns are the two parts
/// of the first one's vector. It has derivatives if all the values are real.
Eigenpairs real_eig(const Array& a);
/// Of the Hermitian matrix whose lower ("L") or upper ("U") triangle `a` holds. The values are real
/// and ascending.
Eigenpairs eigh(const Array& a, std::string_view triangle = "L", Stream s = {});
Array eigvalsh(const Array& a, std::string_view triangle = "L", Stream s = {});

}  // namespace treadle::linalg
TREADLE_PUBLIC_END
