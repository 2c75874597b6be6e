#include "api/boundary.h"

#include <cstdio>
#include <cstring>

// Null unless the program is an OCaml one.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void caml_failwith(const char* message);
[[gnu::weak, gnu::visibility("default")]] void caml_invalid_argument(const char* message);
}

namespace treadle::torch {
namespace {

// A fixed buffer, so that an error can be kept when memory has run out.
struct KeptError {
  enum class Kind : std::uint8_t { none, failure, invalid_argument };
  Kind kind;
  char message[2048];
};
thread_local KeptError kept;

bool keep(KeptError::Kind kind, const char* symbol, const char* message) {
  kept.kind = kind;
  std::snprintf(kept.message, sizeof kept.message, "%s: %s", symbol, message);
  return false;
}

}  // namespace

bool attempt(const char* symbol, FunctionRef<void()> body) noexcept {
  try {
    body();
    kept.kind = KeptError::Kind::none;
    return true;
  } catch (const InvalidArgument& error) {
    return keep(KeptError::Kind::invalid_argument, symbol, error.message);
  } catch (const std::exception& error) {
    return keep(KeptError::Kind::failure, symbol, error.what());
  } catch (...) {
    return keep(KeptError::Kind::failure, symbol, "an unknown exception was thrown");
  }
}

void raise_kept_error() {
  if (kept.kind == KeptError::Kind::invalid_argument && caml_invalid_argument != nullptr)
    caml_invalid_argument(kept.message);
  if (caml_failwith != nullptr) caml_failwith(kept.message);
}

Tensors tensors_of(tensor* handles, int count) {
  Tensors tensors;
  for (const tensor handle : items_of(handles, count, "the list of tensors"))
    tensors.push_back(tensor_of(handle));
  return tensors;
}

std::string text_of(const char* text, const char* name) {
  if (text == nullptr) fail("{} is NULL", name);
  return text;
}

char* new_string(const std::string& text) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

}  // namespace treadle::torch

const char* treadle_torch_last_error() {
  using treadle::torch::kept;
  return kept.kind == treadle::torch::KeptError::Kind::none ? nullptr : kept.message;
}
