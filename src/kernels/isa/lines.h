#pragma once

// Reading `Lines`, whatever they are stored as.

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

/// Calls `f(i, codes)` for each vector among the 32 codes that fill `Bits` words.
template <int Bits, class F>
TREADLE_INLINE void unpack_codes(const std::uint32_t* words, F f) {
  unroll<32 / lanes<float>>([&]<class Part>(Part) TREADLE_INLINED {
    constexpr int first = Part::value * lanes<float>;
    const Vu shift = generate<Vu>([](int i) { return (first + i) * Bits % 32; });
    const auto word = [](int i) { return (first + i) * Bits / 32; };
    const auto next_word = [](int i) { return min((first + i) * Bits / 32 + 1, Bits - 1); };
    const auto pick = [&](auto index) TREADLE_INLINED {
      if constexpr (lanes<float> >= Bits) {
        const Vu all = Bits == lanes<float> ? load(words) : load(words, Index{Bits});
        return shuffle(all, all, index);
      } else {
        return generate<Vu>([&](int i) { return words[index(i)]; });
      }
    };
    Vu codes = pick(word) >> shift;
    if constexpr (32 % Bits != 0) codes |= pick(next_word) << 1 << (31 - shift);
    f(first, as<Vi>(codes & ((1U << Bits) - 1)));
  });
}

template <int Bits, class S>
void dequantize_line(Computed<S>* out, const Lines& lines, Index line, Index start, Index count) {
  using T = Computed<S>;
  const auto* words = static_cast<const std::uint32_t*>(lines.data) + line * lines.stride;
  const S* scales = static_cast<const S*>(lines.scales) + line * lines.scale_stride;
  const S* biases = static_cast<const S*>(lines.biases) + line * lines.scale_stride;
  const int group_shift = __builtin_ctz(lines.group_size);
  for (Index k = start; k < start + count; k += 32, out += 32) {
    const T scale = scales[k >> group_shift];
    const T bias = biases[k >> group_shift];
    unpack_codes<Bits>(words + k / 32 * Bits, [&](int i, Vi codes) TREADLE_INLINED {
      if constexpr (std::is_same_v<T, float>) {
        store(out + i, fma(convert<Vf>(codes), splat(scale), splat(bias)));
      } else {
        for (int j = 0; j < lanes<float>; ++j) out[i + j] = codes[j] * scale + bias;
      }
    });
  }
}

template <class T>
void read_line(T* out, const Lines& lines, Index line, Index start, Index count) {
  visit_storage<T>(lines.dtype, [&]<class S>(S) TREADLE_INLINED {
    if (lines.bits == 0) {
      return copy_values(out, static_cast<const S*>(lines.data) + line * lines.stride + start,
                         count);
    }
    with_constant<8>(lines.bits, [&]<class Bits>(Bits) TREADLE_INLINED {
      if constexpr (Bits::value != 7)
        dequantize_line<Bits::value, S>(out, lines, line, start, count);
    });
  });
}

/// Values of type `T` in rows.
template <class T>
struct Rows {
  const T* data;
  Index stride;
};

template <class T>
TREADLE_INLINE bool is_stored_as(const Lines& lines) {
  return lines.bits == 0 && lines.dtype == (sizeof(T) == 4 ? Dtype::float32 : Dtype::float64);
}

/// Part of `height` lines: in place if they are stored as `T`, else converted into `buffer`, with
/// rows padded to whole vectors.
template <class T>
TREADLE_INLINE Rows<T> view_lines(T* buffer, const Lines& lines, Index line, Index height,
                                  Index start, Index count) {
  if (is_stored_as<T>(lines)) {
    return {static_cast<const T*>(lines.data) + line * lines.stride + start, lines.stride};
  }
  const Index stride = padded(count, lanes<T>);
  for (Index i = 0; i < height; ++i) read_line(buffer + i * stride, lines, line + i, start, count);
  return {buffer, stride};
}

/// Zeroes `row` from `count` up to a whole vector, so that a tile meets no slow or signalling
/// value.
template <class T>
TREADLE_INLINE void zero_padding(T* row, Index count) {
  for (Index i = count; i % lanes<T> != 0; ++i) row[i] = 0;
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
