#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "treadle/dtype.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

// 16-bit storage types. They convert to float for arithmetic, and round to nearest even.

/// The top half of a float.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  explicit constexpr BFloat16(float value) : bits(encode(std::bit_cast<std::uint32_t>(value))) {}
  constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

 private:
  static constexpr std::uint16_t encode(std::uint32_t word) {
    const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
    const std::uint32_t rounded = is_nan ? word | 0x400000U : word + 0x7fffU + ((word >> 16) & 1U);
    return static_cast<std::uint16_t>(rounded >> 16);
  }
};

/// IEEE 754 binary16.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  explicit constexpr Float16(float value) : bits(encode(std::bit_cast<std::uint32_t>(value))) {}
  constexpr operator float() const {
    const std::uint32_t body = (bits & 0x7fffU) << 13;
    const float magnitude = body >= 0x0f800000U ? std::bit_cast<float>(body | 0x7f800000U)
                                                : std::bit_cast<float>(body) * 0x1p112F;
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }

 private:
  static constexpr std::uint16_t encode(std::uint32_t word) {
    const std::uint32_t size = word & 0x7fffffffU;
    std::uint32_t body = 0;
    if (size >= 0x47800000U) {
      body = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (size < 0x38800000U) {  // Subnormal: next to 0.5, a float's last bit is worth 2^-24.
      body = std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3f000000U;
    } else {
      body = (size - 0x38000000U + 0xfffU + ((size >> 13) & 1U)) >> 13;
    }
    return static_cast<std::uint16_t>(((word >> 16) & 0x8000U) | body);
  }
};

/// std::complex and its like, recognised without the cost of including <complex>.
template <class T>
concept ComplexNumber = requires(const T& value) {
  { value.real() } -> std::floating_point;
  { value.imag() } -> std::floating_point;
};

/// The dtype whose elements are stored as `T`.
template <class T>
consteval Dtype dtype_of() {
  if constexpr (std::same_as<T, bool>) {
    return Dtype::bool_;
  } else if constexpr (std::integral<T>) {
    const Dtype narrowest = std::is_signed_v<T> ? Dtype::int8 : Dtype::uint8;
    return static_cast<Dtype>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
  } else if constexpr (std::same_as<T, Float16>) {
    return Dtype::float16;
  } else if constexpr (std::same_as<T, BFloat16>) {
    return Dtype::bfloat16;
  } else if constexpr (std::same_as<T, float>) {
    return Dtype::float32;
  } else if constexpr (std::same_as<T, double>) {
    return Dtype::float64;
  } else {
    static_assert(ComplexNumber<T> && sizeof(T) == 8, "no dtype stores this type");
    return Dtype::complex64;
  }
}

/// A number with no width of its own. Beside an array it takes the array's dtype, unless it is of a
/// higher kind: float16 + 0.5 is float16, and int8 + 0.5 is float32.
class Scalar {
 public:
  enum class Kind : std::uint8_t { boolean, integer, real, complex };

  Scalar(std::same_as<bool> auto value)
      : kind_(Kind::boolean), real_(value ? 1 : 0), bits_(value ? 1 : 0) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Scalar(T value)
      : kind_(Kind::integer), real_(static_cast<double>(value)), bits_(static_cast<Bits>(+value)) {}
  Scalar(std::floating_point auto value) : kind_(Kind::real), real_(value) {}
  Scalar(const ComplexNumber auto& value)
      : kind_(Kind::complex), real_(value.real()), imag_(value.imag()) {}

  Kind kind() const { return kind_; }
  double real() const { return real_; }
  double imag() const { return imag_; }
  /// An integer's exact value, modulo 2^64; `real()` has its sign.
  std::uint64_t bits() const { return bits_; }

  /// Bool, int32 (int64 or uint64 if the value needs it), float32 or complex64.
  Dtype default_dtype() const;
  /// The dtype that this number takes beside an array of `dtype`.
  Dtype dtype_beside(Dtype dtype) const;
  /// Whether `dtype` holds this number without wrapping. Only integers can fail to fit.
  bool fits(Dtype dtype) const;

  /// Writes this number as one element of `dtype`, converting as `astype` does.
  void store(Dtype dtype, void* element) const;
  static Scalar load(Dtype dtype, const void* element);

 private:
  using Bits = std::uint64_t;
  Kind kind_;
  double real_;
  double imag_ = 0;
  Bits bits_ = 0;
};

}  // namespace treadle
TREADLE_PUBLIC_END
