#include "backends/cuda/backend.h"
#include "ops/reduce/sort.h"

namespace treadle::cuda {
namespace {

// A whole sort is also a partition.
void sort(const Sort& op, const Call& call) {
  sort_rows(allocate_on_device(call.out()), on_device(call.in()), op.gives_positions);
}

void search_sorted(const SearchSorted& op, const Call& call) {
  const View values = dense(on_device(call.in(0)));
  const View sorted = dense(on_device(call.in(1)));
  const View out = allocate_on_device(call.out());
  Launch launch;
  launch.run(kernel("sorting", "search_sorted", {values.dtype}), threads(out.size()),
             SearchParameters{launch.reads(values), launch.reads(sorted),
                              launch.writes<unsigned>(out), out.size(), sorted.size(), op.right});
}

}  // namespace

void sort_rows(const View& out, const View& in, bool gives_positions) {
  const Index length = in.length(-1);
  const Index rows = in.size() / length;
  if (length >= Index{1} << 32) throw Unsupported();
  const int first_run = power_of_two(length, 1, sort_tile);
  View entries[2];
  for (View& buffer : entries) {
    if (length > first_run)
      buffer = temporary({in.size(), in.item_size() == 8 ? 2 : 1}, Dtype::uint64);
  }
  // Each pass leaves sorted runs of `made`.
  for (Index made = first_run; made / 2 < length; made *= 2) {
    const bool merges = made > first_run;
    const bool is_last = made >= length;
    const Index runs = ceil_div(length, first_run);
    const Index held = std::max(first_run, 2 * usual_threads);
    Launch launch;
    launch.run(
        kernel("sorting", merges ? "merge_runs" : "sort_runs",
               {in.dtype, !is_last, is_last && gives_positions}, sort_tile / 2),
        merges ? threads(in.size())
               : Grid{dimensions(ceil_div(rows * runs * first_run, held)), dimensions(held / 2)},
        SortParameters{launch.reads(entries[0]), launch.writes(is_last ? out : entries[1]),
                       launch.reads(in), walk_of(in, 0, -1), in.stride(-1), rows, divisor(length),
                       merges ? made / 2 : made, divisor(runs)});
    std::swap(entries[0], entries[1]);
  }
}

void add_sorting(Routines& routines) {
  routines.add<Sort, sort>();
  routines.add<SearchSorted, search_sorted>();
}

}  // namespace treadle::cuda
