#pragma once

// Handles and errors, where C meets C++.

#include <span>

#include "function_ref.h"
#include "treadle_torch.h"
#include "value.h"

namespace treadle::torch {

/// Becomes OCaml's `Invalid_argument`, where any other exception becomes `Failure`.
struct InvalidArgument {
  const char* message;
};

/// Runs `body`, and keeps the message of what it throws. Returns whether it succeeded.
bool attempt(const char* symbol, FunctionRef<void()> body) noexcept;
/// In an OCaml program, raises the kept error, and so never returns to the frames above it.
void raise_kept_error();

/// The result of `body`. If that throws, all C++ is unwound and the error is raised; outside OCaml,
/// the result is then -1 or NULL. The caller's frame must hold nothing that has a destructor.
template <class F>
auto guarded(const char* symbol, const F& body) {
  using Result = decltype(body());
  if constexpr (std::is_void_v<Result>) {
    if (!attempt(symbol, body)) raise_kept_error();
  } else {
    Result result{};
    if constexpr (std::is_arithmetic_v<Result>) result = -1;
    if (!attempt(symbol, [&] { result = body(); })) raise_kept_error();
    return result;
  }
}

inline tensor new_handle(Tensor value) {
  return reinterpret_cast<tensor>(new Tensor(std::move(value)));
}
inline ivalue new_handle(Value value) {
  return reinterpret_cast<ivalue>(new Value(std::move(value)));
}

/// What a handle stands for. Throws if it is NULL.
template <class T>
T& behind(void* handle) {
  if (handle == nullptr) fail("a handle is NULL");
  return *static_cast<T*>(handle);
}
inline const Tensor& tensor_of(tensor handle) { return behind<Tensor>(handle); }
inline const Value& value_of(ivalue handle) { return behind<Value>(handle); }

template <class T>
std::span<T> items_of(T* first, Index count, const char* name) {
  require(count >= 0, "the length of {} is negative: {}", name, count);
  require(first != nullptr || count == 0, "{} is NULL", name);
  return {first, static_cast<std::size_t>(count)};
}
Tensors tensors_of(tensor* handles, int count);
std::string text_of(const char* text, const char* name);
/// A copy from `malloc`.
char* new_string(const std::string& text);

}  // namespace treadle::torch
