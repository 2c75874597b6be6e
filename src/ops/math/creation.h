#pragma once

#include "ops/rules.h"

namespace treadle {

/// `start + i * step`, in 64-bit integers if both are integers and else in double.
struct Arange final : Constant {
  Arange(const Scalar& first, const Scalar& increment) : start(first), step(increment) {}
  const char* name() const override { return "Arange"; }

  Scalar start;
  Scalar step;
};

}  // namespace treadle
