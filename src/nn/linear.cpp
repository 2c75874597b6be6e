#include "treadle/nn/linear.h"
#include "base/error.h"
#include "treadle/ops.h"

namespace treadle::nn {

Array linear(const Array& x, const Array& weight, const OptionalArray& bias) {
  require(weight.ndim() == 2 && x.ndim() > 0 && x.shape().back() == weight.shape().back(), "linear",
          "needs an input (..., inputs) and a weight (outputs, inputs), got {} and {}", x.shape(),
          weight.shape());
  return bias ? addmm(*bias, x, transpose(weight)) : matmul(x, transpose(weight));
}

Array quantized_linear(const Array& x, const QuantizedArray& weight, const OptionalArray& bias,
                       const Quantization& format) {
  Array product = quantized_matmul(x, weight, /*transpose=*/true, format);
  if (bias) return product + *bias;
  return product;
}

Array bilinear(const Array& x1, const Array& x2, const Array& weight, const OptionalArray& bias) {
  require(weight.ndim() == 3 && x1.ndim() > 0 && x2.ndim() > 0 && x1.shape(-1) == weight.shape(2) &&
              x2.shape(-1) == weight.shape(1),
          "bilinear",
          "needs inputs (..., inputs1) and (..., inputs2) and a weight (outputs, inputs2, "
          "inputs1), got {}, {} and {}",
          x1.shape(), x2.shape(), weight.shape());
  const Array matrices =
      unflatten(linear(x1, flatten(weight, 0, 1)), -1, {weight.shape(0), weight.shape(1)});
  Array product = squeeze(matmul(matrices, expand_dims(x2, -1)), -1);
  if (bias) return product + *bias;
  return product;
}

Array quantized_embedding(const Array& indices, const QuantizedArray& table,
                          const Quantization& format) {
  const Array picked = expand_dims(indices, 0);  // Even a single row is dequantized as a matrix.
  QuantizedArray rows{
      take(table.codes, picked, 0), take(table.scales, picked, 0), {}, table.global_scale};
  if (table.biases) rows.biases = take(*table.biases, picked, 0);
  return squeeze(dequantize(rows, format), 0);
}

Array gram_matrix(const Array& x) {
  require(x.ndim() >= 3, "gram_matrix",
          "the input must be (batch, positions..., channels), got shape {}", x.shape());
  const Array rows = flatten(x, 1, -2);
  return matmul(swapaxes(rows, 1, 2), rows);
}

}  // namespace treadle::nn
