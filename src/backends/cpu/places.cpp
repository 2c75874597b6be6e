#include "backends/cpu/places.h"

namespace treadle::cpu {
namespace {

using kernels::offset_slack;
using kernels::OffsetGrid;
using kernels::selection_kernels;
constexpr Index tile = Places::tile;

// `SelectionKernels::offsets` for up to a tile of indices, which throws.
void find_offsets(Index* out, const Index* base, const char* op, const Reader& indices, Index start,
                  Index count, int axis, Index length, Index stride) {
  Index buffer[tile];
  const void* values = indices.elements(start, count, buffer);
  if (!selection_kernels().offsets(out, base, indices.dtype(), values, count, length, stride))
    check_indices(op, indices, start, count, axis, length);
}

// Calls `f(done, grid)` for the grids that hold `origin + layout.offset(start + i)`, in order.
template <class F>
void for_each_grid(Index origin, const Layout& layout, Index start, Index count, const F& f) {
  const std::size_t axes = layout.shape.size();
  const Index length = layout.shape.back();
  const Index rows = axes > 1 ? layout.shape[axes - 2] : 1;
  const Index row_stride = axes > 1 ? layout.strides[axes - 2] : 0;
  for (Index done = 0; done < count;) {
    const Index at = start + done;
    const Index columns = std::min(length - at % length, count - done);
    const Index height =
        columns == length ? std::min(rows - at / length % rows, (count - done) / length) : 1;
    f(done, {origin + layout.offset(at), height, row_stride, columns, layout.strides.back()});
    done += height * columns;
  }
}

// Writes `origin + layout.offset(start + i)`, with slack.
void list_offsets(Index* out, Index origin, const Layout& layout, Index start, Index count) {
  for_each_grid(origin, layout, start, count, [=](Index done, const OffsetGrid& grid) {
    selection_kernels().grid(out + done, grid.origin, grid.rows, grid.row_stride, grid.columns,
                             grid.column_stride);
  });
}

// The axis, counted from the end, along which `indices` are 0, 1, ... within `length`; else zero.
int counting_axis(const Node& indices, Index length) {
  const auto* longest = std::ranges::find(indices.shape, indices.size);
  if (longest == indices.shape.end() || indices.size > length) return 0;
  const Reader values = reader(indices);
  std::atomic<bool> counts = true;
  const auto compare = [&](Index begin, Index end) {
    Index buffer[tile + offset_slack];
    Index found[tile];
    for (Index start = begin; start < end && counts; start += tile) {
      const Index run = std::min(tile, end - start);
      const void* elements = values.elements(start, run, buffer);
      const bool are_within =
          selection_kernels().offsets(found, nullptr, indices.dtype, elements, run, length, 1);
      selection_kernels().grid(buffer, start, 1, 0, run, 1);
      if (!are_within || !std::equal(found, found + run, buffer)) counts = false;
    }
  };
  compare(0, std::min<Index>(4, indices.size));  // Most other indices give themselves away here.
  if (counts && indices.size > 4) parallel_ranges(indices.size, 2, compare);
  return counts ? static_cast<int>(indices.shape.end() - longest) : 0;
}

}  // namespace

Places::Places(const Selection& selection, const Shape& shape, const Strides& strides,
               std::span<const Array> indices)
    : op_(selection.op) {
  const Axes rest = other_axes(selection.axes, static_cast<int>(shape.size()));
  const Shape rest_shape = permuted(shape, rest);
  const Strides rest_strides = permuted(strides, rest);
  const int position = selection.position;
  outer = Layout(part(rest_shape, 0, position), part(rest_strides, 0, position));
  inner = Layout(part(rest_shape, position), part(rest_strides, position));
  outer_count = element_count(outer.shape);
  inner_count = element_count(inner.shape);
  const Shape index_shape = selection.index_shape(indices);
  count = depth = element_count(index_shape);
  if (count == 0) return;

  // For each axis of the picked entries but the inner ones, the array's axis that it walks, or -1.
  Axes walked(rest.begin(), rest.begin() + position);
  for (std::size_t i = 0; i < index_shape.size(); ++i) walked.push_back(-1);
  Strides steps(index_shape.size(), 0);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const Node& index = node(indices[i]);
    const int axis = selection.axes[i];
    if (index.size == 1) {
      add_offsets(&origin_, op_, reader(index), 0, 1, axis, shape[axis], strides[axis]);
    } else if (const int back = indices.size() > 1 ? counting_axis(index, shape[axis]) : 0) {
      steps[steps.size() - back] += strides[axis];
      if (std::exchange(walked[walked.size() - back], axis) < 0) depth /= index.size;
    } else {
      operands_.push_back({reader(index, index_shape), axis, shape[axis], strides[axis]});
    }
  }
  steps_ = Layout(index_shape, steps);

  const Shape picked = join(part(rest_shape, 0, position), index_shape);
  for (std::size_t axis = 0; axis < std::min(picked.size(), shape.size()); ++axis) {
    const bool is_walked = shape[axis] == 1 || std::cmp_equal(walked[axis], axis);
    if (!is_walked || picked[axis] != shape[axis]) break;
    slabs *= shape[axis];
  }
}

void Places::compute(Index* out, Index start, Index length, Index* buffer) const {
  const Index* base = nullptr;
  if (origin_ != 0 || !steps_.is_constant() || operands_.empty()) {
    list_offsets(buffer, origin_, steps_, start, length);
    base = buffer;
  }
  for (const auto& [indices, axis, bound, stride] : operands_) {
    find_offsets(out, base, op_, indices, start, length, axis, bound, stride);
    base = out;
  }
  if (base != out) std::copy_n(base, length, out);
}

const Index* Places::store(Scratch& scratch) {
  stored_ = scratch.take<Index>(count + offset_slack);
  std::fill_n(stored_ + count, offset_slack, 0);
  parallel_ranges(count, 4 + 4 * std::ssize(operands_), [&](Index begin, Index end) {
    Index buffer[tile + offset_slack];
    for (Index start = begin; start < end; start += tile)
      compute(stored_ + start, start, std::min(tile, end - start), buffer);
  });
  return stored_;
}

Index Places::pick(char* out, const char* in, Index size, Index begin, Index end) const {
  if (operands_.size() != 1 || outer_count != 1 || inner_count != 1) return begin;
  const Operand& operand = operands_[0];
  const Dtype dtype = operand.indices.dtype();
  constexpr Index long_tile = 4 * tile;
  Index buffer[long_tile];
  for (; begin < end; begin += long_tile) {
    const Index run = std::min(long_tile, end - begin);
    const auto* values = static_cast<const char*>(operand.indices.elements(begin, run, buffer));
    if (!selection_kernels().are_between(dtype, values, run, 0, operand.length - 1)) return begin;
    for_each_grid(origin_, steps_, begin, run, [&](Index done, const OffsetGrid& grid) {
      selection_kernels().pick(out + (begin + done) * size, in, size, grid, dtype,
                               values + done * size_of(dtype), operand.stride);
    });
  }
  return end;
}

Places::Pieces Places::pieces(Index width) const {
  Pieces cut{width, inner_count / width, {}};
  for (Index i = 0; i < cut.count; ++i) cut.offsets[i] = inner.offset(i * width);
  return cut;
}

Places::Located Places::locate(Index entry, Index most, Index* buffer) const {
  constexpr Index longest_joined = 64;  // Rows that are too short for a call each.
  const Index row = entry / count;
  const Index first = entry % count;
  if (first == 0 && count <= longest_joined && most >= 2 * count) {
    const Index rows = most / count;
    Index origins[tile + offset_slack];
    list_offsets(origins, 0, outer, row, rows);
    selection_kernels().outer_sum(buffer, origins, rows, stored_, count);
    return {0, buffer, rows * count};
  }
  const Index length = std::min(most, count - first);
  if (stored_ != nullptr) return {outer.offset(row), stored_ + first, length};
  compute(buffer, first, length, buffer);
  return {0, buffer, length};
}

void add_offsets(Index* offsets, const char* op, const Reader& indices, Index start, Index count,
                 int axis, Index length, Index stride) {
  for (Index done = 0; done < count; done += tile) {
    find_offsets(offsets + done, offsets + done, op, indices, start + done,
                 std::min(tile, count - done), axis, length, stride);
  }
}

}  // namespace treadle::cpu
