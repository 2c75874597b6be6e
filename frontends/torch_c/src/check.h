#pragma once

// Errors. The boundary puts the function's name in front of each message.

#include <stdexcept>

#include "treadle/extension/format.h"

namespace treadle::torch {

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* pattern, const Values&... values) {
  throw std::invalid_argument(formatted(pattern, {values...}, {.has_brackets = true, .digits = 0}));
}

template <class... Values>
void require(bool condition, const char* pattern, const Values&... values) {
  if (!condition) fail<std::decay_t<const Values>...>(pattern, values...);
}

}  // namespace treadle::torch
