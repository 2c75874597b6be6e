#include <numbers>
#include <utility>

#include "base/error.h"
#include "nn/precision.h"
#include "treadle/ops.h"
#include "treadle/optim.h"

namespace treadle::optim {
namespace {

void require_steps(const char* schedule, double steps) {
  require(steps > 0, schedule, "the number of steps must be positive, got {}", steps);
}

/// Goes from 0 to 1 in `steps`, and stays there.
Array progress(const Array& step, double steps) { return minimum(nn::widen(step) / steps, 1); }

/// Exactly `from` at a `share` of 0, and exactly `to` at 1.
Array between(double from, double to, const Array& share) {
  return from * (1 - share) + to * share;
}

}  // namespace

Schedule exponential_decay(double initial, double rate) {
  return [=](const Array& step) { return initial * power(rate, nn::widen(step)); };
}

Schedule step_decay(double initial, double rate, double interval) {
  require_steps("step_decay", interval);
  return [interval, decay = exponential_decay(initial, rate)](const Array& step) {
    return decay(floor_divide(nn::widen(step), interval));
  };
}

Schedule cosine_decay(double initial, double steps, double end) {
  require_steps("cosine_decay", steps);
  return [=](const Array& step) {
    // (1 + cos(pi t)) / 2, in a form that stays accurate as it nears zero.
    const Array remaining = square(sin(std::numbers::pi / 2 * (1 - progress(step, steps))));
    return between(end, initial, remaining);
  };
}

Schedule linear_schedule(double initial, double end, double steps) {
  require_steps("linear_schedule", steps);
  return [=](const Array& step) { return between(initial, end, progress(step, steps)); };
}

Schedule join_schedules(std::vector<Schedule> schedules, std::vector<Index> boundaries) {
  require(schedules.size() == boundaries.size() + 1, "join_schedules",
          "needs one schedule more than boundaries, got {} and {}", schedules.size(),
          boundaries.size());
  return [parts = std::move(schedules), starts = std::move(boundaries)](const Array& step) {
    Array value = parts[0](step);
    for (std::size_t i = 0; i < starts.size(); ++i) {
      const Array elapsed =
          maximum(step, starts[i]) - starts[i];  // An unsigned step must not wrap.
      value = where(step < starts[i], value, parts[i + 1](elapsed));
    }
    return value;
  };
}

}  // namespace treadle::optim
