#pragma once

// What tests, benchmarks and debuggers ask of the engine.

#include <cstdint>
#include <string>
#include <vector>

#include "treadle/error.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// Lets a `NanError` say where its op was built. Under `TREADLE_CHECK_NAN=1`, `locate` is called on
/// the thread that builds an op, and gives a place such as "train.py:12", or "" if it knows none.
void set_source_locator(std::string (*locate)());

/// For tests: with rewrites off, every op runs by itself. No result changes by a bit.
void set_rewrites_enabled(bool enabled);
/// How many evaluations have been planned, and not served from the cache of plans.
std::uint64_t plans_made();

// How evaluation would share its work among more threads than the machine has.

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
