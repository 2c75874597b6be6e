#pragma once

// The arguments and results of ops whose C form differs from Treadle's.

#include <array>

#include "treadle/custom_kernel.h"
#include "treadle/fast.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/quantized.h"
#include "values.h"

namespace treadle::mlxc {

TREADLE_HANDLE(mlx_fast_metal_kernel, fast::CustomKernel);
TREADLE_HANDLE(mlx_fast_cuda_kernel, fast::CustomKernel);
TREADLE_HANDLE(mlx_fast_metal_kernel_config, fast::KernelLaunch);
TREADLE_HANDLE(mlx_fast_cuda_kernel_config, fast::KernelLaunch);

void add_output(fast::KernelLaunch& launch, const Shape& shape, Dtype dtype);

std::optional<Operand> operand_of(const OptionalArray& array);
Array converted(const Array& array, std::optional<Dtype> dtype, Stream s);
Arrays flattened(const Arrays& arrays, Stream s);
/// One shift that does the work of all.
Shape total_shift(const Shape& shifts);
Subscripts ranges_of(const Array& array, const Shape& start, const Shape& stop, const Shape& steps);
std::vector<std::pair<Index, Index>> pad_widths(const Array& array, const Axes& axes,
                                                const Shape& before, const Shape& after);
fast::AttentionOptions attention_options(const std::string& mode, const OptionalArray& mask,
                                         const OptionalArray& sinks);
OptionalArray only_mask(const std::optional<Arrays>& masks);
/// The unsigned dtype of `bytes` bytes.
Dtype unsigned_dtype(int bytes);

Arrays listed(const std::pair<Array, Array>& pair);
Arrays listed(const QuantizedArray& quantized);
std::array<Array, 3> affine_parts(const QuantizedArray& quantized);
std::pair<Array, Array> both_rows(const Array& array, Stream s);

/// The members of a struct of three arrays.
Arrays three_members(const auto& result) {
  const auto& [first, second, third] = result;
  return {first, second, third};
}

}  // namespace treadle::mlxc
