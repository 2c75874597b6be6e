#include "transforms/recomputation.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/reduce/reduce.h"
#include "ops/shape/slicing.h"
#include "ops/shape/views.h"

namespace treadle {
namespace {

// A layer's activation or norm has fewer large values, and costs little beside its matmuls' inputs.
constexpr int fewest_large_values = 64;
constexpr std::size_t fewest_bytes = 32 << 20;

bool is_large(const Array& value) { return value.size() >= 1 << 15; }

// What is computed already has nothing to gain.
bool is_cheap(const Site& site) {
  const std::type_info& type = typeid(*site.primitive.get());
  return !site.output.is_evaluated() &&
         (site.primitive->function() || type == typeid(Reduce) || type == typeid(Reshape) ||
          type == typeid(Broadcast) || type == typeid(Transpose) || type == typeid(Slice));
}

}  // namespace

Recomputation::Recomputation(const Tape& tape) : tape_(tape) {
  const int count = static_cast<int>(tape.steps.size());
  if (count < fewest_large_values || Trace::rules_will_apply()) return;
  std::vector<int> last_readers(tape.value_count(), 0);
  for (int step = 0; step < count; ++step) {
    for (const int source : tape.steps[step].sources) {
      if (source != Tape::constant) last_readers[source] = step;
    }
  }
  for (int begin = 0, end = 0; begin < count; begin = ++end) {
    while (end < count && is_cheap(tape.steps[end].site)) ++end;
    cut_run(begin, end, last_readers);
  }
}

// What crosses a cut is kept. So a segment has about the square root of the large values for each
// one that crosses its end. Values that are read beyond the run are kept anyway.
void Recomputation::cut_run(int begin, int end, const std::vector<int>& last_readers) {
  int total = 0;
  std::size_t bytes = 0;
  for (int step = begin; step < end; ++step) {
    const Array& value = tape_.steps[step].site.output;
    total += is_large(value) ? 1 : 0;
    bytes += is_large(value) ? value.nbytes() : 0;
  }
  if (total < fewest_large_values || bytes < fewest_bytes) return;
  const double wanted = std::sqrt(2.0 * total);
  std::vector<int> ending(end - begin, 0);
  int first = begin;
  int made = 0;
  int crossing = 0;
  for (int step = begin; step < end; ++step) {
    if (is_large(tape_.steps[step].site.output)) {
      ++made;
      const int reader = last_readers[tape_.tracer_count + step];
      if (reader > step && reader < end) {
        ++crossing;
        ++ending[reader - begin];
      }
    }
    crossing -= ending[step - begin];
    if (made < wanted * std::max(crossing, 1) && step + 1 < end) continue;
    segments_.push_back({std::exchange(first, step + 1), step + 1});
    made = 0;
  }
}

const Site& Recomputation::site_of(int step, std::vector<Partials>& cotangents) {
  if (!segments_.empty() && step < segments_.back().end) {
    enter(segments_.back(), cotangents);
    entered_ = segments_.back();
    segments_.pop_back();
  }
  const bool is_inside = step >= entered_.begin && step < entered_.end;
  return is_inside ? sites_[step - entered_.begin] : tape_.steps[step].site;
}

// All work on a segment waits for the cotangents that the one after it gives, so that only one
// segment's values are alive at a time. Small values are not computed again.
void Recomputation::enter(const Segment& segment, std::vector<Partials>& cotangents) {
  const int first_value = tape_.tracer_count + segment.begin;
  const int end_value = tape_.tracer_count + segment.end;
  const int end_of_next = std::max(segment.end, entered_.begin == segment.end ? entered_.end : 0);
  std::set<int> given;
  for (int step = segment.end; step < end_of_next; ++step) {
    for (const int source : tape_.steps[step].sources) {
      if (source != Tape::constant && source < end_value) given.insert(source);
    }
  }
  for (int value = first_value; value < end_value; ++value) given.insert(value);
  Arrays awaited;
  for (const int value : given) {
    for (const OptionalArray& cotangent : cotangents[value]) {
      if (cotangent) awaited.push_back(*cotangent);
    }
  }
  const Arrays signal = depends({Array(false)}, awaited);
  const auto delayed = [&](const Array& value) {
    const StreamScope scope(node(value).stream);
    return depends({value}, signal)[0];
  };

  sites_.clear();
  for (int value = first_value; value < end_value; ++value) {
    for (OptionalArray& cotangent : cotangents[value]) {
      if (cotangent && is_large(*cotangent)) cotangent = delayed(*cotangent);
    }
    const auto& [original, sources] = tape_.steps[value - tape_.tracer_count];
    Site site = original;
    bool reads_repeated = false;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (sources[i] < first_value || !is_large(site.inputs[i])) continue;
      site.inputs[i] = sites_[sources[i] - first_value].output;
      reads_repeated = true;
    }
    if (is_large(site.output)) {
      site.output =
          reads_repeated ? site.reapply(site.inputs) : site.with(0, delayed(site.inputs[0]));
    }
    sites_.push_back(std::move(site));
  }
}

}  // namespace treadle
