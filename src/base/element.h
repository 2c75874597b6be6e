#pragma once

// The C++ type behind each dtype, and the one definition of how an element converts. Everything
// here has internal linkage, since kernels compile it for each instruction set.

#include <cstdint>
#include <type_traits>

#include "treadle/dtype.h"
#include "treadle/scalar.h"

namespace treadle {

struct Complex64 {
  float re;
  float im;
};

/// A bool element. Any byte is valid, since `view` can make any.
struct Bool8 {
  std::uint8_t byte;
};

/// The dtype that `dtype` is computed in: narrow ones widen to 32 bits.
static constexpr Dtype lane_dtype(Dtype dtype) {
  if (dtype == Dtype::float16 || dtype == Dtype::bfloat16) return Dtype::float32;
  const bool narrow = dtype <= Dtype::uint16 || dtype == Dtype::int8 || dtype == Dtype::int16;
  return narrow ? Dtype::int32 : dtype;
}

/// Returns `f(T{})` for the type `T` that `dtype` is computed in.
template <class F>
static auto visit_lane(Dtype dtype, F f) {
  switch (lane_dtype(dtype)) {
    case Dtype::uint32: return f(std::uint32_t{});
    case Dtype::uint64: return f(std::uint64_t{});
    case Dtype::int32: return f(std::int32_t{});
    case Dtype::int64: return f(std::int64_t{});
    case Dtype::float64: return f(double{});
    case Dtype::complex64: return f(Complex64{});
    default: return f(float{});
  }
}

/// Returns `f(T{})` for the type `T` that `dtype` is stored as.
template <class F>
static auto visit_element(Dtype dtype, F f) {
  switch (dtype) {
    case Dtype::bool_: return f(Bool8{});
    case Dtype::uint8: return f(std::uint8_t{});
    case Dtype::uint16: return f(std::uint16_t{});
    case Dtype::int8: return f(std::int8_t{});
    case Dtype::int16: return f(std::int16_t{});
    case Dtype::float16: return f(Float16{});
    case Dtype::bfloat16: return f(BFloat16{});
    default: return visit_lane(dtype, f);
  }
}

template <class T>
inline constexpr bool is_half_type = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// Converts one element as `astype` documents. It is defined for every input.
template <class To, class From>
static constexpr To element_cast(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<From, Bool8>) {
    return element_cast<To>(x.byte != 0 ? 1 : 0);
  } else if constexpr (is_half_type<From>) {
    return element_cast<To>(static_cast<float>(x));
  } else if constexpr (std::is_same_v<From, Complex64>) {
    if constexpr (std::is_same_v<To, Bool8>) {
      return {x.re != 0 || x.im != 0};
    } else {
      return element_cast<To>(x.re);
    }
  } else if constexpr (std::is_same_v<To, Bool8>) {
    return {x != 0};
  } else if constexpr (std::is_same_v<To, Complex64>) {
    return {static_cast<float>(x), 0};
  } else if constexpr (is_half_type<To>) {
    return To(static_cast<float>(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Wide = std::conditional_t<(sizeof(To) < 4), std::int32_t, To>;
    using Unsigned = std::make_unsigned_t<Wide>;
    constexpr auto high = static_cast<Wide>(~Unsigned{0} >> (std::is_signed_v<Wide> ? 1 : 0));
    constexpr Wide low = ~high;
    const bool above = x >= static_cast<From>(high);
    const bool below = x <= static_cast<From>(low);
    const auto inside = static_cast<Wide>(above || below || x != x ? 0 : x);  // NOLINT(misc-*)
    return static_cast<To>(above ? high : below ? low : inside);
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
  }
}

}  // namespace treadle
