#pragma once

// 16-bit storage types. They convert to float for arithmetic, and round to nearest even.

#include <bit>
#include <cstdint>

namespace treadle {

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

}  // namespace treadle
