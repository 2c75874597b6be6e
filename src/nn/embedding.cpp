#include "base/error.h"
#include "nn/precision.h"
#include "treadle/extension/nn.h"
#include "treadle/linalg.h"
#include "treadle/nn/linear.h"
#include "treadle/ops.h"

namespace treadle::nn {

Array limit_row_norms(const Array& table, const Array& indices, double max_norm, double p) {
  require(table.ndim() == 2 && max_norm >= 0 && p > 0, "limit_row_norms",
          "needs a matrix, a norm of at least zero and a positive p, got shape {}, {} and {}",
          table.shape(), max_norm, p);
  const Array rows = widen(take(table, indices, 0));
  const Array norms = expand_dims(linalg::norm(rows, p, -1), -1);
  const Array is_long = norms > max_norm;  // The others are kept from dividing by zero.
  const Array limited = where(is_long, rows * (max_norm / where(is_long, norms, 1)), rows);
  return subscript_update(table, {indices}, narrow(limited, table));
}

Array lookup_gradient_scales(const Array& indices, Index rows, std::optional<Index> padding_index,
                             bool by_frequency, Dtype dtype) {
  Array scales = ones(indices.shape(), dtype);
  if (by_frequency)
    scales =
        1 / take(subscript_update(zeros({rows}, dtype), {indices}, 1, Update::add), indices, 0);
  return padding_index ? where(astype(indices, Dtype::int64) == *padding_index, 0, scales) : scales;
}

}  // namespace treadle::nn
