#include "treadle/dtype.h"

#include <cfloat>

#include "base/error.h"

namespace treadle {

const char* name_of(Dtype dtype) {
  static constexpr const char* names[dtype_count] = {
      "bool",  "uint8", "uint16",  "uint32",  "uint64",  "int8",     "int16",
      "int32", "int64", "float16", "float32", "float64", "bfloat16", "complex64"};
  return names[static_cast<int>(dtype)];
}

Dtype promote_types(Dtype a, Dtype b) {
  if (a == b || b == Dtype::bool_) return a;
  if (a == Dtype::bool_) return b;
  if (is_complex(a) || is_complex(b)) return Dtype::complex64;
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  if (is_half(a) && is_half(b)) return Dtype::float32;
  if (is_signed(a) == is_signed(b)) return size_of(a) > size_of(b) ? a : b;

  const Dtype with_sign = is_signed(a) ? a : b;
  const Dtype without_sign = is_signed(a) ? b : a;
  if (size_of(with_sign) > size_of(without_sign)) return with_sign;
  if (without_sign == Dtype::uint64) return Dtype::float32;
  if (without_sign == Dtype::uint32) return Dtype::int64;
  return without_sign == Dtype::uint16 ? Dtype::int32 : Dtype::int16;
}

bool issubdtype(DtypeCategory inner, DtypeCategory outer) {
  using enum DtypeCategory;
  if (inner == outer || outer == generic) return true;
  if (outer == number) return inner != generic;
  if (outer == inexact) return inner == floating || inner == complexfloating;
  return outer == integer && (inner == signedinteger || inner == unsignedinteger);
}

bool issubdtype(Dtype dtype, DtypeCategory category) {
  using enum DtypeCategory;
  if (dtype == Dtype::bool_) return category == generic;
  if (is_inexact(dtype))
    return issubdtype(is_complex(dtype) ? complexfloating : floating, category);
  return issubdtype(is_signed(dtype) ? signedinteger : unsignedinteger, category);
}

FloatInfo finfo(Dtype dtype) {
  require(is_inexact(dtype), "finfo", "the dtype must be floating or complex, got {}", dtype);
  if (dtype == Dtype::float16) return {dtype, -65504, 65504, 0x1p-10, 0x1p-14};
  if (dtype == Dtype::bfloat16) return {dtype, -0x1.fep127, 0x1.fep127, 0x1p-7, FLT_MIN};
  if (dtype == Dtype::float64) return {dtype, -DBL_MAX, DBL_MAX, DBL_EPSILON, DBL_MIN};
  return {Dtype::float32, -FLT_MAX, FLT_MAX, FLT_EPSILON, FLT_MIN};
}

IntegerInfo iinfo(Dtype dtype) {
  require(is_integer(dtype), "iinfo", "the dtype must be an integer, got {}", dtype);
  const std::uint64_t max = UINT64_MAX >> (64 - 8 * size_of(dtype) + (is_signed(dtype) ? 1 : 0));
  return {dtype, is_signed(dtype) ? -static_cast<std::int64_t>(max) - 1 : 0, max};
}

}  // namespace treadle
