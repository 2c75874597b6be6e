#pragma once

// Rewrites what Metal and CUDA add to C++'s syntax. The preludes supply the rest.

#include "jit/source.h"
#include "jit/tokens.h"

namespace treadle::jit {

/// What the rewriting of one part needs to know about the whole kernel.
struct Dialect {
  Language language;
  bool has_halves;
  bool has_doubles;
  bool has_waits;
  /// The members of the kernel's own structs, which are therefore no swizzles.
  Names members;
};

void add_members(const Tokens& tokens, Names& members);
void rewrite_dialect(Tokens& tokens, const Dialect& dialect);

bool mentions_cuda_position(const Tokens& tokens);
/// Whether a file is included that the preludes do not stand for.
bool includes_other_files(const Tokens& tokens);

/// The first use of a feature that the CPU lacks. Its `feature` is empty if there is none.
struct Unsupported {
  std::string feature;
  int line = 0;
};
Unsupported find_unsupported(const Tokens& tokens, Language language);

}  // namespace treadle::jit
