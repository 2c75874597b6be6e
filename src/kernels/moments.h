#pragma once

#include "kernels/kernels.h"

namespace treadle::kernels {

/// For each column, the mean of the `count` values so far, and the sum of their squared deviations.
struct RunningMoments {
  double* means;
  double* squares;
  Index count;

  /// Takes in those of `added` further values for one column. The caller then raises `count`.
  __attribute__((always_inline)) void merge(Index column, double mean, double added_squares,
                                            Index added) const {
    const double share = static_cast<double>(added) / static_cast<double>(count + added);
    const double change = mean - means[column];
    means[column] += change * share;
    squares[column] += added_squares + change * (static_cast<double>(count) * share) * change;
  }
};

/// Each merges a block that stays in cache for two passes, and asks for the memory after it.
template <class T>
struct MomentKernels {
  /// Of each column of a row-major block.
  void (*of_columns)(const RunningMoments& moments, const T* x, Index rows, Index columns);
  /// Of a single column.
  void (*of_run)(const RunningMoments& moments, const T* x, Index count);
};

/// Those of the instruction set chosen for this process.
const Precisions<MomentKernels>& moment_kernels();

}  // namespace treadle::kernels
