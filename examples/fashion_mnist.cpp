// Trains a small convolutional network on Fashion-MNIST. It can stop after any step and go on from
// its checkpoint, and then ends with the same bits as if it had never stopped.

#include <treadle/treadle.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "fashion_mnist_data.h"

namespace {

using namespace treadle;
using namespace fashion_mnist;

constexpr Index batch_size = 128;

// The command line.

constexpr const char* usage = R"(Usage: fashion_mnist [OPTION VALUE]...

  --data FOLDER       The four .gz files (default: /usr/share/datasets/fashion-mnist)
  --epochs N          Passes over the training images (default: 5)
  --checkpoint FILE   A .safetensors file that is written after each epoch and on Ctrl-C.
                      If it exists, training goes on from there
  --stop-after N      Stops once N steps have been made in all
)";

struct Options {
  std::string data = usual_folder;
  Index epochs = 5;
  std::string checkpoint;
  std::optional<Index> stop_after;
};

Index parse_count(const std::string& option, const std::string& text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < 1) {
    throw std::invalid_argument(option + " needs a positive integer, got '" + text + "'");
  }
  return count;
}

Options parse_options(const std::vector<std::string>& words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); i += 2) {
    const std::string& option = words[i];
    const auto value = [&] {
      if (i + 1 == words.size()) throw std::invalid_argument(option + " needs a value");
      return words[i + 1];
    };
    if (option == "--data") {
      options.data = value();
    } else if (option == "--epochs") {
      options.epochs = parse_count(option, value());
    } else if (option == "--stop-after") {
      options.stop_after = parse_count(option, value());
    } else if (option == "--checkpoint") {
      options.checkpoint = value();
      if (!options.checkpoint.ends_with(".safetensors")) {
        throw std::invalid_argument("--checkpoint needs a name that ends in .safetensors");
      }
    } else {
      throw std::invalid_argument("there is no option '" + option + "'; see --help");
    }
  }
  return options;
}

// The network.

nn::Sequential block(Index inputs, Index outputs) {
  return {nn::Conv2d(inputs, outputs, 3, {.padding = 1, .bias = false}), nn::MaxPool2d(2),
          nn::BatchNorm(outputs), nn::relu};
}

struct Network : nn::Module {
  nn::Sequential features{block(1, 16), block(16, 32)};
  nn::Sequential classifier{nn::Dropout(0.2), nn::Linear(side / 4 * (side / 4) * 32, 128), nn::relu,
                            nn::Linear(128, classes)};
  TREADLE_MEMBERS(features, classifier)

  /// Gives the logits for images of bytes.
  Array operator()(const Array& images) {
    return classifier(flatten(features(expand_dims(images / 255.0, -1)), 1));
  }
};

double accuracy(Network& network, const Dataset& data) {
  network.eval();
  double correct = 0;
  for (Index start = 0; start < data.count(); start += batch_size) {
    const Array guesses = argmax(network(rows(data.images, start, batch_size)), -1);
    correct += sum(guesses == rows(data.labels, start, batch_size)).item<double>();
  }
  network.train();
  return correct / static_cast<double>(data.count());
}

// The training.

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// A line on the terminal that lasts as long as this object. Other outputs get nothing.
class ProgressBar {
 public:
  ProgressBar(Index epoch, Index first, Index steps)
      : epoch_(epoch), first_(first), steps_(steps) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_terminal_) std::fputs("\r\033[K", stderr);
  }

  void show(Index done, double loss) {
    constexpr Index width = 30;
    const double seconds = stopwatch_.seconds();
    if (!is_terminal_ || seconds < next_drawing_) return;
    next_drawing_ = seconds + 0.1;
    std::string bar(width * done / steps_, '#');
    bar.resize(width, '.');
    const double left = seconds * double(steps_ - done) / double(done - first_);
    std::fprintf(stderr, "\rEpoch %ld [%s] %ld/%ld, loss %.3f, %.0f s left\033[K", epoch_,
                 bar.c_str(), done, steps_, loss, left);
  }

 private:
  Index epoch_, first_, steps_;
  bool is_terminal_ = isatty(STDERR_FILENO) == 1;
  Stopwatch stopwatch_;
  double next_drawing_ = 0;
};

volatile std::sig_atomic_t interrupted = 0;

void train(const Options& options) {
  const Stopwatch stopwatch;
  const Dataset training(options.data + "/train", batch_size);
  const Dataset test(options.data + "/t10k", 1);
  const Index per_epoch = training.count() / batch_size;
  const Index total = options.epochs * per_epoch;

  random::seed(0);
  Network network;
  optim::Optimizer adamw(optim::Adam{.bias_correction = true, .weight_decay = 0.05},
                         optim::cosine_decay(3e-3, static_cast<double>(total)));
  const auto step = optim::training_step(network, adamw, [&](const Array& x, const Array& y) {
    return mean(nn::losses::cross_entropy(network(x), y));
  });
  const auto steps_made = [&] { return adamw.step().item<Index>(); };
  std::printf("%ld parameters, %ld images, %ld steps\n", network.parameter_count(),
              training.count(), total);

  // The schedule and the order of the images depend on these.
  const Metadata plan{{"plan", "--epochs " + std::to_string(options.epochs) + " on " +
                                   std::to_string(training.count()) + " images"}};
  const auto save = [&] {
    if (!options.checkpoint.empty())
      optim::save_checkpoint(options.checkpoint, network, adamw, plan);
  };
  if (std::filesystem::exists(options.checkpoint)) {
    Metadata found = optim::load_checkpoint(options.checkpoint, network, adamw);
    if (found != plan) {
      throw FileError(options.checkpoint + " belongs to another run: " + found["plan"]);
    }
    std::printf("Resuming after step %ld\n", steps_made());
  } else {
    save();  // Finds a bad path before any work is lost.
  }

  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { interrupted = 1; });
  const Index last = std::min(total, options.stop_after.value_or(total));
  const auto goes_on = [&] { return steps_made() < last && interrupted == 0; };
  while (goes_on()) {
    const Index epoch = steps_made() / per_epoch + 1;
    const Array order = random::permutation(training.count(), random::key(epoch));
    Index batch = steps_made() % per_epoch;
    for (ProgressBar bar(epoch, batch, per_epoch); batch < per_epoch && goes_on();) {
      const Array chosen = rows(order, batch * batch_size, batch_size);
      const Array loss = step(take(training.images, chosen, 0), take(training.labels, chosen, 0));
      bar.show(++batch, loss.item<double>());
    }
    save();
    if (batch < per_epoch) break;
    std::printf("Epoch %ld: test accuracy %.2f%% after %.0f s\n", epoch,
                100 * accuracy(network, test), stopwatch.seconds());
    std::fflush(stdout);
  }
  if (steps_made() < total) {
    std::printf("Stopped after step %ld%s\n", steps_made(),
                options.checkpoint.empty() ? "" : "; the same --checkpoint goes on from there");
  } else {
    std::printf("Final test accuracy: %.2f%%\n", 100 * accuracy(network, test));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (std::ranges::count(words, "--help") > 0) {
    std::fputs(usage, stdout);
    return 0;
  }
  try {
    train(parse_options(words));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
    return 1;
  }
  return interrupted != 0 ? 130 : 0;
}
