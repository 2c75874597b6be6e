#pragma once

#include <cstddef>
#include <vector>

#include "treadle/extension/visibility.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

class Array;

// All sizes are in bytes. The counters cover arrays, not the scratch space of kernels.

/// Memory that live arrays hold.
std::size_t get_active_memory();
/// Memory that `arrays` keep alive, of which views may show only a part. What several share counts
/// once. Throws unless all are evaluated.
std::size_t get_array_buffer_size(const std::vector<Array>& arrays);
/// The most that was active since the start or the last reset.
std::size_t get_peak_memory();
void reset_peak_memory();
/// Freed memory that is kept for reuse, and packed copies of unchanging weights.
std::size_t get_cache_memory();
/// Returns the cache to the system.
void clear_cache();

/// Bounds the cache; zero turns it off. Returns the previous limit.
std::size_t set_cache_limit(std::size_t limit);
/// The cache is given up to keep active and cached memory under `limit`. Arrays may still exceed
/// it, up to `system_memory()`, where `OutOfMemory` is thrown. Returns the previous limit.
std::size_t set_memory_limit(std::size_t limit);
std::size_t get_memory_limit();
/// The machine's memory and swap, or the control group's limit if that is lower.
std::size_t system_memory();

}  // namespace treadle
TREADLE_PUBLIC_END
