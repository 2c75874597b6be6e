#pragma once

// Fourier transforms that spread one row over the lanes and the threads.

#include <memory>

#include "ops/fft.h"

namespace treadle::cpu {

/// The least complex length that a `RowPlan` takes.
inline constexpr Index shortest_spread_row = 256;

/// The tables for one kind and length of transform.
class RowPlan {
 public:
  RowPlan() = default;
  RowPlan(const RowPlan&) = delete;
  RowPlan& operator=(const RowPlan&) = delete;
  virtual ~RowPlan() = default;

  /// `out` must be apart from `in`.
  virtual void run(float* out, const float* in, float scale) const = 0;
};

std::unique_ptr<const RowPlan> plan_row(FourierKind kind, Index length);

}  // namespace treadle::cpu
