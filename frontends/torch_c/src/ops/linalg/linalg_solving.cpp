// Linear systems, inverses and other functions of matrices.

#include <cmath>

#include "families/linalg.h"
#include "ops/linalg/matrices.h"
#include "treadle/linalg.h"

namespace treadle::torch {
namespace {

void require_system(const Tensor& a, const Tensor& b) {
  require_square_batch(a);
  require_matrix_batch(b);
  require_same_dtype(b, a);
}

// The matrices `a`, once for each system of the `solution`.
Array for_each_system(const Array& a, const Shape& solution) {
  Shape sizes = solution;
  sizes.back() = a.shape(-1);
  return broadcast_to(a, sizes);
}

// PyTorch's gradient takes the factor for a full matrix, though only one triangle is read.
Array solved_by_factor(const Array& b, const Array& factor, bool upper) {
  const Array lower = upper ? adjoint(factor) : factor;
  const Array x =
      linalg::solve_triangular(adjoint(lower), linalg::solve_triangular(lower, b), true);
  return with_gradient(x, Arrays{b, factor},
                       [upper](const Array& g, const Arrays& in, const Array& y) {
                         const Array of_b = solved_by_factor(g, in[1], upper);
                         const Array half = matmul(of_b, adjoint(y));
                         const Array both = -(half + adjoint(half));
                         return Arrays{of_b, upper ? matmul(in[1], both) : matmul(both, in[1])};
                       });
}

Array singular_values_of(const Tensor& self, bool symmetric) {
  require_matrix_batch(self);
  require(self.dim() == 2, "the tensor must be one matrix, got sizes {}", self.sizes());
  return symmetric ? abs(linalg::eigvalsh(self.array(), "U")) : linalg::svdvals(self.array());
}

Tensor count_true(const Array& flags) { return Tensor(sum(astype(flags, Dtype::int64))); }

// Where a norm is zero, so is its gradient.
Tensor norm_of(const Tensor& self, const AxisSet& axes, std::optional<Type> type,
               FunctionRef<Array(const Array&)> norm) {
  const Dtype dtype = to_dtype(type, self.dtype());
  require(is_inexact(dtype), "the dtype must be floating or complex, got {}", dtype);
  return compute({self}, [&](const Array& given) {
    const Array x = astype(given, dtype);
    return norm(is_recording() ? where(all(x == 0, axes, true), stop_gradient(x), x) : x);
  });
}

AxisSet axes_of(const std::optional<Shape>& dim, const Tensor& self) {
  return dim ? AxisSet(wrap_dims(*dim, self.dim())) : AxisSet();
}

}  // namespace

Tensors ops::solve(const Tensor& self, const Tensor& A) {
  require_system(A, self);
  Tensor x = compute({self, A}, [](const Array& b, const Array& a) { return linalg::solve(a, b); });
  return {x, Tensor(for_each_system(linalg::lu_factor(A.array()).factors, x.sizes()))};
}

Tensors ops::triangular_solve(const Tensor& self, const Tensor& A, bool upper, bool transpose,
                              bool unitriangular) {
  require_system(A, self);
  return compute_all({self, A}, [&](const Array& b, const Array& a) {
    const Array read = unitriangular ? where(identity(a.shape(-1), Dtype::bool_), 1, a) : a;
    const Array x =
        linalg::solve_triangular(transpose ? transposed(read) : read, b, upper != transpose);
    return Arrays{x, for_each_system(a, x.shape())};
  });
}

Tensor ops::cholesky_solve(const Tensor& self, const Tensor& input2, bool upper) {
  require_system(input2, self);
  return compute({self, input2}, [&](const Array& b, const Array& factor) {
    return solved_by_factor(b, factor, upper);
  });
}

Tensor ops::lu_solve(const Tensor& self, const Tensor& LU_data, const Tensor& LU_pivots) {
  require_system(LU_data, self);
  require(LU_pivots.dtype() == Dtype::int32, "the pivots must be int32, got {}", LU_pivots.dtype());
  return compute({self, LU_data}, [&](const Array& b, const Array& factors) {
    return linalg::lu_solve({factors, LU_pivots.array() - 1}, b);
  });
}

Tensors ops::lstsq(const Tensor& self, const Tensor& A) {
  require_one_matrix(A);
  require((self.dim() == 1 || self.dim() == 2) && self.size(0) == A.size(0) && self.numel() > 0,
          "the right side must have a row for each of the matrix's, got sizes {} and {}",
          self.sizes(), A.sizes());
  require_same_dtype(self, A);
  const Index m = A.size(0);
  const Index n = A.size(1);
  return compute_all({self, A}, [&](const Array& sides, const Array& a) {
    const Array b = reshape(sides, {m, -1});
    const linalg::Reflectors q = linalg::householder_qr(m >= n ? a : transposed(a));
    const Array r = rows_of(q.packed, 0, std::min(m, n));
    if (m < n) {  // The solution of least norm.
      const Array y = pad(linalg::solve_triangular(transposed(r), b), {{0, n - m}, {0, 0}});
      return Arrays{linalg::reflect(q, y), transposed(q.packed)};
    }
    // The rows below the solution have the norm of the residual.
    const Array y = linalg::reflect(q, b, true);
    const Array x = linalg::solve_triangular(r, rows_of(y, 0, n), true);
    return Arrays{concatenate({x, rows_of(y, n, m)}), q.packed};
  });
}

Tensor ops::inverse(const Tensor& self) {
  require_square_batch(self);
  return compute({self}, linalg::inv);
}

Tensor ops::cholesky_inverse(const Tensor& self, bool upper) {
  require_one_matrix(self);
  return compute({self}, [&](const Array& a) { return linalg::cholesky_inv(a, upper); });
}

Tensor ops::pinverse(const Tensor& self, double rcond) {
  require_matrix_batch(self);
  return compute({self}, [&](const Array& a) {
    const auto [u, values, vh] = linalg::thin_svd(a);
    const Array is_dropped = values <= rcond * subscript(values, {Ellipsis{}, Range{0, 1}});
    const Array inverses = where(is_dropped, 0, 1 / where(is_dropped, 1, values));
    return adjoint(matmul(u * expand_dims(inverses, -2), vh));
  });
}

Tensor ops::det(const Tensor& self) {
  require_square_batch(self);
  return compute({self}, linalg::det);
}

Tensors ops::slogdet(const Tensor& self) {
  require_square_batch(self);
  Tensors results = compute_all({self}, [](const Array& a) {
    const auto [sign, log_abs] = linalg::slogdet(a);
    return Arrays{sign, log_abs};
  });
  results[0].body().edge = {};
  return results;
}

Tensor ops::logdet(const Tensor& self) {
  require_square_batch(self);
  return compute({self}, [](const Array& a) {
    const auto [sign, log_abs] = linalg::slogdet(a);
    return log_abs + where(sign < 0, std::nan(""), zeros_like(log_abs));
  });
}

Tensor ops::matrix_exp(const Tensor& self) {
  require_square_batch(self);
  return compute({self}, linalg::expm);
}

Tensor ops::matrix_exp_backward(const Tensor& self, const Tensor& grad) {
  require_system(self, grad);
  require(grad.sizes() == self.sizes(), "the gradient must have the sizes {}, got {}", self.sizes(),
          grad.sizes());
  return compute({self, grad}, [](const Array& a, const Array& g) {
    return pull_back([](const Array& x) { return linalg::expm(x); }, a, g);
  });
}

Tensor ops::matrix_power(const Tensor& self, Index n) {
  return compute({self}, [&](const Array& a) { return linalg::matrix_power(a, n); });
}

Tensor ops::matrix_rank(const Tensor& self, double tol, bool symmetric) {
  return count_true(singular_values_of(self, symmetric) > tol);
}

Tensor ops::matrix_rank(const Tensor& self, bool symmetric) {
  const Array values = singular_values_of(self, symmetric);
  const auto longer = static_cast<double>(std::max(self.size(0), self.size(1)));
  return count_true(values > max(values) * (longer * finfo(self.dtype()).eps));
}

Tensor ops::linalg_norm(const Tensor& self, const std::optional<Scalar>& ord,
                        const std::optional<Shape>& dim, bool keepdim, std::optional<Type> dtype) {
  const Index count = dim ? std::ssize(*dim) : self.dim();
  require(count == 1 || count == 2 || (!ord && !dim), "a norm is over 1 or 2 dimensions, got {}",
          count);
  const AxisSet axes = axes_of(dim, self);
  const std::optional<double> order = ord ? std::optional(ord->real()) : std::nullopt;
  return norm_of(self, axes, dtype,
                 [&](const Array& x) { return linalg::norm(x, order, axes, keepdim); });
}

Tensor ops::linalg_norm(const Tensor& self, const std::string& ord, const std::optional<Shape>& dim,
                        bool keepdim, std::optional<Type> dtype) {
  require(ord == "fro" || ord == "nuc", "the order must be 'fro' or 'nuc', got '{}'", ord);
  const Index count = dim ? std::ssize(*dim) : self.dim();
  require(count == 2, "the norm '{}' is over 2 dimensions, got {}", ord, count);
  const AxisSet axes = axes_of(dim, self);
  return norm_of(self, axes, dtype,
                 [&](const Array& x) { return linalg::matrix_norm(x, ord, axes, keepdim); });
}

}  // namespace treadle::torch
