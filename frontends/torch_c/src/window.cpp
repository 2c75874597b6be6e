#include "window.h"

#include <numeric>

#include "treadle/ops/creation.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/layout.h"
#include "treadle/ops/reduce.h"

namespace treadle::torch {
namespace {

// A window as a slice of the memory, reshaped to `outer`.
struct Block {
  Shape outer;
  Shape start;
  Shape stop;
  Shape steps;
  Shape inner;
};

// `sorted` has falling strides. Each axis is given the longest pitch that divides all before it.
std::optional<Block> block_of(Geometry sorted, Index memory_size) {
  for (int dim = sorted.rank(); dim-- > 0;) {
    if (sorted.sizes[dim] == 1) sorted.erase(dim);
  }
  if (sorted.rank() == 0) sorted.insert(0, 1, 1);
  Block block;
  block.inner = sorted.sizes;
  Index span = memory_size;
  for (int dim = 0; dim < sorted.rank(); ++dim) {
    const Index stride = sorted.strides[dim];
    const Index pitch = dim + 1 == sorted.rank() ? 1 : std::gcd(span, stride);
    block.outer.push_back(span / pitch);
    block.start.push_back(sorted.offset % span / pitch);
    block.steps.push_back(stride / pitch);
    block.stop.push_back(block.start.back() + (sorted.sizes[dim] - 1) * block.steps.back() + 1);
    if (stride == 0 || block.stop.back() > block.outer.back()) return std::nullopt;
    span = pitch;
  }
  return block;
}

// With `Update::add`, the memory must be all zeros.
Array place(const Array& memory, const Geometry& window, const Array& values, Update mode) {
  if (window.count() == 0) return memory;
  const Axes order = window.order();
  if (const std::optional<Block> block = block_of(window.permute(order), memory.size())) {
    const Array sorted = transpose(values, order);
    if (values.size() == memory.size()) return reshape(sorted, memory.shape());
    return reshape(slice_update(reshape(memory, block->outer), reshape(sorted, block->inner),
                                block->start, block->stop, block->steps),
                   memory.shape());
  }
  Array positions(window.offset, Dtype::int64);
  for (int dim = 0; dim < window.rank(); ++dim) {
    positions = expand_dims(positions, -1) +
                arange(0, window.sizes[dim], 1, Dtype::int64) * window.strides[dim];
  }
  return reshape(subscript_update(flatten(memory), {positions}, values, mode), memory.shape());
}

}  // namespace

Array read_window(const Array& memory, const Geometry& window) {
  if (window.count() == 0) return zeros(window.sizes, memory.dtype());
  if (window.count() == memory.size() && window.is_contiguous())
    return reshape(memory, window.sizes);
  return as_strided(memory, window.sizes, window.strides, window.offset);
}

Array write_window(const Array& memory, const Geometry& window, const Array& values) {
  return place(memory, window, values, Update::assign);
}

Array spread(const Array& values, const Geometry& window, const Shape& memory_shape) {
  Geometry distinct = window;
  Axes repeated;
  for (int dim = 0; dim < window.rank(); ++dim) {
    if (window.strides[dim] != 0 || window.sizes[dim] <= 1) continue;
    repeated.push_back(dim);
    distinct.sizes[dim] = 1;
  }
  const Array totals = astype(sum(values, repeated, true), values.dtype());
  return place(zeros(memory_shape, values.dtype()), distinct, totals, Update::add);
}

Array as_real(const Array& z) { return stack({real(z), imag(z)}, -1); }

Array as_complex(const Array& parts) {
  constexpr float unit[] = {0, 1};
  const Arrays both = unstack(parts, -1);
  return both[0] + both[1] * Array::copy_of(unit, {}, Dtype::complex64);
}

}  // namespace treadle::torch
