#include <cmath>

#include "base/error.h"
#include "nn/precision.h"
#include "treadle/extension/attention.h"
#include "treadle/nn/attention.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

Array split_heads(const char* name, const Array& x, Index heads) {
  require(x.ndim() == 3 && heads > 0 && x.shape(2) % heads == 0, "multi_head_attention",
          "{} must be (batch, length, features) with features that {} heads can share, got {}",
          name, heads, x.shape());
  return swapaxes(unflatten(x, 2, {heads, x.shape(2) / heads}), 1, 2);
}

}  // namespace

Array multi_head_attention(const Array& queries, const Array& keys, const Array& values,
                           Index heads, const fast::AttentionOptions& options, double dropout) {
  const Array q = split_heads("queries", queries, heads);
  const Array k = split_heads("keys", keys, heads);
  const Array v = split_heads("values", values, heads);
  const double scale = 1 / std::sqrt(static_cast<double>(q.shape(-1)));
  // With dropout, this only checks the arguments and gives the dtype.
  Array mixed = fast::scaled_dot_product_attention(q, k, v, scale, options);
  if (dropout != 0)
    mixed = narrow(matmul(nn::dropout(attention_weights(q, k, scale, options), dropout), v), mixed);
  return flatten(swapaxes(mixed, 1, 2), 2);
}

Array additive_causal_mask(Index length, Dtype dtype) {
  return triu(full({length, length}, finfo(dtype).min, dtype), 1);
}

}  // namespace treadle::nn
