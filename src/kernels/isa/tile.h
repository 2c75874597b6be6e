#pragma once

// The register tile at the heart of every floating-point product.

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int tile_rows = 6;
constexpr int tile_vectors = vector_registers == 32 ? 4 : 2;
template <class T>
constexpr Index tile_columns = Index{tile_vectors} * lanes<T>;

/// `c = a * b`, or `c += a * b`. Rows of `b` must be readable up to a whole vector.
template <class T>
struct Product {
  T* c;
  Index c_stride;
  const T* a;
  Index a_row_stride;
  Index a_depth_stride;
  const T* b;
  Index b_stride;
  Index depth;
  bool accumulate;
};

struct MultiplyAdd {
  template <class V>
  static TREADLE_INLINE V apply(V a, V b, V sum) {
    return fma(a, b, sum);
  }
};

/// Memory that a tile asks for as it goes: `step` bytes more with each term.
struct Prefetch {
  const char* next;
  Index step;

  TREADLE_INLINE void advance() {
    __builtin_prefetch(next, 0, 2);
    if constexpr (vector_bytes == 64) __builtin_prefetch(next + 64, 0, 2);
    next += step;
  }
};
struct NoPrefetch {
  TREADLE_INLINE void advance() const {}
};

template <int Rows, int Vectors, class Op = MultiplyAdd, class T, class Ahead = NoPrefetch>
__attribute__((noinline)) void multiply_tile(const Product<T>& p, T* c, const T* a, const T* b,
                                             Index columns, Ahead ahead = {}) {
  Vec<T> sums[Rows][Vectors] = {};
  const Index row_stride = p.a_row_stride;
  const Index depth_stride = p.a_depth_stride;
  const Index b_stride = p.b_stride;
  const Index c_stride = p.c_stride;
  unroll<Rows * Vectors>([&](auto i) TREADLE_INLINED {
    __builtin_prefetch(c + i / Vectors * c_stride + i % Vectors * lanes<T>, 1);
  });
#pragma GCC unroll 2
  for (Index k = p.depth; k > 0; --k, a += depth_stride, b += b_stride) {
    ahead.advance();
    Vec<T> line[Vectors];
    unroll<Vectors>([&](auto v) TREADLE_INLINED { line[v] = load(b + v * lanes<T>); });
    unroll<Rows>([&](auto r) TREADLE_INLINED {
      const Vec<T> factor = splat(load_bits<T>(a + r * row_stride));
      unroll<Vectors>([&](auto v)
                          TREADLE_INLINED { sums[r][v] = Op::apply(factor, line[v], sums[r][v]); });
    });
  }
  const bool accumulate = p.accumulate;
  const Index last = columns - (Vectors - 1) * lanes<T>;
  unroll<Rows * Vectors>([&](auto i) TREADLE_INLINED {
    T* to = c + i / Vectors * c_stride + i % Vectors * lanes<T>;
    const Vec<T> sum = sums[i / Vectors][i % Vectors];
    if (i % Vectors < Vectors - 1 || last == lanes<T>) {
      store(to, accumulate ? sum + load(to) : sum);
    } else {
      store(to, accumulate ? sum + load(to, last) : sum, last);
    }
  });
}

/// Covers `rows` by `columns` with tiles. Each `tile_columns` of `b` start `panel_stride` after the
/// last; by default they lie side by side. `ahead(row, b)` tells a tile what to prefetch.
template <class Op = MultiplyAdd, class T, class Ahead>
void multiply(const Product<T>& p, Index rows, Index columns, Index panel_stride, Ahead ahead) {
  for (Index row = 0; row < rows; row += tile_rows) {
    const T* b = p.b;
    for (Index column = 0; column < columns; column += tile_columns<T>, b += panel_stride) {
      const Index width = min(tile_columns<T>, columns - column);
      with_constant<tile_rows>(
          min<Index>(tile_rows, rows - row), [&]<class Rows>(Rows) TREADLE_INLINED {
            with_constant<tile_vectors>(
                padded(width, lanes<T>) / lanes<T>, [&]<class Vectors>(Vectors) TREADLE_INLINED {
                  multiply_tile<Rows::value, Vectors::value, Op>(p, p.c + row * p.c_stride + column,
                                                                 p.a + row * p.a_row_stride, b,
                                                                 width, ahead(row, b));
                });
          });
    }
  }
}

template <class Op = MultiplyAdd, class T>
void multiply(const Product<T>& p, Index rows, Index columns,
              Index panel_stride = tile_columns<T>) {
  multiply<Op>(p, rows, columns, panel_stride,
               [](Index /*row*/, const T* /*b*/) { return NoPrefetch{}; });
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
