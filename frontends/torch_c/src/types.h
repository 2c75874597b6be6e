#pragma once

// PyTorch's element types and devices.

#include <optional>

#include "check.h"
#include "treadle/array.h"

namespace treadle::torch {

/// A `ScalarType`, with the ABI's numbers.
enum class Type : std::uint8_t {
  uint8,
  int8,
  int16,
  int32,
  int64,
  float16,
  float32,
  float64,
  complex32,
  complex64,
  complex128,
  bool_,
  qint8,
  quint8,
  qint32,
  bfloat16,
};

/// Throws unless `code` names a type.
Type type_from_code(Index code);
/// Such as "Float".
const char* name_of(Type type);
using treadle::name_of;
/// Throws for the quantized types, and for the complex ones that the engine lacks.
Dtype to_dtype(Type type);
inline Dtype to_dtype(std::optional<Type> type, Dtype otherwise) {
  return type ? to_dtype(*type) : otherwise;
}
/// The engine's wide unsigned dtypes, in which it gives positions, count as int64.
Type to_type(Dtype dtype);

/// 0 for bool, 1 for integers, 2 for floating and 3 for complex dtypes.
int category_of(Dtype dtype);
/// Whether an op whose result is `from` may store it in a tensor of `to`.
inline bool can_cast(Dtype from, Dtype to) { return category_of(from) <= category_of(to); }

/// `value` as a 0-d array. An integer that does not fit wraps.
Array constant(const Scalar& value, Dtype dtype);
/// The same, but throws for a value that `dtype` cannot hold, as PyTorch does when it fills.
Array checked_constant(const Scalar& value, Dtype dtype);

/// A device is this, or the number of a GPU.
inline constexpr int cpu = -1;
bool has_gpu();
/// Any negative number is the CPU. Throws if there is no such device.
int checked_device(Index device);
/// Where ops run and new tensors live, for the calling thread.
int current_device();

/// Sets `current_device` while it lives.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int outer_ = cpu;
  std::optional<StreamScope> stream_;
};

/// A factory's `TensorOptions`. The device is already current when a kernel sees them.
struct Options {
  std::optional<Type> type = std::nullopt;
  std::optional<int> device = std::nullopt;

  Dtype dtype_or(Dtype otherwise = Dtype::float32) const { return to_dtype(type, otherwise); }
};

}  // namespace treadle::torch
