#include "backends/cpu/images.h"

namespace treadle::cpu {

const void* row_major_lanes(const Node& in, Scratch& scratch) {
  char* elements = in.data;
  if (!is_row_major(in.shape, in.strides)) {
    elements = scratch.take(in.size * item_size(in));
    copy_into(elements, row_major_strides(in.shape), in.shape, in);
  }
  if (!is_half(in.dtype)) return elements;
  auto* lanes = scratch.take<float>(in.size);
  const kernels::Loop widen = kernels::active().elementwise->widen(in.dtype);
  parallel_ranges(in.size, 1, [&](Index begin, Index end) {
    widen(lanes + begin, elements + begin * item_size(in), nullptr, nullptr, end - begin);
  });
  return lanes;
}

void* lanes_for(Node& out, Scratch& scratch) {
  allocate(out);
  return is_half(out.dtype) ? static_cast<void*>(scratch.take<float>(out.size)) : out.data;
}

void store_lanes(Node& out, const void* lanes) {
  if (!is_half(out.dtype)) return;
  const Writer elements(out.data, out.dtype);
  parallel_ranges(out.size, 1, [&](Index begin, Index end) {
    elements.write(begin, end - begin, static_cast<const float*>(lanes) + begin);
  });
}

kernels::LineWindows LineFinder::find(const Stretch& stretch) {
  const auto& [planes, lines, pixels] = windows_.axes;
  const Interval deep = planes.taps_inside(stretch.z);
  const Interval down = lines.taps_inside(stretch.y);
  lines_.clear();
  for (Index z = deep.begin; z < deep.end; ++z) {
    const Index plane = stretch.image * planes.inputs + planes.input(stretch.z, z);
    for (Index y = down.begin; y < down.end; ++y) {
      const Index line = plane * lines.inputs + lines.input(stretch.y, y);
      lines_.push_back(
          {line * pixels.inputs * windows_.channels, (z * lines.taps + y) * pixels.taps});
    }
  }
  return {pixels,
          windows_.channels,
          lines_.data(),
          std::ssize(lines_),
          {stretch.x, stretch.x + stretch.count},
          result_stride_};
}

}  // namespace treadle::cpu
