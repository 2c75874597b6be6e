#pragma once

#include "kernels/kernels.h"

namespace treadle::kernels {

/// One position of one head.
template <class T>
struct DeltaStep {
  const T* query;
  const T* key;
  const T* values;  ///< One for each row.
  const T* decay;   ///< One for each column, or one for all.
  bool has_one_decay;
  T rate;
};

template <class T>
struct GatedDeltaKernels {
  /// Takes adjacent rows of a state through a step, and writes an output for each. No row's results
  /// depend on the others.
  void (*step)(T* out, T* state, const DeltaStep<T>& step, Index rows, Index columns);
};

/// The table of the active instruction set.
const Precisions<GatedDeltaKernels>& gated_delta_kernels();

}  // namespace treadle::kernels
