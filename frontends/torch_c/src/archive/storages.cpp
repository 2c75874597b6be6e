#include "archive/storages.h"

#include <cmath>

#include "treadle/ops.h"

namespace treadle::torch {
namespace {

constexpr int sign_bit = 0x80;

float finite_value(int code, int mantissa_bits, int bias) {
  const int implied_one = 1 << mantissa_bits;
  const int exponent = (code & ~sign_bit) >> mantissa_bits;
  const int mantissa = code % implied_one + (exponent > 0 ? implied_one : 0);
  const float magnitude =
      std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias - mantissa_bits);
  return (code & sign_bit) != 0 ? -magnitude : magnitude;
}

float e4m3fn(int code) { return (code & ~sign_bit) == 0x7f ? NAN : finite_value(code, 3, 7); }
float e4m3fnuz(int code) { return code == sign_bit ? NAN : finite_value(code, 3, 8); }
float e5m2fnuz(int code) { return code == sign_bit ? NAN : finite_value(code, 2, 16); }
float e8m0fnu(int code) { return code == 0xff ? NAN : std::ldexp(1.0F, code - 127); }

float e5m2(int code) {
  constexpr int infinity = 0x7c;
  if ((code & infinity) != infinity) return finite_value(code, 2, 15);
  if ((code & ~sign_bit) != infinity) return NAN;
  return code == infinity ? INFINITY : -INFINITY;
}

// `numbers` has a row for each element.
Array converted(const Array& numbers, const StoredType& type) {
  if (is_complex(type.dtype)) return view(astype(numbers, Dtype::float32), type.dtype);
  if (type.value_of == nullptr) return astype(numbers, type.dtype);
  std::vector<float> values(256);
  for (int code = 0; code < std::ssize(values); ++code) values[code] = type.value_of(code);
  return take(Array::from(values), numbers);
}

}  // namespace

std::span<const StoredType> stored_types() {
  using enum Dtype;
  static constexpr StoredType types[] = {
      {"uint8", "ByteStorage", "UINT8", uint8},
      {"int8", "CharStorage", "INT8", int8},
      {"int16", "ShortStorage", "INT16", int16},
      {"int32", "IntStorage", "INT32", int32},
      {"int64", "LongStorage", "INT64", int64},
      {"float16", "HalfStorage", "FLOAT16", float16},
      {"float32", "FloatStorage", "FLOAT", float32},
      {"float64", "DoubleStorage", "DOUBLE", float64},
      {"bool", "BoolStorage", "BOOL", bool_},
      {"bfloat16", "BFloat16Storage", "BFLOAT16", bfloat16},
      {"complex64", "ComplexFloatStorage", "COMPLEX64", complex64, float32},
      // The interface lacks these, and they load as the nearest that it has.
      {"complex32", "", "", complex64, float16},
      {"complex128", "ComplexDoubleStorage", "", complex64, float64},
      {"uint16", "", "", int32, uint16},
      {"uint32", "", "", int64, uint32},
      {"uint64", "", "", int64},
      {"float8_e4m3fn", "", "", float32, uint8, e4m3fn},
      {"float8_e4m3fnuz", "", "", float32, uint8, e4m3fnuz},
      {"float8_e5m2", "", "", float32, uint8, e5m2},
      {"float8_e5m2fnuz", "", "", float32, uint8, e5m2fnuz},
      {"float8_e8m0fnu", "", "", float32, uint8, e8m0fnu},
      // Codes, which load as they are.
      {"", "UntypedStorage", "", uint8},
      {"qint8", "QInt8Storage", "", int8},
      {"quint8", "QUInt8Storage", "", uint8},
      {"qint32", "QInt32Storage", "", int32},
      {"quint4x2", "QUInt4x2Storage", "", uint8},
      {"quint2x4", "QUInt2x4Storage", "", uint8},
      {"float4_e2m1fn_x2", "", "", uint8},
      {"bits1x8", "", "", uint8},
      {"bits2x4", "", "", uint8},
      {"bits4x2", "", "", uint8},
      {"bits8", "", "", uint8},
      {"bits16", "", "", int16},
  };
  return types;
}

Array Storages::elements_of(const std::string& member, const StoredType& type,
                            const Shape& shape) const {
  const Index count = element_count(shape);
  const Index bytes = bytes_in(member).value_or(0);
  const auto number_bytes = static_cast<Index>(size_of(type.number));
  const bool is_swapped = is_big_endian_ && number_bytes > 1;
  if (count == 0) return zeros(shape, type.dtype);
  if (!is_swapped && type.bytes() == size_of(type.dtype) && count * type.bytes() == bytes)
    return array(member, shape, type.dtype);

  const Array whole = slice(array(member, {bytes}, Dtype::uint8), {0}, {count * type.bytes()});
  const Array rows = reshape(whole, {-1, number_bytes});
  const Array numbers = view(is_swapped ? flip(rows, 1) : rows, type.number);
  return reshape(converted(reshape(numbers, {count, -1}), type), shape);
}

Tensor Storages::tensor(const StoredElements& elements, const StoredType& type,
                        const Geometry& window) {
  const std::string& member = elements.member;
  const DeviceScope scope(elements.device.starts_with("cuda") && has_gpu() ? 0 : cpu);
  const std::optional<Index> bytes = bytes_in(member);
  if (!bytes) fail("it has no member '{}'", member);
  const Index width = elements.type->bytes();
  const Index count = elements.count.value_or(*bytes / width);
  require(count == *bytes / width && *bytes % width == 0,
          "'{}' should hold {} elements of {}, and has {} bytes", member, count,
          elements.type->dtype, *bytes);
  const Index capacity = *bytes / type.bytes();
  require(window.end() <= capacity,
          "a tensor of sizes {}, strides {} and offset {} reaches beyond the {} elements of '{}'",
          window.sizes, window.strides, window.offset, capacity, member);

  std::shared_ptr<Storage>& storage = storages_[{member, &type}];
  if (!storage) {
    // A storage that has its tensor's shape is read without a view, and may change its layout.
    const bool is_whole = window.is_contiguous() && window.count() == capacity;
    storage = std::make_shared<Storage>(
        elements_of(member, type, is_whole ? window.sizes : Shape{capacity}));
  }
  Tensor made(storage, window, type.dtype);
  settle(made);
  return made;
}

}  // namespace treadle::torch
