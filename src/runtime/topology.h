#pragma once

// The machine's shape, as Linux describes it, and what follows from that for the team of threads.

#include <string>
#include <vector>

#include "treadle/shape.h"

namespace treadle {

/// One logical processor.
struct Processor {
  int number = 0;
  int core = 0;  ///< The lowest number among those that share its core.
  int node = 0;  ///< Of NUMA.
  /// Its core's speed beside that of the fastest, from 0 to 1.
  double speed = 1;
  /// Its core's share of the second-level cache, or zero if that is not known.
  Index cache_bytes = 0;
};

struct Topology {
  /// Those that the affinity mask allows, in the order in which threads take them: one for each
  /// core before any second one, and within that by node, with the fast cores first.
  std::vector<Processor> processors;
  /// How many processors' worth of time the control group may use, rounded up. Zero for no limit.
  int quota = 0;

  /// Reads `/sys` and `/proc` under `root`, for the `allowed` processors.
  static Topology read(const std::string& root, const std::vector<int>& allowed);
  /// Of this machine and the calling thread's affinity mask, now.
  static Topology current();

  /// What the mask and the quota allow; at least one.
  int usable_processors() const;
  /// One for each core that is not much slower than the fastest. A few cores also get a thread for
  /// each sibling, which there still adds more than the waits cost.
  int default_threads() const;
  /// The processors on which thread `index` of the team may run: those of one node. Empty if there
  /// is only one, since the system then places threads better among other programs' threads.
  std::vector<int> placement(int index) const;
  /// The second-level cache that a thread can count on.
  Index cache_bytes() const;
};

/// `Topology::current().cache_bytes()`, read once.
Index thread_cache_bytes();

}  // namespace treadle
