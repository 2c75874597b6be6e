#pragma once

// Moving single matrices between arrays and LAPACK's column-major memory.

#include <cmath>
#include <complex>

#include "backends/cpu/backend.h"
#include "kernels/lapack.h"
#include "ops/linalg/linalg.h"

namespace treadle::cpu {

using Complex = std::complex<float>;
template <class T>
inline constexpr bool is_complex_type = std::is_same_v<T, Complex>;
template <class T>
using RealOf = decltype(std::real(T{}));

/// A view of strided memory.
template <class T>
struct Matrix {
  T* data;
  Index rows;
  Index columns;
  Index row_step;
  Index column_step;

  /// Uninitialised and column-major.
  static Matrix in(Scratch& scratch, Index m, Index n) {
    return {scratch.take<T>(m * n), m, n, 1, std::max<Index>(m, 1)};
  }
  /// Matrix `index` of `array`, whose leading axes are broadcast to `batch`.
  static Matrix of(const Node& array, const Layout& batch, Index index) {
    const std::size_t last = array.shape.size() - 1;
    return {reinterpret_cast<T*>(array.data) + batch.offset(index), array.shape[last - 1],
            array.shape[last], array.strides[last - 1], array.strides[last]};
  }

  T& operator()(Index row, Index column) const {
    return data[row * row_step + column * column_step];
  }
  Matrix transposed() const { return {data, columns, rows, column_step, row_step}; }
  /// At most `count` columns, from `first` on.
  Matrix some_columns(Index first, Index count) const {
    return {data + first * column_step, rows, std::min(count, columns - first), row_step,
            column_step};
  }

  /// Copies the same rows and columns of `from`, with zeros outside `part`.
  void assign(const Matrix& from, linalg::Part part = linalg::Part::whole) const {
    if (row_step > column_step) return transposed().assign(from.transposed(), mirrored(part));
    const Index tile = from.row_step == 1 ? rows : 16;  // Of rows, each a line of cache.
    for (Index top = 0; top < rows; top += tile) {
      const Index bottom = std::min(rows, top + tile);
      for (Index j = 0; j < columns; ++j) {
        for (Index i = top; i < bottom; ++i) (*this)(i, j) = from(i, j);
      }
    }
    for (Index j = 0; part != linalg::Part::whole && j < columns; ++j) {
      const Index end = part == linalg::Part::lower ? std::min(j, rows) : rows;
      for (Index i = part == linalg::Part::lower ? 0 : j + 1; i < end; ++i) (*this)(i, j) = 0;
    }
  }
  /// A column-major copy.
  Matrix copy(Scratch& scratch, linalg::Part part = linalg::Part::whole) const {
    const Matrix result = in(scratch, rows, columns);
    result.assign(*this, part);
    return result;
  }
  /// For a dense matrix.
  bool is_finite() const {
    const auto* parts = reinterpret_cast<const RealOf<T>*>(data);
    return std::all_of(parts, parts + rows * columns * (is_complex_type<T> ? 2 : 1),
                       [](RealOf<T> x) { return std::isfinite(x); });
  }
};

/// The walk over the matrices of `array`, with its leading axes broadcast to `batch`.
inline Layout batch_layout(const Node& array, const Shape& batch) {
  return {batch, broadcast_strides(part(array.shape, 0, -2), part(array.strides, 0, -2), batch)};
}

/// Sets entry `index` of the `count` in the row-major `out` to NaN, unless it holds integers.
inline void fill_with_nan(Node& out, Index index, Index count) {
  if (!is_inexact(out.dtype)) return;
  const Index size = out.size / count;
  for (Index i = index * size; i < (index + 1) * size; ++i)
    Scalar(Complex(NAN, NAN)).store(out.dtype, out.data + i * item_size(out));
}

/// Calls `f(i)`, which may use LAPACK, for each of `count` items of `cost`.
template <class F>
void parallel_lapack(Index count, Index cost, const F& f) {
  if (count == 1) return f(0);
  const Index tasks = std::min(task_count(count, cost + 1024), lapack::most_callers);
  const Index step = ceil_div(count, tasks);
  parallel_for(ceil_div(count, step), [&](Index task) {
    for (Index i = task * step; i < std::min(count, (task + 1) * step); ++i) f(i);
  });
}

/// Calls `f(T{})` with the element type of float32, float64 or complex64.
template <class F>
void visit_lapack_type(Dtype dtype, F f) {
  is_complex(dtype) ? f(Complex{}) : visit_precision(dtype, f);
}

}  // namespace treadle::cpu
