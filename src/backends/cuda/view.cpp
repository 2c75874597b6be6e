#include "backends/cuda/view.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/gpu.h"

namespace treadle::cuda {
namespace {

View view_in(const Buffer& buffer, char* data, const Node& array) {
  Gpu::instance().rely_on(block_of(buffer));
  return {&block_of(buffer), data, array.dtype, array.shape, array.strides};
}

// A copy keeps the alignment that any view of the original can count on.
std::size_t skipped_for(const char* start) { return reinterpret_cast<std::uintptr_t>(start) % 8; }

}  // namespace

View View::transposed() const {
  View turned = *this;
  std::swap(turned.shape[rank() - 2], turned.shape.back());
  std::swap(turned.strides[rank() - 2], turned.strides.back());
  return turned;
}

View View::slice(int axis, Index first, Index count) const {
  View part = with(shape, strides, first * strides[axis]);
  part.shape[axis] = std::min(count, shape[axis] - first);
  return part;
}

bool View::has_packs_of(int width) const {
  if (width == 1) return true;
  if (shape.empty() || shape.back() % width != 0 || strides.back() != 1) return false;
  Index offsets = reinterpret_cast<std::intptr_t>(data);
  for (int axis = 0; axis + 1 < rank(); ++axis)
    offsets |= shape[axis] > 1 ? strides[axis] * item_size() : 0;
  return offsets % std::min<Index>(16, width * item_size()) == 0;
}

View on_device(const Node& in) {
  if (in.buffer.is_on_device()) return view_in(in.buffer, in.data, in);
  if (in.size == 0) return {nullptr, nullptr, in.dtype, in.shape, in.strides};
  Gpu& gpu = Gpu::instance();
  Buffer copy = in.buffer ? in.buffer.twin() : Buffer();
  const char* start = in.buffer ? in.buffer.data() : nullptr;
  if (!copy) {
    const Reach reach = reach_of(in.shape, in.strides);
    const auto item = static_cast<Index>(size_of(in.dtype));
    // All of the buffer goes, for the sake of its other views, unless that is a data set's worth.
    const bool goes_whole =
        in.buffer && (in.buffer.bytes() <= 2 * reach.length() * item ||
                      in.buffer.bytes() <= driver().properties.memory_size / 16);
    if (!goes_whole) start = in.data + reach.lowest * item;
    copy = gpu.upload(in.buffer, start, goes_whole ? in.buffer.bytes() : reach.length() * item,
                      skipped_for(start));
    goes_whole ? void(copy = in.buffer.keep_twin(copy)) : gpu.keep(copy);
  }
  return view_in(copy, copy.data() + skipped_for(start) + (in.data - start), in);
}

View temporary(const Shape& shape, Dtype dtype) {
  const Buffer buffer = Gpu::instance().allocate(checked_count("allocate", shape) * size_of(dtype));
  Gpu::instance().keep(buffer);
  return {&block_of(buffer), buffer.data(), dtype, shape, row_major_strides(shape)};
}

View allocate_on_device(Node& out, Index spare) {
  if (out.size == 0) {
    allocate(out);
    return on_device(out);
  }
  out.buffer = Gpu::instance().allocate((out.size + spare) * size_of(out.dtype));
  count_as_active(out.buffer.block());
  out.data = out.buffer.data();
  out.strides = row_major_strides(out.shape);
  return {&block_of(out.buffer), out.data, out.dtype, out.shape, out.strides};
}

bool is_donatable_on_device(const Array& input) {
  return node(input).buffer.is_on_device() && is_donatable(input);
}

int pack_width(std::initializer_list<const View*> views) {
  Index item_size = 1;
  for (const View* view : views) item_size = std::max(item_size, view->item_size());
  const int width = widest_pack(item_size);
  const auto has_packs = [=](const View* view) {
    return view->block == nullptr || view->has_packs_of(width);
  };
  return std::ranges::all_of(views, has_packs) ? width : 1;
}

Divisor divisor(Index value) {
  __extension__ using Wide = unsigned __int128;
  value = std::max<Index>(value, 1);
  const int shift = std::bit_width(static_cast<Word>(value - 1));
  const Word excess = (Word{1} << shift) - value;
  return {value, excess == 0 ? 0 : static_cast<Word>((Wide{excess} << 64) / value) + 1, shift};
}

Walk walk_of(const View& view, int first, int last) {
  const Layout layout(part(view.shape, first, last), part(view.strides, first, last));
  if (layout.shape.size() > Walk::most_axes) throw Unsupported();
  Walk walk{std::ssize(layout.shape), {}, {}};
  for (int axis = 0; axis < walk.rank; ++axis) {
    if (axis > 0) walk.lengths[axis] = divisor(layout.shape[axis]);
    walk.strides[axis] = layout.strides[axis];
  }
  return walk;
}

}  // namespace treadle::cuda
