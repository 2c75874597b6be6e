// Factorizations and linear systems: LAPACK works on a copy of each matrix, unless that is small.

#include <numbers>
#include <numeric>

#include "backends/cpu/large_matrices.h"
#include "backends/cpu/small_matrices.h"

namespace treadle::cpu {
namespace {

using lapack::Routine;
using linalg::MatrixFn;
using linalg::Part;

// Calls `run(work, size)` twice: to learn how much work space it wants, and with that space.
template <class T, class F>
int with_work_space(Scratch& scratch, const F& run) {
  T wanted{};
  run(&wanted, Index{-1});
  // A float may have rounded the size down.
  const auto size = static_cast<Index>(std::min(std::real(wanted) * 1.000001 + 1, 1.0 * INT32_MAX));
  return run(scratch.take<T>(size), size);
}

// Factors `work`, a column-major copy of `a`, in place. Returns the pivots, which count from one.
template <class T>
const int* factor_lu(const Matrix<T>& work, const Matrix<T>& a, Scratch& scratch) {
  static const Routine getrf(dtype_of<T>(), "getrf");
  const Index steps = std::min(a.rows, a.columns);
  int* pivots = scratch.take<int>(steps);
  if (is_small(a)) {
    eliminate(work, pivots);
    return pivots;
  }
  if (LargeMatrices<T>::suits(a)) {
    LargeMatrices<T>::getrf(work, pivots);
  } else {
    getrf(a.rows, a.columns, work.data, work.column_step, pivots);
  }
  // OpenBLAS skips the step of a subnormal pivot, and does not say so.
  for (Index k = 0; k < steps; ++k) {
    const RealOf<T> size =
        std::max(std::abs(std::real(work(k, k))), std::abs(std::imag(work(k, k))));
    if (size >= std::numeric_limits<RealOf<T>>::min() || (size == 0 && pivots[k] == k + 1))
      continue;
    work.assign(a);
    eliminate(work, pivots);
    break;
  }
  return pivots;
}

// Of the upper triangle, in place. False unless the matrix is positive definite, and then the
// pivot that failed is left on the diagonal.
template <class T>
bool factor_cholesky(const Matrix<T>& work) {
  static const Routine potrf(dtype_of<T>(), "potrf");
  if (is_small(work)) return factor_small_cholesky(work);
  if (LargeMatrices<T>::suits(work)) return LargeMatrices<T>::potrf(work);
  return potrf('U', work.rows, work.data, work.rows) == 0;
}

// The work on one matrix of a `Factorize`.
template <class T>
class Factorization {
 public:
  Factorization(const linalg::Factorize& op, const Call& call, const Layout& batch, Index index)
      : op_(op),
        call_(call),
        index_(index),
        count_(element_count(batch.shape)),
        a_(Matrix<T>::of(call.in(), batch, index)) {}

  // LAPACK's iterations print, stop the process or never end when they meet NaN.
  void run() {
    const bool reads_lower = op_.fn == MatrixFn::cholesky || op_.fn == MatrixFn::eigh ||
                             op_.fn == MatrixFn::hermitian_values;
    const bool is_svd = op_.fn >= MatrixFn::singular_values && op_.fn <= MatrixFn::full_svd;
    // The transpose of a row-major matrix is a plain copy, and gives vectors of the signs of MLX's.
    const Matrix<T> work = reads_lower || is_svd
                               ? a_.transposed().copy(scratch_, is_svd ? Part::whole : Part::upper)
                               : a_.copy(scratch_);
    if (!work.is_finite()) return give_nan();
    switch (op_.fn) {
      case MatrixFn::cholesky: return cholesky(work);
      case MatrixFn::lu: return lu(work);
      case MatrixFn::determinant: return determinant(work);
      case MatrixFn::qr:
      case MatrixFn::householder: return qr(work);
      case MatrixFn::eig:
      case MatrixFn::real_eig: return eig(work);
      default: return is_svd ? svd(work) : eigh(work);
    }
  }

 private:
  using Real = RealOf<T>;
  static constexpr Dtype dtype = dtype_of<T>();

  template <class U>
  U* result(std::size_t i) const {
    return reinterpret_cast<U*>(call_.out(i).data) + index_ * (call_.out(i).size / count_);
  }
  template <class U = T>
  Matrix<U> matrix_result(std::size_t i) const {
    const Array& out = call_.outputs[i];
    return {result<U>(i), out.shape(-2), out.shape(-1), out.shape(-1), 1};
  }
  void require_convergence(int info) const {
    require<std::runtime_error>(info == 0, op_.op, "the iteration did not converge for matrix {}",
                                index_);
  }

  void give_nan() {
    for (std::size_t i = 0; i < call_.outputs.size(); ++i) {
      Node& out = call_.out(i);
      if (is_inexact(out.dtype)) {
        fill_with_nan(out, index_, count_);
      } else {
        std::iota(result<std::uint32_t>(i), result<std::uint32_t>(i) + out.size / count_, 0U);
      }
    }
  }

  [[noreturn]] void refuse_indefinite(const Matrix<T>& work) const {
    Index pivot = 0;
    while (pivot + 1 < work.rows && std::real(work(pivot, pivot)) > 0) ++pivot;
    std::string advice;
    if (is_half(op_.given)) {
      advice = formatted(". Its rounding to {} is the likely cause", {op_.given});
    } else if (op_.given == Dtype::float32) {
      advice = ". If it comes from matmuls in half precision, their rounding is the likely cause";
    }
    if (!advice.empty()) advice += ": compute it from float32 values, or add more to its diagonal";
    fail<std::runtime_error>(
        op_.op, "matrix {} of shape {} is not positive semidefinite: pivot {} is {}{}", index_,
        call_.in().shape, pivot, static_cast<double>(std::real(work(pivot, pivot))), advice);
  }

  // Rounding can make a pivot of a semidefinite matrix negative. It is then factored with its
  // diagonal raised by no more than rounding explains.
  void cholesky(const Matrix<T>& work) {
    constexpr Real eps = std::numeric_limits<Real>::epsilon();
    const Index n = work.rows;
    for (Real lift = eps; !factor_cholesky(work) || !work.is_finite(); lift *= 4) {
      if (lift > 16 * std::sqrt(n) * eps) refuse_indefinite(work);
      work.assign(a_.transposed(), Part::upper);
      for (Index i = 0; i < n; ++i)
        work(i, i) += std::max(lift * std::real(work(i, i)), std::numeric_limits<Real>::min());
    }
    matrix_result(0).assign(work.transposed());
  }

  void lu(const Matrix<T>& work) {
    const int* pivots = factor_lu(work, a_, scratch_);
    matrix_result(0).assign(work);
    auto* sources = scratch_.take<std::uint32_t>(work.rows);
    std::iota(sources, sources + work.rows, 0U);
    for (Index i = 0; i < std::min(work.rows, work.columns); ++i) {
      result<std::uint32_t>(1)[i] = pivots[i] - 1;
      std::swap(sources[i], sources[pivots[i] - 1]);
    }
    for (Index i = 0; i < work.rows; ++i)
      result<std::uint32_t>(2)[sources[i]] = static_cast<std::uint32_t>(i);
  }

  // The exponent is kept apart, so that no partial product overflows.
  void determinant(const Matrix<T>& work) {
    const int* pivots = factor_lu(work, a_, scratch_);
    double fraction = 1;
    int exponent = 0;
    for (Index i = 0; i < work.rows; ++i) {
      int of_pivot = 0;
      int of_product = 0;
      const double pivot = std::frexp(std::real(work(i, i)), &of_pivot);
      fraction = std::frexp(fraction * (pivots[i] == i + 1 ? pivot : -pivot), &of_product);
      exponent += of_pivot + of_product;
    }
    if (fraction == 0) fraction = 0;  // Not -0.
    const bool has_sign = fraction != 0 && !std::isnan(fraction);
    *result<Real>(0) = static_cast<Real>(std::ldexp(fraction, exponent));
    *result<Real>(1) = static_cast<Real>(has_sign ? std::copysign(1, fraction) : fraction);
    *result<Real>(2) =
        static_cast<Real>(std::log(std::abs(fraction)) + exponent * std::numbers::ln2);
  }

  void qr(const Matrix<T>& work) {
    static const Routine geqrf(dtype, "geqrf");
    static const Routine orgqr(dtype, is_complex_type<T> ? "ungqr" : "orgqr");
    const Index m = work.rows;
    const Index k = std::min(m, work.columns);
    T* scales = scratch_.take<T>(k);
    const bool is_large = LargeMatrices<T>::suits(work);
    const Matrix<T> q = Matrix<T>::in(scratch_, m, is_large && op_.fn == MatrixFn::qr ? k : 0);
    if (is_large) {
      LargeMatrices<T>::geqrf(work, scales, q);
    } else {
      with_work_space<T>(scratch_, [&](T* space, Index size) {
        return geqrf(m, work.columns, work.data, m, scales, space, size);
      });
    }
    if (op_.fn == MatrixFn::householder) {
      std::copy_n(scales, k, result<T>(1));
      return matrix_result(0).assign(work);
    }
    matrix_result(1).assign(work, Part::upper);
    if (is_large) return matrix_result(0).assign(q);
    with_work_space<T>(scratch_, [&](T* space, Index size) {
      return orgqr(m, k, k, work.data, m, scales, space, size);
    });
    matrix_result(0).assign(work);
  }

  // `work` is the transpose, whose factors are those of the matrix, transposed and swapped.
  void svd(const Matrix<T>& work) {
    static const Routine gesdd(dtype, "gesdd");
    const Index m = work.rows;
    const Index n = work.columns;
    const Index k = std::min(m, n);
    if (k == 0) return give_identities();
    const bool has_vectors = op_.fn != MatrixFn::singular_values;
    const char job = op_.fn == MatrixFn::full_svd ? 'A' : has_vectors ? 'S' : 'N';
    const Matrix<T> left = Matrix<T>::in(scratch_, m, job == 'A' ? m : has_vectors ? k : 0);
    const Matrix<T> right = Matrix<T>::in(scratch_, job == 'A' ? n : has_vectors ? k : 0, n);
    Real* values = scratch_.take<Real>(k);
    int* integers = scratch_.take<int>(8 * k);
    const auto run = [&](auto... more_space) {
      return with_work_space<T>(scratch_, [&](T* space, Index size) {
        return gesdd(job, m, n, work.data, m, values, left.data, m, right.data, right.column_step,
                     space, size, more_space...);
      });
    };
    if constexpr (is_complex_type<T>) {
      const Index reals = 7 * k + (has_vectors ? 2 * m * n + 5 * k * k : 0);
      require_convergence(run(scratch_.take<Real>(reals), integers));
    } else {
      require_convergence(run(integers));
    }
    std::copy_n(values, k, result<Real>(has_vectors ? 1 : 0));
    if (!has_vectors) return;
    matrix_result(0).assign(right.transposed());
    matrix_result(2).assign(left.transposed());
  }

  void give_identities() {
    for (const Matrix<T>& vectors : {matrix_result(0), matrix_result(2)}) {
      for (Index i = 0; i < vectors.rows * vectors.columns; ++i)
        vectors.data[i] = i % (vectors.columns + 1) == 0 ? 1 : 0;
    }
  }

  // `work` is the transpose, and so the conjugate.
  void eigh(const Matrix<T>& work) {
    static const Routine syevd(dtype, is_complex_type<T> ? "heevd" : "syevd");
    const Index n = work.rows;
    const bool has_vectors = op_.fn == MatrixFn::eigh;
    Real* values = scratch_.take<Real>(n);
    const Index integers = 3 + 5 * n;
    const auto run = [&](auto... more_space) {
      return with_work_space<T>(scratch_, [&](T* space, Index size) {
        return syevd(has_vectors ? 'V' : 'N', 'U', n, work.data, n, values, space, size,
                     more_space...);
      });
    };
    if constexpr (is_complex_type<T>) {
      for (Index i = 0; i < n * n; ++i) work.data[i] = std::conj(work.data[i]);
      const Index reals = 1 + 5 * n + (has_vectors ? 2 * n * n : 0);
      require_convergence(
          run(scratch_.take<Real>(reals), reals, scratch_.take<int>(integers), integers));
    } else {
      require_convergence(run(scratch_.take<int>(integers), integers));
    }
    std::copy_n(values, n, result<Real>(0));
    if (has_vectors) matrix_result(1).assign(work);
  }

  void eig(const Matrix<T>& work) {
    static const Routine geev(dtype, "geev");
    const Index n = work.rows;
    const Matrix<T> vectors = Matrix<T>::in(scratch_, n, n);
    T* values = scratch_.take<T>(n);
    Real* reals = scratch_.take<Real>(2 * n);
    T no_left_vectors{};
    require_convergence(with_work_space<T>(scratch_, [&](T* space, Index size) {
      if constexpr (is_complex_type<T>) {
        return geev('N', 'V', n, work.data, n, values, &no_left_vectors, 1, vectors.data, n, space,
                    size, reals);
      } else {
        return geev('N', 'V', n, work.data, n, values, reals, &no_left_vectors, 1, vectors.data, n,
                    space, size);
      }
    }));
    if constexpr (is_complex_type<T>) {
      std::copy_n(values, n, result<Complex>(0));
      matrix_result(1).assign(vectors);
    } else if (op_.fn == MatrixFn::real_eig) {
      for (Index j = 0; j < n; ++j) {
        matrix_result(0)(j, 0) = values[j];
        matrix_result(0)(j, 1) = reals[j];
      }
      matrix_result(1).assign(vectors);
    } else {
      give_eigenpairs(values, reals, vectors);
    }
  }

  // Two conjugate vectors are stored as the real and the imaginary part of the first.
  void give_eigenpairs(const Real* re, const Real* im, const Matrix<Real>& vectors) {
    const Matrix<Complex> out = matrix_result<Complex>(1);
    const auto number = [](Real x, Real y) { return Complex(std::complex<Real>(x, y)); };
    for (Index j = 0; j < out.columns; ++j) result<Complex>(0)[j] = number(re[j], im[j]);
    for (Index j = 0; j < out.columns; ++j) {
      const bool is_pair = im[j] != 0 && j + 1 < out.columns;
      for (Index i = 0; i < out.rows; ++i) {
        out(i, j) = number(vectors(i, j), is_pair ? vectors(i, j + 1) : 0);
        if (is_pair) out(i, j + 1) = std::conj(out(i, j));
      }
      if (is_pair) ++j;
    }
  }

  const linalg::Factorize& op_;
  const Call& call_;
  Index index_;
  Index count_;
  Matrix<T> a_;
  Scratch scratch_;
};

void factorize(const linalg::Factorize& op, const Call& call) {
  for (const Array& output : call.outputs) allocate(node(output));
  const Array& a = call.inputs[0];
  const Shape batch = part(a.shape(), 0, -2);
  const Layout layout = batch_layout(node(a), batch);
  const Index cost = a.shape(-2) * a.shape(-1) * (std::min(a.shape(-2), a.shape(-1)) + 16);
  const lapack::Serial serial;
  visit_lapack_type(a.dtype(), [&]<class T>(T /*type*/) {
    parallel_lapack(element_count(batch), cost,
                    [&](Index index) { Factorization<T>(op, call, layout, index).run(); });
  });
}

// `factors` is a finite, column-major copy of `a`, and is overwritten. False if it is singular.
template <class T>
bool solve_one(Part part, const Matrix<T>& factors, const Matrix<T>& a, const Matrix<T>& b,
               const Matrix<T>& x) {
  static const Routine getrs(dtype_of<T>(), "getrs");
  static const Routine trtrs(dtype_of<T>(), "trtrs");
  constexpr Index width = 192;  // Fixed, since the rounding may depend on it.
  const Index n = factors.rows;
  Scratch outer;
  const int* pivots = part == Part::whole ? factor_lu(factors, a, outer) : nullptr;
  for (Index i = 0; i < n; ++i) {
    if (factors(i, i) == T{}) return false;
  }
  parallel_lapack(ceil_div(b.columns, width), n * n * width / 8, [&](Index block) {
    if (is_small(factors)) {
      const Matrix<T> solution = x.some_columns(block * width, width);
      solution.assign(b.some_columns(block * width, width));
      return substitute(part, factors, pivots, solution);
    }
    Scratch scratch;
    const Matrix<T> side = b.some_columns(block * width, width).copy(scratch);
    if (part == Part::whole) {
      getrs('N', n, side.columns, factors.data, n, pivots, side.data, n);
    } else {
      trtrs(part == Part::lower ? 'L' : 'U', 'N', 'N', n, side.columns, factors.data, n, side.data,
            n);
    }
    x.some_columns(block * width, width).assign(side);
  });
  return true;
}

void solve(const linalg::Solve& op, const Call& call) {
  Node& out = call.out();
  allocate(out);
  const Shape batch = part(out.shape, 0, -2);
  const Index count = element_count(batch);
  const Layout as = batch_layout(call.in(0), batch);
  const Layout bs = batch_layout(call.in(1), batch);
  const Layout xs = batch_layout(out, batch);
  const Index n = call.in(0).shape.back();
  const lapack::Serial serial;
  visit_lapack_type(out.dtype, [&]<class T>(T /*type*/) {
    parallel_lapack(count, n * (n * n + out.size / count), [&](Index i) {
      Scratch scratch;
      const Matrix<T> a = Matrix<T>::of(call.in(0), as, i);
      const Matrix<T> work = a.copy(scratch, op.part);
      if (!work.is_finite()) return fill_with_nan(out, i, count);
      const bool solved =
          solve_one(op.part, work, a, Matrix<T>::of(call.in(1), bs, i), Matrix<T>::of(out, xs, i));
      if (!solved) {
        fail<std::runtime_error>(op.op, "matrix {} of shape {} is singular", i,
                                 join(batch, {n, n}));
      }
    });
  });
}

}  // namespace

void add_linalg(Routines& routines) {
  routines.add<linalg::Factorize, factorize>();
  routines.add<linalg::Solve, solve>();
}

}  // namespace treadle::cpu
