#pragma once

// On a GPU the lanes of a SIMD group that part at a branch join again after it. Fibers learn where
// that is from scopes, which are added here to the code in which a thread may wait.

#include "jit/source.h"
#include "jit/tokens.h"

namespace treadle::jit {

/// Adds the scopes. False if no thread ever waits, so that the kernel needs no fibers.
bool add_scopes(Tokens& header, Tokens& body, Language language);

}  // namespace treadle::jit
