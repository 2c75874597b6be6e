#include "families/blas.h"

#include <algorithm>

#include "compute.h"
#include "ops/checks.h"
#include "treadle/linalg.h"

namespace treadle::torch {
namespace {

void require_matrices(const Tensor& a, const Tensor& b) {
  require(a.dim() == 2 && b.dim() == 2, "both tensors must be matrices, got sizes {} and {}",
          a.sizes(), b.sizes());
}

void require_vectors(const Tensor& a, const Tensor& b) {
  require(a.dim() == 1 && b.dim() == 1, "both tensors must be vectors, got sizes {} and {}",
          a.sizes(), b.sizes());
}

void require_matrix_and_vector(const Tensor& a, const Tensor& b) {
  require(a.dim() == 2 && b.dim() == 1,
          "the tensors must be a matrix and a vector, got sizes {} and {}", a.sizes(), b.sizes());
}

void require_batches(const Tensor& a, const Tensor& b) {
  require(a.dim() == 3 && b.dim() == 3 && a.size(0) == b.size(0) && a.size(2) == b.size(1),
          "the tensors must be (batch, n, m) and (batch, m, p), got sizes {} and {}", a.sizes(),
          b.sizes());
}

// The engine's matmuls are for inexact dtypes, and these are exact.
Array integer_matmul(const Array& a, const Array& b) {
  require(a.ndim() > 0 && b.ndim() > 0 && a.shape(-1) == b.shape(b.ndim() > 1 ? -2 : 0),
          "sizes {} and {} cannot be multiplied", a.shape(), b.shape());
  require(a.dtype() != Dtype::bool_, "bool tensors cannot be multiplied");
  if (b.ndim() == 1) return astype(sum(a * b, -1), a.dtype());
  return astype(einsum(a.ndim() == 1 ? "j,...jk->...k" : "...ij,...jk->...ik", {a, b}), a.dtype());
}

Array product(const Array& a, const Array& b) {
  return is_inexact(a.dtype()) ? matmul(a, b) : integer_matmul(a, b);
}

// `beta * c + alpha * a @ b`. With a `beta` of zero, not even a NaN in `c` counts.
Array added_product(const Array& c, const Array& a, const Array& b, const Scalar& beta,
                    const Scalar& alpha) {
  if (is_floating(a.dtype()) && beta.real() != 0) return addmm(c, a, b, alpha.real(), beta.real());
  Array scaled = constant(alpha, a.dtype()) * product(a, b);
  if (beta.real() == 0) return scaled;
  return scaled + constant(beta, a.dtype()) * broadcast_to(c, scaled.shape());
}

Tensor add_product(const Tensor& self, const Tensor& left, const Tensor& right, const Scalar& beta,
                   const Scalar& alpha) {
  require_same_dtype(left, right);
  require_same_dtype(self, left);
  return compute({self, left, right}, [&](const Array& c, const Array& a, const Array& b) {
    return added_product(c, a, b, beta, alpha);
  });
}

// The labels of `einsum` for `rank` axes, without those in `absent`.
std::string labels_without(const Shape& absent, int rank) {
  const Axes axes = wrap_dims(absent, rank);
  std::string labels;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(axes, axis) == 0) labels += static_cast<char>('a' + axis);
  }
  return labels;
}

// The cheapest order in which to multiply a chain of matrices.
class Chain {
 public:
  explicit Chain(Arrays matrices)
      : matrices_(std::move(matrices)),
        plans_(matrices_.size(), std::vector<Plan>(matrices_.size())) {
    for (std::size_t first = matrices_.size(); first-- > 0;) {
      for (std::size_t last = first + 1; last < matrices_.size(); ++last) plan(first, last);
    }
  }

  Array multiplied(std::size_t first, std::size_t last) const {
    if (first == last) return matrices_[first];
    const std::size_t cut = plans_[first][last].cut;
    return product(multiplied(first, cut), multiplied(cut + 1, last));
  }

 private:
  struct Plan {
    double cost = 0;
    std::size_t cut = 0;  // The last matrix of the left factor.
  };

  void plan(std::size_t first, std::size_t last) {
    const double area = static_cast<double>(matrices_[first].shape(0)) *
                        static_cast<double>(matrices_[last].shape(1));
    for (std::size_t cut = first; cut < last; ++cut) {
      const double cost = plans_[first][cut].cost + plans_[cut + 1][last].cost +
                          area * static_cast<double>(matrices_[cut].shape(1));
      if (cut == first || cost < plans_[first][last].cost) plans_[first][last] = {cost, cut};
    }
  }

  Arrays matrices_;
  std::vector<std::vector<Plan>> plans_;
};

}  // namespace

Tensor ops::matmul(const Tensor& self, const Tensor& other) {
  require_same_dtype(self, other);
  return compute({self, other}, [](const Array& a, const Array& b) { return product(a, b); });
}

Tensor ops::mm(const Tensor& self, const Tensor& mat2) {
  require_matrices(self, mat2);
  return matmul(self, mat2);
}

Tensor ops::bmm(const Tensor& self, const Tensor& mat2) {
  require_batches(self, mat2);
  return matmul(self, mat2);
}

Tensor ops::mv(const Tensor& self, const Tensor& vec) {
  require_matrix_and_vector(self, vec);
  return matmul(self, vec);
}

Tensor ops::dot(const Tensor& self, const Tensor& tensor) {
  require_vectors(self, tensor);
  return matmul(self, tensor);
}

Tensor ops::vdot(const Tensor& self, const Tensor& other) {
  require_vectors(self, other);
  require_same_dtype(self, other);
  return compute({self, other}, [](const Array& a, const Array& b) {
    return product(is_complex(a.dtype()) ? conjugate(a) : a, b);
  });
}

Tensor ops::outer(const Tensor& self, const Tensor& vec2) {
  require_vectors(self, vec2);
  const Dtype dtype = result_type({self, vec2});
  return compute({self, vec2}, [&](const Array& a, const Array& b) {
    return expand_dims(astype(a, dtype), 1) * astype(b, dtype);
  });
}

Tensor ops::addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
                  const Scalar& alpha) {
  require_matrices(mat1, mat2);
  return add_product(self, mat1, mat2, beta, alpha);
}

Tensor ops::addmv(const Tensor& self, const Tensor& mat, const Tensor& vec, const Scalar& beta,
                  const Scalar& alpha) {
  require_matrix_and_vector(mat, vec);
  return add_product(self, mat, vec, beta, alpha);
}

Tensor ops::baddbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
                    const Scalar& beta, const Scalar& alpha) {
  require_batches(batch1, batch2);
  return add_product(self, batch1, batch2, beta, alpha);
}

Tensor ops::addbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
                   const Scalar& beta, const Scalar& alpha) {
  require_batches(batch1, batch2);
  require_same_dtype(batch1, batch2);
  require_same_dtype(self, batch1);
  return compute({self, batch1, batch2}, [&](const Array& c, const Array& a, const Array& b) {
    return added_product(c, flatten(swapaxes(a, 0, 1), 1), flatten(b, 0, 1), beta, alpha);
  });
}

Tensor ops::addr(const Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
                 const Scalar& alpha) {
  return pointwise({self, outer(vec1, vec2)}, Promote::common, [&](const Array& c, const Array& p) {
    const Array scaled = constant(alpha, p.dtype()) * p;
    return beta.real() == 0 ? scaled : scaled + constant(beta, c.dtype()) * c;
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

Tensor ops::bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                     const Tensor& bias) {
  require(input1.dim() > 0 && input1.dim() == input2.dim() &&
              std::equal(input1.sizes().begin(), input1.sizes().end() - 1, input2.sizes().begin()),
          "the inputs may differ only in their last dimension, got sizes {} and {}", input1.sizes(),
          input2.sizes());
  require(
      weight.dim() == 3 && weight.size(1) == input1.size(-1) && weight.size(2) == input2.size(-1),
      "the weight must be (outputs, {}, {}), got sizes {}", input1.size(-1), input2.size(-1),
      weight.sizes());
  require(!bias.is_defined() || bias.sizes() == Shape{weight.size(0)},
          "the bias must have one element for each of the {} outputs", weight.size(0));
  require_same_dtype(input1, weight);
  require_same_dtype(input2, weight);
  return compute({input1, input2, weight, bias}, [](const Operands& in) {
    const Array y = treadle::einsum("...i,...j,oij->...o", {in[0], in[1], in[2]});
    return astype(in.optional(3) ? y + in[3] : y, in[0].dtype());
  });
}

Tensor ops::_trilinear(const Tensor& i1, const Tensor& i2, const Tensor& i3, const Shape& expand1,
                       const Shape& expand2, const Shape& expand3, const Shape& sumdim,
                       Index unroll_dim) {
  constexpr int letters = 26;
  const int rank = i1.dim() + static_cast<int>(expand1.size());
  require(rank <= letters, "the product may have at most {} dimensions, got {}", letters, rank);
  wrap_dim(unroll_dim, rank);
  return einsum(labels_without(expand1, rank) + "," + labels_without(expand2, rank) + "," +
                    labels_without(expand3, rank) + "->" + labels_without(sumdim, rank),
                {i1, i2, i3});
}

Tensor ops::einsum(const std::string& equation, const Tensors& tensors) {
  require(!tensors.empty(), "there must be at least one tensor");
  const Dtype dtype = result_type(tensors);
  return compute(tensors, [&](const Operands& in) {
    Arrays operands = in.all();
    for (Array& operand : operands) operand = astype(operand, dtype);
    return astype(treadle::einsum(equation, operands), dtype);
  });
}

Tensor ops::tensordot(const Tensor& self, const Tensor& other, const Shape& dims_self,
                      const Shape& dims_other) {
  require(dims_self.size() == dims_other.size(),
          "both tensors must contract as many dimensions, got {} and {}", dims_self, dims_other);
  require_same_dtype(self, other);
  const Axes left = wrap_dims(dims_self, self.dim());
  const Axes right = wrap_dims(dims_other, other.dim());
  return compute({self, other}, [&](Array a, Array b) {
    // A dimension of one element broadcasts.
    for (std::size_t i = 0; i < left.size(); ++i) {
      if (b.shape(right[i]) == 1) a = sum(a, left[i], true);
      if (a.shape(left[i]) == 1) b = sum(b, right[i], true);
    }
    return astype(treadle::tensordot(a, b, left, right), self.dtype());
  });
}

Tensor ops::_compute_linear_combination(const Tensor& input, const Tensor& coefficients) {
  require(input.dim() > 0 && coefficients.dim() == 2,
          "the input must have a dimension and the coefficients two, got sizes {} and {}",
          input.sizes(), coefficients.sizes());
  return compute({input, coefficients}, [](const Array& x, const Array& weights) {
    return astype(treadle::tensordot(weights, x, 1), x.dtype());
  });
}

Tensor ops::chain_matmul(const Tensors& matrices) {
  require(!matrices.empty(), "there must be at least one matrix");
  for (const Tensor& matrix : matrices) {
    require_matrices(matrices[0], matrix);
    require_same_dtype(matrices[0], matrix);
  }
  if (matrices.size() == 1) return matrices[0];
  return compute(matrices,
                 [](const Operands& in) { return Chain(in.all()).multiplied(0, in.size() - 1); });
}

Tensor ops::cross(const Tensor& self, const Tensor& other, std::optional<Index> dim) {
  require(self.sizes() == other.sizes(), "the sizes must be the same, got {} and {}", self.sizes(),
          other.sizes());
  require_same_dtype(self, other);
  const Index first = std::ranges::find(self.sizes(), 3) - self.sizes().begin();
  require(first < self.dim(), "a dimension must have 3 elements, got sizes {}", self.sizes());
  const int axis = wrap_dim(dim.value_or(first), self.dim());
  require(self.size(axis) == 3, "dimension {} must have 3 elements, got sizes {}", axis,
          self.sizes());
  return compute({self, other},
                 [&](const Array& a, const Array& b) { return linalg::cross(a, b, axis); });
}

}  // namespace treadle::torch
