#include "families/blas.h"

#include "compute.h"

namespace treadle::torch {
namespace {

void require_same_dtype(const Tensor& a, const Tensor& b) {
  require(a.dtype() == b.dtype(), "the dtypes must be the same, got {} and {}", a.dtype(),
          b.dtype());
}

void require_matrices(const Tensor& a, const Tensor& b) {
  require(a.dim() == 2 && b.dim() == 2, "both tensors must be matrices, got sizes {} and {}",
          a.sizes(), b.sizes());
}

// The engine's products are for inexact dtypes, and these are exact.
Array integer_product(const Array& a, const Array& b) {
  require(a.ndim() > 0 && b.ndim() > 0 && a.shape(-1) == b.shape(b.ndim() > 1 ? -2 : 0),
          "sizes {} and {} cannot be multiplied", a.shape(), b.shape());
  require(a.dtype() != Dtype::bool_, "bool tensors cannot be multiplied");
  if (b.ndim() == 1) return astype(sum(a * b, -1), a.dtype());
  const Array columns = a.ndim() == 1 ? b : expand_dims(b, -3);
  return astype(sum(expand_dims(a, -1) * columns, -2), a.dtype());
}

Array product(const Array& a, const Array& b) {
  return is_inexact(a.dtype()) ? matmul(a, b) : integer_product(a, b);
}

// `beta * c + alpha * a @ b`. With a `beta` of zero, not even a NaN in `c` counts.
Array added_product(const Array& c, const Array& a, const Array& b, const Scalar& beta,
                    const Scalar& alpha) {
  if (is_floating(a.dtype()) && beta.real() != 0) return addmm(c, a, b, alpha.real(), beta.real());
  Array scaled = constant(alpha, a.dtype()) * product(a, b);
  if (beta.real() == 0) return scaled;
  return scaled + constant(beta, a.dtype()) * broadcast_to(c, scaled.shape());
}

}  // namespace

Tensor ops::matmul(const Tensor& self, const Tensor& other) {
  require_same_dtype(self, other);
  return compute({self, other}, [](const Array& a, const Array& b) { return product(a, b); });
}

Tensor ops::mm(const Tensor& self, const Tensor& mat2) {
  require_matrices(self, mat2);
  return matmul(self, mat2);
}

Tensor ops::addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
                  const Scalar& alpha) {
  require_matrices(mat1, mat2);
  require_same_dtype(mat1, mat2);
  require_same_dtype(self, mat1);
  return compute({self, mat1, mat2}, [&](const Array& c, const Array& a, const Array& b) {
    return added_product(c, a, b, beta, alpha);
  });
}

Tensor ops::linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  require(weight.dim() <= 2, "the weight must have at most 2 dimensions, got sizes {}",
          weight.sizes());
  require_same_dtype(input, weight);
  if (bias.is_defined()) require_same_dtype(input, bias);
  return compute({input, weight, bias}, [](const Operands& in) {
    const Array columns = transpose(in[1]);
    return in.optional(2) ? added_product(in[2], in[0], columns, 1, 1) : product(in[0], columns);
  });
}

}  // namespace treadle::torch
