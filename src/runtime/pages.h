#pragma once

// Memory from the system, on huge pages where it allows them. Beside fewer misses of the TLB, their
// contiguous addresses let a block of a matmul fill the second-level cache evenly.

#include <cstddef>

namespace treadle {

inline constexpr std::size_t huge_page = 2 << 20;

/// The size of an ordinary page.
std::size_t page_bytes();
/// A mapping of its own, which starts on a huge page. Null if there is no memory.
char* map_huge_pages(std::size_t bytes);

/// Cuts mappings, which may be smaller than a huge page, from large ones. Each is unmapped alone.
class PageSupply {
 public:
  /// `bytes` is whole pages. Null if there is no memory.
  char* take(std::size_t bytes);

 private:
  char* next_ = nullptr;
  std::size_t left_ = 0;
};

}  // namespace treadle
