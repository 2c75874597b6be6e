// Prints the nanoseconds that calls of libmlxc take on a small array, with the freeing of results.

#include "call_timing.h"
#include "mlx/c/mlx.h"

namespace {

void measure(const char* name, auto call) {
  print_time_of(name, [&] {
    mlx_array result = mlx_array_new();
    call(&result);
    mlx_array_free(result);
  });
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
