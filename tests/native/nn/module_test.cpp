// Operations on modules and optimizers. tests/python/nn/test_native_modules.py checks what each
// layer and rule computes.

#include <unistd.h>

#include <cstdio>

#include "support.h"
#include "treadle/nn.h"
#include "treadle/optim/optimizer.h"

namespace treadle::test {
namespace {

using Names = std::vector<std::string>;

template <class Entries>
Names names_of(const Entries& entries) {
  Names names;
  for (const auto& [name, value] : entries) names.push_back(name);
  return names;
}

bool same(const NamedArrays& a, const NamedArrays& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.first == y.first && identical(x.second, y.second);
  });
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}
#define EXPECT_ERROR(action, text) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, error_of([&] { action; }))

struct Model : nn::Module {
  Array scale_ = ones({2});
  nn::Sequential body{nn::Linear(2, 2), tanh, nn::BatchNorm(2, {.affine = false})};
  std::map<std::string, Arrays> table{{"a", {ones({1})}}};
  std::optional<nn::PReLU> absent;
  OptionalArray _cache = zeros({1});
  TREADLE_MEMBERS(scale_, body, table, absent, _cache)
};

struct Learner {
  Array loss(const Array& x, const Array& y) { return mean(fast::cross_entropy(model(x), y)); }
  NamedArrays state() const {
    NamedArrays all = model.state();
    all.merge(adam.state());
    all.emplace("key", random::state());
    return all;
  }

  nn::Sequential model{nn::Linear(2, 8), nn::BatchNorm(8), nn::Dropout(0.1), nn::relu,
                       nn::Linear(8, 2)};
  optim::Optimizer adam{optim::Adam{.bias_correction = true}, optim::cosine_decay(0.1, 60)};
  std::function<Array(const Array&, const Array&)> step = optim::training_step(
      model, adam, [this](const Array& x, const Array& y) { return loss(x, y); });
  Array points = random_array({32, 2}, Dtype::float32);
  Array labels = argmax(points, 1);
};

TEST(Module, NamesItsPartsByTheirPaths) {
  Model model;
  EXPECT_EQ(names_of(model.parameters()),
            (Names{"body.layers.0.bias", "body.layers.0.weight", "body.layers.2.running_mean",
                   "body.layers.2.running_var", "scale", "table.a.0"}));
  EXPECT_TRUE(model.state().contains("_cache"));
  EXPECT_EQ(model.parameter_count(), 13);
  model.absent.emplace();
  EXPECT_EQ(names_of(model.children()), (Names{"body", "absent"}));
  EXPECT_EQ(names_of(model.leaf_modules()), (Names{"body.layers.0", "body.layers.2", "absent"}));
  EXPECT_EQ(to_string(nn::Sequential{nn::Sequential{nn::Linear(1, 2)}, nn::ReLU()}),
            "Sequential(\n  (layers.0): Sequential(\n"
            "    (layers.0): Linear(input_dims=1, output_dims=2, bias=True)\n  )\n"
            "  (layers.1): ReLU()\n)");
}

TEST(Module, FreezesByNameAndNeverTrainsRunningStatistics) {
  Model model;
  model.freeze({"bias", "table"});
  EXPECT_EQ(names_of(model.trainable_parameters()), (Names{"body.layers.0.weight", "scale"}));
  model.freeze();
  EXPECT_ERROR(nn::differentiate(model, {}), "Model has no trainable parameters");
  model.unfreeze({}, /*recurse=*/false);
  EXPECT_EQ(names_of(model.trainable_parameters()), (Names{"scale", "table.a.0"}));
  model.unfreeze();
  EXPECT_EQ(model.trainable_parameters().size(), 4);
  EXPECT_ERROR(model.freeze({"scale", "bais"}), "no parameter called 'bais'");
  EXPECT_EQ(model.trainable_parameters().size(), 4);
}

TEST(Module, ACopyIsIndependent) {
  Model model;
  Model copy = model;
  copy.set_dtype(Dtype::float16);
  copy.eval();
  EXPECT_EQ(copy.body.layers[0].as<nn::Linear>().weight.dtype(), Dtype::float16);
  EXPECT_EQ(copy._cache->dtype(), Dtype::float32);
  EXPECT_EQ(model.body.layers[0].as<nn::Linear>().weight.dtype(), Dtype::float32);
  EXPECT_FALSE(copy.body.layers[2].as<nn::BatchNorm>().is_training());
  EXPECT_TRUE(model.body.layers[2].as<nn::BatchNorm>().is_training());
  EXPECT_ERROR(model.body.layers[1].as<nn::Linear>(), "holds a function");
}

TEST(Module, ARefusedChangeLeavesTheParameters) {
  Model model;
  const NamedArrays before = model.state();
  NamedArrays weights = Model().parameters();
  weights.at("scale") = ones({3});
  EXPECT_ERROR(model.load_weights(weights), "scale must have shape (2,), got (3,)");
  weights.erase("scale");
  EXPECT_ERROR(model.load_weights(weights), "missing parameters: scale");
  weights.emplace("gain", ones({}));
  EXPECT_ERROR(model.update(weights), "not in model: gain");
  EXPECT_ERROR(model.save_weights("weights.txt"), "must end in");
  EXPECT_THROW(model.load_weights("absent.npz"), FileError);
  EXPECT_TRUE(same(model.state(), before));
  model.load_weights(weights, /*strict=*/false);
  EXPECT_TRUE(identical(model.parameters().at("body.layers.0.bias"), weights.begin()->second));
}

TEST(Module, QuantizesAllLayersOrNone) {
  nn::Sequential model{nn::Linear(64, 3), nn::Linear(3, 1)};
  EXPECT_ERROR(model.quantize(), "(in the layer layers.1)");
  EXPECT_EQ(model.parameters().size(), 4);
  const Array x = random_array({2, 64}, Dtype::float32);
  const Array exact = model(x);
  model.quantize_chosen([](const std::string& name, const nn::Module& /*layer*/) {
    return name == "layers.0" ? std::optional(Quantization{.bits = 8}) : std::nullopt;
  });
  EXPECT_TRUE(close(model(x), exact, Tolerance().plus({0.05})));
  EXPECT_EQ(names_of(model.trainable_parameters()),
            (Names{"layers.0.bias", "layers.1.bias", "layers.1.weight"}));
}

TEST(Module, LayersCheckTheirSettings) {
  EXPECT_ERROR(nn::Linear(0, 2), "at least one feature");
  EXPECT_ERROR(nn::QQLinear(64, 2, {.mode = "affine"}), "[qqmm]");
  EXPECT_ERROR(nn::Dropout(1), "[0, 1)");
  EXPECT_ERROR(nn::GELU("slow"), "got 'slow'");
  EXPECT_ERROR(nn::GroupNorm(3, 4), "4 channels into 3 groups");
  EXPECT_ERROR(nn::MultiHeadAttention(4, 0), "among 0 heads");
  EXPECT_ERROR(nn::Conv2d(4, 3, 3, {.groups = 2}), "into 2 groups");
  EXPECT_ERROR(nn::Conv2d(4, 4, {3, 3, 3}), "one for each of 2 axes");
  EXPECT_ERROR(nn::Conv3d(4, 4, Index{1} << 40), "too large");
  EXPECT_ERROR(nn::MaxPool1d(2, {.stride = 0}), "stride must be at least 1");
}

TEST(Module, GradientsCoverTheTrainableParameters) {
  nn::Linear layer(2, 1);
  layer.freeze({"bias"});
  const NamedArrays before = layer.parameters();
  const Array x = Array::from<float>({1, 2, 3, 4}, Shape{2, 2});
  const auto [value, gradients] =
      nn::value_and_grad(layer, [&](double gain) { return gain * sum(layer(x)); })(2);
  EXPECT_TRUE(identical(value, 2 * sum(layer(x))));
  EXPECT_TRUE(same(gradients, {{"weight", Array::from<float>({8, 12}, Shape{1, 2})}}));
  EXPECT_THROW(nn::differentiate(layer, [&] { return Arrays{layer(x)}; }), std::invalid_argument);
  EXPECT_EQ(layer.weight.id(), before.at("weight").id());
}

TEST(Module, CheckpointingChangesNoGradient) {
  const Array x = random_array({2, 3, 4}, Dtype::float32);
  std::vector<NamedArrays> gradients;
  for (const bool checkpoint : {false, true}) {
    random::seed(0);
    nn::TransformerEncoder model(2, 4, 2, {.dropout = 0.3, .checkpoint = checkpoint});
    gradients.push_back(
        nn::differentiate(model, [&] { return Arrays{sum(model(x) * x)}; }).gradients);
  }
  for (const auto& [name, gradient] : gradients[0]) {
    EXPECT_TRUE(close(gradients[1].at(name), gradient, Tolerance().plus({1e-5}))) << name;
  }
}

TEST(Training, CompileFollowsStateModesAndShapes) {
  struct Counter : nn::Module {
    Array total{0.0};
    OptionalArray longer;
    TREADLE_MEMBERS(total, longer)
  } counter;
  int traces = 0;
  const auto count = [&](const Arrays& x) {
    ++traces;
    if (counter.is_training()) counter.total = counter.total + sum(x[0]);
    counter.longer = x[0].size() > 1 ? OptionalArray(x[0]) : std::nullopt;
    return Arrays{};
  };
  const Function compiled = nn::compile(count, {counter});
  for (const Index length : {1, 1, 2, 1, 1, 2}) {
    compiled({ones({length})});
    EXPECT_EQ(counter.longer.has_value(), length > 1);
  }
  EXPECT_EQ(traces, 3);
  counter.eval();
  compiled({ones({1})});
  EXPECT_EQ(counter.total.item<int>(), 8);
}

TEST(Training, TheCompiledStepEqualsThePlainOneAndLearns) {
  random::seed(0);
  Learner plain;
  for (int i = 0; i < 40; ++i) {
    const auto loss = [&] { return plain.loss(plain.points, plain.labels); };
    plain.adam.update(plain.model, nn::value_and_grad(plain.model, loss)().gradients);
    nn::evaluate({plain.model, plain.adam});
  }
  const NamedArrays expected = plain.state();
  random::seed(0);
  Learner compiled;
  for (int i = 0; i < 40; ++i) compiled.step(compiled.points, compiled.labels);
  EXPECT_TRUE(same(compiled.state(), expected));
  compiled.model.eval();
  EXPECT_LT(compiled.loss(compiled.points, compiled.labels).item<float>(), 0.1);
}

TEST(Training, AFailedStepChangesNothing) {
  Learner learner;
  for (int i = 0; i < 3; ++i) {
    const NamedArrays before = learner.state();
    EXPECT_THROW(learner.step(learner.points, learner.labels + 2), std::out_of_range);
    EXPECT_THROW(learner.step(ones({32, 3}), learner.labels), std::invalid_argument);
    EXPECT_TRUE(same(learner.state(), before));
    learner.step(learner.points, learner.labels);
  }
  EXPECT_EQ(learner.adam.step().item<int>(), 3);
}

TEST(Training, AStepSeesFreezingAndANewLearningRate) {
  nn::Linear layer(1, 1);
  layer.apply([](const std::string& /*name*/, const Array& a) { return zeros_like(a); });
  optim::Optimizer sgd(optim::Sgd(), 1);
  const auto step = optim::training_step(layer, sgd, [&](const Array& x) { return sum(layer(x)); });
  step(ones({1}));
  step(ones({1}));
  sgd.set_learning_rate(10);
  step(ones({1}));
  layer.freeze({"bias"});
  step(ones({1}));
  EXPECT_EQ(layer.weight.item<float>(), -22);
  EXPECT_EQ(layer.bias->item<float>(), -12);
}

TEST(Training, ACheckpointRestoresAllOrNothing) {
  const std::string path = testing::TempDir() + std::to_string(getpid()) + ".safetensors";
  Learner first;
  first.step(first.points, first.labels);
  optim::save_checkpoint(path, first.model, first.adam, {{"note", "one step"}});
  first.step(first.points, first.labels);
  const NamedArrays expected = first.state();

  Learner second;
  const NamedArrays before = second.state();
  optim::Optimizer lion(optim::Lion(), 0.1);
  EXPECT_ERROR(optim::load_checkpoint(path, second.model, lion), "another optimizer");
  EXPECT_TRUE(same(second.state(), before));
  EXPECT_EQ(optim::load_checkpoint(path, second.model, second.adam).at("note"), "one step");
  second.step(second.points, second.labels);
  EXPECT_TRUE(same(second.state(), expected));

  first.model.save_weights(path);
  EXPECT_THROW(optim::load_checkpoint(path, second.model, second.adam), FileError);
  std::remove(path.c_str());
}

}  // namespace
}  // namespace treadle::test
