// Trains a convolutional network on Fashion-MNIST. Usage: graph_classifier [FOLDER [EPOCHS]]

#include <treadle/graph.h>
#include <treadle/random.h>

#include <cmath>
#include <cstdio>
#include <numbers>

#include "../fashion_mnist_data.h"

namespace {

using namespace fashion_mnist;
using namespace treadle::graph;

constexpr Index batch_size = 128;
constexpr double top_rate = 3e-3;

Tensor add_block(Graph& graph, Tensor x, Index channels) {
  const Index inputs = x.shape()[1];
  const auto each_channel = [&](double value) { return Tensor::filled({channels}, value); };
  x = graph.add(Convolution{.inputs = inputs,
                            .outputs = channels,
                            .window = {.size = {3}},
                            .weights = Tensor::random({channels, inputs, 3, 3})},
                x);
  x = graph.add(BatchNormalization{.channels = channels,
                                   .mean = each_channel(0),
                                   .variance = each_channel(1),
                                   .beta = each_channel(0),
                                   .gamma = each_channel(1),
                                   .momentum = 0.9},
                x);
  x = graph.add(Activation{ActivationType::relu}, x);
  return graph.add(Pooling{PoolingType::max, {.size = {2}, .stride = {2}}}, x);
}

Layer dense(Index inputs, Index outputs) {
  return FullyConnected{inputs, outputs, Tensor::random({outputs, inputs}),
                        Tensor::filled({outputs}, 0)};
}

double accuracy(InferenceGraph& inference, const Dataset& data) {
  double correct = 0;
  for (Index start = 0; start < data.count(); start += batch_size) {
    const Array images = rows(data.images, start, batch_size) / 255.0;
    const Tensor logits = inference.run({{{"images", images}}}, {.batch_size = images.shape(0)});
    const Array guesses = flatten(argmax(logits.value(), 1));
    correct += sum(guesses == rows(data.labels, start, batch_size)).item<double>();
  }
  return correct / static_cast<double>(data.count());
}

void train(const std::string& folder, Index epochs) {
  const Dataset examples(folder + "/train", batch_size);
  const Dataset test(folder + "/t10k", 1);

  set_seed(0);
  Graph network;
  const Tensor images = Tensor::placeholder({batch_size, 1, side, side});
  Tensor x = add_block(network, add_block(network, images, 16), 32);
  x = network.add(dense(32 * (side / 4) * (side / 4), 128), x);
  network.add(dense(128, classes), network.add(Activation{ActivationType::relu}, x));

  const Optimizer adamw(AdamW{}, {.regularization_scale = 0.05});
  TrainingGraph training({network}, Loss{LossType::softmax_cross_entropy}, adamw);
  training.add_inputs({{"images", images}},
                      {{"classes", Tensor::placeholder({batch_size, classes})}});
  training.compile();
  InferenceGraph inference({network});
  inference.add_inputs({{"images", images}});
  inference.compile();

  const Index per_epoch = examples.count() / batch_size;
  for (Index epoch = 0; epoch < epochs; ++epoch) {
    const Array order = random::permutation(examples.count(), random::key(epoch));
    for (Index batch = 0; batch < per_epoch; ++batch) {
      const double done = double(epoch * per_epoch + batch) / double(epochs * per_epoch);
      adamw.set_learning_rate(top_rate * (1 + std::cos(std::numbers::pi * done)) / 2);
      const Array chosen = rows(order, batch * batch_size, batch_size);
      training.run({.inputs = {{"images", take(examples.images, chosen, 0) / 255.0}},
                    .labels = {{"classes", take(eye(classes), take(examples.labels, chosen), 0)}}});
    }
    std::printf("Epoch %ld: test accuracy %.2f%%\n", epoch + 1, 100 * accuracy(inference, test));
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const Index epochs = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 3;
  if (argc > 3 || epochs < 1) {
    std::fputs("Usage: graph_classifier [FOLDER [EPOCHS]]\n", stderr);
    return 2;
  }
  try {
    train(argc > 1 ? argv[1] : usual_folder, epochs);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "graph_classifier: %s\n", error.what());
    return 1;
  }
}
