#pragma once

// How evaluation would share its work among more threads than the machine has.

#include <vector>

#include "treadle/export.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// Work for the whole team. Its tiles depend on nothing but the stages before it.
struct Stage {
  /// What the evaluating thread did alone, since the last stage.
  double seconds_before = 0;
  std::vector<double> tile_seconds;
};

/// From now on, the calling thread cuts its ops as for `threads`, and runs and times each tile
/// itself. No other thread may evaluate meanwhile.
void start_recording_stages(int threads);
/// The last stage has no tiles.
std::vector<Stage> stop_recording_stages();
/// The median time that this machine's team takes for a stage with an empty tile for each thread.
double measure_stage_seconds();

}  // namespace treadle
TREADLE_PUBLIC_END
