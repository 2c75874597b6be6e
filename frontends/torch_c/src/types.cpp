#include "types.h"

#include <cmath>

namespace treadle::torch {
namespace {

struct TypeRow {
  const char* name;
  std::optional<Dtype> dtype;
};
constexpr TypeRow type_rows[] = {
    {"Byte", Dtype::uint8},
    {"Char", Dtype::int8},
    {"Short", Dtype::int16},
    {"Int", Dtype::int32},
    {"Long", Dtype::int64},
    {"Half", Dtype::float16},
    {"Float", Dtype::float32},
    {"Double", Dtype::float64},
    {"ComplexHalf", {}},
    {"ComplexFloat", Dtype::complex64},
    {"ComplexDouble", {}},
    {"Bool", Dtype::bool_},
    {"QInt8", {}},
    {"QUInt8", {}},
    {"QInt32", {}},
    {"BFloat16", Dtype::bfloat16},
};

thread_local int thread_device = cpu;

bool holds(Dtype dtype, const Scalar& value) {
  if (dtype == Dtype::bool_) return true;
  if (is_inexact(dtype))
    return !std::isfinite(value.real()) || std::abs(value.real()) <= finfo(dtype).max;
  if (dtype == Dtype::uint8 && value.kind() == Scalar::Kind::integer)
    return std::abs(value.real()) <= 255;  // PyTorch lets -1 stand for 255.
  const IntegerInfo limits = iinfo(dtype);
  return value.real() >= static_cast<double>(limits.min) &&
         value.real() <= static_cast<double>(limits.max);
}

}  // namespace

Type type_from_code(Index code) {
  require(code >= 0 && code < std::ssize(type_rows), "there is no dtype with the number {}", code);
  return static_cast<Type>(code);
}

const char* name_of(Type type) { return type_rows[static_cast<int>(type)].name; }

Dtype to_dtype(Type type) {
  const std::optional<Dtype> dtype = type_rows[static_cast<int>(type)].dtype;
  if (dtype) return *dtype;
  if (type >= Type::qint8) fail("this op does not make tensors of the type {}", name_of(type));
  fail("the only complex type is ComplexFloat, got {}", name_of(type));
}

Type to_type(Dtype dtype) {
  for (int code = 0; code < std::ssize(type_rows); ++code) {
    if (type_rows[code].dtype == dtype) return static_cast<Type>(code);
  }
  return Type::int64;
}

int category_of(Dtype dtype) {
  return is_complex(dtype) ? 3 : is_floating(dtype) ? 2 : is_integer(dtype) ? 1 : 0;
}

Array constant(const Scalar& value, Dtype dtype) {
  std::uint64_t element = 0;
  value.store(dtype, &element);
  return Array::copy_of(&element, {}, dtype);
}

Array checked_constant(const Scalar& value, Dtype dtype) {
  require(holds(dtype, value), "{} cannot be converted to {} without overflow", value, dtype);
  return constant(value, dtype);
}

bool has_gpu() {
  static const bool found = device_count(DeviceType::gpu) > 0;
  return found;
}

int checked_device(Index device) {
  if (device < 0) return cpu;
  const int count = device_count(DeviceType::gpu);
  if (count == 0) properties_of({DeviceType::gpu});  // It throws, and says why there is none.
  require(device < count, "there is no GPU with the number {}; there are {}", device, count);
  return static_cast<int>(device);
}

int current_device() { return has_gpu() ? thread_device : cpu; }

DeviceScope::DeviceScope(int device) {
  if (!has_gpu()) return;
  stream_.emplace(device == cpu ? Device{} : Device{DeviceType::gpu, device});
  outer_ = std::exchange(thread_device, device);
}

DeviceScope::~DeviceScope() {
  if (stream_) thread_device = outer_;
}

}  // namespace treadle::torch
