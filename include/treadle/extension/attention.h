#pragma once

#include "treadle/fast.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// What `fast::scaled_dot_product_attention` multiplies the values by, for arguments that it takes:
/// (batch, heads, queries, keys), in at least float32.
Array attention_weights(const Array& q, const Array& k, double scale,
                        const fast::AttentionOptions& options = {});

}  // namespace treadle
TREADLE_PUBLIC_END
