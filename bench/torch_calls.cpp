// Prints the nanoseconds that calls of libtreadle_torch take on a small tensor, with their frees,
// and last the bytes that a million such calls leave allocated.

#include <malloc.h>

#include <cstdio>
#include <cstdlib>

#include "call_timing.h"
#include "treadle_torch.h"

namespace {

constexpr int float32 = 6;

[[noreturn]] void stop() {
  std::fprintf(stderr, "%s\n", treadle_torch_last_error());
  std::exit(1);
}

void measure(const char* name, auto call) {
  print_time_of(name, [&] {
    tensor result = nullptr;
    call(&result);
    if (result == nullptr) stop();
    at_free(result);
  });
}

long bytes_after(int calls, tensor leaf, tensor b) {
  for (int i = 0; i < calls; i += 5) {
    tensor made[4] = {};
    atg_mul(&made[0], leaf, b);
    atg_t(&made[1], made[0]);
    atg_add_(&made[2], made[1], b);
    atg_sum(&made[3], made[0], float32);
    at_backward(made[3], 0, 0);
    if (treadle_torch_last_error() != nullptr) stop();
    for (const tensor handle : made) at_free(handle);
  }
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<long>(heap.uordblks + heap.hblkhd);
}

}  // namespace

int main() {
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
  const long before = bytes_after(1000, leaf, b);
  std::printf("%ld\n", bytes_after(1'000'000, leaf, b) - before);
  for (const tensor handle : {a, b, leaf, same}) at_free(handle);
  ats_free(two);
}
