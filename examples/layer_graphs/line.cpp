// Fits y = 2x + 5 with one dense layer, and then predicts with what it has learnt.

#include <treadle/graph.h>

#include <cstdio>

int main() {
  using namespace treadle::graph;

  const Tensor x = Tensor::placeholder({4, 1});
  const Tensor y = Tensor::placeholder({4, 1});
  const Tensor slope = Tensor::filled({1}, 0);
  const Tensor intercept = Tensor::filled({1}, 0);
  Graph line;
  line.add(FullyConnected{.inputs = 1, .outputs = 1, .weights = slope, .biases = intercept}, x);

  TrainingGraph training({line}, Loss{LossType::mean_squared_error},
                         Optimizer(Adam{}, {.learning_rate = 0.3}));
  training.add_inputs({{"x", x}}, {{"y", y}});
  training.compile();
  const std::vector<float> xs{0, 1, 2, 3};
  const std::vector<float> ys{5, 7, 9, 11};
  for (int step = 0; step < 500; ++step)
    training.run({.inputs = {{"x", xs}}, .labels = {{"y", ys}}});
  std::printf("y = %.3f x + %.3f\n", slope.value().item<float>(), intercept.value().item<float>());

  InferenceGraph inference({line});
  inference.add_inputs({{"x", x}});
  inference.compile();
  const std::vector<float> ten{10};
  const Tensor prediction = inference.run({.inputs = {{"x", ten}}}, {.batch_size = 1});
  std::printf("y(10) = %.2f\n", prediction.value().item<float>());
}
