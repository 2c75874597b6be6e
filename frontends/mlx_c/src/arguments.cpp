#include "arguments.h"

#include <numeric>

#include "treadle/ops/elementwise.h"
#include "treadle/ops/layout.h"

namespace treadle::mlxc {

void add_output(fast::KernelLaunch& launch, const Shape& shape, Dtype dtype) {
  launch.output_shapes.push_back(shape);
  launch.output_dtypes.push_back(dtype);
}

std::optional<Operand> operand_of(const OptionalArray& array) {
  return array ? std::optional<Operand>(*array) : std::nullopt;
}

Array converted(const Array& array, std::optional<Dtype> dtype, Stream s) {
  return astype(array, dtype.value_or(array.dtype()), s);
}

Arrays flattened(const Arrays& arrays, Stream s) {
  Arrays flat;
  for (const Array& array : arrays) flat.push_back(flatten(array, 0, -1, s));
  return flat;
}

Shape total_shift(const Shape& shifts) {
  return {std::accumulate(shifts.begin(), shifts.end(), Index{0})};
}

Subscripts ranges_of(const Array& array, const Shape& start, const Shape& stop,
                     const Shape& steps) {
  const std::size_t ndim = array.ndim();
  if (start.size() != ndim || stop.size() != ndim || (!steps.empty() && steps.size() != ndim)) {
    refuse("start, stop and strides must each have " + std::to_string(ndim) + " entries");
  }
  Subscripts ranges;
  for (std::size_t axis = 0; axis < ndim; ++axis) {
    ranges.emplace_back(Range{start[axis], stop[axis], steps.empty() ? 1 : steps[axis]});
  }
  return ranges;
}

std::vector<std::pair<Index, Index>> pad_widths(const Array& array, const Axes& axes,
                                                const Shape& before, const Shape& after) {
  if (before.size() != axes.size() || after.size() != axes.size()) {
    refuse("there must be one low and one high size for each axis");
  }
  std::vector<std::pair<Index, Index>> widths(array.ndim());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    array.shape(axes[i]);  // Throws if there is no such axis.
    widths[axes[i] < 0 ? axes[i] + array.ndim() : axes[i]] = {before[i], after[i]};
  }
  return widths;
}

fast::AttentionOptions attention_options(const std::string& mode, const OptionalArray& mask,
                                         const OptionalArray& sinks) {
  const bool causal = mode == "causal";
  if (!causal && !mode.empty() && mode != "array") {
    refuse(R"(mask_mode must be "", "causal" or "array", got ")" + mode + '"');
  }
  if (causal && mask) refuse(R"(mask_mode "causal" takes no mask array)");
  return {.causal = causal, .mask = mask, .sinks = sinks};
}

OptionalArray only_mask(const std::optional<Arrays>& masks) {
  if (!masks || masks->empty()) return std::nullopt;
  if (masks->size() > 1) refuse("there may be one mask, got " + std::to_string(masks->size()));
  return masks->front();
}

Dtype unsigned_dtype(int bytes) {
  if (bytes != 1 && bytes != 2 && bytes != 4) {
    refuse("the width must be 1, 2 or 4 bytes, got " + std::to_string(bytes));
  }
  return bytes == 1 ? Dtype::uint8 : bytes == 2 ? Dtype::uint16 : Dtype::uint32;
}

Arrays listed(const std::pair<Array, Array>& pair) { return {pair.first, pair.second}; }

Arrays listed(const QuantizedArray& quantized) {
  Arrays parts{quantized.codes, quantized.scales};
  if (quantized.biases) parts.push_back(*quantized.biases);
  return parts;
}

std::array<Array, 3> affine_parts(const QuantizedArray& quantized) {
  const Arrays parts = listed(quantized);
  return {parts.at(0), parts.at(1), parts.at(2)};
}

std::pair<Array, Array> both_rows(const Array& array, Stream s) {
  const Arrays rows = unstack(array, 0, s);
  return {rows[0], rows[1]};
}

}  // namespace treadle::mlxc
