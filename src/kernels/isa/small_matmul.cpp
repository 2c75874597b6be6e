#include "kernels/small_matmul.h"

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int most_rows = 8;

// One vector of columns, for `Rows` rows. It is stored whole, and so may run into the next row.
template <int Rows, class T, class Step>
TREADLE_INLINE void multiply_strip(T* out, const T* a, const T* b, MatmulShape shape, Step step) {
  Vec<T> sums[Rows] = {};
  for (Index k = 0; k < shape.depth; ++k) {
    const Vec<T> line = step.load(b + k * shape.columns);
    unroll<Rows>([&](auto r) TREADLE_INLINED {
      sums[r] = fma(splat(a[r * shape.depth + k]), line, sums[r]);
    });
  }
  unroll<Rows>([&](auto r) TREADLE_INLINED { store(out + r * shape.columns, sums[r]); });
}

// The last, partial vector comes first, so that the others overwrite what it spills.
template <int Rows, class T>
TREADLE_INLINE void multiply_rows(T* out, const T* a, const T* b, MatmulShape shape) {
  const Index whole = shape.columns / lanes<T> * lanes<T>;
  if (whole < shape.columns)
    multiply_strip<Rows>(out + whole, a, b + whole, shape,
                         VectorStep<false>{shape.columns - whole});
  for (Index j = 0; j < whole; j += lanes<T>)
    multiply_strip<Rows>(out + j, a, b + j, shape, VectorStep<true>{lanes<T>});
}

// `LastRows` are left over after the strips of `most_rows`.
template <int LastRows, class T>
__attribute__((noinline)) void multiply_all(T* out, const T* a, const T* b, MatmulShape shape,
                                            Index count) {
  for (; count > 0; --count, b += shape.depth * shape.columns) {
    for (Index left = shape.rows; left > LastRows; left -= most_rows) {
      multiply_rows<most_rows>(out, a, b, shape);
      out += most_rows * shape.columns;
      a += most_rows * shape.depth;
    }
    multiply_rows<LastRows>(out, a, b, shape);
    out += LastRows * shape.columns;
    a += LastRows * shape.depth;
  }
}

template <class T>
void multiply(T* out, const T* a, const T* b, MatmulShape shape, Index count) {
  with_constant<most_rows>((shape.rows - 1) % most_rows + 1, [&]<class Rows>(Rows) TREADLE_INLINED {
    multiply_all<Rows::value>(out, a, b, shape, count);
  });
}

template <int Count, class T>
TREADLE_INLINE void dot_lines(T* out, const T* a, const T* b, Index depth) {
  Vec<T> sums[Count] = {};
  for_each_vector<T>(depth, [&](Index k, auto step) TREADLE_INLINED {
    const Vec<T> x = step.load(a + k);
    unroll<Count>([&](auto j)
                      TREADLE_INLINED { sums[j] = fma(x, step.load(b + j * depth + k), sums[j]); });
  });
  sum_each<Count>(sums, out);
}

template <class T>
void multiply_transposed(T* out, const T* a, const T* b, MatmulShape shape, Index count) {
  constexpr int together = 4;
  const auto [rows, columns, depth] = shape;
  for (; count > 0; --count, b += depth * columns) {
    for (Index row = 0; row < rows; ++row, a += depth, out += columns) {
      Index j = 0;
      for (; j + together <= columns; j += together)
        dot_lines<together>(out + j, a, b + j * depth, depth);
      for (; j < columns; ++j) dot_lines<1>(out + j, a, b + j * depth, depth);
    }
  }
}

template <class T>
constexpr SmallMatmulKernels<T> table = {multiply<T>, multiply_transposed<T>};

}  // namespace

extern const Precisions<SmallMatmulKernels> small_matmul;
const Precisions<SmallMatmulKernels> small_matmul = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
