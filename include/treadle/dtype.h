#pragma once

#include <cstddef>
#include <cstdint>

#include "treadle/extension/visibility.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

enum class Dtype : std::uint8_t {
  bool_,
  uint8,
  uint16,
  uint32,
  uint64,
  int8,
  int16,
  int32,
  int64,
  float16,
  float32,
  float64,
  bfloat16,
  complex64,
};
inline constexpr int dtype_count = 14;

/// NumPy's hierarchy of kinds. Bool belongs to `generic` alone.
enum class DtypeCategory : std::uint8_t {
  complexfloating,
  floating,
  inexact,
  signedinteger,
  unsignedinteger,
  integer,
  number,
  generic,
};

/// Bytes in one element.
constexpr std::size_t size_of(Dtype dtype) {
  constexpr std::uint8_t sizes[dtype_count] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 2, 8};
  return sizes[static_cast<int>(dtype)];
}
constexpr bool is_unsigned(Dtype dtype) { return dtype >= Dtype::uint8 && dtype <= Dtype::uint64; }
constexpr bool is_signed(Dtype dtype) { return dtype >= Dtype::int8 && dtype <= Dtype::int64; }
constexpr bool is_integer(Dtype dtype) { return is_unsigned(dtype) || is_signed(dtype); }
constexpr bool is_complex(Dtype dtype) { return dtype == Dtype::complex64; }
/// Floating or complex.
constexpr bool is_inexact(Dtype dtype) { return dtype >= Dtype::float16; }
constexpr bool is_floating(Dtype dtype) { return is_inexact(dtype) && !is_complex(dtype); }
constexpr bool is_half(Dtype dtype) { return dtype == Dtype::float16 || dtype == Dtype::bfloat16; }

/// Such as "float32" or "bool".
const char* name_of(Dtype dtype);
/// The dtype of an op on two arrays.
Dtype promote_types(Dtype a, Dtype b);
bool issubdtype(Dtype dtype, DtypeCategory category);
bool issubdtype(DtypeCategory inner, DtypeCategory outer);

struct FloatInfo {
  Dtype dtype;
  double min;
  double max;
  double eps;
  double smallest_normal;
};
/// The limits of an inexact dtype; for a complex one, those of each part.
FloatInfo finfo(Dtype dtype);

struct IntegerInfo {
  Dtype dtype;
  std::int64_t min;
  std::uint64_t max;
};
IntegerInfo iinfo(Dtype dtype);

}  // namespace treadle
TREADLE_PUBLIC_END
