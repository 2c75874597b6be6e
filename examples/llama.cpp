// Greedy generation with a Llama model, from a folder as Hugging Face or mlx-lm writes it: with
// config.json and safetensors files, in any floating dtype or quantized.
//
//   llama MODEL_FOLDER COUNT TOKEN...
//
// It prints up to COUNT tokens that follow the given ones, and stops after one that ends the text.

#include <treadle/treadle.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numbers>

namespace {

using namespace treadle;
using Json = nlohmann::json;

// The configuration.

Json read_json(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) throw FileError("cannot open " + path.string());
  return Json::parse(file);
}

/// A setting that is null counts as left out.
template <class T>
T setting(const Json& json, const char* name, const T& otherwise) {
  return json.contains(name) && !json[name].is_null() ? json[name].get<T>() : otherwise;
}

/// The reciprocal of the angle by which each pair of features turns from one position to the next.
Array rotation_periods(const Json& config, Index head_size) {
  const Json rope = setting(config, "rope_scaling", setting(config, "rope_parameters", Json()));
  const double base = setting(config, "rope_theta", setting(rope, "rope_theta", 10000.0));
  const auto type = setting(rope, "rope_type", setting<std::string>(rope, "type", "default"));
  Array periods = power(base, arange(0, head_size, 2, Dtype::float32) / head_size);
  if (type == "default") return periods;
  const double factor = rope.at("factor");
  if (type == "linear") return periods * factor;
  if (type != "llama3") throw std::invalid_argument("unknown rope scaling '" + type + "'");
  // Pairs that turn often within the original context stay, and those that turn rarely are slowed.
  const double context = rope.at("original_max_position_embeddings");
  const double low = rope.at("low_freq_factor");
  const double high = rope.at("high_freq_factor");
  const Array turns = context / (2 * std::numbers::pi * periods);
  const Array kept = clip((turns - low) / (high - low), 0, 1);
  return periods / (kept + (1 - kept) / factor);
}

struct Sizes {
  explicit Sizes(const Json& config)
      : vocabulary(config.at("vocab_size")),
        width(config.at("hidden_size")),
        hidden(config.at("intermediate_size")),
        layers(config.at("num_hidden_layers")),
        heads(config.at("num_attention_heads")),
        key_heads(setting(config, "num_key_value_heads", heads)),
        head_size(setting(config, "head_dim", width / std::max<Index>(heads, 1))),
        epsilon(config.at("rms_norm_eps")),
        attention_has_bias(setting(config, "attention_bias", false)),
        mlp_has_bias(setting(config, "mlp_bias", false)) {}

  Index vocabulary;
  Index width;
  Index hidden;
  Index layers;
  Index heads;
  Index key_heads;
  Index head_size;
  double epsilon;
  bool attention_has_bias;
  bool mlp_has_bias;
};

// The model. Its members have the names of the weights in the files.

/// The keys or the values of all positions so far, as (1, heads, positions, features).
class Cache {
 public:
  Index length() const { return length_; }

  /// Gives all positions, with those of `fresh` last.
  Array append(const Array& fresh) {
    constexpr Index room = 256;
    Shape end = fresh.shape();
    end[2] += length_;
    if (!stored_ || stored_->shape(2) < end[2]) {
      const Array more = zeros({1, end[1], fresh.shape(2) + room, end[3]}, fresh.dtype());
      stored_ = stored_ ? concatenate({*stored_, more}, 2) : more;
    }
    // Nothing else holds the old array, so this writes in place.
    stored_ = slice_update(*stored_, fresh, {0, 0, length_, 0}, end);
    length_ = end[2];
    return slice(*stored_, {0, 0, 0, 0}, end);
  }

 private:
  OptionalArray stored_;
  Index length_ = 0;
};

struct Attention : nn::Module {
  explicit Attention(const Sizes& sizes)
      : q_proj(sizes.width, sizes.heads * sizes.head_size, sizes.attention_has_bias),
        k_proj(sizes.width, sizes.key_heads * sizes.head_size, sizes.attention_has_bias),
        v_proj(sizes.width, sizes.key_heads * sizes.head_size, sizes.attention_has_bias),
        o_proj(sizes.heads * sizes.head_size, sizes.width, sizes.attention_has_bias),
        head_size(static_cast<int>(sizes.head_size)) {}

  Array operator()(const Array& x, const Array& periods) {
    const Index offset = keys.length();
    const auto by_head = [&](const Array& y) {
      return swapaxes(unflatten(y, -1, {-1, head_size}), 1, 2);
    };
    const auto rotated = [&](const Array& y) {
      return fast::rope(by_head(y), head_size, /*traditional=*/false, {}, 1, offset, periods);
    };
    const Array mixed = fast::scaled_dot_product_attention(
        rotated(q_proj(x)), keys.append(rotated(k_proj(x))), values.append(by_head(v_proj(x))),
        1 / std::sqrt(head_size), {.causal = true});
    return o_proj(flatten(swapaxes(mixed, 1, 2), 2));
  }

  nn::Linear q_proj;
  nn::Linear k_proj;
  nn::Linear v_proj;
  nn::Linear o_proj;
  TREADLE_MEMBERS(q_proj, k_proj, v_proj, o_proj)

  int head_size;
  Cache keys;
  Cache values;
};

struct Mlp : nn::Module {
  explicit Mlp(const Sizes& sizes)
      : gate_proj(sizes.width, sizes.hidden, sizes.mlp_has_bias),
        up_proj(sizes.width, sizes.hidden, sizes.mlp_has_bias),
        down_proj(sizes.hidden, sizes.width, sizes.mlp_has_bias) {}

  Array operator()(const Array& x) const { return down_proj(nn::silu(gate_proj(x)) * up_proj(x)); }

  nn::Linear gate_proj;
  nn::Linear up_proj;
  nn::Linear down_proj;
  TREADLE_MEMBERS(gate_proj, up_proj, down_proj)
};

struct Block : nn::Module {
  explicit Block(const Sizes& sizes)
      : input_layernorm(sizes.width, sizes.epsilon),
        self_attn(sizes),
        post_attention_layernorm(sizes.width, sizes.epsilon),
        mlp(sizes) {}

  Array operator()(Array x, const Array& periods) {
    x += self_attn(input_layernorm(x), periods);
    x += mlp(post_attention_layernorm(x));
    return x;
  }

  nn::RMSNorm input_layernorm;
  Attention self_attn;
  nn::RMSNorm post_attention_layernorm;
  Mlp mlp;
  TREADLE_MEMBERS(input_layernorm, self_attn, post_attention_layernorm, mlp)
};

struct Decoder : nn::Module {
  explicit Decoder(const Sizes& sizes)
      : embed_tokens(sizes.vocabulary, sizes.width),
        layers(sizes.layers, Block(sizes)),
        norm(sizes.width, sizes.epsilon) {}

  nn::Embedding embed_tokens;
  std::vector<Block> layers;
  nn::RMSNorm norm;
  TREADLE_MEMBERS(embed_tokens, layers, norm)
};

struct Llama : nn::Module {
  Llama(const Json& config, const Sizes& sizes, bool ties_embeddings)
      : model(sizes), periods(rotation_periods(config, sizes.head_size)) {
    if (!ties_embeddings) lm_head.emplace(sizes.width, sizes.vocabulary, /*with_bias=*/false);
  }

  /// The likeliest token after `tokens`, which follow those of earlier calls.
  Array operator()(const Array& tokens) {
    Array x = model.embed_tokens(expand_dims(tokens, 0));
    for (Block& block : model.layers) x = block(x, periods);
    const Array last = model.norm(subscript(x, {Range{}, -1}));
    return argmax(lm_head ? (*lm_head)(last) : model.embed_tokens.as_linear(last), -1);
  }

  Decoder model;
  std::optional<nn::Linear> lm_head;
  TREADLE_MEMBERS(model, lm_head)

  Array periods;
};

// Loading.

NamedArrays read_weights(const std::filesystem::path& folder) {
  NamedArrays weights;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder)) {
    if (path.filename().string().starts_with("model") && path.extension() == ".safetensors")
      weights.merge(load_safetensors(path.string()).arrays);
  }
  if (weights.empty()) throw FileError(folder.string() + " has no model*.safetensors");
  std::erase_if(weights, [](const auto& named) { return named.first.ends_with(".inv_freq"); });
  return weights;
}

Llama load_model(const std::filesystem::path& folder, const Json& config) {
  if (const std::string type = config.at("model_type"); type != "llama")
    throw std::invalid_argument("the model is of type '" + type + "', and not 'llama'");
  NamedArrays weights = read_weights(folder);
  const bool is_tied = setting(config, "tie_word_embeddings", !weights.contains("lm_head.weight"));
  if (is_tied) weights.erase("lm_head.weight");
  // Its random weights are never computed, since they are replaced before anything needs them.
  Llama llama(config, Sizes(config), is_tied);
  llama.quantize_chosen([&](const std::string& name, const nn::Module& /*layer*/) {
    if (!weights.contains(name + ".scales")) return std::optional<Quantization>();
    const Json& shared = config.at("quantization");
    const Json& own = shared.contains(name) && shared[name].is_object() ? shared[name] : shared;
    return std::optional(Quantization{own.at("group_size"), own.at("bits"),
                                      setting<std::string>(own, "mode", "affine")});
  });
  llama.load_weights(weights);
  return llama;
}

// The command line.

int parse_number(const std::string& text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0)
    throw std::invalid_argument("expected a count or a token's number, got '" + text + "'");
  return number;
}

void generate(const std::filesystem::path& folder, int count, const std::vector<int>& prompt) {
  const Json config = read_json(folder / "config.json");
  const Json given_ends = setting(config, "eos_token_id", Json::array());
  const Json ends = given_ends.is_array() ? given_ends : Json::array({given_ends});
  Llama llama = load_model(folder, config);
  Array tokens = Array::from(prompt);
  for (int i = 0; i < count; ++i) {
    tokens = llama(tokens);
    const int token = tokens.item<int>();
    std::cout << (i > 0 ? " " : "") << token << std::flush;
    if (std::find(ends.begin(), ends.end(), token) != ends.end()) break;
  }
  std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "Usage: llama MODEL_FOLDER COUNT TOKEN...\n";
    return 2;
  }
  try {
    std::vector<int> prompt;
    for (int i = 3; i < argc; ++i) prompt.push_back(parse_number(argv[i]));
    generate(argv[1], parse_number(argv[2]), prompt);
  } catch (const std::exception& error) {
    std::cerr << "llama: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
