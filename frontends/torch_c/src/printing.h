#pragma once

#include "tensor.h"

namespace treadle::torch {

/// `tensor` in the layout of PyTorch's C++ library, with matrices cut to fit `line_size`.
std::string describe(const Tensor& tensor, int line_size);

}  // namespace treadle::torch
