// Checks and builds the nodes of matrix functions and of linear systems.

#include <cmath>

#include "kernels/lapack.h"
#include "ops/linalg/linalg.h"
#include "ops/shape/slicing.h"
#include "treadle/ops/matmul.h"
#include "treadle/ops/reduce.h"

namespace treadle::linalg {
namespace {

bool is_svd(MatrixFn fn) { return fn >= MatrixFn::singular_values && fn <= MatrixFn::full_svd; }

// LAPACK counts the elements of a matrix, and of its work space, in 32 bits.
void require_lapack(const char* op, MatrixFn fn, const Array& a) {
  constexpr double block = 64;
  const auto longer = static_cast<double>(std::max(a.shape(-2), a.shape(-1)));
  const auto shorter = static_cast<double>(std::min(a.shape(-2), a.shape(-1)));
  double elements = longer * shorter;
  if (is_svd(fn)) elements = 2 * elements + 5 * shorter * shorter;
  if (fn == MatrixFn::full_svd) elements = std::max(elements, longer * longer);
  if (fn == MatrixFn::eigh) elements *= 2;
  require(elements + block * (longer + shorter) <= INT32_MAX, op,
          "matrices of {} by {} are too large for LAPACK's 32-bit integers", a.shape(-2),
          a.shape(-1));
  lapack::require_library(op);
}

// For one matrix.
std::vector<Spec> result_specs(MatrixFn fn, Index m, Index n, Dtype dtype) {
  const Index k = std::min(m, n);
  const Spec values{{k}, is_complex(dtype) ? Dtype::float32 : dtype};
  switch (fn) {
    case MatrixFn::cholesky: return {{{n, n}, dtype}};
    case MatrixFn::lu: return {{{m, n}, dtype}, {{k}, Dtype::uint32}, {{m}, Dtype::uint32}};
    case MatrixFn::determinant: return std::vector<Spec>(3, {{}, dtype});
    case MatrixFn::qr: return {{{m, k}, dtype}, {{k, n}, dtype}};
    case MatrixFn::thin_svd: return {{{m, k}, dtype}, values, {{k, n}, dtype}};
    case MatrixFn::full_svd: return {{{m, m}, dtype}, values, {{n, n}, dtype}};
    case MatrixFn::eigh: return {values, {{n, n}, dtype}};
    case MatrixFn::eig: return {{{n}, Dtype::complex64}, {{n, n}, Dtype::complex64}};
    case MatrixFn::householder: return {{{m, n}, dtype}, values};
    case MatrixFn::real_eig: return {{{n, 2}, dtype}, {{n, n}, dtype}};
    default: return {values};
  }
}

Arrays factorize(const char* op, MatrixFn fn, const Array& a, Dtype given) {
  require_lapack(op, fn, a);
  std::vector<Spec> specs = result_specs(fn, a.shape(-2), a.shape(-1), a.dtype());
  for (Spec& spec : specs) {
    spec.shape = join(part(a.shape(), 0, -2), spec.shape);
    checked_count(op, spec.shape);
  }
  return make_arrays(specs, primitive<Factorize>(op, fn, given), {a}, {});
}

Array inverse(const char* op, Part part, const Array& a) {
  return solve_matrices(op, part, a, identity(a.shape(-1), a.dtype()));
}

Array pseudo_inverse(const char* op, const Array& a) {
  const Arrays svd = factorize(op, MatrixFn::thin_svd, a, a.dtype());
  const Array& values = svd[1];
  const double eps = finfo(a.dtype()).eps;
  const auto longer = static_cast<double>(std::max(a.shape(-2), a.shape(-1)));
  const Array cutoff = slice_axis(values, values.ndim() - 1, {.stop = 1}) *
                       std::min(10 * longer * eps, std::sqrt(eps));
  return adjoint(matmul(svd[0] * as_row(where(values <= cutoff, 0, 1 / values)), svd[2]));
}

Array hermitian_root(const char* op, const Array& a) {
  const Arrays eigh = factorize(op, MatrixFn::eigh, a, a.dtype());
  const Array& values = eigh[0];
  const Array noise =
      slice_axis(values, values.ndim() - 1, {.start = -1}) * std::sqrt(finfo(a.dtype()).eps);
  const Array roots = sqrt(where(values < -noise, values, maximum(values, 0)));
  return matmul(eigh[1] * as_row(roots), adjoint(eigh[1]));
}

Arrays values_of(const char* op, MatrixFn fn, const Array& a, Dtype given) {
  switch (fn) {
    case MatrixFn::inverse: return {inverse(op, Part::whole, stop_gradient(a))};
    case MatrixFn::lower_inverse: return {tril(inverse(op, Part::lower, stop_gradient(a)))};
    case MatrixFn::pseudo_inverse: return {pseudo_inverse(op, a)};
    case MatrixFn::hermitian_root: return {hermitian_root(op, a)};
    default: return factorize(op, fn, a, given);
  }
}

Array part_of(const Array& a, Part part) {
  return part == Part::whole ? a : part == Part::lower ? tril(a) : triu(a);
}

template <class Choice>
Choice stored_choice(const Ingredients& in, Choice last) {
  const Index number = in.index(0);
  require(number >= 0 && number <= static_cast<Index>(last), "linalg", "there is no variant {}",
          number);
  return static_cast<Choice>(number);
}

const Builder matrix_function_builder("matrix_function", [](const Ingredients& in) {
  return matrix_function("linalg", stored_choice(in, MatrixFn::real_eig), in.input(0));
});

const Builder solve_builder("solve", [](const Ingredients& in) -> Arrays {
  return {solve_matrices("solve", stored_choice(in, Part::upper), in.input(0), in.input(1))};
});

void require_matrices(const char* op, const Array& a) {
  require(a.ndim() >= 2, op, "the input must have at least two axes, got shape {}", a.shape());
  require(is_inexact(a.dtype()), op, "the input must be floating or complex, got {}", a.dtype());
}

}  // namespace

void require_square(const char* op, const Array& a) {
  require_matrices(op, a);
  require(a.shape(-1) == a.shape(-2), op, "the matrices must be square, got shape {}", a.shape());
}

Array resized(const Array& a, Index rows, Index columns) {
  Array kept =
      slice_axis(slice_axis(a, a.ndim() - 2, {.stop = rows}), a.ndim() - 1, {.stop = columns});
  if (kept.shape(-2) == rows && kept.shape(-1) == columns) return kept;
  std::vector<std::pair<Index, Index>> widths(a.ndim() - 2);
  widths.emplace_back(0, rows - kept.shape(-2));
  widths.emplace_back(0, columns - kept.shape(-1));
  return pad(kept, widths);
}

Arrays matrix_function(const char* op, MatrixFn fn, const Array& a) {
  const bool takes_any_shape = is_svd(fn) || fn == MatrixFn::lu || fn == MatrixFn::qr ||
                               fn == MatrixFn::householder || fn == MatrixFn::pseudo_inverse;
  takes_any_shape ? require_matrices(op, a) : require_square(op, a);
  const bool takes_complex =
      fn != MatrixFn::determinant && fn != MatrixFn::householder && fn != MatrixFn::real_eig;
  require(takes_complex || !is_complex(a.dtype()), op, "the input must be real, got {}", a.dtype());
  Inputs inputs{widened(a)};
  std::vector<Spec> specs;
  for (const Array& value : values_of(op, fn, inputs[0], a.dtype())) {
    inputs.push_back(value);
    specs.push_back({value.shape(), value.dtype()});
  }
  return make_arrays(specs, primitive<MatrixResults>(op, fn), std::move(inputs), {});
}

std::optional<Arrays> OfMatrix::vmap(const Site& site, const Inputs& inputs,
                                     const Flags& batched) const {
  const Index size = batch_size(inputs, batched);
  Inputs all;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    all.push_back(with_batch(inputs[i], batched[i], size));
  std::vector<Spec> specs;
  for (const Array& result : site.results())
    specs.push_back({join({size}, result.shape()), result.dtype()});
  return make_arrays(specs, site.primitive, std::move(all), {});
}

const char* Factorize::name() const {
  switch (fn) {
    case MatrixFn::cholesky: return "Cholesky";
    case MatrixFn::lu: return "LUF";
    case MatrixFn::determinant: return "Determinant";
    case MatrixFn::qr:
    case MatrixFn::householder: return "QRF";
    case MatrixFn::eig:
    case MatrixFn::real_eig: return "Eig";
    default: return is_svd(fn) ? "SVD" : "Eigh";
  }
}

bool MatrixResults::evaluate_directly(const Call& call) const {
  for (std::size_t i = 0; i < call.outputs.size(); ++i)
    share(call.out(i), call.in(i + 1), call.in(i + 1).strides);
  return true;
}

Array solve_matrices(const char* op, Part read, const Array& a, const Array& b) {
  const Dtype dtype = lane_dtype(promote_types(a.dtype(), b.dtype()));
  const Array matrix = astype(a, dtype);
  require_square(op, matrix);
  const Index n = a.shape(-1);
  require(b.ndim() >= 2 && b.shape(-2) == n, op,
          "the right side must have a row for each of the matrix's, got shapes {} and {}",
          a.shape(), b.shape());
  require_lapack(op, MatrixFn::lu, a);
  const Shape own_batch = part(a.shape(), 0, -2);
  const Shape batch = broadcast_shapes(op, own_batch, part(b.shape(), 0, -2));
  const Shape shape = join(batch, {n, b.shape(-1)});
  const bool is_empty = checked_count(op, shape) == 0;
  if (is_empty || element_count(own_batch) > 1 || element_count(batch) == 1)
    return make_array(shape, dtype, primitive<Solve>(op, read), {matrix, astype(b, dtype)}, {});
  // One matrix is factored once, for the columns of all right sides.
  const Array rows_first = moveaxis(broadcast_to(b, shape), -2, 0);
  const Array x = solve_matrices(op, read, reshape(matrix, {n, n}), flatten(rows_first, 1));
  return moveaxis(reshape(x, rows_first.shape()), 0, -2);
}

OptionalArray Solve::pull_back(const Site& site, const Array& cotangent, std::size_t input) const {
  const Array for_b = solve_matrices(op, mirrored(part), adjoint(site.inputs[0]), cotangent);
  return input == 1 ? for_b : part_of(-matmul(for_b, adjoint(site.output)), part);
}

OptionalArray Solve::push_forward(const Site& site, const Array& tangent, std::size_t input) const {
  return solve_matrices(op, part, site.inputs[0],
                        input == 1 ? tangent : -matmul(part_of(tangent, part), site.output));
}

std::optional<Arrays> Solve::vmap(const Site& site, const Inputs& inputs,
                                  const Flags& batched) const {
  const int ndim = site.output.ndim();
  return Arrays{solve_matrices(op, part, align_batch(inputs[0], batched[0], ndim),
                               align_batch(inputs[1], batched[1], ndim))};
}

}  // namespace treadle::linalg
