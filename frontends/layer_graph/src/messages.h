#pragma once

#include <stdexcept>

#include "treadle/extension/format.h"
#include "treadle/graph/tensor.h"

namespace treadle::graph {

using Pieces = std::initializer_list<Shown>;

inline std::string joined(Pieces pieces) {
  return formatted("", pieces, {.has_brackets = true, .digits = 15});
}
inline std::string text_in_message(const Tensor& tensor) {
  return joined({"'", tensor.label(), "' (", tensor.dtype(), " ", tensor.shape(), ")"});
}

[[noreturn, gnu::cold]] inline void fail(std::string_view subject, Pieces pieces) {
  throw std::invalid_argument(joined({"[", subject, "] ", joined(pieces)}));
}
inline void require(bool condition, std::string_view subject, Pieces pieces) {
  if (!condition) fail(subject, pieces);
}

}  // namespace treadle::graph
