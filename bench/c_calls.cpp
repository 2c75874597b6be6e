// Prints the nanoseconds that calls of libmlxc take on a small array, with the freeing of results.

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "mlx/c/mlx.h"

namespace {

void measure(const char* name, auto call) {
  constexpr int calls = 20000;
  double best = 1e30;
  for (int round = 0; round < 9; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) {
      mlx_array result = mlx_array_new();
      call(&result);
      mlx_array_free(result);
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count() / calls);
  }
  std::printf("%s\t%.0f\n", name, best);
}

}  // namespace

int main() {
  const float data[16] = {};
  const int shape[] = {4, 4};
  const int flat[] = {16};
  const mlx_stream s = mlx_default_gpu_stream_new();
  const mlx_array a = mlx_array_new_data(data, shape, 2, MLX_FLOAT32);
  measure("mlx_array_set_data",
          [&](mlx_array* r) { mlx_array_set_data(r, data, shape, 2, MLX_FLOAT32); });
  measure("mlx_add", [&](mlx_array* r) { mlx_add(r, a, a, s); });
  measure("mlx_reshape", [&](mlx_array* r) { mlx_reshape(r, a, flat, 1, s); });
  measure("mlx_sum_axis", [&](mlx_array* r) { mlx_sum_axis(r, a, 1, false, s); });
  measure("mlx_matmul", [&](mlx_array* r) { mlx_matmul(r, a, a, s); });
  measure("mlx_add, then mlx_array_eval", [&](mlx_array* r) {
    mlx_add(r, a, a, s);
    mlx_array_eval(*r);
  });
  mlx_array_free(a);
  mlx_stream_free(s);
}
