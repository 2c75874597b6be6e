#include "runtime/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <utility>

namespace treadle {

std::size_t page_bytes() {
  static const auto bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return bytes;
}

char* map_huge_pages(std::size_t bytes) {
  void* mapping =
      mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(mapping) % huge_page;
  char* const start = static_cast<char*>(mapping) + skipped;
  if (skipped > 0) munmap(mapping, skipped);
  munmap(start + bytes, huge_page - skipped);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

char* PageSupply::take(std::size_t bytes) {
  constexpr std::size_t region = 16 * huge_page;
  if (bytes > region / 4) return map_huge_pages(bytes);
  if (bytes > left_) {
    char* const fresh = map_huge_pages(region);
    if (fresh == nullptr) return map_huge_pages(bytes);
    if (left_ > 0) munmap(next_, left_);
    next_ = fresh;
    left_ = region;
  }
  left_ -= bytes;
  return std::exchange(next_, next_ + bytes);
}

}  // namespace treadle
