#pragma once

#include "jit/source.h"

namespace treadle::jit {

/// The first few errors in the output of GCC or Clang, each with its line of `source`.
std::string summarize_errors(const std::string& output, const Source& source);

}  // namespace treadle::jit
