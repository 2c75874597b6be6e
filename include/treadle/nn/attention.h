#pragma once

// Attention and transformers. Sequences are (batch, length, features).

#include "treadle/fast.h"
#include "treadle/nn/activations.h"
#include "treadle/nn/dropout.h"
#include "treadle/nn/linear.h"
#include "treadle/nn/module.h"
#include "treadle/nn/normalization.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

// Encodings of position. The function of the rotary encoding is in treadle/fast.h.

/// `dims / 2` frequencies that fall geometrically from `highest` to `lowest`: in radians, which
/// they are converted to if they are given as `full_turns`.
Array sinusoidal_frequencies(Index dims, double lowest = 1e-4, double highest = 1,
                             bool full_turns = false);
/// The sines and then the cosines of `positions * frequencies`, on a new last axis, times `scale`.
Array sinusoidal_encoding(const Array& positions, const Array& frequencies, double scale,
                          bool cos_first = false);
/// The `freqs` with which `fast::rope` turns only the fastest `share` of its pairs.
Array partial_rope_freqs(Index dims, double base, double share);
/// What each head loses for each step between query and key, as (heads, 1, 1).
Array alibi_slopes(Index heads, Dtype dtype = Dtype::float32);
/// Minus slope times distance, as (1, heads, queries, keys). The first query is at `offset`.
Array alibi_bias(Index heads, Index queries, Index keys, Index offset = 0,
                 Dtype dtype = Dtype::float32);
/// `scores` of (batch, heads, queries, keys) plus their `alibi_bias` and `mask`.
Array alibi(const Array& scores, Index offset = 0, const OptionalArray& mask = {});

struct RopeSettings {
  bool traditional = false;
  double base = 10000;
  double scale = 1;
  /// Takes the place of `base`. With `partial_rope_freqs`, only some of the pairs turn.
  OptionalArray freqs = std::nullopt;
};
/// Applies `fast::rope` to the first `dims` features.
class RoPE : public Module {
 public:
  explicit RoPE(int dims, RopeSettings chosen = {});
  Array operator()(const Array& x, Operand offset = 0) const;
  std::string settings() const override;
  void list_members(Members& members) final { members.add("_freqs", settings_.freqs); }

 private:
  int dims_;
  RopeSettings settings_;
};

struct SinusoidalSettings {
  double min_freq = 1e-4;
  double max_freq = 1;
  /// By default, that which gives vectors of length one.
  std::optional<double> scale = std::nullopt;
  bool cos_first = false;
  bool full_turns = false;
};
/// Applies `sinusoidal_encoding`, with `sinusoidal_frequencies`.
class SinusoidalPositionalEncoding : public Module {
 public:
  explicit SinusoidalPositionalEncoding(Index dims, const SinusoidalSettings& chosen = {});
  Array operator()(const Array& positions) const;
  void list_members(Members& members) final { members.add("_sigmas", frequencies_); }

 private:
  Array frequencies_;
  double scale_;
  bool cos_first_;
};

/// Applies `alibi`.
struct ALiBi : Stateless {
  Array operator()(const Array& scores, Index offset = 0, const OptionalArray& mask = {}) const;
};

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
