#pragma once

#include <concepts>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

#include "treadle/error.h"
#include "treadle/scalar.h"
#include "treadle/shape.h"

namespace treadle {

/// A value that a message can show. It refers to the value, and so lives only as an argument.
class Shown {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  Shown(const T& number) : value_(&number), text_(&number_text<T>) {}
  Shown(const char* text);
  Shown(const std::string& text);
  Shown(const std::string_view& text);
  Shown(const Scalar& number);
  Shown(const Dtype& dtype);
  Shown(const Shape& shape);
  Shown(const Axes& axes);

  std::string text() const { return text_(value_); }

 private:
  template <class T>
  static std::string number_text(const void* value) {
    return Shown(Scalar(*static_cast<const T*>(value))).text();
  }

  const void* value_;
  std::string (*text_)(const void*);
};

/// "[op] pattern", with each "{}" replaced by the next value.
std::string message(const char* op, const char* pattern, std::initializer_list<Shown> values);

template <class Error = std::invalid_argument, class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* op, const char* pattern,
                                                 const Values&... values) {
  throw Error(message(op, pattern, {values...}));
}

template <class Error = std::invalid_argument, class... Values>
void require(bool condition, const char* op, const char* pattern, const Values&... values) {
  if (!condition) fail<Error>(op, pattern, values...);
}

}  // namespace treadle
