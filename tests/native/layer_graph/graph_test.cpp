#include "treadle/graph.h"

#include <gtest/gtest.h>

#include <cstdio>
#include <future>

#include "treadle/error.h"
#include "treadle/memory.h"
#include "treadle/ops.h"

namespace treadle::graph {
namespace {

using Floats = std::vector<float>;

Floats floats_of(const Tensor& tensor) { return tensor.value().to_vector<float>(); }

template <class Error = std::invalid_argument>
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

/// y = w x from w = 0. The loss on `batch` is 2.5 (w - 2)^2, so a step halves what w lacks of 2.
struct Line : testing::Test {
  Line() {
    y = graph.add(layer, x);
    training = TrainingGraph({graph}, Loss{}, Optimizer(Sgd{}, {.learning_rate = 0.1}));
    training.add_inputs({{"x", x}}, {{"y", Tensor::placeholder({2, 1})}});
    training.add_outputs({{"prediction", y}});
    training.compile();
  }
  float weight() const { return w.value().item<float>(); }

  Floats memory{0};
  Tensor w = Tensor::borrowing({1}, memory);
  Tensor x = Tensor::placeholder({2, 1});
  Tensor y;
  Layer layer = FullyConnected{.inputs = 1, .outputs = 1, .weights = w};
  Graph graph;
  TrainingGraph training;
  const Floats xs{1, 2};
  const Floats ys{2, 4};
  const Batch batch{.inputs = {{"x", xs}}, .labels = {{"y", ys}}};
};

TEST_F(Line, AStepGivesTheLossTheOutputsAndTheGradients) {
  EXPECT_EQ(floats_of(training.run(batch)), Floats{10});
  Floats prediction(2);
  EXPECT_EQ(floats_of(training.run(batch, {.outputs = {{"prediction", prediction}}})), Floats{2.5});
  EXPECT_EQ(prediction, (Floats{1, 2}));
  EXPECT_EQ(floats_of(training.gradient_of(w)), Floats{-5});
  EXPECT_FALSE(training.gradient_of(x));
  EXPECT_EQ(memory, Floats{0});
  training.synchronize();
  EXPECT_EQ(memory, Floats{1.5});
}

TEST_F(Line, TheThreePartsMakeAStep) {
  training.forward(batch);
  training.backward();
  EXPECT_EQ(weight(), 0);
  training.update();
  EXPECT_EQ(weight(), 1);
}

TEST_F(Line, InferenceSharesTheWeightsAndTakesArrays) {
  InferenceGraph inference({graph});
  inference.add_inputs({{"x", x}});
  inference.compile();
  training.run(batch);
  EXPECT_EQ(floats_of(inference.run({{{"x", full({1}, 7.0)}}}, {.batch_size = 1})), Floats{7});
}

TEST_F(Line, LayersGiveTheirOptionsBack) {
  EXPECT_EQ(layer.as<FullyConnected>()->weights, w);
  EXPECT_EQ(layer.as<Convolution>(), nullptr);
  EXPECT_EQ(Layer(Activation{ActivationType::hard_sigmoid}).as<Activation>()->b, 0.5);
}

TEST_F(Line, BadInputThrowsAndChangesNothing) {
  layer.set_label("fit");
  EXPECT_EQ(error_of([&] { graph.add(layer, Tensor::placeholder({2, 3})); }),
            "[FullyConnected 'fit'] the last axis, or all after the first, must hold 1 elements; "
            "the sources are float32 [2, 3]");
  EXPECT_EQ(error_of([&] { graph.add(layer, Tensor()); }), "[FullyConnected] a source is missing");
  EXPECT_EQ(error_of([] { Layer(Dropout{.rate = 1}); }), "[Dropout] rate must be below 1, got 1");
  EXPECT_EQ(error_of([&] { training.run({{{"z", xs}}}); }),
            "[run] there is no input 'z'; the graph has 'x'");
  x.set_label("x");
  EXPECT_EQ(error_of([&] { training.run({{{"x", std::vector<int>{1, 2}}}}); }),
            "[run] the input 'x': [Data] 'x' (float32 [2, 1]) needs float32, got int32");
  EXPECT_EQ(error_of([&] { InferenceGraph({graph}).run(batch); }),
            "[run] the graph has not been compiled");
  EXPECT_THROW(training.run(batch, {.outputs = {{"prediction", xs}}}), std::invalid_argument);
  EXPECT_EQ(graph.layers().size(), 1);
  EXPECT_EQ(weight(), 0);
}

TEST_F(Line, QueuedRunsCopyTheirBatchAndKeepTheirOrder) {
  std::promise<void> gate;
  const std::shared_future<void> opened = gate.get_future();
  Floats losses;
  const auto note = [&](const Completion& done) {
    opened.wait();
    losses.push_back(floats_of(done.result)[0]);
  };
  for (int step = 0; step < 3; ++step) {
    Floats inputs = xs;
    training.run({{{"x", inputs}}, batch.labels}, {.is_asynchronous = true, .on_completion = note});
    inputs = {0, 0};
  }
  gate.set_value();
  EXPECT_EQ(weight(), 1.75);
  EXPECT_EQ(losses, (Floats{10, 2.5, 0.625}));
}

TEST_F(Line, WhatAQueuedRunOrItsHandlerThrowsIsKept) {
  training.update({.is_asynchronous = true});
  EXPECT_EQ(error_of(wait_for_runs), "[run] a forward pass in training mode must come first");
  const auto fail = [](const Completion&) { throw std::runtime_error("handler"); };
  training.run(batch, {.is_asynchronous = true, .on_completion = fail});
  EXPECT_EQ(error_of<std::runtime_error>(wait_for_runs), "handler");
  EXPECT_NO_THROW(wait_for_runs());
  EXPECT_EQ(weight(), 1);
}

TEST_F(Line, RunsLeaveNoArraysBehind) {
  training.run(batch);
  const std::size_t after_first = get_active_memory();
  for (int step = 0; step < 20; ++step) training.run(batch);
  EXPECT_EQ(get_active_memory(), after_first);
}

TEST_F(Line, ASavedGraphGoesOnTraining) {
  const std::string path = testing::TempDir() + "line" + std::to_string(getpid()) + ".safetensors";
  training.run(batch);
  training.save(path);
  TrainingGraph loaded = TrainingGraph::load(path);
  std::remove(path.c_str());
  loaded.compile();
  EXPECT_EQ(floats_of(loaded.run(batch)), Floats{2.5});
  EXPECT_EQ(floats_of(loaded.layers()[0].weights()[0]), Floats{1.5});
  EXPECT_EQ(weight(), 1);
  EXPECT_THROW(Graph::load(path), FileError);
}

}  // namespace
}  // namespace treadle::graph
