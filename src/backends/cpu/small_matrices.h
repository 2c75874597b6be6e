#pragma once

// Factorizations and solutions by plain loops, for matrices so small that a call of LAPACK would
// cost more than its work. Matrices that are factored are column-major.

#include "backends/cpu/matrices.h"

namespace treadle::cpu {

template <class T>
bool is_small(const Matrix<T>& a) {
  constexpr Index longest_side = is_complex_type<T> ? 4 : 16;
  return a.rows <= longest_side && a.columns <= longest_side;
}

/// `y -= factor * x`.
template <class T>
void subtract_multiple(T* __restrict y, const T* __restrict x, T factor, Index count) {
  constexpr Index run = 16 / sizeof(T);  // The compiler makes a vector of each.
  for (; count >= run; count -= run, x += run, y += run) {
    for (Index i = 0; i < run; ++i) y[i] -= factor * x[i];
  }
  for (Index i = 0; i < count; ++i) y[i] -= factor * x[i];
}

/// Gaussian elimination as `getrf` defines it.
template <class T>
void eliminate(const Matrix<T>& a, int* pivots) {
  const auto size = [](T x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); };
  for (Index k = 0; k < std::min(a.rows, a.columns); ++k) {
    T* column = &a(0, k);
    Index pivot = k;
    auto largest = size(column[k]);
    for (Index i = k + 1; i < a.rows; ++i) {
      pivot = size(column[i]) > largest ? i : pivot;
      largest = std::max(largest, size(column[i]));
    }
    pivots[k] = static_cast<int>(pivot + 1);
    if (largest == 0) continue;
    for (Index j = 0; j < a.columns; ++j) std::swap(a(k, j), a(pivot, j));
    for (Index i = k + 1; i < a.rows; ++i) column[i] /= column[k];
    for (Index j = k + 1; j < a.columns; ++j)
      subtract_multiple(&a(k, j) + 1, column + k + 1, a(k, j), a.rows - k - 1);
  }
}

/// As `potrf` of the upper triangle. False unless `a` is positive definite.
template <class T>
bool factor_small_cholesky(const Matrix<T>& a) {
  const auto conjugate = [](T x) {
    if constexpr (is_complex_type<T>) return std::conj(x);
    return x;
  };
  for (Index j = 0; j < a.columns; ++j) {
    for (Index i = 0; i <= j; ++i) {
      T rest = a(i, j);
      for (Index k = 0; k < i; ++k) rest -= conjugate(a(k, i)) * a(k, j);
      if (i == j && !(std::real(rest) > 0)) {
        a(j, j) = rest;
        return false;
      }
      a(i, j) = i == j ? T(std::sqrt(std::real(rest))) : rest / std::real(a(i, i));
    }
  }
  return true;
}

/// Overwrites the row-major `x` with the solution for a triangle of `factors`, or with `pivots`
/// for the product of both.
template <class T>
void substitute(linalg::Part part, const Matrix<T>& factors, const int* pivots,
                const Matrix<T>& x) {
  const Index n = factors.rows;
  const auto divide_row = [&](Index i) {
    for (Index j = 0; j < x.columns; ++j) x(i, j) /= factors(i, i);
  };
  const auto clear_column = [&](Index k, Index begin, Index end) {
    for (Index i = begin; i < end; ++i)
      subtract_multiple(&x(i, 0), &x(k, 0), factors(i, k), x.columns);
  };
  for (Index k = 0; part == linalg::Part::whole && k < n; ++k) {
    for (Index j = 0; j < x.columns; ++j) std::swap(x(k, j), x(pivots[k] - 1, j));
  }
  for (Index k = 0; part != linalg::Part::upper && k < n; ++k) {
    if (part == linalg::Part::lower) divide_row(k);
    clear_column(k, k + 1, n);
  }
  for (Index k = n; part != linalg::Part::lower && k-- > 0;) {
    divide_row(k);
    clear_column(k, 0, k);
  }
}

}  // namespace treadle::cpu
