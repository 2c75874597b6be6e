#include "graph/transfer.h"

#include "base/shape.h"
#include "runtime/device_memory.h"

namespace treadle {
namespace {

Buffer download(const Buffer& source, const char* from, std::size_t bytes) {
  Buffer copy = Buffer::allocate_scratch(bytes);
  DeviceMemory::instance()->read(source, from, bytes, copy.data());
  return copy;
}

Buffer host_twin(const Buffer& source) {
  const Buffer twin = source.twin();
  return twin ? twin : source.keep_twin(download(source, source.data(), source.bytes()));
}

}  // namespace

Array on_host(const Array& array) {
  const Node& source = node(array);
  if (!source.buffer.is_on_device()) return array;
  Array result = make_uninitialized({}, source.dtype);
  Node& view = node(result);
  view.shape = source.shape;
  view.size = source.size;
  view.strides = source.strides;
  const Reach reach = reach_of(source.shape, source.strides);
  const auto item = static_cast<Index>(array.itemsize());
  const char* start = source.buffer.data();
  if (2 * reach.length() * item < source.buffer.bytes() && !source.buffer.twin()) {
    start = source.data + reach.lowest * item;
    view.buffer = download(source.buffer, start, reach.length() * item);
  } else {
    view.buffer = host_twin(source.buffer);
  }
  view.data = view.buffer.data() + (source.data - start);
  return result;
}

const char* host_address(const Node& array) {
  if (!array.buffer.is_on_device()) return array.data;
  return host_twin(array.buffer).data() + (array.data - array.buffer.data());
}

}  // namespace treadle
