// Factorizations of matrices.

#include "families/linalg.h"
#include "ops/linalg/matrices.h"
#include "treadle/linalg.h"

namespace treadle::torch {
namespace {

// One triangle is read, but PyTorch shares the gradient between both.
Array as_hermitian(const Array& a) {
  return with_gradient(
      a, a, [](const Array& g, const Array&, const Array&) { return (g + adjoint(g)) / 2; });
}

// The engine also factors a semidefinite matrix, by raising its pivots to the size of rounding.
void require_definite(const Array& a, const Array& factor) {
  const Array given = real(diagonal(a, 0, -2, -1));
  const Array pivots = square(real(diagonal(factor, 0, -2, -1)));
  require(all((given > 0) & (pivots > given * (4 * finfo(a.dtype()).eps))).item<bool>(),
          "the matrix is singular or not finite, and must be positive definite");
}

Array first_columns(const Array& a, Index count) {
  return subscript(a, {Ellipsis{}, Range{0, count}});
}

// Zeros in a square of `size` for each matrix of `a`.
Tensor zero_squares(const Tensor& a, Index size) {
  Shape sizes = a.sizes();
  sizes[a.dim() - 2] = sizes.back() = size;
  return Tensor(zeros(sizes, a.dtype()));
}

void require_reflectors(const Tensor& packed, const Tensor& scales) {
  require_one_matrix(packed);
  require_same_dtype(packed, scales);
}

}  // namespace

Tensor ops::cholesky(const Tensor& self, bool upper) {
  require_square_batch(self);
  Tensor factor =
      compute({self}, [&](const Array& a) { return linalg::cholesky(as_hermitian(a), upper); });
  settle(factor);
  require_definite(self.array(), factor.array());
  return factor;
}

Tensor ops::_cholesky_helper(const Tensor& self, bool upper) {
  return compute({cholesky(self, upper), self}, [&](const Array& factor, const Array& a) {
    return factor + (upper ? tril(a, -1) : triu(a, 1));
  });
}

Tensors ops::_lu_with_info(const Tensor& self, bool pivot, bool /*check_errors*/) {
  require(pivot, "the factorization always pivots, as it does on PyTorch's CPU");
  require_matrix_batch(self);
  return compute_all({self}, [](const Array& a) {
    const auto [factors, pivots] = linalg::lu_factor(a);
    // The number of the first pivot that is zero, if there is one.
    const Array is_regular = astype(diagonal(factors, 0, -2, -1) != 0, Dtype::int32);
    const Array regular = sum(cumprod(is_regular, -1), -1);
    return Arrays{factors, astype(pivots, Dtype::int32) + 1,
                  where(regular == pivots.shape(-1), 0, regular + 1)};
  });
}

Tensors ops::qr(const Tensor& self, bool some) {
  require_matrix_batch(self);
  const Index m = self.size(-2);
  const Index n = self.size(-1);
  return compute_all({self}, [&](const Array& a) {
    if (some || m <= n) {
      const auto [q, r] = linalg::qr(a);
      return Arrays{q, r};
    }
    const Array guarded =
        with_gradient(a, a, [](const Array&, const Array&, const Array&) -> Array {
          fail("the complete QR of a matrix with more rows than columns has no derivative");
        });
    // Columns of zeros add no reflection, and complete Q.
    std::vector<std::pair<Index, Index>> widths(a.ndim());
    widths.back().second = m - n;
    const auto [q, r] = linalg::qr(pad(guarded, widths));
    return Arrays{q, first_columns(r, n)};
  });
}

Tensors ops::geqrf(const Tensor& self) {
  require_one_matrix(self);
  return compute_all({self}, [](const Array& a) {
    const auto [packed, scales] = linalg::householder_qr(a);
    return Arrays{packed, scales};
  });
}

Tensor ops::orgqr(const Tensor& self, const Tensor& input2) {
  require_reflectors(self, input2);
  require(self.size(0) >= self.size(1), "there must be no more columns than rows, got sizes {}",
          self.sizes());
  return compute({self, input2}, [](const Array& packed, const Array& scales) {
    return linalg::reflect({packed, scales},
                           eye(packed.shape(0), packed.shape(1), 0, packed.dtype()));
  });
}

Tensor ops::ormqr(const Tensor& self, const Tensor& input2, const Tensor& input3, bool left,
                  bool transpose) {
  require_reflectors(self, input2);
  require_reflectors(input3, input2);
  return compute({self, input2, input3},
                 [&](const Array& packed, const Array& scales, const Array& b) {
                   if (left) return linalg::reflect({packed, scales}, b, transpose);
                   return transposed(linalg::reflect({packed, scales}, transposed(b), !transpose));
                 });
}

Tensors ops::svd(const Tensor& self, bool some, bool compute_uv) {
  require_matrix_batch(self);
  if (!compute_uv) {
    return {zero_squares(self, self.size(-2)), compute({self}, linalg::svdvals),
            zero_squares(self, self.size(-1))};
  }
  return compute_all({self}, [&](const Array& a) {
    // LAPACK is then given the same matrix as by PyTorch, and tends to choose the same signs.
    const auto [u, values, vh] = (some ? linalg::thin_svd : linalg::svd)(transposed(a), {});
    return Arrays{transposed(vh), values, conjugate(u)};
  });
}

Tensors ops::symeig(const Tensor& self, bool eigenvectors, bool upper) {
  require_square_batch(self);
  const char* triangle = upper ? "U" : "L";
  if (!eigenvectors) {
    return {compute({self},
                    [&](const Array& a) { return linalg::eigvalsh(as_hermitian(a), triangle); }),
            Tensor(zeros({0}, self.dtype()))};
  }
  return compute_all({self}, [&](const Array& a) {
    const auto [values, vectors] = linalg::eigh(as_hermitian(a), triangle);
    return Arrays{values, vectors};
  });
}

Tensors ops::eig(const Tensor& self, bool eigenvectors) {
  require_square_batch(self);
  require(self.dim() == 2, "the tensor must be one matrix, got sizes {}", self.sizes());
  require(all(isfinite(self.array())).item<bool>(), "the matrix must hold no NaN and no infinity");
  Tensors results = compute_all({self}, [](const Array& a) {
    const auto [values, vectors] = linalg::real_eig(a);
    return Arrays{values, vectors};
  });
  if (!eigenvectors) results[1] = Tensor(zeros({0}, self.dtype()));
  return results;
}

}  // namespace treadle::torch
