#pragma once

// Reading `Lines`, whatever they are stored as.

#include "kernels/isa/codes.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

/// Calls `f(out, words, scales, biases)` for each `Run` codes of a line, from their first group on.
template <int Bits, int Run, class T, class F>
TREADLE_INLINE void for_each_run(T* out, const Lines lines, Index line, Index start, Index count,
                                 F f) {
  const auto* words = static_cast<const std::uint32_t*>(lines.data) + line * lines.stride;
  const int group_shift = __builtin_ctz(lines.group_size);
  const Index end = start + count;
  for (Index k = start; k < end;) {
    const Index first = k >> group_shift;
    const Index groups = min<Index>(lanes<float>, ((end - 1) >> group_shift) + 1 - first);
    const Index at = line * lines.scale_stride + first;
    T scales[lanes<float>];
    T biases[lanes<float>];
    const auto read = [&](T* to, const void* from) TREADLE_INLINED {
      if (lines.dtype == Dtype::float64) {
        for (Index i = 0; i < groups; ++i)
          to[i] = static_cast<T>(static_cast<const double*>(from)[at + i]);
      } else {
        store_bits(to, convert<Vec<T, lanes<float>>>(load_scales(lines, from, at, groups)));
      }
    };
    read(scales, lines.scales);
    read(biases, lines.biases != nullptr ? lines.biases : lines.scales);
    for (const Index stop = min(end, (first + groups) << group_shift); k < stop; k += Run) {
      const Index group = (k >> group_shift) - first;
      const std::uint32_t* run = words + (k >> __builtin_ctz(Run)) * (Run * Bits / 32);
      __builtin_prefetch(run + 4 * lines.stride);
      f(out + (k - start), run, scales + group, biases + group);
    }
  }
}

template <int Bits, class T>
__attribute__((noinline)) void read_affine(T* out, const Lines& lines, Index line, Index start,
                                           Index count) {
  const int second_half = lines.group_size == 16 ? 1 : 0;
  for_each_run<Bits, 32>(
      out, lines, line, start, count,
      [=](T* to, const std::uint32_t* words, const T* scales, const T* biases) TREADLE_INLINED {
        unpack_codes<Bits, 32>(words, [&](int i, Vi codes) TREADLE_INLINED {
          const T scale = scales[i / 16 * second_half];
          const T bias = biases[i / 16 * second_half];
          if constexpr (std::is_same_v<T, float>) {
            store(to + i, fma(convert<Vf>(codes), splat(scale), splat(bias)));
          } else {
            store_bits(to + i, convert<Vec<T, lanes<float>>>(codes) * scale + bias);
          }
        });
      });
}

template <class Element, class T>
__attribute__((noinline)) void read_minifloats(T* out, const Lines& lines, Index line, Index start,
                                               Index count) {
  for_each_run<Element::bits, 16>(
      out, lines, line, start, count,
      [](T* to, const std::uint32_t* words, const T* scales, const T*) TREADLE_INLINED {
        const T scale = *scales;
        unpack_minifloats<Element>(words, [&](int i, Vf values) TREADLE_INLINED {
          store_bits(to + i, convert<Vec<T, lanes<float>>>(values) * scale);
        });
      });
}

/// For lines that are not quantized.
template <class T>
void read_dense(T* out, const Lines& lines, Index line, Index start, Index count) {
  visit_storage<T>(lines.dtype, [&]<class S>(S) TREADLE_INLINED {
    copy_values(out, static_cast<const S*>(lines.data) + line * lines.stride + start, count);
  });
}

template <class T>
void read_line(T* out, const Lines& lines, Index line, Index start, Index count) {
  if (lines.bits == 0) return read_dense(out, lines, line, start, count);
  if (lines.coding != Coding::affine) {
    return (lines.bits == 4 ? read_minifloats<E2M1, T> : read_minifloats<E4M3, T>)(out, lines, line,
                                                                                   start, count);
  }
  with_constant<8>(lines.bits, [&]<class Bits>(Bits) TREADLE_INLINED {
    if constexpr (Bits::value != 7) read_affine<Bits::value>(out, lines, line, start, count);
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
template <bool IsDense = false, class T>
TREADLE_INLINE Rows<T> view_lines(T* buffer, const Lines& lines, Index line, Index height,
                                  Index start, Index count) {
  if (is_stored_as<T>(lines)) {
    return {static_cast<const T*>(lines.data) + line * lines.stride + start, lines.stride};
  }
  const Index stride = padded(count, lanes<T>);
  if (IsDense && lines.stride == count && stride == count) {
    read_dense(buffer, lines, line, start, height * count);
    return {buffer, stride};
  }
  for (Index i = 0; i < height; ++i) {
    if constexpr (IsDense) {
      read_dense(buffer + i * stride, lines, line + i, start, count);
    } else {
      read_line(buffer + i * stride, lines, line + i, start, count);
    }
  }
  return {buffer, stride};
}

/// Asks for part of `height` dense lines. The processor's own guesses come too late for short runs.
TREADLE_INLINE void prefetch_lines(const Lines& lines, Index line, Index height, Index start,
                                   Index count) {
  if (lines.bits != 0) return;
  const Index size = lines.dtype == Dtype::float64 ? 8 : lines.dtype == Dtype::float32 ? 4 : 2;
  const char* from = static_cast<const char*>(lines.data) + (line * lines.stride + start) * size;
  for (; height > 0; --height, from += lines.stride * size) {
    for (Index i = 0; i < count * size; i += 64) __builtin_prefetch(from + i, 0, 2);
  }
}

/// Zeroes `row` from `count` up to a whole vector, so that a tile meets no slow or signalling
/// value.
template <class T>
TREADLE_INLINE void zero_padding(T* row, Index count) {
  for (Index i = count; i % lanes<T> != 0; ++i) row[i] = 0;
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
