#include "treadle/ops/blocks.h"

#include <algorithm>

#include "graph/trace.h"
#include "ops/shape/indexing.h"

namespace treadle {
namespace {

// Where the elements lie of blocks that begin at `starts` along an axis of `length`.
Array block_positions(const Array& starts, const Array& offsets, Index length) {
  const Array first =
      astype(starts.dtype() == Dtype::uint64 ? minimum(starts, length) : starts, Dtype::int64);
  const Array each = first + offsets;
  // A block that counts from the end must not wrap round to the front.
  return where(logical_and(first < 0, each >= 0), length, each);
}

// Blocks as a selection of single elements along the indexed axes, from the corner of the array
// that the other axes reach.
struct Blocks {
  Blocks(const char* op, const Array& a, const Arrays& starts, const Axes& axes, const Shape& sizes)
      : selection{op, {}}, origin(a.ndim(), 0), corner(sizes) {
    require(starts.size() == axes.size(), op, "there are {} index arrays for {} axes",
            starts.size(), axes.size());
    bool fits = std::ssize(sizes) == a.ndim();
    for (int i = 0; fits && i < a.ndim(); ++i) fits = sizes[i] >= 0 && sizes[i] <= a.shape(i);
    require(fits, op, "blocks of shape {} do not fit in shape {}", sizes, a.shape());
    selection.axes = normalize_axes(op, axes, a.ndim());
    std::ranges::sort(selection.axes);
    index_shape = selection.index_shape(starts);
    Trace::fix_shapes();

    const int count = static_cast<int>(axes.size());
    for (int i = 0; i < count; ++i) {
      const int axis = selection.axes[i];
      int given = 0;
      while (normalize_axis(op, axes[given], a.ndim()) != axis) ++given;
      require_indices(op, starts[given]);
      const Array first = reshape(starts[given], join(starts[given].shape(), Shape(count, 1)));
      indices.push_back(sizes[axis] == 1 ? first
                                         : block_positions(first, positions(sizes[axis], i, count),
                                                           a.shape(axis)));
      corner[axis] = a.shape(axis);
    }
    const int leading = static_cast<int>(index_shape.size());
    for (int i = 0; i < leading; ++i) picked_order.push_back(i);
    for (const int axis : selection.axes) picked_order.push_back(leading + axis);
    for (const int axis : other_axes(selection.axes, a.ndim())) {
      picked_order.push_back(leading + axis);
    }
  }

  Selection selection;
  Shape origin;
  Shape corner;
  Shape index_shape;
  Arrays indices;
  /// The axes of the blocks, in the order in which the selection has them.
  Axes picked_order;
};

}  // namespace

Array gather_blocks(const Array& a, const Arrays& indices, const Axes& axes, const Shape& sizes,
                    Stream s) {
  const StreamScope scope(s);
  const Blocks blocks("gather", a, indices, axes, sizes);
  Array corner = slice(a, blocks.origin, blocks.corner);
  if (indices.empty()) return corner;
  return transpose(gather(blocks.selection, corner, blocks.indices),
                   inverse_permutation(blocks.picked_order));
}

Array scatter_blocks(const Array& a, const Arrays& indices, const Array& updates, const Axes& axes,
                     Update mode, Stream s) {
  const char* op = "scatter";
  const StreamScope scope(s);
  const int leading = updates.ndim() - a.ndim();
  const Blocks blocks(op, a, indices, axes, part(updates.shape(), std::max(leading, 0)));
  require(part(updates.shape(), 0, leading) == blocks.index_shape, op,
          "updates must have the indices' shape {} before their last {} axes, got {}",
          blocks.index_shape, a.ndim(), updates.shape());
  const Array corner = slice(a, blocks.origin, blocks.corner);
  const Array updated = indices.empty() ? subscript_update(corner, {Ellipsis{}}, updates, mode)
                                        : scatter(blocks.selection, corner, blocks.indices,
                                                  transpose(updates, blocks.picked_order), mode);
  return blocks.corner == a.shape() ? updated
                                    : slice_update(a, updated, blocks.origin, blocks.corner);
}

}  // namespace treadle
