#include "boundary.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <stdexcept>

namespace treadle::mlxc {
namespace {

struct ErrorHandler {
  mlx_error_handler_func function = nullptr;
  Owner data;
};

std::mutex handler_mutex;

// Never destroyed: at exit, the runtime that owns the handler may be gone.
ErrorHandler& installed_handler() {
  static auto* handler = new ErrorHandler;
  return *handler;
}

void report(const char* message) {
  std::unique_lock lock(handler_mutex);
  const ErrorHandler handler = installed_handler();
  lock.unlock();
  if (handler.function != nullptr) return handler.function(message, handler.data.get());
  std::fprintf(stderr, "MLX error: %s\n", message);
  std::exit(EXIT_FAILURE);
}

// C lets an enum hold any int, so it is read as one.
template <class Enum>
int checked_enum(const Enum& given, int count, const char* name) {
  int value = 0;
  static_assert(sizeof given == sizeof value);
  std::memcpy(&value, &given, sizeof value);
  if (value < 0 || value >= count) {
    refuse(std::string(name) + " must be from 0 to " + std::to_string(count - 1) + ", got " +
           std::to_string(value));
  }
  return value;
}

std::span<const int> per_axis(const int* items, std::size_t count, const char* name) {
  if (count > INT32_MAX) refuse(std::string("the length of ") + name + " is negative or too large");
  return list_from(items, count, name);
}

}  // namespace

void refuse(const std::string& message) { throw std::invalid_argument(message); }

void refuse_null(const char* name) { refuse(std::string(name) + " must not be empty or null"); }

void report_exception(const char* function) noexcept {
  char message[4096];  // Not on the heap, which may be what ran out.
  try {
    throw;
  } catch (const std::exception& error) {
    std::snprintf(message, sizeof message, "%s: %s", function, error.what());
  } catch (...) {
    std::snprintf(message, sizeof message, "%s: a callback threw an exception", function);
  }
  report(message);
}

Owner own(void* payload, void (*destroy)(void*)) {
  return {payload, [destroy](void* pointer) {
            if (destroy != nullptr) destroy(pointer);
          }};
}

void set_error_handler(mlx_error_handler_func handler, Owner data) {
  ErrorHandler other{handler, std::move(data)};
  const std::lock_guard lock(handler_mutex);
  std::swap(installed_handler(), other);
}

std::string checked(const char* text, const char* name) {
  if (text == nullptr) refuse_null(name);
  return text;
}

bool checked(const bool& flag, const char* name) {
  unsigned char byte = 0;
  std::memcpy(&byte, &flag, sizeof byte);
  if (byte > 1) {
    refuse(std::string(name) + " must be true or false, got " + std::to_string(byte) +
           ". The program may be written for another level of mlx-c; see `treadle config --match`");
  }
  return byte == 1;
}

Dtype checked(const mlx_dtype& dtype, const char* name) {
  static_assert(static_cast<int>(Dtype::complex64) == MLX_COMPLEX64);
  return static_cast<Dtype>(checked_enum(dtype, dtype_count, name));
}

DeviceType checked(const mlx_device_type& type, const char* name) {
  return static_cast<DeviceType>(checked_enum(type, MLX_GPU + 1, name));
}

fft::Norm checked(const mlx_fft_norm& norm, const char* name) {
  return static_cast<fft::Norm>(checked_enum(norm, MLX_FFT_NORM_FORWARD + 1, name));
}

bool checked(const mlx_compile_mode& mode, const char* name) {
  return checked_enum(mode, MLX_COMPILE_MODE_ENABLED + 1, name) != MLX_COMPILE_MODE_DISABLED;
}

std::optional<int> checked(mlx_optional_int number, const char* /*name*/) {
  return number.has_value ? std::optional(number.value) : std::nullopt;
}

std::optional<double> checked(mlx_optional_float number, const char* /*name*/) {
  return number.has_value ? std::optional<double>(number.value) : std::nullopt;
}

std::optional<Dtype> checked(const mlx_optional_dtype& dtype, const char* name) {
  return dtype.has_value ? std::optional(checked(dtype.value, name)) : std::nullopt;
}

std::optional<std::string> if_present(const char* text) {
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

Shape shape_from(const int* items, std::size_t count, const char* name) {
  const auto list = per_axis(items, count, name);
  return {list.begin(), list.end()};
}

Axes axes_from(const int* items, std::size_t count, const char* name) {
  const auto list = per_axis(items, count, name);
  return {list.begin(), list.end()};
}

AxisSet axis_set_from(const int* items, std::size_t count, const char* name) {
  return items != nullptr ? AxisSet(axes_from(items, count, name)) : AxisSet();
}

TREADLE_EXPORT_C void treadle_mlxc_report(const char* message) { report(message); }

}  // namespace treadle::mlxc
