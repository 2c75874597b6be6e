#pragma once

// A few rows times lines that run along the depth, such as weights and attention's keys.

#include "kernels/isa/streamed.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int dot_rows = 4;
constexpr Index dot_depth = 4096;
// So many lines are read side by side, if possible from far apart: memory delivers more to a few
// long streams than to one.
constexpr int streams = 4;

// How many streams meet so many rows in the registers.
constexpr int dot_lines(Index rows) { return vector_registers == 32 || rows < 3 ? streams : 2; }

template <class T, class S>
struct Dots {
  T* out;
  Index stride;
  const T* a;
  Index a_stride;
  const S* b;
  Index b_stride;
  Index apart;  // How many lines the streams lie apart.
  Index depth;
  bool accumulate;
};

// Adds a vector of terms, from `k` on, to each sum.
template <int Rows, int Width, bool Whole, class T, class S>
TREADLE_INLINE void add_terms(Vec<T> (&sums)[Rows][Width], const T* const (&rows)[Rows],
                              const S* const (&lines)[Width], Index k, VectorStep<Whole> step) {
  Vec<T> values[Width];
  unroll<Width>([&](auto j) TREADLE_INLINED {
    values[j] = in_register(Whole ? load_streamed(lines[j] + k) : step.load(lines[j] + k));
  });
  unroll<Rows>([&](auto r) TREADLE_INLINED {
    const Vec<T> x = in_register(step.load(rows[r] + k));
    unroll<Width>([&](auto j) TREADLE_INLINED { sums[r][j] = fma(x, values[j], sums[r][j]); });
  });
}

// A run of tiles, the first at line `first`, and each `step` lines after the last.
struct Tiles {
  Index first;
  Index step;
  Index count;
};

// Each sum has a vector of its own, so its bits do not depend on the tile. For each line, memory
// is asked for from `distance` bytes on, and `pace` more with each two vectors.
template <int Rows, int Width, class T, class S>
__attribute__((noinline)) void dot_tiles(const Dots<T, S>& p, Index row, Tiles tiles,
                                         Index distance, Index pace) {
  constexpr Index pair = 2 * lanes<T>;
  const Index depth = p.depth;
  const Index stride = p.stride;
  const Index apart = p.apart;
  const Index apart_bytes = apart * p.b_stride * Index{sizeof(S)};
  const T* rows[Rows];
  const S* lines[Width];
  unroll<Rows>([&](auto r) TREADLE_INLINED { rows[r] = p.a + (row + r) * p.a_stride; });
  unroll<Width>([&](auto j)
                    TREADLE_INLINED { lines[j] = p.b + (tiles.first + j * apart) * p.b_stride; });
  const Index jump = tiles.step * p.b_stride;
  T* out = p.out + row * stride + tiles.first;
  for (Index left = tiles.count; left > 0; --left, out += tiles.step) {
    Lookahead ahead{reinterpret_cast<const char*>(lines[0]) + distance, pace};
    Vec<T> sums[Rows][Width] = {};
    Index k = 0;
    for (; k + pair <= depth; k += pair) {
      unroll<Width>([&](auto j) TREADLE_INLINED { ahead.ask<pair * sizeof(S)>(j * apart_bytes); });
      ahead.advance();
      add_terms(sums, rows, lines, k, VectorStep<true>{lanes<T>});
      add_terms(sums, rows, lines, k + lanes<T>, VectorStep<true>{lanes<T>});
    }
    for (; __builtin_expect(k < depth, 0); k += lanes<T>)
      add_terms(sums, rows, lines, k, VectorStep<false>{min<Index>(lanes<T>, depth - k)});
    unroll<Width>([&](auto j) TREADLE_INLINED { lines[j] += jump; });

    T totals[Rows][Width];
    sum_each<(Rows == 3 ? 2 : Rows) * Width>(&sums[0][0], &totals[0][0]);
    if constexpr (Rows == 3) sum_each<Width>(sums[2], totals[2]);
    const auto for_each_total = [&](auto f) TREADLE_INLINED {
      unroll<Rows * Width>([&](auto i) TREADLE_INLINED {
        f(totals[i / Width][i % Width], out[i / Width * stride + i % Width * apart]);
      });
    };
    if (p.accumulate) {
      for_each_total([](T total, T& to) TREADLE_INLINED { to += total; });
    } else if (apart == 1) {
      unroll<Rows>([&](auto r) TREADLE_INLINED {
        __builtin_memcpy(out + r * stride, totals[r], sizeof totals[r]);
      });
    } else {
      for_each_total([](T total, T& to) TREADLE_INLINED { to = total; });
    }
  }
}

// All the rows with `lines` lines, or with so many of each stream if those lie apart. If the rows
// take several passes, each asks for its share of the memory ahead.
template <class T, class S>
void dot_all_rows(const Dots<T, S>& p, Index rows, Index lines, Index distance) {
  constexpr Index pair_bytes = 2 * lanes<T> * sizeof(S);
  const Index passes = pieces(rows, dot_rows);
  const Index pace = passes == 1 ? pair_bytes : pieces(pair_bytes, passes);
  for_each_height<dot_rows>(rows, [&]<class Rows>(Index row, Rows) TREADLE_INLINED {
    constexpr int width = dot_lines(Rows::value);
    for (Index i = 0; i < streams && p.apart > 1; i += width)
      dot_tiles<Rows::value, width>(p, row, {i * p.apart, 1, lines}, distance, pace);
    if (p.apart == 1) {
      const Index rest = lines % width;
      dot_tiles<Rows::value, width>(p, row, {0, width, lines / width}, distance, pace);
      if (rest > 0) dot_tiles<Rows::value, 1>(p, row, {lines - rest, 1, rest}, distance, pace);
    }
    distance += pace * (p.depth / (2 * lanes<T>));
  });
}

template <class T, class S>
void streamed_along_depth(T* out, Index stride, const T* a, const Lines& b, const Block& block) {
  // All in bytes. A section stays in the first cache while the rows take their turns.
  constexpr Index section_bytes = 4096;
  constexpr Index stream_distance = 384;
  const Index line_bytes = block.depth * Index{sizeof(S)};
  const bool is_one_pass = block.rows <= dot_rows;
  const bool is_deep = block.depth > dot_depth;
  const auto multiply_lines = [&](Index first, Index lines, Index gap, Index distance) {
    const S* from = static_cast<const S*>(b.data) + (block.column + first) * b.stride;
    for (Index k = 0; k < block.depth; k += dot_depth) {
      dot_all_rows(Dots<T, S>{out + first, stride, a + block.row * block.depth + k, block.depth,
                              from + k, b.stride, gap, min(dot_depth, block.depth - k), k > 0},
                   block.rows, lines, distance);
    }
  };

  // A narrow tile reads only some of the streams at a time, so only longer ones help it.
  const Index shortest_stream = dot_lines(block.rows) == streams ? 8192 : 32768;
  const Index apart = block.columns / streams;
  Index done = 0;
  if (is_one_pass && b.stride == block.depth && apart > 1 &&
      apart * line_bytes >= shortest_stream) {
    // A deep line is finished before the next is begun, so that the streams are unbroken.
    const Index lines = is_deep ? 1 : apart;
    for (Index j = 0; j < apart; j += lines) multiply_lines(j, lines, apart, stream_distance);
    done = apart * streams;
  }
  const Index section = padded(pieces(section_bytes, line_bytes), streams);
  const Index lines = is_one_pass && !is_deep ? block.columns : section;
  for (; done < block.columns; done += lines)
    multiply_lines(done, min(lines, block.columns - done), 1,
                   section * b.stride * Index{sizeof(S)});
}

template <class T>
void streamed_codes_along_depth(T* out, Index stride, const T* a, const Lines& b,
                                const Block& block, T* scratch) {
  for (Index j = 0; j < block.columns; j += streams) {
    const Index count = min<Index>(streams, block.columns - j);
    for (Index k = 0; k < block.depth; k += dot_depth) {
      const Index depth = min(dot_depth, block.depth - k);
      const Rows<T> lines = view_lines(scratch, b, block.column + j, count, k, depth);
      dot_all_rows(Dots<T, T>{out + j, stride, a + block.row * block.depth + k, block.depth,
                              lines.data, lines.stride, 1, depth, k > 0},
                   block.rows, count, 0);
    }
  }
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
