#include "backends/cpu/backend.h"
#include "kernels/sort.h"
#include "ops/sort.h"

namespace treadle::cpu {
namespace {

void sort(const Sort& op, const Call& call) {
  const Node& x = call.in();
  const Index length = x.shape.back();
  const Reader in = reader(x);
  const Writer out = writer(call.out());
  parallel_ranges(x.size / length, 64 * length, [&](Index begin, Index end) {
    Scratch scratch;
    void* buffer = scratch.take(length * in.lane_size());
    auto* order_buffer = scratch.take<std::uint32_t>(length);
    void* space = scratch.take(length * kernels::sort_scratch);
    for (Index start = begin * length; start < end * length; start += length) {
      std::uint32_t* order = op.gives_positions ? out.target(start, order_buffer) : order_buffer;
      kernels::sort_order(order, x.dtype, in.lanes(start, length, buffer), length, op.kth, space);
      if (op.gives_positions) continue;
      std::copy_n(order, length, static_cast<Index*>(space));
      kernels::active().copy->gather(call.out().data + start * item_size(x),
                                     in.elements(start, length, buffer), static_cast<Index*>(space),
                                     length, item_size(x));
    }
  });
}

void search_sorted(const SearchSorted& op, const Call& call) {
  constexpr Index tile = 512;
  const Reader values = reader(call.in(0));
  const Index length = call.in(1).size;
  Scratch scratch;
  const void* sorted =
      reader(call.in(1))
          .lanes(0, length, static_cast<void*>(scratch.take(length * values.lane_size())));
  allocate(call.out());
  parallel_ranges(call.out().size, 256, [&](Index begin, Index end) {
    std::uint64_t buffer[tile];
    for (Index start = begin; start < end; start += tile) {
      const Index count = std::min(tile, end - start);
      kernels::search_sorted(reinterpret_cast<std::uint32_t*>(call.out().data) + start,
                             values.dtype(), sorted, length, values.lanes(start, count, buffer),
                             count, op.right);
    }
  });
}

}  // namespace

void add_sorting(Routines& routines) {
  routines.add<Sort, sort>();
  routines.add<SearchSorted, search_sorted>();
}

}  // namespace treadle::cpu
