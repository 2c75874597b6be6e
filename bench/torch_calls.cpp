// Prints the nanoseconds that calls of libtreadle_torch take on a small tensor, with their frees.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "treadle_torch.h"

namespace {

void measure(const char* name, auto call) {
  constexpr int calls = 20000;
  double best = 1e30;
  for (int round = 0; round < 9; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) {
      tensor result = nullptr;
      call(&result);
      if (result == nullptr) {
        std::fprintf(stderr, "%s\n", treadle_torch_last_error());
        std::exit(1);
      }
      at_free(result);
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count() / calls);
  }
  std::printf("%s\t%.0f\n", name, best);
}

}  // namespace

int main() {
  constexpr int float32 = 6;
  float data[16] = {};
  int64_t sizes[] = {4, 4};
  int64_t flat[] = {16};
  const tensor a = at_tensor_of_data(data, sizes, 2, sizeof(float), float32);
  const tensor b = at_tensor_of_data(data, sizes, 2, sizeof(float), float32);
  const scalar two = ats_float(2);
  tensor leaf = nullptr;
  atg_clone(&leaf, a);
  measure("add", [&](tensor* r) { atg_add(r, a, b); });
  measure("add_", [&](tensor* r) { atg_add_(r, a, b); });
  measure("mul by a number", [&](tensor* r) { atg_mul1(r, a, two); });
  measure("view", [&](tensor* r) { atg_view(r, a, flat, 1); });
  measure("sum", [&](tensor* r) { atg_sum(r, a, float32); });
  measure("mm", [&](tensor* r) { atg_mm(r, a, b); });
  tensor same = nullptr;
  atg_set_requires_grad(&same, leaf, 1);
  measure("mul, with grad", [&](tensor* r) { atg_mul(r, leaf, b); });
  for (const tensor handle : {a, b, leaf, same}) at_free(handle);
  ats_free(two);
}
