#pragma once

// On a GPU the lanes of a SIMD group that part at a branch join again after it. Fibers learn where
// that is from scopes, which are added here to the code in which a thread may wait.

#include "jit/source.h"
#include "jit/tokens.h"

namespace treadle::jit {

/// The position of the name of the function or lambda whose body opens at `i`, or of the macro that
/// is defined there. Negative if it is neither.
int name_of_definition(const Tokens& tokens, int i);

/// Whether the language has a barrier or a SIMD-group call of this name.
bool is_waiting_call(std::string_view name, Language language);

/// The names, of the language's functions and of the kernel's own, that a kernel uses.
struct Waits {
  Names waiting;  ///< They may wait. If a loop polls, the `atomics` are among them.
  Names atomics;  ///< They read an atomic.
};
Waits find_waits(const Tokens& header, const Tokens& body, Language language);

/// Adds the scopes. False if no thread ever waits, so that the kernel needs no fibers.
bool add_scopes(Tokens& header, Tokens& body, Language language);

}  // namespace treadle::jit
