#include "backends/cpu/matmul_kernels.h"
#include "ops/quantized/quantized.h"

namespace treadle::cpu {

using kernels::Lines;

MatmulOperand::MatmulOperand(const Array& array, bool is_right)
    : batch_(part(array.shape(), 0, -2)) {
  const std::size_t depth_axis = batch_.size() + (is_right ? 0 : 1);
  const std::size_t free_axis = batch_.size() + (is_right ? 1 : 0);
  const auto is_adjacent = [&](const Array& x, std::size_t axis) {
    return x.shape()[axis] <= 1 || node(x).strides[axis] == 1;
  };
  // Few rows are streamed, which needs them along the depth.
  const bool may_lie_across = is_right || array.shape()[free_axis] > streamed_rows;
  const bool usable =
      is_adjacent(array, depth_axis) || (may_lie_across && is_adjacent(array, free_axis));
  hold(usable ? array : dense_copy(node(array), array.shape()));
  lines_.dtype = array.dtype();
  lines_.along_depth = is_adjacent(arrays_[0], depth_axis);
  lines_.stride = node(arrays_[0]).strides[lines_.along_depth ? free_axis : depth_axis];
}

MatmulOperand::MatmulOperand(std::span<const Array> parts, const Packing& packing, bool along_depth)
    : batch_(part(parts[0].shape(), 0, -2)) {
  const auto line_stride = [&](const Array& x) { return node(x).strides[batch_.size()]; };
  // Scales and biases must share their stride.
  const bool agree = node(parts[1]).strides == node(parts.back()).strides;
  hold(with_adjacent_rows(parts[0]));
  for (const Array& x : parts.subspan(1))
    hold(agree ? with_adjacent_rows(x) : dense_copy(node(x), x.shape()));
  lines_ = {.dtype = parts[1].dtype(),
            .stride = line_stride(arrays_[0]),
            .along_depth = along_depth,
            .bits = packing.bits,
            .group_size = packing.group_size,
            .scale_stride = line_stride(arrays_[1]),
            .coding = packing.coding};
}

void MatmulOperand::hold(Array array) {
  batch_layouts_.push_back({batch_, part(node(array).strides, 0, -2)});
  arrays_.push_back(std::move(array));
}

Lines MatmulOperand::matrix(Index number) const {
  const auto start = [&](std::size_t i) {
    return node(arrays_[i]).data + batch_layouts_[i].offset(number) * item_size(node(arrays_[i]));
  };
  Lines lines = lines_;
  lines.data = start(0);
  if (lines.bits == 0) return lines;
  lines.scales = start(1);
  lines.biases = arrays_.size() > 2 ? start(2) : nullptr;
  return lines;
}

}  // namespace treadle::cpu
