#include <map>

#include "base/error.h"
#include "graph/node.h"
#include "treadle/memory.h"

namespace treadle {

std::size_t get_array_buffer_size(const Arrays& arrays) {
  std::map<const void*, std::size_t> sizes;
  for (const Array& array : arrays) {
    require(array.is_evaluated(), "get_array_buffer_size",
            "the arrays must be evaluated, but one of shape {} is not", array.shape());
    // Of memory that is not the allocator's, only what the array shows is known.
    const Buffer& buffer = node(array).buffer;
    const bool is_allocated = buffer && !buffer.is_borrowed();
    std::size_t& size = sizes[is_allocated ? buffer.data() : node(array).data];
    size = std::max(size, is_allocated ? buffer.bytes() : array.nbytes());
  }
  std::size_t total = 0;
  for (const auto& [start, size] : sizes) total += size;
  return total;
}

}  // namespace treadle
