#pragma once

// The threads that share each stage of an op. A stage is a count of tiles and a function of a tile.

#include <algorithm>

#include "base/shape.h"
#include "runtime/stop.h"

namespace treadle {

/// Calls `task(context, i)` for each `i` below `count`, on the team and the calling thread.
void run_tasks(Index count, void (*task)(const void* context, Index i), const void* context);

/// Calls `f(i)` for each `i` below `count`, in any order and on any thread. Each thread starts on
/// its own share of the numbers, the same each time, and then helps the others. If calls throw, the
/// error of the lowest `i` is thrown once all have ended. While another loop has the team, as for a
/// nested one, a loop runs on its caller's thread.
template <class F>
void parallel_for(Index count, const F& f) {
  note_loop();
  if (count == 1) return f(Index{0});
  run_tasks(count, [](const void* context, Index i) { (*static_cast<const F*>(context))(i); }, &f);
}

/// Into how many tasks to cut `count` items that take `cost` each. A unit of cost is one element
/// through one simple vector loop.
Index task_count(Index count, Index cost);

/// Calls `f(begin, end)` on ranges that cover `count` items. The ranges vary with the thread count,
/// so no result may depend on them.
template <class F>
void parallel_ranges(Index count, Index cost, const F& f) {
  if (count <= 0) return;
  const Index step = ceil_div(count, task_count(count, cost));
  parallel_for(ceil_div(count, step),
               [&](Index i) { f(i * step, std::min(count, (i + 1) * step)); });
}

/// Calls `f(i)` for each of `count` items. Those that are large enough are claimed one at a time,
/// which evens out items of unequal cost.
template <class F>
void parallel_each(Index count, Index cost, const F& f) {
  if (task_count(2, cost) > 1) return parallel_for(count, f);
  parallel_ranges(count, cost, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) f(i);
  });
}

}  // namespace treadle
