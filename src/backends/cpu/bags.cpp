#include "ops/sparse/bags.h"

#include "backends/cpu/rows.h"
#include "kernels/bags.h"

namespace treadle::cpu {
namespace {

// A few bags of one table, and some of their columns.
template <class T>
struct Tile {
  kernels::Bags<T> bags;
  Index start;  ///< In the result.
};

// Checks the bags, and calls `f(tile)` for tiles that cover the result.
template <class T, class F>
void for_each_tile(const char* op, const Call& call, const F& f) {
  constexpr Index tile_elements = 4096;
  constexpr Index widest = 2048;
  const Array tables = with_adjacent_rows(call.inputs[0]);
  const Node& table = node(tables);
  const Index entries = call.in(1).size;
  const Index count = call.out().shape[1];
  const Index width = call.out().shape[2];
  Scratch scratch;
  const auto* bounds = read_all<Index>(call.in(2), scratch);
  require(bounds[0] == 0 && bounds[count] == entries && std::is_sorted(bounds, bounds + count + 1),
          op, "the offsets must ascend from 0 to the number of entries, which is {}", entries);
  const T* weights =
      call.inputs.size() > 3 && entries > 0 ? read_all<T>(call.in(3), scratch) : nullptr;
  auto* offsets = scratch.take<Index>(entries);
  parallel_ranges(entries, 8, [&](Index begin, Index end) {
    std::fill(offsets + begin, offsets + end, 0);
    add_offsets(offsets + begin, op, reader(call.in(1)), begin, end - begin, 0, table.shape[1],
                table.strides[1]);
  });

  // The rows of a tile stay in cache from one strip of columns to the next.
  const Index usual_entries = ceil_div(entries, count) + 1;
  const Index columns = std::min(width, widest);
  const Index height = std::min(count, ceil_div(2 * tile_elements, columns * usual_entries));
  const Index across = ceil_div(width, columns);
  const Index down = ceil_div(count, height);
  const Index cost = height * usual_entries * (columns + 8);
  parallel_each(table.shape[0] * across * down, cost, [&](Index i) {
    const Index first = i % down * height;
    const Index column = i / down % across * columns;
    const Index number = i / down / across;
    f(Tile<T>{{table.data + (number * table.strides[0] + column) * item_size(table), table.dtype,
               std::min(columns, width - column), offsets, entries, weights, bounds + first,
               std::min(height, count - first)},
              (number * count + first) * width + column});
  });
}

void bag_sum(const BagSum& op, const Call& call) {
  Node& out = call.out();
  allocate(out);
  visit_precision(out.dtype, [&]<class T>(T) {
    for_each_tile<T>(op.op, call, [&](const Tile<T>& tile) {
      kernels::bag_kernels().of<T>().sum(reinterpret_cast<T*>(out.data) + tile.start, out.shape[2],
                                         tile.bags);
    });
  });
}

void bag_argmax(const BagArgmax& op, const Call& call) {
  Node& out = call.out();
  allocate(out);
  visit_precision(call.in().dtype, [&]<class T>(T) {
    for_each_tile<T>(op.op, call, [&](const Tile<T>& tile) {
      kernels::bag_kernels().of<T>().argmax(reinterpret_cast<Index*>(out.data) + tile.start,
                                            out.shape[2], tile.bags, call.in(1).size);
    });
  });
}

}  // namespace

void add_bags(Routines& routines) {
  routines.add<BagSum, bag_sum>();
  routines.add<BagArgmax, bag_argmax>();
}

}  // namespace treadle::cpu
