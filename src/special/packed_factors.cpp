// Factorizations of one real matrix in LAPACK's own forms, computed at once.

#include <cmath>

#include "kernels/lapack.h"
#include "ops/linalg.h"
#include "treadle/matrix_forms.h"
#include "treadle/ops.h"
#include "treadle/transforms.h"

namespace treadle::linalg {
namespace {

using Numbers = std::vector<double>;

void require_real_matrix(const char* op, const Array& a) {
  require(a.ndim() == 2 && is_floating(a.dtype()), op,
          "the input must be one floating matrix, got {} of shape {}", a.dtype(), a.shape());
  constexpr Index block = 64;
  require((a.shape(0) + block) * (a.shape(1) + block) <= INT32_MAX, op,
          "a matrix of shape {} is too large for LAPACK's 32-bit integers", a.shape());
  lapack::require_library(op);
}

Numbers by_columns(const Array& a) { return transposed(a).to_vector<double>(); }

Array from_columns(const Numbers& numbers, const Shape& shape, Dtype dtype) {
  return astype(transposed(Array::from(numbers, Shape{shape[1], shape[0]})), dtype);
}

// Calls `run(work, size)` twice: to learn how much work space it wants, and with that space.
template <class F>
int with_work_space(const F& run) {
  const lapack::Serial serial;
  double wanted = 0;
  run(&wanted, Index{-1});
  Numbers work(static_cast<std::size_t>(wanted) + 1);
  return run(work.data(), std::ssize(work));
}

// Rules that refuse, where a transform would take results from the host for constants.
CustomRules refusals(const char* op) {
  CustomRules rules;
  rules.vjp = [op](const Arrays&, const Arrays&, const Arrays&) -> Arrays {
    fail(op, "this op has no derivative");
  };
  rules.jvp = [op](const Arrays&, const std::vector<OptionalArray>&) -> Arrays {
    fail(op, "this op has no forward derivative");
  };
  return rules;
}

Arrays results_under(CustomRules rules, const Arrays& inputs, const Arrays& results) {
  return custom_function([&](const Arrays&) { return results; }, std::move(rules))(inputs);
}

Array eig_gradient(const Array& a, const Array& of_values, const Array& of_vectors) {
  const auto [values, v] = real_eig(a);
  const Arrays parts = unstack(values, 1);
  require(!any(parts[1] != 0).item<bool>(), "real_eig",
          "there is no gradient where an eigenvalue is complex");
  const Array is_diagonal = identity(a.shape(0), Dtype::bool_);
  // The vectors keep their length.
  const Array turns = matmul(transposed(v), of_vectors - v * sum(v * of_vectors, 0, true));
  const Array gaps = as_row(parts[0]) - as_column(parts[0]);
  const Array inner = where(is_diagonal, unstack(of_values, 1)[0],
                            turns / where(is_diagonal | ((turns == 0) & (gaps == 0)), 1, gaps));
  return solve(transposed(v), matmul(inner, transposed(v)));
}

}  // namespace

Reflectors householder_qr(const Array& a) {
  const char* op = "householder_qr";
  require_real_matrix(op, a);
  Numbers packed = by_columns(a);
  Numbers scales(std::min(a.shape(0), a.shape(1)));
  if (a.size() > 0) {
    const lapack::Routine geqrf(Dtype::float64, "geqrf");
    with_work_space([&](double* work, Index size) {
      return geqrf(a.shape(0), a.shape(1), packed.data(), a.shape(0), scales.data(), work, size);
    });
  }
  const Arrays results = results_under(
      refusals(op), {a},
      {from_columns(packed, a.shape(), a.dtype()), astype(Array::from(scales), a.dtype())});
  return {results[0], results[1]};
}

Array reflect(const Reflectors& q, const Array& b, bool transposed) {
  const char* op = "reflect";
  require_real_matrix(op, q.packed);
  require_real_matrix(op, b);
  const Index rows = q.packed.shape(0);
  require(q.scales.ndim() == 1 && q.scales.size() <= std::min(rows, q.packed.shape(1)), op,
          "scales of shape {} do not fit reflections of shape {}", q.scales.shape(),
          q.packed.shape());
  require(b.shape(0) == rows, op, "reflections of shape {} cannot be applied to shape {}",
          q.packed.shape(), b.shape());
  Numbers result = by_columns(b);
  if (b.size() > 0 && q.scales.size() > 0) {
    Numbers packed = by_columns(q.packed);
    const Numbers scales = q.scales.to_vector<double>();
    const lapack::Routine ormqr(Dtype::float64, "ormqr");
    with_work_space([&](double* work, Index size) {
      return ormqr('L', transposed ? 'T' : 'N', rows, b.shape(1), scales.size(), packed.data(),
                   rows, scales.data(), result.data(), rows, work, size);
    });
  }
  const Dtype dtype = promote_types(q.packed.dtype(), b.dtype());
  return results_under(refusals(op), {q.packed, q.scales, b},
                       {from_columns(result, b.shape(), dtype)})[0];
}

RealEigenpairs real_eig(const Array& a) {
  const char* op = "real_eig";
  require_real_matrix(op, a);
  require_square(op, a);
  // LAPACK's iteration may never end when it meets NaN.
  require(all(isfinite(a)).item<bool>(), op, "the matrix must hold no NaN and no infinity");
  const Index n = a.shape(0);
  Numbers matrix = by_columns(a);
  Numbers values(2 * n);
  Numbers vectors(n * n);
  if (n > 0) {
    const lapack::Routine geev(Dtype::float64, "geev");
    double unused = 0;
    const int info = with_work_space([&](double* work, Index size) {
      return geev('N', 'V', n, matrix.data(), n, values.data(), values.data() + n, &unused, 1,
                  vectors.data(), n, work, size);
    });
    require<std::runtime_error>(info == 0, op, "the iteration did not converge");
  }
  CustomRules rules = refusals(op);
  rules.vjp = [](const Arrays& in, const Arrays& cotangents, const Arrays&) {
    return Arrays{eig_gradient(in[0], cotangents[0], cotangents[1])};
  };
  const Arrays results = results_under(
      std::move(rules), {a},
      {from_columns(values, {n, 2}, a.dtype()), from_columns(vectors, {n, n}, a.dtype())});
  return {results[0], results[1]};
}

}  // namespace treadle::linalg
