#pragma once

#include "compute.h"

namespace treadle::torch {

/// How many sequences are still running at each step of a packed batch, whose rows are `data`.
std::vector<Index> checked_batch_sizes(const Tensor& batch_sizes, const Tensor& data);

}  // namespace treadle::torch
