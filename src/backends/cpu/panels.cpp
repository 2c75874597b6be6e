#include "backends/cpu/panels.h"

#include "runtime/topology.h"
#include "treadle/runtime.h"

namespace treadle::cpu {

Index cached_columns() {
  return thread_cache_bytes() < 1 << 20 ? kernels::packed_columns / 2 : kernels::packed_columns;
}

void cut_for_threads(Cut& rows, Cut& columns, Index wanted, double least_aspect) {
  const Index threads = thread_count();
  const auto is_even = [&] {
    const Index blocks = rows.pieces * columns.pieces;
    return wanted == 1 || blocks % threads == 0 || blocks >= 6 * threads;
  };
  while (rows.pieces * columns.pieces < wanted || !is_even()) {
    const bool can_shorten = rows.pieces < rows.most_pieces();
    const bool can_narrow = columns.pieces < columns.most_pieces();
    if (!can_shorten && !can_narrow) return;
    const bool is_tall = static_cast<double>(rows.usual_size()) >
                         least_aspect * static_cast<double>(columns.usual_size());
    if (can_shorten && (is_tall || !can_narrow)) {
      ++rows.pieces;
      continue;
    }
    // Blocks of a few steps are equally wide only if their number divides that of the steps.
    constexpr Index many_steps = 8;
    do {
      ++columns.pieces;
    } while (columns.most_pieces() % columns.pieces != 0 &&
             columns.most_pieces() < many_steps * columns.pieces);
  }
}

}  // namespace treadle::cpu
