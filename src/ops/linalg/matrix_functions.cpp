// Functions of matrices that are composed of matmuls and of the factorizations.

#include <cmath>
#include <numeric>

#include "ops/linalg/linalg.h"
#include "ops/shape/slicing.h"
#include "treadle/linalg.h"
#include "treadle/ops.h"

namespace treadle::linalg {
namespace {

// The Taylor series of a matrix whose norm is at most one, as a polynomial in its fourth power.
// The first term left out is 1/12! or, in float64, 1/20!.
Array exponential_series(const Array& a) {
  constexpr int block = 4;
  const Array a2 = matmul(a, a);
  const Array a4 = matmul(a2, a2);
  const Arrays powers{identity(a.shape(-1), a.dtype()), a, a2, matmul(a2, a)};
  const auto terms_from = [&](int first) {
    Array total = powers[0] * (1 / std::tgamma(first + 1));
    for (int i = 1; i < block; ++i) total = total + powers[i] * (1 / std::tgamma(first + i + 1));
    return total;
  };
  int first = (a.dtype() == Dtype::float64 ? 20 : 12) - block;
  Array series = terms_from(first);
  while ((first -= block) >= 0) series = terms_from(first) + matmul(a4, series);
  return series;
}

// For each matrix, the row that the swaps bring to each place.
Array rows_after(const Array& pivots) {
  const Index n = pivots.shape(-1);
  const std::vector<Index> swaps = pivots.to_vector<Index>();
  std::vector<Index> rows(swaps.size());
  for (Index first = 0; first < pivots.size(); first += n) {
    std::iota(rows.begin() + first, rows.begin() + first + n, 0);
    for (Index i = first; i < first + n; ++i) {
      require(swaps[i] >= 0 && swaps[i] < n, "lu_solve",
              "pivot {} lies outside a matrix of {} rows", i - first, n);
      std::swap(rows[i], rows[first + swaps[i]]);
    }
  }
  return Array::from(rows, pivots.shape());
}

}  // namespace

Array expm(const Array& a, Stream s) {
  require_square("expm", a);
  if (a.size() == 0) return a;
  const StreamScope scope(s);
  const Array wide = widened(a);
  const Array sizes = astype(abs(stop_gradient(wide)), Dtype::float64);
  const Array norms = max(sum(sizes, -2, true), -1, true);
  // Each matrix is halved until its norm is at most one, and its result is squared as often.
  const Array halvings = where(isfinite(norms), ceil(log2(maximum(norms, 1))), 0);
  Array result = exponential_series(wide * astype(power(0.5, halvings), wide.dtype()));
  const auto most = max(halvings).item<Index>();
  for (Index i = 0; i < most; ++i) {
    const Array is_due = halvings > i;
    const Array factor = where(is_due, result, 0);
    result = where(is_due, matmul(factor, factor), result);
  }
  return astype(result, a.dtype());
}

Array matrix_power(const Array& a, Index n, Stream s) {
  require_square("matrix_power", a);
  const StreamScope scope(s);
  if (n == 0) return full(a.shape(), identity(a.shape(-1), a.dtype()));
  Array base = n < 0 ? inv(a) : a;
  for (; n % 2 == 0; n /= 2) base = matmul(base, base);
  Array result = base;
  while ((n /= 2) != 0) {
    base = matmul(base, base);
    if (n % 2 != 0) result = matmul(result, base);
  }
  return result;
}

Array lu_solve(const PackedLu& lu, const Array& b, Stream s) {
  const char* op = "lu_solve";
  require_square(op, lu.factors);
  const Index n = lu.factors.shape(-1);
  require(is_integer(lu.pivots.dtype()) && lu.pivots.shape() == part(lu.factors.shape(), 0, -1), op,
          "factors of shape {} need an integer pivot for each row, got {} of shape {}",
          lu.factors.shape(), lu.pivots.dtype(), lu.pivots.shape());
  require(b.ndim() >= 2 && b.shape(-2) == n, op,
          "the right side must have a row for each of the matrix's, got shapes {} and {}",
          lu.factors.shape(), b.shape());
  const StreamScope scope(s);
  const Shape batch = broadcast_shapes(op, part(lu.factors.shape(), 0, -2), part(b.shape(), 0, -2));
  const Array swapped =
      take_along_axis(broadcast_to(b, join(batch, {n, b.shape(-1)})),
                      broadcast_to(as_column(rows_after(lu.pivots)), join(batch, {n, 1})), -2);
  const Array lower = where(identity(n, Dtype::bool_), 1, lu.factors);
  return solve_triangular(lu.factors, solve_triangular(lower, swapped), true);
}

// Reflections with the vectors V and the scales D multiply to I - V (I + D U)^-1 D V^T, where U is
// the part of V^T V above the diagonal. For the transpose it is the part below.
Array reflect(const Reflectors& q, const Array& b, bool transposed) {
  const char* op = "reflect";
  constexpr Index block = 64;
  require(is_floating(q.packed.dtype()) && is_floating(q.scales.dtype()) && is_floating(b.dtype()),
          op, "the inputs must be floating, got {}, {} and {}", q.packed.dtype(), q.scales.dtype(),
          b.dtype());
  require(q.packed.ndim() >= 2 && b.ndim() >= 2 && b.shape(-2) == q.packed.shape(-2), op,
          "reflections of shape {} cannot be applied to shape {}", q.packed.shape(), b.shape());
  const Index rows = b.shape(-2);
  require(q.scales.ndim() == q.packed.ndim() - 1 &&
              q.scales.shape(-1) <= std::min(rows, q.packed.shape(-1)),
          op, "scales of shape {} do not fit reflections of shape {}", q.scales.shape(),
          q.packed.shape());
  const Index count = q.scales.shape(-1);
  const Index blocks = ceil_div(count, block);
  Array x = widened(b);
  for (Index i = 0; i < blocks; ++i) {
    const Index first = block * (transposed ? i : blocks - 1 - i);
    const Index width = std::min(block, count - first);
    const Range some{first, first + width};
    const Array columns = widened(slice_axis(q.packed, q.packed.ndim() - 1, some));
    const Array v = where(eye(rows, width, -first, Dtype::bool_), 1, tril(columns, -first));
    const Array scaled = as_column(slice_axis(q.scales, q.scales.ndim() - 1, some)) * adjoint(v);
    const Array triangle = where(identity(width, Dtype::bool_), 1, matmul(scaled, v));
    x = x - matmul(v, solve_triangular(triangle, matmul(scaled, x), !transposed));
  }
  return astype(x, promote_types(q.packed.dtype(), b.dtype()));
}

}  // namespace treadle::linalg
