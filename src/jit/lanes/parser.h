#pragma once

#include "jit/lanes/library.h"

namespace treadle::jit::lanes {

/// Fills `tree` from the kernel's `body`, which has no macros. Throws `Unproven`.
void parse(const Source& source, const Header& header, const Tokens& body, const Names& waiting,
           Tree& tree);

}  // namespace treadle::jit::lanes
