#pragma once

// The engine's checks. Each message starts with the op's name.

#include "treadle/error.h"
#include "treadle/extension/format.h"

namespace treadle {

/// "[op] pattern", with each "{}" replaced by the next value.
[[gnu::noinline]] inline std::string message(const char* op, const char* pattern,
                                             std::initializer_list<Shown> values) {
  return formatted("[{}] ", {op}) + formatted(pattern, values);
}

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
