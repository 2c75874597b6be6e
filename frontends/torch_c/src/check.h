#pragma once

// Errors. The boundary puts the function's name in front of each message.

#include <string>
#include <type_traits>

#include "treadle/scalar.h"
#include "treadle/shape.h"

namespace treadle::torch {

std::string shown(const char* text);
std::string shown(const std::string& text);
std::string shown(const Scalar& number);
std::string shown(Dtype dtype);
std::string shown(const Shape& sizes);

/// Throws `pattern`, with each "{}" replaced by the next value.
[[noreturn]] void fail_with(const char* pattern, std::initializer_list<std::string> values);

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* pattern, const Values&... values) {
  fail_with(pattern, {shown(values)...});
}

template <class... Values>
void require(bool condition, const char* pattern, const Values&... values) {
  if (!condition) fail<std::decay_t<const Values>...>(pattern, values...);
}

}  // namespace treadle::torch
