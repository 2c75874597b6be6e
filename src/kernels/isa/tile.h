#pragma once

// The register tile at the heart of every floating-point matmul.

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

/// Memory that a tile asks for as it goes: from `distance` bytes beyond its panel, and `step` bytes
/// more with each term.
struct Prefetch {
  Index distance;
  Index step;

  TREADLE_INLINE void advance(const char*& next) const {
    __builtin_prefetch(next, 0, 2);
    if constexpr (vector_bytes == 64) __builtin_prefetch(next + 64, 0, 2);
    next += step;
  }
};
struct NoPrefetch {
  static constexpr Index distance = 0;
  TREADLE_INLINE void advance(const char*& /*next*/) const {}
};

/// `count` tiles side by side. The last vector of each has the lanes that `last` covers.
template <int Rows, int Vectors, class Op, class T, class Ahead, bool Whole>
__attribute__((noinline)) void multiply_tiles(const Product<T>& p, Index row, Index first,
                                              Index count, Index panel_stride,
                                              VectorStep<Whole> last, Ahead ahead) {
  const Index row_stride = p.a_row_stride;
  const Index depth_stride = p.a_depth_stride;
  const Index b_stride = p.b_stride;
  for (Index panel = first; panel < first + count; ++panel) {
    T* c = p.c + row * p.c_stride + panel * tile_columns<T>;
    const T* a = p.a + row * row_stride;
    const T* b = p.b + panel * panel_stride;
    const char* next = reinterpret_cast<const char*>(b) + ahead.distance;
    Vec<T> sums[Rows][Vectors] = {};
    const T* wanted = c;
    unroll<Rows>([&](auto) TREADLE_INLINED {
      unroll<(Vectors * vector_bytes + 63) / 64>([&](auto line) TREADLE_INLINED {
        __builtin_prefetch(wanted + line * 64 / sizeof(T), 1);
      });
      wanted += p.c_stride;
    });
#pragma GCC unroll 2
    for (Index k = p.depth; k > 0; --k, a += depth_stride, b += b_stride) {
      ahead.advance(next);
      Vec<T> line[Vectors];
      unroll<Vectors>([&](auto v) TREADLE_INLINED { line[v] = load(b + v * lanes<T>); });
      unroll<Rows>([&](auto r) TREADLE_INLINED {
        const Vec<T> factor = splat(load_bits<T>(a + r * row_stride));
        unroll<Vectors>(
            [&](auto v) TREADLE_INLINED { sums[r][v] = Op::apply(factor, line[v], sums[r][v]); });
      });
    }
    const auto for_each_sum = [&, c_stride = p.c_stride](auto f) TREADLE_INLINED {
      T* to = c;
      unroll<Rows>([&](auto r) TREADLE_INLINED {
        unroll<Vectors - 1>([&](auto v) TREADLE_INLINED {
          f(sums[r][v], to + v * lanes<T>, VectorStep<true>{lanes<T>});
        });
        f(sums[r][Vectors - 1], to + (Vectors - 1) * lanes<T>, last);
        to += c_stride;
      });
    };
    if (p.accumulate)
      for_each_sum([](Vec<T>& sum, T* at, auto step) TREADLE_INLINED { sum += step.load(at); });
    for_each_sum([](Vec<T>& sum, T* at, auto step) TREADLE_INLINED { step.store(at, sum); });
  }
}

/// Covers `rows` by `columns` with tiles. Each `tile_columns` of `b` start `panel_stride` after the
/// last; by default they lie side by side. `ahead(row)` tells a row of tiles what to prefetch.
template <class Op = MultiplyAdd, class T, class Ahead>
void multiply(const Product<T>& p, Index rows, Index columns, Index panel_stride, Ahead ahead) {
  const Index whole = columns / tile_columns<T>;
  const Index rest = columns % tile_columns<T>;
  for (Index row = 0, height = 0; row < rows; row += height) {
    // A tile of one or two rows would wait for its own sums, so the last two tiles share the rows.
    const Index left = rows - row;
    height = left <= tile_rows ? left : left <= tile_rows + 2 ? tile_rows - 2 : tile_rows;
    with_constant<tile_rows>(height, [&]<class Rows>(Rows) TREADLE_INLINED {
      if (whole > 0) {
        multiply_tiles<Rows::value, tile_vectors, Op>(p, row, 0, whole, panel_stride,
                                                      VectorStep<true>{lanes<T>}, ahead(row));
      }
      with_constant<tile_vectors>(
          padded(rest, lanes<T>) / lanes<T>, [&]<class Vectors>(Vectors) TREADLE_INLINED {
            const VectorStep<false> last{rest - (Vectors::value - 1) * lanes<T>};
            multiply_tiles<Rows::value, Vectors::value, Op>(p, row, whole, 1, panel_stride, last,
                                                            ahead(row));
          });
    });
  }
}

template <class Op = MultiplyAdd, class T>
void multiply(const Product<T>& p, Index rows, Index columns,
              Index panel_stride = tile_columns<T>) {
  multiply<Op>(p, rows, columns, panel_stride, [](Index /*row*/) { return NoPrefetch{}; });
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
