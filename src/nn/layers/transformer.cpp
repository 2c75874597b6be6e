#include "base/error.h"
#include "treadle/nn/attention.h"
#include "treadle/ops/elementwise.h"
#include "treadle/transforms.h"

namespace treadle::nn {
namespace {

Array residual(const TransformerSettings& settings, const Array& x, const LayerNorm& norm,
               const Activation& branch) {
  return settings.norm_first ? x + branch(norm(x)) : norm(x + branch(x));
}

Array run_layer(const TransformerSettings& settings, const Array& x, const Activation& layer) {
  if (!settings.checkpoint) return layer(x);
  return checkpoint([&](const Arrays& inputs) { return Arrays{layer(inputs[0])}; })({x})[0];
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(Index dims, Index heads, const AttentionSettings& chosen)
    : query_proj(chosen.query_input_dims.value_or(dims), dims, chosen.bias),
      key_proj(chosen.key_input_dims.value_or(dims), dims, chosen.bias),
      value_proj(chosen.value_input_dims.value_or(chosen.key_input_dims.value_or(dims)),
                 chosen.value_dims.value_or(dims), chosen.bias),
      out_proj(chosen.value_dims.value_or(dims), chosen.value_output_dims.value_or(dims),
               chosen.bias),
      heads_(heads) {
  for (const Index size : {dims, chosen.value_dims.value_or(dims)}) {
    require(heads > 0 && size % heads == 0, "MultiHeadAttention",
            "cannot split {} features among {} heads", size, heads);
  }
}

Array MultiHeadAttention::operator()(const Array& queries, const Array& keys, const Array& values,
                                     const Mask& mask) const {
  return out_proj(
      multi_head_attention(query_proj(queries), key_proj(keys), value_proj(values), heads_, mask));
}

TransformerEncoderLayer::TransformerEncoderLayer(Index dims, Index heads,
                                                 const TransformerSettings& chosen)
    : attention(dims, heads),
      ln1(dims),
      ln2(dims),
      linear1(dims, chosen.mlp_dims.value_or(4 * dims)),
      linear2(chosen.mlp_dims.value_or(4 * dims), dims),
      dropout1(chosen.dropout),
      dropout2(chosen.dropout),
      settings_(chosen) {}

Array TransformerEncoderLayer::operator()(const Array& x, const Mask& mask) const {
  return run_layer(settings_, x, [&](const Array& input) {
    const Array attended = residual(
        settings_, input, ln1, [&](const Array& y) { return dropout1(attention(y, y, y, mask)); });
    return residual(settings_, attended, ln2, [&](const Array& y) {
      return linear2(dropout2(settings_.activation(linear1(y))));
    });
  });
}

TransformerDecoderLayer::TransformerDecoderLayer(Index dims, Index heads,
                                                 const TransformerSettings& chosen)
    : self_attention(dims, heads),
      cross_attention(dims, heads),
      ln1(dims),
      ln2(dims),
      ln3(dims),
      linear1(dims, chosen.mlp_dims.value_or(4 * dims)),
      linear2(chosen.mlp_dims.value_or(4 * dims), dims),
      dropout1(chosen.dropout),
      dropout2(chosen.dropout),
      dropout3(chosen.dropout),
      settings_(chosen) {}

Array TransformerDecoderLayer::operator()(const Array& x, const Array& memory, const Mask& mask,
                                          const Mask& memory_mask) const {
  return run_layer(settings_, x, [&](const Array& input) {
    const Array attended = residual(settings_, input, ln1, [&](const Array& y) {
      return dropout1(self_attention(y, y, y, mask));
    });
    const Array informed = residual(settings_, attended, ln2, [&](const Array& y) {
      return dropout2(cross_attention(y, memory, memory, memory_mask));
    });
    return residual(settings_, informed, ln3, [&](const Array& y) {
      return linear2(dropout3(settings_.activation(linear1(y))));
    });
  });
}

TransformerEncoder::TransformerEncoder(Index depth, Index dims, Index heads,
                                       const TransformerSettings& chosen)
    : ln(dims) {
  for (Index i = 0; i < depth; ++i) layers.emplace_back(dims, heads, chosen);
}

Array TransformerEncoder::operator()(Array x, const Mask& mask) const {
  for (const TransformerEncoderLayer& layer : layers) x = layer(x, mask);
  return ln(x);
}

TransformerDecoder::TransformerDecoder(Index depth, Index dims, Index heads,
                                       const TransformerSettings& chosen)
    : ln(dims) {
  for (Index i = 0; i < depth; ++i) layers.emplace_back(dims, heads, chosen);
}

Array TransformerDecoder::operator()(Array x, const Array& memory, const Mask& mask,
                                     const Mask& memory_mask) const {
  for (const TransformerDecoderLayer& layer : layers) x = layer(x, memory, mask, memory_mask);
  return ln(x);
}

Transformer::Transformer(Index dims, Index heads, Index encoder_depth, Index decoder_depth,
                         const TransformerSettings& chosen)
    : encoder(encoder_depth, dims, heads, chosen), decoder(decoder_depth, dims, heads, chosen) {}

Array Transformer::operator()(const Array& source, const Array& target, const Mask& source_mask,
                              const Mask& target_mask, const Mask& memory_mask) const {
  return decoder(target, encoder(source, source_mask), target_mask, memory_mask);
}

}  // namespace treadle::nn
