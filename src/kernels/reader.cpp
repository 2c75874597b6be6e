#include "kernels/reader.h"

#include <algorithm>
#include <cstring>

namespace treadle::kernels {

Reader::Reader(const void* data, Dtype dtype, const Shape& shape, const Strides& strides)
    : data_(static_cast<const char*>(data)),
      dtype_(dtype),
      layout_(shape, strides),
      widen_(lane_dtype(dtype) == dtype ? nullptr : active().elementwise->widen(dtype)) {}

const void* Reader::elements(Index start, Index count, void* buffer) const {
  const auto size = static_cast<Index>(size_of(dtype_));
  if (layout_.is_contiguous()) return data_ + start * size;
  const Index stride = layout_.strides.back();
  const Index row = layout_.shape.back();
  if (stride == 1 && start % row + count <= row) return data_ + layout_.offset(start) * size;
  const auto copy = active().copy->strided;
  layout_.for_each_run(start, count, [&](Index offset, Index done, Index length) {
    copy(static_cast<char*>(buffer) + done * size, 1, data_ + offset * size, stride, length, size);
  });
  return buffer;
}

const void* Reader::lanes(Index start, Index count, void* buffer) const {
  if (widen_ == nullptr) return elements(start, count, buffer);
  constexpr Index staged = 2048;
  std::uint16_t staging[staged];
  for (Index done = 0; done < count; done += staged) {
    const Index length = std::min(staged, count - done);
    widen_(static_cast<char*>(buffer) + done * lane_size(), elements(start + done, length, staging),
           nullptr, nullptr, length);
  }
  return buffer;
}

Writer::Writer(void* data, Dtype dtype)
    : data_(static_cast<char*>(data)),
      size_(static_cast<Index>(size_of(dtype))),
      narrow_(lane_dtype(dtype) == dtype ? nullptr : active().elementwise->narrow(dtype)) {}

void Writer::write(Index start, Index count, const void* lanes) const {
  if (narrow_ != nullptr) {
    narrow_(address(start), lanes, nullptr, nullptr, count);
  } else if (lanes != address(start)) {
    std::memcpy(address(start), lanes, count * size_);
  }
}

}  // namespace treadle::kernels
