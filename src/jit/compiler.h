#pragma once

#include <stdexcept>

#include "jit/source.h"
#include "jit/translation.h"

namespace treadle::jit {

class CompileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The translation's entry point, compiled or from the cache. It stays loaded for ever. Throws
/// `CompileError` if the code has errors, and `std::runtime_error` if there is no compiler.
void* compile_and_load(const Source& source, const Translation& translation);

}  // namespace treadle::jit
