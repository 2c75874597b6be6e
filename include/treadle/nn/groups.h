#pragma once

#include "treadle/nn/images.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// `standardize` of each run of neighbouring channels in each example of (batch, positions...,
/// channels). `gain` and `shift` are (channels), and the statistics are (batch, groups).
Standardized standardize_groups(const Array& x, Index groups, const OptionalArray& gain,
                                const OptionalArray& shift, double eps);

}  // namespace treadle::nn
TREADLE_PUBLIC_END
