#pragma once

// Attention and transformers. Sequences are (batch, length, features).

#include "treadle/fast.h"
#include "treadle/nn/activations.h"
#include "treadle/nn/dropout.h"
#include "treadle/nn/linear.h"
#include "treadle/nn/normalization.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// Splits the features of (batch, length, features) inputs among `heads`, attends within each and
/// joins the results. The projections before and after are the caller's. Each probability is
/// dropped with the chance `dropout`; unless that is zero, all scores are held in memory.
Array multi_head_attention(const Array& queries, const Array& keys, const Array& values,
                           Index heads, const fast::AttentionOptions& options = {},
                           double dropout = 0);
/// A square matrix with the lowest finite value of `dtype` above its diagonal, and zero elsewhere.
Array additive_causal_mask(Index length, Dtype dtype = Dtype::float32);

/// Such as `{.causal = true}` or `{.mask = array}`.
using Mask = fast::AttentionOptions;

/// The sizes default to `dims`, but `value_input_dims` to `key_input_dims`.
struct AttentionSettings {
  std::optional<Index> query_input_dims = std::nullopt;
  std::optional<Index> key_input_dims = std::nullopt;
  std::optional<Index> value_input_dims = std::nullopt;
  std::optional<Index> value_dims = std::nullopt;
  std::optional<Index> value_output_dims = std::nullopt;
  bool bias = false;
};
/// Applies `multi_head_attention` between linear projections.
class MultiHeadAttention : public Module {
 public:
  MultiHeadAttention(Index dims, Index heads, const AttentionSettings& chosen = {});
  Array operator()(const Array& queries, const Array& keys, const Array& values,
                   const Mask& mask = {}) const;

  Linear query_proj;
  Linear key_proj;
  Linear value_proj;
  Linear out_proj;
  TREADLE_MEMBERS(query_proj, key_proj, value_proj, out_proj)

 private:
  Index heads_;
};

struct TransformerSettings {
  /// The width of each perceptron: by default `4 * dims`.
  std::optional<Index> mlp_dims = std::nullopt;
  double dropout = 0;
  Activation activation = relu;
  /// Layer norm comes before each part, rather than after each sum.
  bool norm_first = true;
  /// The backward pass computes each layer again instead of keeping its values.
  bool checkpoint = false;
};

/// Self-attention, then a two-layer perceptron, each added to its input.
class TransformerEncoderLayer : public Module {
 public:
  TransformerEncoderLayer(Index dims, Index heads, const TransformerSettings& chosen = {});
  Array operator()(const Array& x, const Mask& mask = {}) const;

  MultiHeadAttention attention;
  LayerNorm ln1, ln2;
  Linear linear1, linear2;
  Dropout dropout1, dropout2;
  TREADLE_MEMBERS(attention, ln1, ln2, linear1, linear2, dropout1, dropout2)

 private:
  TransformerSettings settings_;
};

/// As `TransformerEncoderLayer`, with attention to `memory` between its two parts.
class TransformerDecoderLayer : public Module {
 public:
  TransformerDecoderLayer(Index dims, Index heads, const TransformerSettings& chosen = {});
  Array operator()(const Array& x, const Array& memory, const Mask& mask = {},
                   const Mask& memory_mask = {}) const;

  MultiHeadAttention self_attention, cross_attention;
  LayerNorm ln1, ln2, ln3;
  Linear linear1, linear2;
  Dropout dropout1, dropout2, dropout3;
  TREADLE_MEMBERS(self_attention, cross_attention, ln1, ln2, ln3, linear1, linear2, dropout1,
                  dropout2, dropout3)

 private:
  TransformerSettings settings_;
};

/// `depth` encoder layers, and a layer norm.
struct TransformerEncoder : Module {
  TransformerEncoder(Index depth, Index dims, Index heads, const TransformerSettings& chosen = {});
  Array operator()(Array x, const Mask& mask = {}) const;

  std::vector<TransformerEncoderLayer> layers;
  LayerNorm ln;
  TREADLE_MEMBERS(layers, ln)
};

/// `depth` decoder layers, and a layer norm.
struct TransformerDecoder : Module {
  TransformerDecoder(Index depth, Index dims, Index heads, const TransformerSettings& chosen = {});
  Array operator()(Array x, const Array& memory, const Mask& mask = {},
                   const Mask& memory_mask = {}) const;

  std::vector<TransformerDecoderLayer> layers;
  LayerNorm ln;
  TREADLE_MEMBERS(layers, ln)
};

/// An encoder of `source`, and a decoder of `target` that attends to it.
struct Transformer : Module {
  explicit Transformer(Index dims = 512, Index heads = 8, Index encoder_depth = 6,
                       Index decoder_depth = 6, const TransformerSettings& chosen = {});
  Array operator()(const Array& source, const Array& target, const Mask& source_mask = {},
                   const Mask& target_mask = {}, const Mask& memory_mask = {}) const;

  TransformerEncoder encoder;
  TransformerDecoder decoder;
  TREADLE_MEMBERS(encoder, decoder)
};

}  // namespace treadle::nn
TREADLE_PUBLIC_END
