// The native side of tests/python/nn/test_native_modules.py, which has a twin of each case.
// Usage: module_peer FOLDER EXTENSION

#include <iostream>

#include "treadle/treadle.h"

namespace {

using namespace treadle;
using namespace treadle::nn;

std::string folder, extension;

/// Writes the first weights of a module. Then it takes Python's, and writes what it makes of
/// Python's input in both modes.
void report(const std::string& name, Module& module, const Activation& call) {
  const std::string stem = folder + '/' + name;
  module.save_weights(stem + ".native" + extension);
  module.load_weights(stem + ".python" + extension);
  const Array x = load_safetensors(stem + ".input.safetensors").arrays.at("x");
  random::seed(1);
  NamedArrays results{{"training", call(x)}};
  module.eval();
  results.emplace("evaluation", call(x));
  module.train();
  for (const auto& [path, array] : module.trainable_parameters()) results.emplace(path, array);
  save_safetensors(stem + ".output.safetensors", results);
  random::seed(0);
}

void report(const std::string& name, Layer layer) {
  report(name, *layer.as_module(), std::ref(layer));
}

void report_simple_layers() {
  report("Identity", Identity());
  report("Linear", Linear(4, 3));
  report("QuantizedLinear", QuantizedLinear(64, 3, true, {.group_size = 32, .bits = 8}));
  report("MxLinear", QuantizedLinear(64, 3, false, Quantization::of("mxfp4")));
  report("QQLinear", QQLinear(64, 3));
  report("Dropout", Dropout(0.3));
  report("Dropout2d", Dropout2d(0.3));
  report("Dropout3d", Dropout3d(0.3));
  report("RMSNorm", RMSNorm(4, 0.1));
  report("LayerNorm", LayerNorm(4, {.eps = 0.1, .bias = false}));
  report("InstanceNorm", InstanceNorm(4, {.affine = true}));
  report("GroupNorm", GroupNorm(2, 4, {.pytorch_compatible = true}));
  report("BatchNorm", BatchNorm(4, {.momentum = 0.3}));
  report("RNN", RNN(4, 3, true, relu));
  report("GRU", GRU(4, 3));
  report("RoPE", RoPE(4, {.traditional = true, .base = 100, .scale = 2}));
  report("Sinusoidal", SinusoidalPositionalEncoding(6, {.cos_first = true, .full_turns = true}));
  report("ALiBi", ALiBi());
  report("Upsample", Upsample(2, {.mode = Interpolation::cubic, .align_corners = true}));
  report("UpsampleEach", Upsample(std::vector{2.0, 1.5}));
  report("Encoder", TransformerEncoder(2, 4, 2, {.mlp_dims = 6, .norm_first = false}));
  report("Sequential", Sequential{Linear(4, 5), relu, Sequential{PReLU(5), Linear(5, 2, false)}});
}

void report_spatial_layers() {
  report("Conv1d", Conv1d(4, 6, 2, {.stride = 2, .padding = 1, .groups = 2}));
  report("Conv2d", Conv2d(4, 3, {3, 2}, {.padding = {1, 0}, .dilation = 2, .bias = false}));
  report("Conv3d", Conv3d(4, 3, 2, {.stride = {1, 2, 1}}));
  report("ConvTranspose1d", ConvTranspose1d(4, 3, 3, {.stride = 2, .output_padding = 1}));
  report("ConvTranspose2d", ConvTranspose2d(4, 3, {3, 2}, {.stride = 2, .padding = {1, 0}}));
  report("ConvTranspose3d", ConvTranspose3d(4, 3, 2, {.dilation = 2}));
  report("MaxPool1d", MaxPool1d(2));
  report("MaxPool2d", MaxPool2d(3, {.stride = 2, .padding = 1}));
  report("MaxPool3d", MaxPool3d({1, 2, 2}));
  report("AvgPool1d", AvgPool1d(2, {.stride = 1}));
  report("AvgPool2d", AvgPool2d({2, 3}, {.padding = {0, 1}}));
  report("AvgPool3d", AvgPool3d(2));
}

void report_activations() {
  for (Layer layer : std::initializer_list<Layer>{
           ReLU(),     ReLU2(),      ReLU6(),     SELU(),     SiLU(),    Mish(),       Hardswish(),
           Softplus(), LogSigmoid(), Softsign(),  HardTanh(), Softmin(), LogSoftmax(), Sigmoid(),
           Tanh(),     Softmax(),    LeakyReLU(), ELU(),      CELU(),    HardShrink(), Softshrink(),
           Step(),     GLU(),        GELU(),      PReLU()}) {
    report(layer.as_module()->name(), layer);
  }
  report("FastGELU", GELU("fast"));
  report("TanhGELU", GELU("tanh"));
  report("SteepELU", ELU(2));
}

void report_layers_with_other_calls() {
  Bilinear pairs(4, 4, 3);
  report("Bilinear", pairs, [&](const Array& x) { return pairs(x, -x); });
  Embedding table(4, 64);
  report("Embedding", table, [&](const Array& x) { return table.as_linear(table(argmax(x, -1))); });
  QuantizedEmbedding codes(4, 64);
  report("QuantizedEmbedding", codes, [&](const Array& x) { return codes(argmax(x, -1)); });
  LSTM memory(4, 3);
  report("LSTM", memory, [&](const Array& x) {
    const auto [hidden, cell] = memory(x);
    return stack({hidden, cell});
  });
  MultiHeadAttention heads(4, 2, {.value_dims = 6, .value_output_dims = 3, .bias = true});
  report("Attention", heads, [&](const Array& x) { return heads(x, -x, x, {.causal = true}); });
  Transformer whole(4, 2, 1, 2, {.dropout = 0.2, .activation = gelu});
  report("Transformer", whole, [&](const Array& x) { return whole(x, -x, {}, {.causal = true}); });
  Sequential quantized{Linear(64, 64), Linear(64, 2)};
  quantized.quantize();
  report("Quantized", quantized, std::ref(quantized));
}

/// Resumes from Python's checkpoint, and makes two more steps.
void report(const std::string& name, optim::OptimizerBase&& optimizer) {
  const std::string stem = folder + '/' + name;
  Sequential model{Linear(4, 5), BatchNorm(5), Dropout(0.2), Linear(5, 2)};
  model.layers[0].as<Linear>().bias.reset();  // Batch norm would leave its gradient only noise.
  optim::load_checkpoint(stem + ".python.safetensors", model, optimizer);
  const auto step = optim::training_step(
      model, optimizer, [&](const Array& x) { return mean(square(model(x))); }, {.max_norm = 0.5});
  for (int i = 0; i < 2; ++i) step(sin(reshape(arange(24), {6, 4})));
  optim::save_checkpoint(stem + ".native.safetensors", model, optimizer);
}

void report_optimizers() {
  using namespace optim;
  report("SGD", Optimizer(Sgd{.momentum = 0.9, .nesterov = true}, 0.1));
  report("RMSprop", Optimizer(RmsProp(), exponential_decay(0.01, 0.9)));
  report("Adagrad", Optimizer(Adagrad(), step_decay(0.1, 0.5, 3)));
  report("AdaDelta", Optimizer(AdaDelta(), linear_schedule(1, 0.5, 5)));
  report("Adam", Optimizer(Adam{.bias_correction = true}, cosine_decay(0.1, 5)));
  report("AdamW", Optimizer(Adam{.weight_decay = 0.01}, 0.01));
  report("Adamax", Optimizer(Adamax(), 0.01));
  report("Lion", Optimizer(Lion(), 0.01));
  report("Adafactor", Optimizer(Adafactor()));
  const auto is_matrix = [](const std::string&, const Array& a) { return a.ndim() == 2; };
  report("Multi", MultiOptimizer({{Muon(), 0.01}, {Adam(), 0.02}}, {is_matrix}));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("Usage: module_peer FOLDER EXTENSION");
  folder = argv[1];
  extension = argv[2];
  random::seed(0);
  report_simple_layers();
  report_spatial_layers();
  report_activations();
  report_layers_with_other_calls();
  report_optimizers();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
