#pragma once

// A thin layer over the compiler's vector extensions, for the instruction set being compiled.
//
// Code in this folder must have internal linkage, and may call no inline function of another header
// that could be emitted out of line: the linker would share one copy among all instruction sets.

#include <cstdint>
#include <type_traits>
#include <utility>

#include "base/element.h"
#include "kernels/kernels.h"

#if defined(__x86_64__)
// GCC 12 takes the deliberately undefined vectors in these headers for mistakes.
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#define TREADLE_INLINE inline __attribute__((always_inline))
#define TREADLE_INLINED __attribute__((always_inline))
// Says that a loop's steps are independent, even if its output equals an input.
#if defined(__clang__)
#define TREADLE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define TREADLE_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace treadle::kernels {
TREADLE_DECLARE_KERNELS(TREADLE_ISA)
}

namespace treadle::kernels::TREADLE_ISA {
namespace {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
constexpr int vector_registers = 32;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
constexpr int vector_registers = 16;
#elif defined(__x86_64__)
constexpr int vector_bytes = 16;
constexpr int vector_registers = 16;
#else
constexpr int vector_bytes = 16;
constexpr int vector_registers = 32;
#endif

template <class T>
constexpr int lanes = vector_bytes / sizeof(T);

template <class T, int Count>
struct VectorType {
  typedef T type __attribute__((vector_size(Count * sizeof(T))));  // NOLINT(modernize-use-using)
};
template <class T, int Count = lanes<T>>
using Vec = typename VectorType<T, Count>::type;

using Vf = Vec<float>;
using Vd = Vec<double>;
using Vi = Vec<std::int32_t>;
using Vu = Vec<std::uint32_t>;
/// As many 16-bit values as a vector has floats.
using Vh = Vec<std::uint16_t, lanes<float>>;

template <class V>
using ElementOf = std::remove_cvref_t<decltype(V{}[0])>;
template <class V>
constexpr int lanes_of = sizeof(V) / sizeof(ElementOf<V>);
template <class T>
constexpr T infinity = __builtin_inff();

template <class To, class From>
TREADLE_INLINE To as(From bits) {
  return __builtin_bit_cast(To, bits);
}
template <class To, class From>
TREADLE_INLINE To convert(From values) {
  return __builtin_convertvector(values, To);
}

/// For numbers and vectors. If either is NaN, the result is `b`.
template <class T>
TREADLE_INLINE constexpr T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
TREADLE_INLINE constexpr T max(T a, T b) {
  return a > b ? a : b;
}
TREADLE_INLINE constexpr Index padded(Index count, Index step) {
  return (count + step - 1) / step * step;
}

/// Calls `f(i)` for each `i` below `Count`, with `i` a constant, so that arrays stay in registers.
template <int Count, class F>
TREADLE_INLINE void unroll(F f) {
  [&]<int... I>(std::integer_sequence<int, I...>) TREADLE_INLINED {
    (f(std::integral_constant<int, I>{}), ...);
  }(std::make_integer_sequence<int, Count>{});
}

/// Calls `f(count)` with `count`, from 1 to `Most`, as a constant.
template <int Most, class F>
TREADLE_INLINE void with_constant(Index count, F f) {
  unroll<Most>([&](auto i) TREADLE_INLINED {
    if (count == i + 1) f(std::integral_constant<int, decltype(i)::value + 1>{});
  });
}

/// The vector whose lane `i` is `f(i)`.
template <class V, class F>
TREADLE_INLINE V generate(F f) {
  return [&]<int... I>(std::integer_sequence<int, I...>) TREADLE_INLINED {
    return V{static_cast<ElementOf<V>>(f(I))...};
  }(std::make_integer_sequence<int, lanes_of<V>>{});
}
template <class V>
TREADLE_INLINE V iota() {
  return generate<V>([](int i) { return i; });
}
template <class T>
TREADLE_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

/// Keeps the compiler from loading `v` again for each use.
template <class V>
TREADLE_INLINE V in_register(V v) {
#if defined(__x86_64__)
  asm("" : "+v"(v));
#endif
  return v;
}

/// Lane `i` is lane `pick(i)` of `a` followed by `b`. `pick` is a lambda with no captures.
template <int Count = 0, class V, class Pick>
TREADLE_INLINE auto shuffle(V a, V b, Pick /*pick*/) {
  return [&]<int... I>(std::integer_sequence<int, I...>) TREADLE_INLINED {
    return __builtin_shufflevector(a, b, Pick{}(I)...);
  }(std::make_integer_sequence<int, (Count > 0 ? Count : lanes_of<V>)>{});
}
template <class V>
TREADLE_INLINE V evens(V a, V b) {
  return shuffle(a, b, [](int i) { return 2 * i; });
}
template <class V>
TREADLE_INLINE V odds(V a, V b) {
  return shuffle(a, b, [](int i) { return 2 * i + 1; });
}
/// Alternates the lanes of the first (`Half` 0) or second halves of `a` and `b`.
template <int Half, class V>
TREADLE_INLINE V interleave(V a, V b) {
  return shuffle(a, b, [](int i) { return (i + Half * lanes_of<V>) / 2 + i % 2 * lanes_of<V>; });
}

/// Lane `i` is `v[indices[i]]`.
TREADLE_INLINE Vf permute(Vf v, Vi indices) {
#if defined(__AVX512F__)
  return _mm512_permutexvar_ps(as<__m512i>(indices), v);
#elif defined(__AVX2__)
  return _mm256_permutevar8x32_ps(v, as<__m256i>(indices));
#elif defined(__aarch64__)
  return as<Vf>(vqtbl1q_u8(as<uint8x16_t>(v), as<uint8x16_t>(indices * 0x04040404 + 0x03020100)));
#else
  return generate<Vf>([&](int i) { return v[indices[i]]; });
#endif
}

/// Transposes a square of vectors in place. Each shuffle either stays within 16-byte blocks or
/// moves whole ones, and so is one instruction.
template <class V, int Count>
TREADLE_INLINE void transpose(V (&rows)[Count]) {
  static_assert(Count == lanes_of<V>);
  static constexpr int block = 16 / sizeof(ElementOf<V>);
  V mixed[Count];
  const auto take_mixed = [&]() TREADLE_INLINED {
    unroll<Count>([&](auto i) TREADLE_INLINED { rows[i] = mixed[i]; });
  };
  unroll<__builtin_ctz(block)>([&](auto) TREADLE_INLINED {
    unroll<Count>([&]<class Row>(Row row) TREADLE_INLINED {
      constexpr int from = Row::value / block * block + Row::value % block / 2;
      mixed[row] = shuffle(rows[from], rows[from + block / 2], [](int i) {
        return i / block * block + (i % block + Row::value % 2 * block) / 2 + i % 2 * Count;
      });
    });
    take_mixed();
  });
  unroll<__builtin_ctz(Count / block)>([&](auto) TREADLE_INLINED {
    unroll<Count>([&]<class Row>(Row row) TREADLE_INLINED {
      constexpr int from = Row::value % (Count / 2) / block * 2 * block + Row::value % block;
      mixed[row] = shuffle(rows[from], rows[from + block], [](int i) {
        return (i / block * 2 + Row::value / (Count / 2)) * block + i % block;
      });
    });
    take_mixed();
  });
}

/// `a * b + c`, rounded once where the instruction set can.
TREADLE_INLINE Vf fma(Vf a, Vf b, Vf c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}
TREADLE_INLINE Vd fma(Vd a, Vd b, Vd c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

TREADLE_INLINE Vf sqrt(Vf x) {
#if defined(__AVX512F__)
  return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#elif defined(__aarch64__)
  return vsqrtq_f32(x);
#else
  return _mm_sqrt_ps(x);
#endif
}

/// A bit for each lane in which a comparison holds.
TREADLE_INLINE unsigned lane_bits(Vi mask) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(as<__m512i>(mask));
#elif defined(__AVX2__)
  return _mm256_movemask_ps(as<Vf>(mask));
#elif defined(__aarch64__)
  return vaddvq_u32(as<Vu>(mask) & Vu{1, 2, 4, 8});
#else
  return _mm_movemask_ps(as<Vf>(mask));
#endif
}

TREADLE_INLINE bool any(Vi mask) { return lane_bits(mask) != 0; }

/// Combines the lanes of `v` by `f`, as a tree.
template <class V, class F>
TREADLE_INLINE auto fold_lanes(V v, F f) {
  unroll<__builtin_ctz(lanes_of<V>)>([&]<class Step>(Step) TREADLE_INLINED {
    v = f(v, shuffle(v, v, [](int i) { return i ^ (1 << Step::value); }));
  });
  return v[0];
}
template <class V>
TREADLE_INLINE auto sum_lanes(V v) {
  return fold_lanes(v, [](V a, V b) TREADLE_INLINED { return a + b; });
}

/// One level of `sum_each`. The first levels stay within 16-byte blocks, where shuffles are cheap,
/// and the others move whole blocks.
template <int Level, int Odd, class V>
TREADLE_INLINE V neighbours(V a, V b) {
  return shuffle(a, b, [](int i) {
    constexpr int block = 16 / sizeof(ElementOf<V>);
    if constexpr (1 << Level >= block) return (i / block * 2 + Odd) * block + i % block;
    return i / block * block + 2 * i % block + Odd + (i % block < block / 2 ? 0 : lanes_of<V>);
  });
}

/// `out[i] = sum_lanes(v[i])`, bit for bit but in fewer steps. `Count` is a power of two.
template <int Count, class V>
TREADLE_INLINE void sum_each(const V* v, ElementOf<V>* out) {
  constexpr int width = lanes_of<V>;
  if constexpr (Count > width) {
    unroll<Count / width>([&](auto i)
                              TREADLE_INLINED { sum_each<width>(v + i * width, out + i * width); });
  } else {
    V level[Count];
    unroll<Count>([&](auto i) TREADLE_INLINED { level[i] = v[i]; });
    unroll<__builtin_ctz(width)>([&]<class Step>(Step) TREADLE_INLINED {
      constexpr int pairs = Count >> (Step::value + 1);
      unroll<max(pairs, 1)>([&](auto i) TREADLE_INLINED {
        const V a = level[2 * i];
        const V b = level[pairs > 0 ? 2 * i + 1 : 0];
        level[i] = neighbours<Step::value, 0>(a, b) + neighbours<Step::value, 1>(a, b);
      });
    });
    __builtin_memcpy(out, &level[0], Count * sizeof *out);
  }
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
