#pragma once

// How values and errors cross between C and C++.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mlx/c/mlx.h"
#include "treadle/array.h"
#include "treadle/fft.h"

#define TREADLE_EXPORT_C extern "C" [[gnu::visibility("default")]]

namespace treadle::mlxc {

/// Throws std::invalid_argument.
[[noreturn]] void refuse(const std::string& message);
[[noreturn]] void refuse_null(const char* name);
/// Gives the exception that is being handled to the error handler.
void report_exception(const char* function) noexcept;

/// A client's pointer, with its destructor.
using Owner = std::shared_ptr<void>;
Owner own(void* payload, void (*destroy)(void*));
void set_error_handler(mlx_error_handler_func handler, Owner data);

/// The status of a look-up that finds nothing. It is no error.
inline constexpr int not_found = 2;

/// `Held<H>::Type` is what the handle `H` stands for.
template <class H>
struct Held;
#define TREADLE_HANDLE(handle, ...) \
  template <>                       \
  struct Held<handle> {             \
    using Type = __VA_ARGS__;       \
  }
template <class H>
concept Handle = requires { typename Held<H>::Type; };

/// What a handle points to.
template <Handle H>
struct Box {
  Held<H>::Type value;
  /// Whether it is on loan to a callback, which therefore cannot free it.
  bool is_lent = false;
};

// The templates that hundreds of wrappers call are not inlined, which keeps the build short.

template <Handle H>
[[gnu::noinline]] Held<H>::Type& checked(H handle, const char* name) {
  if (handle.ctx == nullptr) refuse_null(name);
  return static_cast<Box<H>*>(handle.ctx)->value;
}

template <class T>
T* checked(T* pointer, const char* name) {
  if (pointer == nullptr) refuse_null(name);
  return pointer;
}

std::string checked(const char* text, const char* name);
/// A call with another level's signature may put any number in a bool's place.
bool checked(const bool& flag, const char* name);
Dtype checked(const mlx_dtype& dtype, const char* name);
DeviceType checked(const mlx_device_type& type, const char* name);
fft::Norm checked(const mlx_fft_norm& norm, const char* name);
/// Whether the mode compiles.
bool checked(const mlx_compile_mode& mode, const char* name);
std::optional<int> checked(mlx_optional_int number, const char* name);
std::optional<double> checked(mlx_optional_float number, const char* name);
std::optional<Dtype> checked(const mlx_optional_dtype& dtype, const char* name);

template <Handle H>
std::optional<typename Held<H>::Type> if_present(H handle) {
  if (handle.ctx == nullptr) return std::nullopt;
  return checked(handle, "");
}

std::optional<std::string> if_present(const char* text);

template <class T>
std::span<T> list_from(T* items, std::size_t count, const char* name) {
  return {count == 0 ? items : checked(items, name), count};
}

Shape shape_from(const int* items, std::size_t count, const char* name);
Axes axes_from(const int* items, std::size_t count, const char* name);
/// A null pointer stands for all axes.
AxisSet axis_set_from(const int* items, std::size_t count, const char* name);

/// Replaces what `*result` holds; an empty handle gets a box. Each `store` returns the status.
template <Handle H>
[[gnu::noinline]] int store(H* result, typename Held<H>::Type value) {
  if (result->ctx == nullptr) {
    result->ctx = new Box<H>{std::move(value)};
  } else {
    std::swap(checked(*result, ""), value);
  }
  return 0;
}

template <class T>
  requires(!Handle<T>)
int store(T* result, std::type_identity_t<T> value) {
  *result = value;
  return 0;
}

/// What a look-up gives.
template <class T>
struct Found {
  const T* value = nullptr;
};

template <class Result, class T>
int store(Result* result, Found<T> found) {
  if (found.value == nullptr) return not_found;
  if constexpr (std::same_as<Result, const char*>) {
    return store(result, found.value->c_str());
  } else {
    return store(result, *found.value);
  }
}

/// Stands for a handle that holds nothing yet.
struct Empty {};

template <class Result, class T>
Result returned(T&& value) {
  if constexpr (std::same_as<T, Empty>) {
    return {};
  } else if constexpr (Handle<Result>) {
    return {new Box<Result>{std::forward<T>(value)}};
  } else {
    return static_cast<Result>(value);
  }
}

template <Handle H>
void release(H handle) {
  auto* box = static_cast<Box<H>*>(handle.ctx);
  if (box != nullptr && !box->is_lent) delete box;
}

/// A handle for the length of a callback, which may fill it, free it or put another in its place.
template <Handle H>
class Loan {
 public:
  explicit Loan(Held<H>::Type value = {}) : box_{std::move(value), true} {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    if (handle.ctx != &box_) release(handle);
  }

  Held<H>::Type take() { return std::move(checked(handle, "the callback's result")); }

  H handle{&box_};

 private:
  Box<H> box_;
};

}  // namespace treadle::mlxc
