#pragma once

#include "kernels/kernels.h"

namespace treadle::kernels {

/// `out[i] = f(x[i])`, computed in double and rounded once. `out` may equal `x`.
template <class T>
struct SpecialKernels {
  using Function = void (*)(T* out, const T* x, Index count);

  Function lgamma;
  Function digamma;
  Function erfc;
};

/// Those of the instruction set chosen for this process.
const Precisions<SpecialKernels>& special_kernels();

}  // namespace treadle::kernels
