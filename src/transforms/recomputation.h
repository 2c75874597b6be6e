#pragma once

// A long run of cheap steps through large values, such as a recurrence that is written as a loop,
// would keep all those values for its derivative. Instead the run is cut into segments, and the
// backward pass computes a segment's values again when it gets there. No bit changes.

#include <vector>

#include "graph/trace.h"

namespace treadle {

class Recomputation {
 public:
  explicit Recomputation(const Tape& tape);

  /// The site whose rule to apply for `step`. Call it for each step, from the last to the first,
  /// before taking its cotangents out of `cotangents`, which has those of all values.
  const Site& site_of(int step, std::vector<Partials>& cotangents);

 private:
  struct Segment {
    int begin;
    int end;
  };

  void cut_run(int begin, int end, const std::vector<int>& last_readers);
  void enter(const Segment& segment, std::vector<Partials>& cotangents);

  const Tape& tape_;
  std::vector<Segment> segments_;  // Those not entered yet, in order.
  Segment entered_{0, 0};
  std::vector<Site> sites_;  // Of the entered segment.
};

}  // namespace treadle
