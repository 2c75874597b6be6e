#pragma once

// What the elementary functions are built from, for vectors of floats and of doubles alike.

#include <concepts>

#include "kernels/isa/simd.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <class V>
concept FloatVector = std::same_as<V, Vf> || std::same_as<V, Vd>;

template <class V>
constexpr bool is_single = sizeof(ElementOf<V>) == sizeof(float);
template <class V>
constexpr int fraction_bits = is_single<V> ? 23 : 52;
template <class V>
constexpr int exponent_bias = is_single<V> ? 127 : 1023;
/// The bits of each lane.
template <class V>
using WordsOf = Vec<std::conditional_t<is_single<V>, std::uint32_t, std::uint64_t>>;

/// Whether `fma` rounds once.
#if defined(__AVX2__) || defined(__aarch64__)
constexpr bool has_fma = true;
#else
constexpr bool has_fma = false;
#endif

template <FloatVector V>
TREADLE_INLINE V constant(double value) {
  return splat(static_cast<ElementOf<V>>(value));
}
/// One value for floats, and another for doubles.
template <FloatVector V>
TREADLE_INLINE V constant(float single, double wide) {
  return constant<V>(is_single<V> ? single : wide);
}
template <FloatVector V>
TREADLE_INLINE V not_a_number() {
  return constant<V>(__builtin_nan(""));
}

template <class Mask>
  requires(sizeof(ElementOf<Mask>) == 8)
TREADLE_INLINE bool any(Mask mask) {
  return any(as<Vi>(mask));
}

/// `v`, but for the lanes of `mask`, which become `f(lane)`. They should be rare.
template <class V, class Mask, class F>
TREADLE_INLINE V replace_lanes(V v, Mask mask, F f) {
  if (!any(mask)) [[likely]]
    return v;
  return generate<V>([&](int i) TREADLE_INLINED { return mask[i] != 0 ? f(i) : v[i]; });
}

// Signs.

template <FloatVector V>
TREADLE_INLINE WordsOf<V> sign_bit(V x) {
  return as<WordsOf<V>>(x) & ~(~WordsOf<V>{} >> 1);
}
/// Also true for -0.
template <FloatVector V>
TREADLE_INLINE auto has_minus_sign(V x) {
  return as<decltype(x < 0)>(x) < 0;
}
template <FloatVector V>
TREADLE_INLINE V abs(V x) {
  return as<V>(as<WordsOf<V>>(x) & (~WordsOf<V>{} >> 1));
}
/// `size` must have no sign of its own.
template <FloatVector V>
TREADLE_INLINE V with_sign_of(V size, V x) {
  return as<V>(as<WordsOf<V>>(size) | sign_bit(x));
}

// Rounding.

// Adding this rounds a float of size below 2^22 to an integer, which then fills the low bits.
constexpr float round_shift = 0x1.8p23F;
// The same for a double below 2^51.
constexpr double wide_round_shift = 0x1.8p52;

/// In the order of x86's codes.
enum class RoundingMode : std::uint8_t { to_even, down, up };

template <RoundingMode mode, FloatVector V>
TREADLE_INLINE V to_whole(V x) {
#if defined(__AVX2__)
  constexpr int code = static_cast<int>(mode) | _MM_FROUND_NO_EXC;
#endif
#if defined(__AVX512F__)
  if constexpr (is_single<V>) {
    return _mm512_roundscale_ps(x, code);
  } else {
    return _mm512_roundscale_pd(x, code);
  }
#elif defined(__AVX2__)
  if constexpr (is_single<V>) {
    return _mm256_round_ps(x, code);
  } else {
    return _mm256_round_pd(x, code);
  }
#elif defined(__aarch64__)
  if constexpr (is_single<V>) {
    return mode == RoundingMode::to_even
               ? vrndnq_f32(x)
               : (mode == RoundingMode::down ? vrndmq_f32(x) : vrndpq_f32(x));
  } else {
    return mode == RoundingMode::to_even
               ? vrndnq_f64(x)
               : (mode == RoundingMode::down ? vrndmq_f64(x) : vrndpq_f64(x));
  }
#else
  const V all_whole = constant<V>(0x1p23F, 0x1p52);
  V whole = with_sign_of(abs(x) < all_whole ? abs(x) + all_whole - all_whole : abs(x), x);
  if constexpr (mode == RoundingMode::down) whole = whole > x ? whole - 1 : whole;
  if constexpr (mode == RoundingMode::up) whole = whole < x ? whole + 1 : whole;
  return with_sign_of(whole, x);
#endif
}

template <FloatVector V>
TREADLE_INLINE V round(V x) {
  return to_whole<RoundingMode::to_even>(x);
}
template <FloatVector V>
TREADLE_INLINE V floor(V x) {
  return to_whole<RoundingMode::down>(x);
}
template <FloatVector V>
TREADLE_INLINE V ceil(V x) {
  return to_whole<RoundingMode::up>(x);
}

/// Two to the `n + offset`, which is whole and the exponent of a normal number.
template <FloatVector V>
TREADLE_INLINE V two_to_the(V n, int offset = 0) {
  const V shift =
      constant<V>(round_shift, wide_round_shift) + constant<V>(exponent_bias<V> + offset);
  return as<V>(as<WordsOf<V>>(n + shift) << fraction_bits<V>);
}

// Between floats and doubles.

/// The first (`Half` 0) or second half of a vector of floats or int32.
template <int Half, class V>
TREADLE_INLINE Vd to_doubles(V x) {
  const auto part = shuffle<lanes<double>>(x, x, [](int i) { return i + Half * lanes<double>; });
  // GCC 12 would convert 16 bytes at a time.
#if defined(__AVX512F__)
  if constexpr (std::same_as<V, Vf>) {
    return _mm512_cvtps_pd(part);
  } else {
    return _mm512_cvtepi32_pd(as<__m256i>(part));
  }
#elif defined(__AVX2__)
  if constexpr (std::same_as<V, Vf>) {
    return _mm256_cvtps_pd(part);
  } else {
    return _mm256_cvtepi32_pd(as<__m128i>(part));
  }
#else
  return convert<Vd>(part);
#endif
}
TREADLE_INLINE void to_doubles(Vf x, Vd (&halves)[2]) {
  halves[0] = to_doubles<0>(x);
  halves[1] = to_doubles<1>(x);
}

TREADLE_INLINE Vf to_floats(Vd first, Vd second) {
  using Half = Vec<float, lanes<double>>;
  return shuffle<lanes<float>>(convert<Half>(first), convert<Half>(second),
                               [](int i) { return i; });
}

/// `f(x...)`, computed in double.
template <class F, class... Floats>
TREADLE_INLINE Vf in_double(F f, Floats... x) {
  return to_floats(f(to_doubles<0>(x)...), f(to_doubles<1>(x)...));
}

// Arithmetic.

TREADLE_INLINE Vd sqrt(Vd x) {
#if defined(__AVX512F__)
  return _mm512_sqrt_pd(x);
#elif defined(__AVX2__)
  return _mm256_sqrt_pd(x);
#elif defined(__aarch64__)
  return vsqrtq_f64(x);
#else
  return _mm_sqrt_pd(x);
#endif
}

/// `c0 + x * (c1 + x * ...)`.
template <FloatVector V, class... Higher>
TREADLE_INLINE V polynomial(V x, ElementOf<V> c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(c0);
  } else {
    return fma(polynomial(x, higher...), x, splat(c0));
  }
}

/// The same by pairs of terms, in half as many dependent steps. It rounds once more.
template <FloatVector V, class... Higher>
TREADLE_INLINE V long_polynomial(V x, ElementOf<V> c0, ElementOf<V> c1, Higher... higher) {
  if constexpr (sizeof...(higher) < 2) {
    return polynomial(x, c0, c1, higher...);
  } else {
    return fma(long_polynomial(x, higher...), x * x, polynomial(x, c0, c1));
  }
}

/// A number in twice the precision: `low` is a small correction.
struct DoubleDouble {
  Vd high;
  Vd low;
};

/// `a` must be zero or no smaller than `b`.
TREADLE_INLINE DoubleDouble exact_sum(Vd a, Vd b) {
  const Vd sum = a + b;
  return {sum, a - sum + b};
}

TREADLE_INLINE DoubleDouble exact_product(Vd a, Vd b) {
  const Vd product = a * b;
  if constexpr (has_fma) return {product, fma(a, b, -product)};
  // Dekker's method: the products of parts of 26 bits are exact.
  const auto top = [](Vd x) { return as<Vd>((as<WordsOf<Vd>>(x) + (1U << 26)) >> 27 << 27); };
  const Vd a_rest = a - top(a);
  const Vd b_rest = b - top(b);
  return {product, top(a) * top(b) - product + top(a) * b_rest + a_rest * top(b) + a_rest * b_rest};
}

/// `c - a * b`. It is exact if the two nearly cancel and the result can be.
template <FloatVector V>
TREADLE_INLINE V subtract_product(V c, V a, V b) {
  if constexpr (has_fma) {
    return fma(-a, b, c);
  } else if constexpr (is_single<V>) {
    return in_double([](Vd x, Vd y, Vd z) TREADLE_INLINED { return x - y * z; }, c, a, b);
  } else {
    const DoubleDouble product = exact_product(a, b);
    return c - product.high - product.low;
  }
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
