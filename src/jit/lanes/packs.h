#pragma once

// A loop over lanes that unpacks short elements or fields of bits, written on vectors. A compiler
// would shuffle such elements into vectors of their own size and widen each result again.

#include "jit/lanes/lane_code.h"

namespace treadle::jit::lanes {

/// The statements for all 32 lanes, on the vectors of `prelude/packs.h`. Nothing if they unpack
/// nothing, or do more than arithmetic on floats and 32-bit integers.
std::optional<std::string> write_packs(const Tree& tree, LaneCode& lane,
                                       const std::vector<const Statement*>& statements);

}  // namespace treadle::jit::lanes
