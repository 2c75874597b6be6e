#pragma once

#include "jit/source.h"
#include "jit/translation.h"

namespace treadle::jit {

/// The translation's entry point, compiled or from the cache. It stays loaded for ever. Throws
/// `std::runtime_error` if there is no compiler or the source has errors.
void* compile_and_load(const Source& source, const Translation& translation);

}  // namespace treadle::jit
