#pragma once

// A few rows times lines that run across the depth, such as attention's values.

#include "kernels/isa/streamed.h"
#include "kernels/isa/tile.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// A tile's sums stay in registers while it goes down a batch of so many short lines.
constexpr Index weighed_lines = 32;
constexpr int weighed_rows = 6;

// The lines of a batch, from some column on.
template <class S>
struct DenseColumns {
  static constexpr int bits = 8 * sizeof(S);
  const char* data;
  Index stride;  // In bytes.

  TREADLE_INLINE DenseColumns from(Index column) const {
    return {data + column * sizeof(S), stride};
  }
  template <int Vectors>
  TREADLE_INLINE void read(Vec<Computed<S>> (&values)[Vectors]) const {
    unroll<Vectors>([&](auto v) TREADLE_INLINED {
      values[v] = load_streamed(reinterpret_cast<const S*>(data) + v * lanes<Computed<S>>);
    });
  }
  static TREADLE_INLINE void put_in_order(auto& /*sums*/) {}
  TREADLE_INLINE void advance() { data += stride; }
};

// The same for affine codes, whose scales and biases have been widened. A tile lies in one group.
template <int Bits>
struct CodedColumns {
  static constexpr int bits = Bits;
  const char* data;
  Index stride;
  const float* scales;
  const float* biases;
  Index scale_stride;
  int group_shift;

  TREADLE_INLINE CodedColumns from(Index column) const {
    CodedColumns rest = *this;
    rest.data += column * Bits / 8;
    rest.scales += column >> group_shift;
    rest.biases += column >> group_shift;
    return rest;
  }
  // A lane takes `Vectors` neighbouring codes, and gives one to each vector. That needs no shuffle.
  template <int Vectors>
  TREADLE_INLINE void read(Vf (&values)[Vectors]) const {
    Vu words;
    if constexpr (Vectors * Bits == 32) {
      words = load_bits<Vu>(data);
    } else if constexpr (Vectors * Bits == 16) {
      words = zero_extend(load_bits<Vh>(data));
    } else {
      words = as<Vu>(load_bytes(reinterpret_cast<const std::uint8_t*>(data), lanes<float>));
    }
    words = in_register(words);
    unroll<Vectors>([&](auto v) TREADLE_INLINED {
      const Vu codes = v + 1 < Vectors ? words >> v * Bits & ((1U << Bits) - 1) : words >> v * Bits;
      values[v] = fma(convert<Vf>(as<Vi>(codes)), splat(*scales), splat(*biases));
    });
  }
  template <int Vectors>
  static TREADLE_INLINE void put_in_order(Vf (&sums)[Vectors]) {
    unroll<__builtin_ctz(Vectors)>([&](auto) TREADLE_INLINED {
      Vf mixed[Vectors];
      unroll<Vectors / 2>([&](auto i) TREADLE_INLINED {
        mixed[2 * i] = interleave<0>(sums[i], sums[i + Vectors / 2]);
        mixed[2 * i + 1] = interleave<1>(sums[i], sums[i + Vectors / 2]);
      });
      unroll<Vectors>([&](auto i) TREADLE_INLINED { sums[i] = mixed[i]; });
    });
  }
  TREADLE_INLINE void advance() {
    data += stride;
    scales += scale_stride;
    biases += scale_stride;
  }
};

// The rows' terms for one batch of lines. Sums are put in order once they are complete.
template <class T>
struct Weights {
  const T* a;
  Index stride;
  Index lines;
  bool accumulate;
  bool is_last;
};

template <int Rows, int Vectors, class T, class Columns>
TREADLE_INLINE void weigh_tile(T* out, Index stride, const Weights<T>& w, Columns b,
                               Lookahead ahead) {
  Vec<T> sums[Rows][Vectors] = {};
#pragma GCC unroll 2
  for (const T* a = w.a; a < w.a + w.lines; ++a, b.advance(), ahead.advance()) {
    ahead.ask<Vectors * lanes<T> * Columns::bits / 8>();
    Vec<T> values[Vectors];
    b.read(values);
    unroll<Rows>([&](auto r) TREADLE_INLINED {
      const Vec<T> weight = splat(a[r * w.stride]);
      unroll<Vectors>([&](auto v)
                          TREADLE_INLINED { sums[r][v] = fma(weight, values[v], sums[r][v]); });
    });
  }
  const auto for_each_sum = [&](auto f) TREADLE_INLINED {
    unroll<Rows * Vectors>([&](auto i) TREADLE_INLINED {
      f(sums[i / Vectors][i % Vectors], out + i / Vectors * stride + i % Vectors * lanes<T>);
    });
  };
  if (w.accumulate) for_each_sum([](Vec<T>& sum, T* at) TREADLE_INLINED { sum += load(at); });
  if (w.is_last) unroll<Rows>([&](auto r) TREADLE_INLINED { Columns::put_in_order(sums[r]); });
  for_each_sum([](Vec<T>& sum, T* at) TREADLE_INLINED { store(at, sum); });
}

// Which columns of short lines are weighed, and how the next batch is asked for.
struct Strip {
  Index first;
  Index count;
  Index widest_tile;
  Index passes;
  bool is_whole;  // If so, the tiles ask for memory in its own order.
};

// Asks for memory from `next` on, and returns how far it got.
template <int Rows, class T, class Columns>
__attribute__((noinline)) const char* weigh_tiles(T* out, Index stride, const Weights<T> w,
                                                  const Columns lines, const Strip& strip,
                                                  const char* next) {
  Index j = 0;
  const auto tiles = [&]<int Vectors>() TREADLE_INLINED {
    constexpr Index width = Vectors * lanes<T>;
    const Index step = pieces(width * Columns::bits / 8, strip.passes);
    for (; j + width <= strip.count; j += width, next += step * w.lines) {
      const Columns b = lines.from(strip.first + j);
      weigh_tile<Rows, Vectors>(out + j, stride, w, b,
                                strip.is_whole
                                    ? Lookahead{next, step}
                                    : Lookahead{b.data + weighed_lines * b.stride, b.stride});
    }
  };
  if constexpr (vector_registers == 32 || Rows <= 2) {
    if (strip.widest_tile >= 4 * lanes<T>) tiles.template operator()<4>();
  }
  tiles.template operator()<2>();
  return next;
}

// `batch_at(line, count)` gives the lines. Returns how many of the block's columns it has covered.
template <class T, class BatchAt>
Index weigh_lines(T* out, Index stride, const T* a, const Block& block, Index widest_tile,
                  BatchAt batch_at) {
  constexpr Index narrowest_tile = 2 * lanes<T>;
  Strip strip{block.column, block.columns - block.columns % narrowest_tile, widest_tile,
              pieces(block.rows, weighed_rows), false};
  for (Index k = 0; k < block.depth && strip.count > 0; k += weighed_lines) {
    const Index count = min(weighed_lines, block.depth - k);
    const auto lines = batch_at(k, count);
    strip.is_whole = strip.count * lines.bits == 8 * lines.stride;
    const char* next = lines.data + weighed_lines * lines.stride;
    for_each_height<weighed_rows>(block.rows, [&]<class Rows>(Index row, Rows) TREADLE_INLINED {
      const Weights<T> weights{a + (block.row + row) * block.depth + k, block.depth, count, k > 0,
                               k + count == block.depth};
      next = weigh_tiles<Rows::value>(out + row * stride, stride, weights, lines, strip, next);
    });
  }
  return strip.count;
}

template <int Bits>
Index weigh_codes(float* out, Index stride, const float* a, const Lines& b, Block block,
                  float* scratch) {
  // Columns count from the start of the block's first group.
  const Index first_group = block.column / b.group_size;
  block.column %= b.group_size;
  const char* codes = static_cast<const char*>(b.data) + first_group * b.group_size * Bits / 8;
  const Index line_bytes = 4 * b.stride;
  const Index groups = pieces(block.column + block.columns, b.group_size);
  float* scales = scratch;
  float* biases = scratch + weighed_lines * b.scale_stride + groups;
  return weigh_lines(out, stride, a, block, b.group_size, [&](Index line, Index count) {
    const Index length = (count - 1) * b.scale_stride + groups;
    const auto widen = [&](float* to, const Lines& from) TREADLE_INLINED {
      prefetch_lines(from, line + 4 * weighed_lines, 1, first_group, length);
      read_dense(to, from, line, first_group, length);
    };
    widen(scales, {b.scales, b.dtype, b.scale_stride});
    widen(biases, {b.biases, b.dtype, b.scale_stride});
    return CodedColumns<Bits>{.data = codes + line * line_bytes,
                              .stride = line_bytes,
                              .scales = scales,
                              .biases = biases,
                              .scale_stride = b.scale_stride,
                              .group_shift = __builtin_ctz(b.group_size)};
  });
}

// Returns how many of the block's columns it has covered, which is none unless the lines are short.
template <class T>
Index streamed_short_lines(T* out, Index stride, const T* a, const Lines& b, const Block& block,
                           T* scratch) {
  constexpr Index longest = 512;
  Index done = 0;
  if (b.bits == 0 && b.stride >= 0 && b.stride <= longest) {
    visit_storage<T>(b.dtype, [&]<class S>(S) {
      const Index bytes = b.stride * Index{sizeof(S)};
      done = weigh_lines(out, stride, a, block, longest, [&](Index line, Index /*count*/) {
        return DenseColumns<S>{static_cast<const char*>(b.data) + line * bytes, bytes};
      });
    });
  }
  if constexpr (std::is_same_v<T, float>) {
    const bool has_tile = (b.bits == 4 || b.bits == 8) && b.coding == Coding::affine &&
                          b.dtype != Dtype::float64 && b.group_size >= 2 * lanes<T>;
    if (has_tile && b.scale_stride >= 0 && b.scale_stride * b.group_size <= longest)
      done = (b.bits == 4 ? weigh_codes<4> : weigh_codes<8>)(out, stride, a, b, block, scratch);
  }
  return done;
}

// Adds a few lines of `b` at a time to the whole width of the block, so that memory is read in
// order.
template <class T>
void streamed_across_depth(T* out, Index stride, const T* a, const Lines& b, const Block& block,
                           T* scratch) {
  constexpr Index few = 16;
  for (Index k = 0; k < block.depth; k += few) {
    const Index depth = min(few, block.depth - k);
    for (Index j = 0; j < block.columns; j += packed_columns) {
      const Index width = min(packed_columns, block.columns - j);
      Rows<T> lines{scratch, padded(width, lanes<T>)};
      if (is_stored_as<T>(b) && width == lines.stride) {
        lines = view_lines(scratch, b, k, depth, block.column + j, width);
      } else {
        for (Index i = 0; i < depth; ++i) {
          read_line(scratch + i * lines.stride, b, k + i, block.column + j, width);
          zero_padding(scratch + i * lines.stride, width);
        }
      }
      multiply(Product<T>{out + j, stride, a + block.row * block.depth + k, block.depth, 1,
                          lines.data, lines.stride, depth, k > 0},
               block.rows, width);
    }
  }
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
