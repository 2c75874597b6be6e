#include "ops/shape/indexing.h"

#include <numeric>

#include "backends/cpu/places.h"
#include "backends/cpu/scatter.h"

namespace treadle::cpu {
namespace {

using kernels::selection_kernels;

constexpr Index longest_part = 16384;

// For entries that are long, or lie in many runs.
void gather_in_parts(Node& out, const Node& in, const Places& places, const Index* offsets) {
  const Index size = item_size(in);
  const Index parts = ceil_div(places.inner_count, longest_part);
  const kernels::CopyKernels& copy = *kernels::active().copy;
  const auto copy_parts = [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      const Index entry = task / parts;
      const Index start = task % parts * longest_part;
      const Index origin =
          places.outer.offset(entry / places.count) + offsets[entry % places.count];
      char* target = out.data + (entry * places.inner_count + start) * size;
      places.inner.for_each_run(start, std::min(longest_part, places.inner_count - start),
                                [&](Index offset, Index done, Index length) {
                                  copy.strided(target + done * size, 1,
                                               in.data + (origin + offset) * size,
                                               places.inner.strides.back(), length, size);
                                });
    }
  };
  parallel_ranges(places.outer_count * places.count * parts,
                  std::min(longest_part, places.inner_count) + 64, copy_parts);
}

// Whether the last index array alone runs along the end of the indices' shape, as that of columns
// does beside that of rows.
bool is_last_separate(std::span<const Array> indices) {
  if (indices.size() <= 1) return indices.size() == 1;
  const auto last_length = [](const Array& index) {
    return index.ndim() > 0 ? index.shape(-1) : 1;
  };
  return last_length(indices.back()) == indices.back().size() &&
         std::ranges::all_of(indices.first(indices.size() - 1),
                             [&](const Array& index) { return last_length(index) == 1; });
}

// Finds the longest run of entries that lie side by side, as the middle of a padded row does.
kernels::SharedOffsets with_longest_run(const Index* offsets, Index count, Index width) {
  kernels::SharedOffsets shared{offsets, count, 0, 0};
  for (Index begin = 0, end = 1; begin < count; begin = end++) {
    while (end < count && offsets[end] == offsets[end - 1] + width) ++end;
    if (end - begin > shared.run_end - shared.run_begin) shared = {offsets, count, begin, end};
  }
  return shared;
}

// The offsets of a separate last index array serve many rows, which the other arrays locate.
void gather_by_rows(Node& out, const Node& in, const Selection& selection,
                    std::span<const Array> indices, Index width) {
  Scratch scratch;
  Places columns({selection.op, {selection.axes.back()}}, in.shape, in.strides, indices.last(1));
  const kernels::SharedOffsets shared =
      with_longest_run(columns.store(scratch), columns.count, width);
  Arrays leading(indices.begin(), indices.end());
  leading.back() = Array(0);
  Places rows(selection, in.shape, in.strides, leading);
  if (rows.outer_count > 1) rows.store(scratch);

  const Places::Pieces whole = rows.pieces(width);
  const Index size = item_size(in);
  const Index row_length = shared.count * width;
  const auto copy_tile = [&](Index origin, const Index* offsets, Index first, Index count) {
    selection_kernels().gather_rows(out.data + first * row_length * size, in.data + origin * size,
                                    offsets, count, shared, size, width);
  };
  parallel_ranges(out.size / row_length, 2 * row_length + 4, [&](Index begin, Index end) {
    rows.for_each_tile(begin, end, whole, copy_tile);
  });
}

void gather(const Gather& op, const Call& call) {
  Node& out = call.out();
  // To transpose all of the source in blocks costs less than to read much of it against the grain.
  const Node& given = call.in();
  const bool is_copied = given.shape.size() > 1 && std::abs(given.strides.back()) > 1 &&
                         given.size > longest_part && given.size <= 4 * out.size;
  const Array source = is_copied ? with_adjacent_rows(call.inputs[0]) : call.inputs[0];
  const Node& in = node(source);

  Scratch scratch;
  const std::span<const Array> indices = call.inputs.subspan(1);
  Places places(op.selection, in.shape, in.strides, indices);
  allocate(out);
  const Index width = places.inner.strides.back() == 1 ? places.inner.shape.back() : 1;
  if (places.inner_count > longest_part || places.inner_count / width > Places::most_pieces)
    return gather_in_parts(out, in, places, places.store(scratch));

  constexpr Index fewest_rows = 16;
  const Index entries = places.outer_count * places.count;
  if (width == places.inner_count && is_last_separate(indices) && indices.back().size() > 1 &&
      entries >= Places::tile && entries / indices.back().size() >= fewest_rows)
    return gather_by_rows(out, in, op.selection, indices, width);

  if (places.outer_count > 1) places.store(scratch);
  const Places::Pieces pieces = places.pieces(width);
  const Index size = item_size(in);
  // Small slabs of which most cache lines are picked are read faster in order than as picked.
  const Index slab_bytes = in.size / places.slabs * size;
  const Index slab_pieces = entries / places.slabs * pieces.count;
  const bool streams = width == 1 && slab_bytes > 256 && slab_bytes <= 16384 &&
                       slab_bytes <= 32 * slab_pieces && places.slabs > 16 &&
                       is_row_major(in.shape, in.strides);
  const auto copy_tile = [&](Index origin, const Index* offsets, Index first, Index count) {
    if (streams) {
      const Index begin = ceil_div(first, slab_pieces) + 1;
      const Index end = std::min(places.slabs, ceil_div(first + count, slab_pieces) + 1);
      if (begin < end) prefetch_bytes(in.data + begin * slab_bytes, (end - begin) * slab_bytes);
    }
    selection_kernels().gather(out.data + first * width * size, in.data + origin * size, offsets,
                               count, size, width);
  };
  parallel_ranges(entries, places.inner_count + 4, [&](Index begin, Index end) {
    places.for_each_tile(places.pick(out.data, in.data, size, begin, end), end, pieces, copy_tile);
  });
}

// Parts of the mask are counted first, so that each knows where its positions go.
void true_positions(const TruePositions& /*op*/, const Call& call) {
  constexpr Index tile = 2048;
  const Reader mask = reader(call.in());
  const Index length = call.in().size;
  const Index parts = ceil_div(length, longest_part);
  const auto for_each_tile = [&](Index part, const auto& f) {
    std::uint8_t buffer[tile];
    const Index end = std::min(length, (part + 1) * longest_part);
    for (Index start = part * longest_part; start < end; start += tile) {
      const Index count = std::min(tile, end - start);
      f(static_cast<const std::uint8_t*>(mask.elements(start, count, buffer)), count, start);
    }
  };
  std::vector<Index> starts(parts + 1);
  parallel_each(parts, longest_part / 4, [&](Index part) {
    for_each_tile(part, [&](const std::uint8_t* values, Index count, Index /*start*/) {
      starts[part + 1] += selection_kernels().count_true(values, count);
    });
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  allocate(call.out());
  auto* out = reinterpret_cast<Index*>(call.out().data);
  const Index wanted = call.out().size;
  parallel_each(parts, longest_part, [&](Index part) {
    Index next = starts[part];
    const Index end = std::min(starts[part + 1], wanted);
    Index found[tile + kernels::offset_slack];
    for_each_tile(part, [&](const std::uint8_t* values, Index count, Index start) {
      if (next >= end) return;
      const Index listed = selection_kernels().list_true(found, values, count, start);
      std::copy_n(found, std::min(listed, end - next), out + next);
      next += listed;
    });
  });
  std::fill(out + std::min(starts.back(), wanted), out + wanted, length);
}

}  // namespace

void add_indexing(Routines& routines) {
  routines.add<Gather, gather>();
  routines.add<Scatter, scatter>();
  routines.add<TruePositions, true_positions>();
}

}  // namespace treadle::cpu
