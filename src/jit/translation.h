#pragma once

#include <optional>

#include "jit/source.h"

namespace treadle::jit {

/// What runs as a fiber. With none the kernel exports an `abi::LoopEntry`; else an
/// `abi::FiberEntry`.
enum class Fibers : std::uint8_t { none, for_simd_groups, for_threads };

/// A kernel as C++.
struct Translation {
  std::string prelude;
  /// Follows the prelude. Its lines are marked as those of the files "header" and "source".
  std::string code;
  Fibers fibers = Fibers::none;
  /// Nothing in the kernel can tell how its threads are grouped.
  bool ignores_groups = false;
};

inline constexpr const char* entry_name = "treadle_entry";

/// Throws `std::runtime_error` if the source uses a feature that the CPU lacks.
Translation translate(const Source& source);

/// The same with loops over the lanes of a SIMD group, if the kernel waits and that is safe.
std::optional<Translation> translate_to_lane_loops(const Source& source);

}  // namespace treadle::jit
