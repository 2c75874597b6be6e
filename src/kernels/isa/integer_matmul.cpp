// Quantized products on integer dot instructions.
//
// A group of `x` becomes int8 values `q` with a scale `u`. Against codes `c` with scale `s` and
// bias `b`, the group's sum is `s * u * dot(c, q) + b * u * sum(q)`. The bias meets the rounded
// values too, so that the rounding error is multiplied by the weights and not by the larger codes.

#include "kernels/isa/math.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int width = lanes<float>;
constexpr std::uint32_t low_nibbles = 0x0f0f0f0f;

/// Adds to each lane the dot product of its four codes, each below 16, and its four int8 values.
TREADLE_INLINE Vi dot_nibbles(Vi sum, Vu codes, Vu values) {
#if defined(__AVX512VNNI__)
  // Spelt out, since GCC 12 copies the accumulator around the intrinsic.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(values));
  return sum;
#elif defined(__AVX512F__)
  const __m512i pairs = _mm512_maddubs_epi16(as<__m512i>(codes), as<__m512i>(values));
  return sum + as<Vi>(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#elif defined(__AVX2__)
  const __m256i pairs = _mm256_maddubs_epi16(as<__m256i>(codes), as<__m256i>(values));
  return sum + as<Vi>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
#elif defined(__ARM_FEATURE_DOTPROD)
  return vdotq_s32(sum, as<int8x16_t>(codes), as<int8x16_t>(values));
#elif defined(__aarch64__)
  const auto a = as<int8x16_t>(codes);
  const auto b = as<int8x16_t>(values);
  return vpadalq_s16(sum,
                     vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#else
  using Words = Vec<std::int16_t>;
  const auto a = as<Words>(codes);
  const auto b = as<Words>(values);
  const auto pairs = [](Words x, Words y) {
    return as<Vi>(_mm_madd_epi16(as<__m128i>(x), as<__m128i>(y)));
  };
  return sum + pairs(a & 0xff, b << 8 >> 8) + pairs(a >> 8, b >> 8);
#endif
}

/// The same for codes of `Bits` bits. Only VNNI takes whole unsigned bytes without saturating.
template <int Bits>
TREADLE_INLINE Vi dot(Vi sum, Vu codes, Vu values) {
#if !defined(__AVX512VNNI__)
  if constexpr (Bits == 8) {
    return dot_nibbles(sum, codes & low_nibbles, values) +
           (dot_nibbles(Vi{}, (codes >> 4) & low_nibbles, values) << 4);
  }
#endif
  return dot_nibbles(sum, codes, values);
}

TREADLE_INLINE void store_low_bytes(char* out, Vi v) {
#if defined(__AVX512F__)
  store_bits(out, _mm512_cvtepi32_epi8(as<__m512i>(v)));
#else
  const auto bytes = as<Vec<char> >(v);
  store_bits(out, shuffle<width>(bytes, bytes, [](int i) { return 4 * i; }));
#endif
}

/// Where one rounded row goes. Each run of 32 values is cut in two halves of 16 bytes: for 4-bit
/// codes its even and odd values, which meet the low and high nibbles; otherwise its start and end.
struct RoundedRow {
  char* first;
  char* second;
  Index run_stride;
  float* scales;
  float* sums;  ///< Of the rounded values, scaled.
  Index group_stride;
};

template <class S>
void round_row(const RoundedRow& out, const S* x, Index depth, const Lines& w) {
  for (Index start = 0, group = 0; start < depth; start += w.group_size, ++group) {
    Vi sizes{};  // Compared as integers, so that NaN wins and reaches the result.
    for (Index k = start; k < start + w.group_size; k += width)
      sizes = max(sizes, as<Vi>(abs(load(x + k))));
    const auto size = as<float>(fold_lanes(sizes, max<Vi>));
    const Vf gain = splat(size > 1e-35F ? 127 / size : 0);
    Vi sum{};
    for (Index k = start; k < start + w.group_size; k += 32) {
      constexpr int half = 16 / width;
      Vi q[2 * half];
      unroll<2 * half>([&](auto i) TREADLE_INLINED {
        q[i] =
            as<Vi>(fma(load(x + k + i * width), gain, splat(round_shift))) - as<int>(round_shift);
        sum += q[i];
      });
      unroll<half>([&](auto i) TREADLE_INLINED {
        const Index offset = k / 32 * out.run_stride + i * width;
        store_low_bytes(out.first + offset, w.bits == 4 ? evens(q[2 * i], q[2 * i + 1]) : q[i]);
        store_low_bytes(out.second + offset,
                        w.bits == 4 ? odds(q[2 * i], q[2 * i + 1]) : q[half + i]);
      });
    }
    out.scales[group * out.group_stride] = size / 127;
    out.sums[group * out.group_stride] = size / 127 * static_cast<float>(sum_lanes(sum));
  }
}

void round_line(const RoundedRow& out, const Lines& x, Index line, Index depth, const Lines& w) {
  visit_storage<float>(x.dtype, [&]<class S>(S) {
    round_row(out, static_cast<const S*>(x.data) + line * x.stride, depth, w);
  });
}

// Calls `f(bits, S{})` for the format of `w`.
template <class F>
TREADLE_INLINE void visit_format(const Lines& w, F f) {
  const auto with_bits = [&](auto bits) TREADLE_INLINED {
    w.dtype == Dtype::float16 ? f(bits, Float16{}) : f(bits, BFloat16{});
  };
  w.bits == 4 ? with_bits(std::integral_constant<int, 4>{})
              : with_bits(std::integral_constant<int, 8>{});
}

// Few rows: the weights are read in place, once and in order.
namespace streamed {

// A row is its scales, its sums and two planes of values, each padded with zeros.
struct RowLayout {
  Index groups;
  Index plane;

  RowLayout(Index depth, int group_size)
      : groups(padded(depth / group_size, 16)), plane(padded(depth / 2, 64)) {}
  Index values() const { return 2 * groups * static_cast<Index>(sizeof(float)); }
  Index bytes() const { return values() + 2 * plane; }
};

Index tile_bytes(Index depth, int group_size) { return RowLayout(depth, group_size).bytes(); }

void pack(void* tile, const Lines& x, Index row, Index /*rows*/, Index depth, const Lines& w) {
  const RowLayout layout(depth, w.group_size);
  __builtin_memset(tile, 0, layout.bytes());
  auto* scales = static_cast<float*>(tile);
  char* values = static_cast<char*>(tile) + layout.values();
  const bool planes = w.bits == 4;
  round_line({values, values + (planes ? layout.plane : 16), planes ? 16 : 32, scales,
              scales + layout.groups, 1},
             x, row, depth, w);
}

constexpr int lines_at_once = 4;
constexpr Index prefetch_words = 1024;

template <int Bits, int Count, class S>
TREADLE_INLINE void dot_lines(float* out, const char* tile, const RowLayout& layout, const Lines& w,
                              Index line, Index depth) {
  const auto* x_scales = reinterpret_cast<const float*>(tile);
  const auto* first = reinterpret_cast<const std::uint32_t*>(tile + layout.values());
  const std::uint32_t* second = first + layout.plane / 4;
  const auto* codes = static_cast<const std::uint32_t*>(w.data) + line * w.stride;
  const S* scales = static_cast<const S*>(w.scales) + line * w.scale_stride;
  const S* biases = static_cast<const S*>(w.biases) + line * w.scale_stride;
  const Index stride = w.stride;
  const Index scale_stride = w.scale_stride;
  const int word_shift = __builtin_ctz(w.group_size * Bits / 32);  // From a word to its group.

  Vf totals[Count] = {};
  const Index groups = depth * Bits / 32 >> word_shift;
  for_each_vector<float>(groups, [&](Index group, auto group_step) TREADLE_INLINED {
    Vf factors[Count];
    unroll<Count>([&](auto j) TREADLE_INLINED {
      const Index at = j * scale_stride + group;
      __builtin_prefetch(scales + Count * group + j * width + 256);
      __builtin_prefetch(biases + Count * group + j * width + 256);
      factors[j] = group_step.load(scales + at) * load(x_scales + group);
      totals[j] =
          fma(group_step.load(biases + at), load(x_scales + layout.groups + group), totals[j]);
    });
    const Index start = group << word_shift;
    for_each_vector<float>(group_step.count << word_shift, [&](Index i, auto step) TREADLE_INLINED {
      const Index word = start + i;
      const Vi lane_groups = (iota<Vi>() + static_cast<int>(i)) >> word_shift;
      unroll<Count>([&](auto j) TREADLE_INLINED {
        __builtin_prefetch(codes + Count * word + j * width + Count * stride + prefetch_words);
        const Vu c = step.load(codes + j * stride + word);
        Vi sum = dot<Bits>(Vi{}, Bits == 4 ? c & low_nibbles : c, load(first + word));
        if constexpr (Bits == 4) sum = dot<Bits>(sum, (c >> 4) & low_nibbles, load(second + word));
        totals[j] = fma(convert<Vf>(sum), permute(factors[j], lane_groups), totals[j]);
      });
    });
  });
  sum_each<Count>(totals, out);
}

void multiply(float* out, Index stride, const void* tiles, const Lines& w, const Block& block,
              float* /*scratch*/) {
  const RowLayout layout(block.depth, w.group_size);
  visit_format(w, [&]<class Bits, class S>(Bits, S) {
    const auto dot_rows = [&]<class Count>(Count, Index j) TREADLE_INLINED {
      for (Index row = 0; row < block.rows; ++row) {
        dot_lines<Bits::value, Count::value, S>(
            out + row * stride + j, static_cast<const char*>(tiles) + row * layout.bytes(), layout,
            w, block.column + j, block.depth);
      }
    };
    Index j = 0;
    for (; j + lines_at_once <= block.columns; j += lines_at_once) {
      dot_rows(std::integral_constant<int, lines_at_once>{}, j);
    }
    for (; j < block.columns; ++j) dot_rows(std::integral_constant<int, 1>{}, j);
  });
}

}  // namespace streamed

// Many rows: the weights are unpacked to panels of bytes, with one line in each lane.
namespace packed {

constexpr int tile_rows = vector_registers == 32 ? 6 : 4;
constexpr int tile_vectors = vector_registers == 32 ? 4 : 2;
constexpr Index tile_columns = Index{tile_vectors} * width;
constexpr Index depth_block = 512;  // A panel of this depth stays in L1.

// A tile is a run of 32 values from each row in turn, again and again; then, for each group, the
// scales and the sums of the rows.
Index tile_bytes(Index depth, int group_size) {
  return padded(tile_rows * (depth + 2 * depth / group_size * static_cast<Index>(sizeof(float))),
                64);
}

void pack(void* tile, const Lines& x, Index row, Index rows, Index depth, const Lines& w) {
  char* values = static_cast<char*>(tile);
  auto* scales = reinterpret_cast<float*>(values + tile_rows * depth);
  for (Index r = 0; r < rows; ++r) {
    round_line({values + 32 * r, values + 32 * r + 16, 32 * tile_rows, scales + r,
                scales + tile_rows + r, 2 * tile_rows},
               x, row + r, depth, w);
  }
}

struct Panel {
  std::uint32_t* codes;  ///< `tile_columns` words for each four steps in depth.
  float* scales;         ///< `tile_columns` for each group, and likewise the biases.
  float* biases;
};

template <int Bits, class S>
void unpack(const Panel& panel, const Lines& w, Index line, Index count, Index k, Index depth) {
  const auto* codes = static_cast<const std::uint32_t*>(w.data) + k * Bits / 32;
  const Index words = depth * Bits / 32;
  for (Index first = 0; first < tile_columns; first += width) {
    Index lines[width];  // Past the last line, it is repeated.
    for (int i = 0; i < width; ++i) lines[i] = line + min(first + i, count - 1);

    for_each_vector<float>(words, [&](Index word, auto step) TREADLE_INLINED {
      Vu square[width];
      unroll<width>([&](auto i) TREADLE_INLINED {
        const std::uint32_t* from = codes + lines[i] * w.stride + word;
        __builtin_prefetch(from + words, 0, 2);
        square[i] = step.load(from);
      });
      transpose(square);
      std::uint32_t* to = panel.codes + word * (8 / Bits) * tile_columns + first;
      unroll<width>([&](auto i) TREADLE_INLINED {
        if constexpr (Bits == 4) {
          store(to + (i / 4 * 8 + i % 4) * tile_columns, square[i] & low_nibbles);
          store(to + (i / 4 * 8 + i % 4 + 4) * tile_columns, (square[i] >> 4) & low_nibbles);
        } else {
          store(to + i * tile_columns, square[i]);
        }
      });
    });

    const auto spread = [&](float* to, const void* values) {
      const S* from = static_cast<const S*>(values) + k / w.group_size;
      const Index groups = depth / w.group_size;
      for (Index group = 0; group < groups; group += width) {
        const Index left = min<Index>(width, groups - group);
        Vf square[width];
        unroll<width>([&](auto i) TREADLE_INLINED {
          square[i] = load(from + lines[i] * w.scale_stride + group, left);
        });
        transpose(square);
        unroll<width>([&](auto i) TREADLE_INLINED {
          store(to + (group + i) * tile_columns + first, square[i]);
        });
      }
    };
    spread(panel.scales, w.scales);
    spread(panel.biases, w.biases);
  }
}

template <int Bits, int Rows>
__attribute__((noinline)) void multiply_tile(float* out, Index stride, const char* values,
                                             const float* x_scales, const Panel& panel,
                                             Index groups, int group_size) {
  const std::uint32_t* codes = panel.codes;
  const float* scales = panel.scales;
  const float* biases = panel.biases;
  for (; groups > 0;
       --groups, x_scales += 2 * tile_rows, scales += tile_columns, biases += tile_columns) {
    Vi sums[Rows][tile_vectors] = {};
    int left = group_size;
    do {
      unroll<8>([&](auto word) TREADLE_INLINED {
        Vu line[tile_vectors];
        unroll<tile_vectors>([&](auto v) TREADLE_INLINED {
          line[v] = load(codes + word * tile_columns + v * width);
        });
        unroll<Rows>([&](auto r) TREADLE_INLINED {
          const Vu x = splat(load_bits<std::uint32_t>(values + 32 * r + 4 * word));
          unroll<tile_vectors>(
              [&](auto v) TREADLE_INLINED { sums[r][v] = dot<Bits>(sums[r][v], line[v], x); });
        });
      });
      codes += 8 * tile_columns;
      values += 32 * tile_rows;
    } while ((left -= 32) > 0);

    unroll<Rows>([&](auto r) TREADLE_INLINED {
      const Vf x_scale = splat(x_scales[r]);
      const Vf x_sum = splat(x_scales[tile_rows + r]);
      unroll<tile_vectors>([&](auto v) TREADLE_INLINED {
        float* to = out + r * stride + v * width;
        const Vf shifted = fma(load(biases + v * width), x_sum, load(to));
        store(to, fma(convert<Vf>(sums[r][v]), load(scales + v * width) * x_scale, shifted));
      });
    });
  }
}

void multiply(float* out, Index stride, const void* tiles, const Lines& w, const Block& block,
              float* scratch) {
  constexpr Index group_room = depth_block / 32 * tile_columns;
  const Panel panel{reinterpret_cast<std::uint32_t*>(scratch + 2 * group_room), scratch,
                    scratch + group_room};
  const Index tile_stride = tile_bytes(block.depth, w.group_size);
  for (Index row = 0; row < block.rows; ++row) {
    __builtin_memset(out + row * stride, 0, padded(block.columns, tile_columns) * sizeof(float));
  }
  visit_format(w, [&]<class Bits, class S>(Bits, S) {
    for (Index j = 0; j < block.columns; j += tile_columns) {
      for (Index k = 0; k < block.depth; k += depth_block) {
        const Index depth = min(depth_block, block.depth - k);
        unpack<Bits::value, S>(panel, w, block.column + j, block.columns - j, k, depth);
        const char* tile = static_cast<const char*>(tiles);
        for (Index row = 0; row < block.rows; row += tile_rows, tile += tile_stride) {
          const auto* x_scales = reinterpret_cast<const float*>(tile + tile_rows * block.depth);
          with_constant<tile_rows>(
              min<Index>(tile_rows, block.rows - row), [&]<class Rows>(Rows) TREADLE_INLINED {
                multiply_tile<Bits::value, Rows::value>(out + row * stride + j, stride,
                                                        tile + tile_rows * k,
                                                        x_scales + k / w.group_size * 2 * tile_rows,
                                                        panel, depth / w.group_size, w.group_size);
              });
        }
      }
    }
  });
}

}  // namespace packed
}  // namespace

const IntegerMatmulKernels integer_matmul = {
    {1, streamed::tile_bytes, streamed::pack, streamed::multiply},
    {packed::tile_rows, packed::tile_bytes, packed::pack, packed::multiply}};

}  // namespace treadle::kernels::TREADLE_ISA
