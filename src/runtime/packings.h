#pragma once

// Copies of operands in the layout that a kernel wants, kept for as long as the operands do not
// change. They count as cache, and are bounded.

#include <functional>

#include "runtime/allocator.h"

namespace treadle {

/// Tells one packing of a buffer from another: the algorithm, the view and the blocking.
using PackingKey = SmallVector<Index, 24>;

/// The packing of `source` under `key`, which `pack` writes to `bytes` of memory if it is new. None
/// unless that has been asked for twice before, there is room, and only the engine can write to
/// `source`.
Buffer packing_of(const Buffer& source, const PackingKey& key, std::size_t bytes,
                  const std::function<void(char*)>& pack);

/// For memory that is about to change or to be freed.
void forget_packings(Buffer::Block& source) noexcept;
/// Frees all. False if there were none.
bool clear_packings();
std::size_t packed_bytes();
/// Makes them safe across `fork`. Call it after the allocator has been.
void initialize_packings();

}  // namespace treadle
