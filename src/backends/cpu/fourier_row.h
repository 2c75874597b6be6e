#pragma once

// Fourier transforms that spread one row over the lanes and the threads.

#include <memory>

#include "ops/signal/fft.h"

namespace treadle::cpu {

/// The least complex length that a `RowPlan` takes.
inline constexpr Index shortest_spread_row = 256;

/// The tables for one direction and length of transform.
template <class T>
class RowPlan {
 public:
  RowPlan() = default;
  RowPlan(const RowPlan&) = delete;
  RowPlan& operator=(const RowPlan&) = delete;
  virtual ~RowPlan() = default;

  /// `out` must be apart from `in`.
  virtual void run(T* out, const T* in, T scale) const = 0;
};

template <class T>
std::unique_ptr<const RowPlan<T>> plan_row(Direction direction, Index length);

}  // namespace treadle::cpu
