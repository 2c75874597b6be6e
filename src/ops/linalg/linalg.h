#pragma once

// Functions of the matrices in the last two axes.

#include "ops/rules.h"

namespace treadle::linalg {

/// A function of one matrix, with its results. The numbers are stored in exported functions.
/// Triangular and Hermitian matrices are read from the lower triangle.
enum class MatrixFn : std::uint8_t {
  cholesky,
  lu,           ///< The packed factors, the pivots and the rows.
  determinant,  ///< The value, its sign and the logarithm of its size.
  qr,
  singular_values,
  thin_svd,  ///< U, the values and V^H, with `min(m, n)` vectors in each.
  full_svd,
  hermitian_values,
  eigh,
  eig,
  // These four are composed of other ops.
  inverse,
  lower_inverse,
  pseudo_inverse,
  hermitian_root,  ///< NaN unless the matrix is positive semidefinite.
  householder,     ///< The packed reflections with R, and their scales.
  real_eig,
};

/// The results of `fn`, with their derivatives. Half precision is widened, and stays so.
Arrays matrix_function(const char* op, MatrixFn fn, const Array& a);

/// What the two primitives behind `matrix_function` share. Input 0 is the matrix.
struct OfMatrix : Primitive {
  OfMatrix(const char* op_name, MatrixFn function) : op(op_name), fn(function) {}
  Recipe recipe(const Site& /*site*/) const override {
    return {"matrix_function", {static_cast<Index>(fn)}};
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  const char* op;
  MatrixFn fn;
};

/// Computes a function that is not composed.
struct Factorize final : OfMatrix {
  Factorize(const char* op_name, MatrixFn function, Dtype before_widening)
      : OfMatrix(op_name, function), given(before_widening) {}
  const char* name() const override;
  bool is_differentiable() const override { return false; }

  Dtype given;  ///< For errors.
};

/// Passes on the results, which are its further inputs, and gives them their derivatives. The rules
/// thereby reuse the results without a second factorization.
struct MatrixResults final : OfMatrix {
  using OfMatrix::OfMatrix;
  const char* name() const override { return "MatrixResults"; }
  bool evaluate_directly(const Call& call) const override;
  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override;
  std::optional<Partials> jvp(const Site& site, const Partials& tangents) const override;
};

/// The part of a matrix that is read.
enum class Part : std::uint8_t { whole, lower, upper };
/// The same part of the transpose.
constexpr Part mirrored(Part part) {
  return part == Part::whole ? part : part == Part::lower ? Part::upper : Part::lower;
}

/// The `x` of `a x = b`, for matrices whose leading axes broadcast.
Array solve_matrices(const char* op, Part part, const Array& a, const Array& b);

/// Inputs: `a` and `b`.
struct Solve final : Differentiable {
  Solve(const char* op_name, Part read) : op(op_name), part(read) {}
  const char* name() const override { return "Solve"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"solve", {static_cast<Index>(part)}};
  }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  const char* op;
  Part part;
};

inline Array transposed(const Array& a) { return swapaxes(a, -1, -2); }
inline Array adjoint(const Array& a) { return transposed(conjugate(a)); }
/// The vectors of the last axis as matrices of one row, or of one column.
inline Array as_row(const Array& x) { return expand_dims(x, -2); }
inline Array as_column(const Array& x) { return expand_dims(x, -1); }
/// The first `rows` by `columns` of each matrix, with zeros where it has fewer.
Array resized(const Array& a, Index rows, Index columns);

/// Throws unless `a` holds square matrices of an inexact dtype.
void require_square(const char* op, const Array& a);

}  // namespace treadle::linalg
