#pragma once

// Arrays in device memory, as routines handle them.

#include "backends/cuda/kernels/parameters.h"
#include "backends/cuda/pool.h"
#include "base/shape.h"
#include "graph/node.h"

namespace treadle::cuda {

/// Thrown by a routine, before it has changed any input, to leave the call to the CPU.
struct Unsupported {};

/// Valid until the routine ends.
struct View {
  DeviceBlock* block = nullptr;
  char* data = nullptr;
  Dtype dtype = Dtype::bool_;
  Shape shape;
  Strides strides;

  int rank() const { return static_cast<int>(shape.size()); }
  Index size() const { return element_count(shape); }
  Index item_size() const { return static_cast<Index>(size_of(dtype)); }
  /// From the end, if negative.
  Index length(int axis) const { return shape[axis < 0 ? axis + rank() : axis]; }
  Index stride(int axis) const { return strides[axis < 0 ? axis + rank() : axis]; }

  /// The same memory, from `offset` elements on.
  View with(Shape new_shape, Strides new_strides, Index offset = 0) const {
    return {block, data + offset * item_size(), dtype, std::move(new_shape),
            std::move(new_strides)};
  }
  /// It must be row-major.
  View reshaped(const Shape& new_shape) const {
    return with(new_shape, row_major_strides(new_shape));
  }
  View broadcast(const Shape& target) const {
    return with(target, broadcast_strides(shape, strides, target));
  }
  View permuted(const Axes& order) const {
    return with(treadle::permuted(shape, order), treadle::permuted(strides, order));
  }
  /// Swaps the last two axes.
  View transposed() const;
  /// At most `count` entries of an axis.
  View slice(int axis, Index first, Index count) const;

  /// Whether `width` elements can be read at once wherever the last axis is at a multiple of that.
  bool has_packs_of(int width) const;
};

/// Copies the array to the GPU, if this is the first time that it is needed there.
View on_device(const Node& in);
/// Uninitialised and row-major.
View temporary(const Shape& shape, Dtype dtype);
/// Gives `out` new row-major memory, with `spare` elements after it.
View allocate_on_device(Node& out, Index spare = 0);
/// Whether `input` is on the GPU, and its memory may be overwritten.
bool is_donatable_on_device(const Array& input);

/// The elements of `item_size` bytes that make the widest load; at most eight.
constexpr int widest_pack(Index item_size) {
  return static_cast<int>(16 / std::max<Index>(2, item_size));
}
/// That of the widest dtype, if all the views have such packs, and else one.
int pack_width(std::initializer_list<const View*> views);

Divisor divisor(Index value);
/// Over axes `first` up to `last`. Throws `Unsupported` if too many of them cannot be merged.
Walk walk_of(const View& view, int first = 0, int last = max_rank);

}  // namespace treadle::cuda
