#include "backends/cpu/reductions.h"

#include <cstring>

#include "backends/cpu/joined.h"
#include "backends/cpu/short_rows.h"
#include "ops/reduce/scan.h"

namespace treadle::cpu {
namespace {

constexpr Index column_block = 256;
constexpr Index column_tile = 4096;
constexpr Index narrow_row = 64;
constexpr Index shortest_summed_row = 8;

bool is_short(const Extent& extent) { return extent.length * extent.inner <= longest_short_row; }

/// Folds adjacent rows to the first of `totals`, which has room for half of them. Each call takes
/// half of what is left, since a call for each narrow row would cost more than its arithmetic.
void fold_by_halves(kernels::Loop combine, char* totals, const char* lanes, Index rows,
                    Index columns, Index lane_size) {
  const Index row_bytes = columns * lane_size;
  if (rows == 1) std::memmove(totals, lanes, row_bytes);
  for (; rows > 1; rows /= 2, lanes = totals) {
    combine(totals, lanes, lanes + rows / 2 * row_bytes, nullptr, rows / 2 * columns);
    if (rows % 2 == 1) combine(totals, totals, lanes + (rows - 1) * row_bytes, nullptr, columns);
  }
}

// Sums of short rows, many for each call.
void sum_short_rows(const Writer& out, const Source& in, Index rows, Index length) {
  static constexpr float one = 1;
  const Index height = column_tile / length;
  parallel_ranges(rows, length * (1 + in.cost()) + 8, [&](Index begin, Index end) {
    Scratch scratch;
    auto* buffer = scratch.take<float>(height * length);
    auto* totals = scratch.take<float>(height);
    for (Index row = begin; row < end; row += height) {
      const Index count = std::min(height, end - row);
      const float* lanes = in.lanes(row * length, count * length, buffer);
      kernels::active().fold->sum_rows(
          totals, {reinterpret_cast<const char*>(lanes), length * in.lane_size(), false},
          {reinterpret_cast<const char*>(&one), 0, true}, count, length);
      out.write(row, count, totals);
    }
  });
}

void fold_short_rows(const Writer& out, const Source& in, Fn fn, const Extent& extent) {
  const kernels::Loop combine = kernels::active().elementwise->function(fn, in.dtype());
  for_each_turned_batch(in, extent.outer, extent.length * extent.inner, 1, [&](TurnedRows rows) {
    fold_by_halves(combine, rows.lanes, rows.lanes, extent.length, extent.inner * rows.count,
                   rows.lane_size);
    rows.write(out, extent.inner);
  });
}

// Folds each `block` along the middle to one value, which gives (outer, blocks, inner).
void fold_blocks(const Writer& out, const Source& in, Fn fn, const Extent& extent, Index block) {
  const kernels::KernelSet& kernels = kernels::active();
  const kernels::Loop combine = kernels.elementwise->function(fn, in.dtype());
  const Index blocks = ceil_div(extent.length, block);
  const Index tiles = ceil_div(extent.inner, column_tile);
  const Index width = std::min(extent.inner, column_tile);
  const Index height = std::min(extent.length, block);
  const Index cost = height * width * (1 + in.cost()) + 64;
  parallel_ranges(extent.outer * blocks * tiles, cost, [&](Index begin, Index end) {
    Scratch scratch;
    const Index rows_at_once = extent.inner <= narrow_row ? height : column_tile / width;
    void* buffer = scratch.take(rows_at_once * width * in.lane_size());
    char* totals = scratch.take(ceil_div(rows_at_once, 2) * width * in.lane_size());
    for (Index task = begin; task < end; ++task) {
      const Index result = tiles == 1 ? task : task / tiles;
      const Index first = blocks == 1 ? 0 : result % blocks * block;
      const Index rows = std::min(block, extent.length - first);
      const Index column = (task - result * tiles) * column_tile;
      const Index columns = std::min(column_tile, extent.inner - column);
      const Index start =
          ((blocks == 1 ? result : result / blocks) * extent.length + first) * extent.inner +
          column;
      if (extent.inner == 1) {
        kernels.fold->reduce(fn, in.dtype(), totals, in.lanes(start, rows, buffer), rows);
      } else if (extent.inner <= narrow_row) {
        const auto* lanes = static_cast<const char*>(in.lanes(start, rows * columns, buffer));
        fold_by_halves(combine, totals, lanes, rows, columns, in.lane_size());
      } else {
        const Index row_bytes = columns * in.lane_size();
        for (Index row = 0; row < rows; row += rows_at_once) {
          const Index count = std::min(rows_at_once, rows - row);
          const auto* lanes = static_cast<const char*>(
              in.lanes(start + row * extent.inner, count * columns, buffer));
          const Index copied = row == 0 ? 1 : 0;
          std::memcpy(totals, lanes, copied * row_bytes);
          kernels.fold->accumulate(fn, in.dtype(), totals, lanes + copied * row_bytes,
                                   count - copied, columns);
        }
      }
      out.write(result * extent.inner + column, columns, totals);
    }
  });
}

void reduce(const Reduce& op, const Call& call) {
  const auto [extent, order] = folded(op, call);
  Scratch scratch;
  fold(writer(call.out()), Source(call.in(), nullptr, order, scratch), op.fn, extent);
}

// Finds the extreme of each block, then the first block that holds the overall one, then its place.
void arg_reduce(const ArgReduce& op, const Call& call) {
  const Reader in = reader(call.in());
  const Index length = call.in().shape.back();
  const Index blocks = ceil_div(length, row_block);
  const Index rows = call.out().size;
  allocate(call.out());
  auto* out = reinterpret_cast<std::uint32_t*>(call.out().data);
  const kernels::FoldKernels& kernels = *kernels::active().fold;
  const Dtype lane = lane_dtype(in.dtype());
  if (length <= 2 * longest_short_row) {
    return for_each_turned_batch(Source(in), rows, length, 2, [&](TurnedRows turned) {
      kernels.find_in_columns(op.fn, lane, out + turned.first, turned.lanes, length, turned.count);
    });
  }
  Scratch shared;
  char* extremes = shared.take(rows * blocks * in.lane_size());
  fold_blocks({extremes, lane}, Source(in), op.fn, {rows, length, 1}, row_block);
  parallel_ranges(rows, std::min(length, row_block) + 64, [&](Index begin, Index end) {
    Scratch scratch;
    void* buffer = scratch.take(std::min(length, row_block) * in.lane_size());
    void* extreme = scratch.take(in.lane_size());
    for (Index row = begin; row < end; ++row) {
      const char* candidates = extremes + row * blocks * in.lane_size();
      kernels.reduce(op.fn, lane, extreme, candidates, blocks);
      const Index first = kernels.find(lane, candidates, extreme, blocks) * row_block;
      const Index count = std::min(row_block, length - first);
      out[row] = static_cast<std::uint32_t>(
          first +
          kernels.find(lane, in.lanes(row * length + first, count, buffer), extreme, count));
    }
  });
}

void scan(const Scan& op, const Call& call) {
  const Shape& shape = call.in().shape;
  const int axis = op.axis + static_cast<int>(shape.size());
  const Extent extent{element_count(part(shape, 0, axis)), shape[axis],
                      element_count(part(shape, axis + 1))};
  const Reader in = reader(call.in());
  if (in.layout().is_contiguous() && is_donatable(call.inputs[0])) {
    share(call.out(), call.in(), row_major_strides(shape));
  } else {
    allocate(call.out());
  }
  const Writer out(call.out().data, call.out().dtype);
  const kernels::FoldKernels& kernels = *kernels::active().fold;
  if (const Index length = extent.length * extent.inner; is_short(extent)) {
    return for_each_turned_batch(Source(in), extent.outer, length, 2, [&](TurnedRows rows) {
      Scratch scratch;
      const Index columns = extent.inner * rows.count;
      kernels.scan(op.fn, in.dtype(), rows.lanes, rows.lanes, extent.length, columns,
                   scratch.take(columns * kernels::scan_state_bytes), true);
      rows.write(out, length);
    });
  }
  const Index tiles = ceil_div(extent.inner, column_tile);
  const Index width = std::min(extent.inner, column_tile);
  const Index height = std::min(extent.length, column_tile / width);  // Whole rows are adjacent.
  const auto scan_tiles = [&](Index begin, Index end) {
    Scratch scratch;
    void* buffer = scratch.take(height * width * in.lane_size());
    void* state = scratch.take(width * kernels::scan_state_bytes);
    for (Index task = begin; task < end; ++task) {
      const Index column = task % tiles * column_tile;
      const Index columns = std::min(column_tile, extent.inner - column);
      for (Index row = 0; row < extent.length; row += height) {
        const Index start = (task / tiles * extent.length + row) * extent.inner + column;
        const Index rows = std::min(height, extent.length - row);
        void* results = out.target(start, buffer);
        kernels.scan(op.fn, in.dtype(), results, in.lanes(start, rows * columns, buffer), rows,
                     columns, state, row == 0);
        out.write(start, rows * columns, results);
      }
    }
  };
  parallel_ranges(extent.outer * tiles, 4 * extent.length * width + 64, scan_tiles);
}

}  // namespace

void fold(const Writer& out, const Source& in, Fn fn, Extent extent) {
  constexpr Index short_row = 256;
  if (fn == Fn::add && lane_dtype(in.dtype()) == Dtype::float32 && extent.inner == 1 &&
      extent.length >= shortest_summed_row && extent.length <= short_row)
    return sum_short_rows(out, in, extent.outer, extent.length);
  if (is_short(extent)) return fold_short_rows(out, in, fn, extent);
  const Index block = extent.inner == 1 ? row_block : column_block;
  if (extent.length <= block) return fold_blocks(out, in, fn, extent, block);
  const Dtype lane = lane_dtype(in.dtype());
  const Index blocks = ceil_div(extent.length, block);
  const Index count = extent.outer * blocks * extent.inner;
  Scratch scratch;
  void* partials = scratch.take(count * in.lane_size());
  fold_blocks({partials, lane}, in, fn, extent, block);
  fold(out, Source(Reader(partials, lane, {count}, {1})), fn, {extent.outer, blocks, extent.inner});
}

Folded folded(const Reduce& op, const Call& call) {
  const Node& in = call.in();
  const int past = op.axes.back() + 1;
  Axes order = other_axes(op.axes, past);
  order.append(op.axes.begin(), op.axes.end());
  for (int axis = past; axis < std::ssize(in.shape); ++axis) order.push_back(axis);
  if (std::ranges::is_sorted(order)) order.clear();
  const Index inner = element_count(part(in.shape, past));
  return {{call.out().size / inner, in.size / call.out().size, inner}, std::move(order)};
}

ProductSum product_sum_for(const Extent& extent) {
  const auto [outer, length, inner] = extent;
  const kernels::FoldKernels& kernels = *kernels::active().fold;
  if (inner == 1 && length >= shortest_summed_row && length <= row_block)
    return {kernels.sum_rows, length};
  if (outer == 1 && inner > narrow_row && length <= column_block)
    return {kernels.sum_columns, inner};
  return {};
}

bool reduce_with_prologue(const Call& call, const Prologue& prologue, bool is_reshaped) {
  const auto& op = static_cast<const Reduce&>(call.primitive);
  const auto [extent, order] = folded(op, call);
  const Index run = extent.inner <= narrow_row ? extent.length * extent.inner : extent.inner;
  const bool stores = prologue.is_shared || prologue.call.outputs.size() > 1;
  if (run < shortest_streamed_run || (!order.empty() && (stores || is_reshaped))) return false;
  const Writer out = writer(call.out());
  Scratch scratch;
  fold(out, Source(call.in(), &prologue, order, scratch), op.fn, extent);
  return true;
}

void add_reductions(Routines& routines) {
  routines.add<Reduce, reduce>(Routines::Reads::row_by_row);
  routines.add<ArgReduce, arg_reduce>(Routines::Reads::row_by_row);
  routines.add<Scan, scan>(Routines::Reads::row_by_row);
}

}  // namespace treadle::cpu
