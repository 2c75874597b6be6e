#pragma once

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::fast {

/// `x / sqrt(mean(x^2) + eps) * weight` over the last axis.
Array rms_norm(const Array& x, const OptionalArray& weight, double eps, Stream s = {});
/// `(x - mean) / sqrt(variance + eps) * weight + bias` over the last axis.
Array layer_norm(const Array& x, const OptionalArray& weight, const OptionalArray& bias, double eps,
                 Stream s = {});

/// Rotates the first `dims` features of `x` (batch, ..., positions, features) in pairs: neighbours
/// if `traditional`, else `dims / 2` apart. Pair `i` at position `t` turns by
/// `scale * (offset + t) / freqs[i]`. Give `freqs`, or `base` for `freqs[i] = base^(2i / dims)`.
/// `offset` is an integer, or an array with one for each batch entry.
Array rope(const Array& x, int dims, bool traditional, std::optional<double> base, double scale,
           Operand offset, const OptionalArray& freqs = {}, Stream s = {});

struct AttentionOptions {
  /// Each query sees only the keys up to its own position; the last query is at the last key.
  bool causal = false;
  /// If positive, each query sees only the keys less than this far from its position.
  Index window_size = -1;
  /// Bool (true to attend) or additive; broadcasts to (batch, heads, queries, keys).
  OptionalArray mask = std::nullopt;
  /// One extra score for each head, which takes its share of the softmax and has no value.
  OptionalArray sinks = std::nullopt;
};
/// `softmax(scale * q @ k.T) @ v` on (batch, heads, length, features), in memory linear in the
/// length. `k` and `v` may have fewer heads, each shared by a run of query heads. A query that sees
/// no key gives zeros.
Array scaled_dot_product_attention(const Array& q, const Array& k, const Array& v, double scale,
                                   const AttentionOptions& options = {}, Stream s = {});

/// The outputs and the last state of the gated delta rule. For each position in turn:
/// `state *= gamma`, `state += outer(beta * (v - state @ k), k)` and `output = state @ q`.
/// `q`, `k` and `v` are (batch, length, heads, features); `q` and `k` may have fewer heads, each
/// shared by a run of value heads. `beta` is (batch, length, value heads), and so is `gamma`,
/// unless it has an entry for each key feature too. The state is (batch, value heads, value
/// features, key features), in float32 (float64 for float64). Where `mask` (batch, length) is
/// false, the state stays and the output is zero.
std::pair<Array, Array> gated_delta_update(const Array& q, const Array& k, const Array& v,
                                           const Array& gamma, const Array& beta,
                                           const OptionalArray& initial_state = {},
                                           const OptionalArray& mask = {}, Stream s = {});

/// `logsumexp(logits) - logits[target]` over the last axis, in float32 (float64 for float64).
Array cross_entropy(const Array& logits, const Array& targets, Stream s = {});

}  // namespace treadle::fast
TREADLE_PUBLIC_END
