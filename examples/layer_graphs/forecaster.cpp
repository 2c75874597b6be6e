// Trains two stacked LSTMs to see five steps ahead in a noisy series, and tests them on its future.

#include <treadle/graph.h>
#include <treadle/ops.h>
#include <treadle/random.h>

#include <cstdio>

namespace {

using namespace treadle;
using namespace treadle::graph;

constexpr Index batch_size = 64;
constexpr Index window = 32;
constexpr Index horizon = 5;
constexpr Index hidden = 24;
constexpr Index known = 3000;
constexpr Index length = 4000;

/// The four gates of each of two layers.
Tensors gates(Index first_width, Index second_width) {
  Tensors tensors;
  for (int i = 0; i < 8; ++i)
    tensors.push_back(Tensor::random({hidden, i < 4 ? first_width : second_width}));
  return tensors;
}

double error_of(const Array& forecasts, const Array& truth) {
  return sqrt(mean(square(flatten(forecasts) - truth))).item<double>();
}

}  // namespace

int main() {
  set_seed(0);
  random::seed(0);
  const Array time = arange(0.0, double{length});
  const Array series = sin(time / 4) + 0.5 * sin(time / 1.7) + 0.05 * random::normal({length});
  const auto windows = [&](const Array& ends) {
    return take(series, expand_dims(ends, 1) + arange(1 - window, 1));
  };

  Graph network;
  const Tensor past = Tensor::placeholder({batch_size, window, 1});
  const Tensor state = network.add(Lstm{.inputs = 1,
                                        .hidden = hidden,
                                        .layers = 2,
                                        .input_weights = gates(1, hidden),
                                        .hidden_weights = gates(hidden, hidden),
                                        .biases = gates(1, 1),
                                        .returns_sequences = false},
                                   past);
  network.add(FullyConnected{hidden, 1, Tensor::random({1, hidden}), Tensor::filled({1}, 0)},
              state);

  TrainingGraph training({network}, Loss{LossType::huber},
                         Optimizer(Adam{}, {.learning_rate = 0.01}));
  training.add_inputs({{"past", past}}, {{"future", Tensor::placeholder({batch_size, 1})}});
  training.compile();
  for (int step = 0; step < 300; ++step) {
    const Array ends = random::randint(window, known - horizon, {batch_size});
    training.run({.inputs = {{"past", windows(ends)}},
                  .labels = {{"future", take(series, ends + horizon)}}});
  }

  InferenceGraph inference({network});
  inference.add_inputs({{"past", past}});
  inference.compile();
  const Array ends = known + window + 15 * arange(batch_size);
  const Array truth = take(series, ends + horizon);
  const Tensor forecasts = inference.run({.inputs = {{"past", windows(ends)}}});
  std::printf("Error of the forecast: %.3f\n", error_of(forecasts.value(), truth));
  std::printf("Error of repeating the last value: %.3f\n", error_of(take(series, ends), truth));
}
