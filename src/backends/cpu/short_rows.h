#pragma once

// A row that is shorter than a few vectors would leave most lanes idle. So a batch of such rows is
// transposed in the first cache, and each lane takes a row.

#include "backends/cpu/interpreter.h"

namespace treadle::cpu {

inline constexpr Index longest_short_row = 32;

/// Rows as the columns of a row-major block of lanes, which may be overwritten.
struct TurnedRows {
  Index first;
  Index count;
  char* lanes;
  char* spare;  ///< As large.
  Index lane_size;

  /// Turns `length` lines of `lanes` back, and writes them as rows of that length.
  void write(const Writer& out, Index length) const {
    if (length == 1) return out.write(first, count, lanes);
    void* rows = out.target<void>(first * length, spare);
    kernels::active().copy->transposed(rows, length, lanes, count, count, length, lane_size);
    out.write(first * length, count * length, rows);
  }
};

/// Calls `f(TurnedRows)` on batches that cover `rows` rows. `cost` is for one element.
template <class F>
void for_each_turned_batch(const Source& in, Index rows, Index length, Index cost, const F& f) {
  constexpr Index batch_lanes = 2048;
  const Index batch = round_up(batch_lanes / length, 16);
  const Index size = in.lane_size();
  parallel_ranges(
      ceil_div(rows, batch), (2 + cost + in.cost()) * batch * length, [&](Index begin, Index end) {
        Scratch scratch;
        char* lanes = scratch.take(batch * length * size);
        char* spare = scratch.take(batch * length * size);
        for (Index row = begin * batch; row < std::min(rows, end * batch); row += batch) {
          const Index count = std::min(batch, rows - row);
          kernels::active().copy->transposed(lanes, count,
                                             in.lanes(row * length, count * length, spare), length,
                                             length, count, size);
          f(TurnedRows{row, count, lanes, spare, size});
        }
      });
}

}  // namespace treadle::cpu
