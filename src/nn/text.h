#pragma once

#include "base/error.h"
#include "treadle/ops/quantized.h"

namespace treadle::nn {

/// `pattern`, with each "{}" replaced by the next value.
template <class... Values>
std::string text(const char* pattern, const Values&... values) {
  return formatted(pattern, {values...});
}

inline std::string text(const Quantization& format) {
  return text("group_size={}, bits={}, mode={}", format.group_size, format.bits, format.mode);
}

}  // namespace treadle::nn
