#pragma once

// Functions of matrices, and factorizations in LAPACK's packed forms.

#include "treadle/linalg.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::linalg {

// These work on each matrix of the last two axes, which must be floating or complex.

/// The matrix exponential. It evaluates `a`, whose norm sets the number of steps.
Array expm(const Array& a, Stream s = {});
/// The product of `n` copies of `a`, or of `-n` copies of its inverse.
Array matrix_power(const Array& a, Index n, Stream s = {});
/// `svd` with only the first `min(m, n)` columns of `u` and rows of `vh`.
Svd thin_svd(const Array& a, Stream s = {});
/// `solve` for the matrices that `lu_factor` gave. It evaluates the pivots.
Array lu_solve(const PackedLu& lu, const Array& b, Stream s = {});

// These take one real matrix, evaluate it at once, and compute in float64 on the CPU.

/// Q is the product of the reflections `I - scales[i] v v^T`, where `v` is column `i` of `packed`
/// below the diagonal, after a one.
struct Reflectors {
  Array packed;
  Array scales;
};
/// `qr` with Q as reflections, and with R in the upper triangle of `packed`. It has no derivative.
Reflectors householder_qr(const Array& a);
/// `matmul(Q, b)`, or the same with the transpose of Q. It has no derivative.
Array reflect(const Reflectors& q, const Array& b, bool transposed = false);

struct RealEigenpairs {
  /// (n, 2): real and imaginary parts. Conjugates are neighbours, with the positive part first.
  Array values;
  /// In columns. Those of two conjugate values are the two parts of the first one's vector.
  Array vectors;
};
/// `eig` in the dtype of `a`. It has a gradient if all the values are real.
RealEigenpairs real_eig(const Array& a);

}  // namespace treadle::linalg
TREADLE_PUBLIC_END
