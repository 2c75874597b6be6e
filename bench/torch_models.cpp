// Runs the models that torch_interface.py has saved, through libtreadle_torch. For each it prints
// the best time in milliseconds, and the mean magnitude of the output.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "treadle_torch.h"

namespace {

constexpr int float32 = 6;

void check() {
  if (treadle_torch_last_error() == nullptr) return;
  std::fprintf(stderr, "%s\n", treadle_torch_last_error());
  std::exit(1);
}

struct Tensor {
  Tensor(tensor handle = nullptr) : owner(handle, at_free) { check(); }
  operator tensor() const { return owner.get(); }
  std::shared_ptr<treadle_torch_tensor> owner;
};

Tensor run(auto function, auto... arguments) {
  tensor result = nullptr;
  function(&result, arguments...);
  return result;
}

struct Pair {
  explicit Pair(int64_t both) : values{both, both} {}
  operator int64_t*() { return values; }
  int64_t values[2];
};

class Weights {
 public:
  explicit Weights(std::string path) : path_(std::move(path)) {}

  const Tensor& operator[](std::string name) {
    if (!loaded_.contains(name)) {
      tensor found = nullptr;
      char* text = name.data();
      at_load_multi(&found, &text, 1, path_.data());
      loaded_[name] = found;
    }
    return loaded_[name];
  }

 private:
  std::string path_;
  std::map<std::string, Tensor> loaded_;
};

Tensor convolved(const Tensor& x, const Tensor& weight, const Tensor& bias, int stride,
                 int padding) {
  return run(atg_conv2d, x, weight, bias, Pair(stride), 2, Pair(padding), 2, Pair(1), 2, 1);
}

Tensor pooled(const Tensor& x, int side, int padding) {
  return run(atg_max_pool2d, x, Pair(side), 2, Pair(2), 2, Pair(padding), 2, Pair(1), 2, 0);
}

// Op by op, as a client's own model runs.
Tensor resnet(Weights& w, Tensor x) {
  const auto layer = [&](const Tensor& input, const std::string& owner, int at, int stride,
                         int padding) {
    const std::string norm = owner + std::to_string(at + 1);
    const Tensor y =
        convolved(input, w[owner + std::to_string(at) + ".weight"], {}, stride, padding);
    return run(atg_batch_norm, y, w[norm + ".weight"], w[norm + ".bias"], w[norm + ".running_mean"],
               w[norm + ".running_var"], 0, 0.1, 1e-5, 0);
  };
  x = pooled(run(atg_relu_, layer(x, "", 0, 2, 3)), 3, 1);
  for (int block = 4; block < 12; ++block) {
    const std::string name = std::to_string(block);
    const bool halves = block > 4 && block % 2 == 0;
    Tensor y = run(atg_relu_, layer(x, name + ".body.", 0, halves ? 2 : 1, 1));
    y = layer(y, name + ".body.", 3, 1, 1);
    x = run(atg_relu_, run(atg_add_, y, halves ? layer(x, name + ".shortcut.", 0, 2, 0) : x));
  }
  x = run(atg_flatten, run(atg_adaptive_avg_pool2d, x, Pair(1), 2), 1, -1);
  return run(atg_linear, x, w["14.weight"], w["14.bias"]);
}

Tensor cnn(Weights& w, bool is_training) {
  Tensor x = pooled(convolved(w["digits"], w["0.weight"], w["0.bias"], 1, 0), 2, 0);
  x = run(atg_flatten, pooled(convolved(x, w["2.weight"], w["2.bias"], 1, 0), 2, 0), 1, -1);
  x = run(atg_relu, run(atg_linear, x, w["5.weight"], w["5.bias"]));
  return run(atg_linear, run(atg_dropout, x, 0.5, is_training), w["8.weight"], w["8.bias"]);
}

void measure(const std::string& model, const char* form, int repeats, const Tensor& output,
             auto step) {
  double best = 1e30;
  for (int i = 0; i < repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    step();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count());
  }
  const Tensor magnitude = run(atg_mean, run(atg_abs, output), float32);
  std::printf("%s\t%s\t%.2f\t%.8g\n", model.c_str(), form, best,
              at_double_value_at_indexes(magnitude, nullptr, 0));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return std::fputs("usage: torch_models FOLDER REPEATS\n", stderr), 2;
  std::string resnet_path = std::string(argv[1]) + "/resnet.pt";
  const int repeats = std::atoi(argv[2]);
  Weights tensors(std::string(argv[1]) + "/tensors.pt");
  Weights resnet_weights(resnet_path);
  const module traced = atm_load(resnet_path.data());
  check();

  at_grad_set_enabled(0);
  for (const int batch : {1, 8}) {
    const Tensor images = run(atg_clone, run(atg_narrow, tensors["images"], 0, 0, batch));
    tensor argument = images;
    const auto by_ops = [&] { return resnet(resnet_weights, images); };
    const auto by_script = [&] { return Tensor(atm_forward(traced, &argument, 1)); };
    const std::string model = "ResNet-18, batch " + std::to_string(batch);
    measure(model, ", op by op", repeats, by_ops(), by_ops);
    measure(model, ", TorchScript", repeats, by_script(), by_script);
  }
  atm_free(traced);

  at_grad_set_enabled(1);
  const optimizer adam = ato_adam(1e-3, 0.9, 0.999, 0);
  for (const std::string layer : {"0", "2", "5", "8"}) {
    for (const char* part : {".weight", ".bias"}) {
      const Tensor leaf = run(atg_set_requires_grad, tensors[layer + part], 1);
      tensor handle = leaf;
      ato_add_parameters(adam, &handle, 1);
    }
  }
  measure("CNN training step", "", repeats, run(atg_detach, cnn(tensors, false)), [&] {
    const Tensor scores = run(atg_log_softmax, cnn(tensors, true), -1, float32);
    ato_zero_grad(adam);
    at_backward(run(atg_nll_loss, scores, tensors["labels"], Tensor(), 1, -100), 0, 0);
    check();
    ato_step(adam);
    check();
  });
  ato_free(adam);
}
