#include "kernels/reader.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace treadle::kernels {
namespace {

// Calls `f(run, done, length)` as `Layout::for_each_run` does, with the address of each run. Short
// runs that lie apart, as transposed heads do, are asked for ahead: the processor guesses only
// within a page.
template <class F>
void for_each_run(const char* data, Index size, const Layout& layout, Index start, Index count,
                  const F& f) {
  constexpr Index longest_asked_for = 2048;
  constexpr Index runs_ahead = 16;
  const std::size_t axes = layout.shape.size();
  if (axes == 1) return f(data + start * layout.strides[0] * size, 0, count);
  const Index row = layout.shape[axes - 1];
  const Index rows = layout.shape[axes - 2];
  const Index step = layout.strides[axes - 2] * size;
  const Index row_bytes = row * size;
  const bool is_asked_for = layout.strides.back() == 1 && row_bytes <= longest_asked_for &&
                            std::abs(step) > std::max<Index>(row_bytes, 64);
  for (Index done = 0; done < count;) {
    const Index number = (start + done) / row;
    Index column = (start + done) % row;
    const char* line = data + layout.offset(number * row) * size;
    for (Index left = rows - number % rows; left > 0 && done < count; --left, line += step) {
      for (Index i = 0; is_asked_for && i < row_bytes; i += 64)
        __builtin_prefetch(line + runs_ahead * step + i, 0, 2);
      const Index length = std::min(row - column, count - done);
      f(line + column * layout.strides.back() * size, done, length);
      done += length;
      column = 0;
    }
  }
}

}  // namespace

Reader::Reader(const void* data, Dtype dtype, const Shape& shape, const Strides& strides)
    : data_(static_cast<const char*>(data)),
      dtype_(dtype),
      layout_(shape, strides),
      widen_(lane_dtype(dtype) == dtype ? nullptr : active().elementwise->widen(dtype)) {}

// Whole entries of one axis go as matrices. That axis is the last but one, unless it would leave
// too little for each call.
const void* Reader::elements(Index start, Index count, void* buffer) const {
  constexpr Index least_copied = 64;
  const auto size = static_cast<Index>(size_of(dtype_));
  if (layout_.is_contiguous()) return data_ + start * size;
  const auto& [shape, strides] = layout_;
  const Index row = shape.back();
  const Index step = strides.back();
  if (step == 1 && start % row + count <= row) return data_ + layout_.offset(start) * size;
  std::size_t axis = shape.size() > 1 ? shape.size() - 2 : 0;
  Index entry = row;
  for (; axis > 0 && entry * shape[axis] < least_copied; --axis) entry *= shape[axis];

  const CopyKernels& copy = *active().copy;
  for (Index done = 0; done < count;) {
    const Index position = start + done;
    const char* in = data_ + layout_.offset(position) * size;
    char* out = static_cast<char*>(buffer) + done * size;
    if (position % entry != 0 || count - done < entry) {
      const Index length = std::min(row - position % row, count - done);
      copy.strided(out, 1, in, step, length, size);
      done += length;
      continue;
    }
    const Index entries =
        std::min((count - done) / entry, shape[axis] - position / entry % shape[axis]);
    for (Index i = 0; i < entry; i += row) {
      copy.matrix(out + i * size, {entry, 1}, in + layout_.offset(i) * size, {strides[axis], step},
                  entries, row, size);
    }
    done += entries * entry;
  }
  return buffer;
}

const void* Reader::lanes(Index start, Index count, void* buffer) const {
  if (widen_ == nullptr) return elements(start, count, buffer);
  const auto widen = [&, lane = lane_size()](const void* run, Index done, Index length) {
    widen_(static_cast<char*>(buffer) + done * lane, run, nullptr, nullptr, length);
  };
  // Shorter runs are gathered first, since each would end in a part of a vector.
  constexpr Index shortest_widened = 32;
  if (layout_.strides.back() == 1 && layout_.shape.back() >= shortest_widened) {
    for_each_run(data_, static_cast<Index>(size_of(dtype_)), layout_, start, count, widen);
    return buffer;
  }
  constexpr Index staged = 2048;
  std::uint16_t staging[staged];
  for (Index done = 0; done < count; done += staged) {
    const Index length = std::min(staged, count - done);
    widen(elements(start + done, length, staging), done, length);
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
