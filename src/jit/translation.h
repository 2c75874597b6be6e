#pragma once

#include "jit/source.h"

namespace treadle::jit {

/// A kernel as C++.
struct Translation {
  std::string prelude;
  /// Follows the prelude. Its lines are marked as those of the files "header" and "source".
  std::string code;
  /// The kernel exports an `abi::FiberEntry`; else an `abi::LoopEntry`.
  bool has_fibers = false;
  /// Nothing in the kernel can tell how its threads are grouped.
  bool ignores_groups = false;
};

inline constexpr const char* entry_name = "treadle_entry";

/// Throws `std::runtime_error` if the source uses a feature that the CPU lacks.
Translation translate(const Source& source);

}  // namespace treadle::jit
