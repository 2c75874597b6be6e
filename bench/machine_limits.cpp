// Prints what this machine's threads reach together: float32 GFLOP/s, then GB/s read from memory.

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif
using Vector = float __attribute__((vector_size(vector_bytes)));

constexpr int chains = 12;  // Enough to hide the latency of a multiply-add.
constexpr long steps = 20'000'000;
constexpr std::size_t memory_bytes = std::size_t{1} << 30;

void keep(const Vector& value) { asm volatile("" : : "m"(value)); }

void multiply_and_add(float gain) {
  Vector sums[chains];
  for (int i = 0; i < chains; ++i) sums[i] = Vector{} + gain * static_cast<float>(i);
  for (long step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * gain + gain;
  }
  for (const Vector sum : sums) keep(sum);
}

void read_memory(const Vector* data, std::size_t count) {
  constexpr std::size_t streams = 4;
  Vector sums[streams] = {};
  for (std::size_t i = 0; i < count / streams; ++i) {
#pragma GCC unroll 4
    for (std::size_t j = 0; j < streams; ++j) sums[j] += data[j * (count / streams) + i];
  }
  for (const Vector sum : sums) keep(sum);
}

template <class Work>
double best_seconds(int threads, const Work& work) {
  double best = 1e9;
  for (int round = 0; round < 20; ++round) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> running;
    for (int i = 0; i < threads; ++i) running.emplace_back(work, i);
    running.clear();
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc > 1 ? std::max(1, std::atoi(argv[1])) : 1;
  void* memory = std::aligned_alloc(2 << 20, memory_bytes);
  if (memory == nullptr) {
    std::perror("machine_limits");
    return 1;
  }
  madvise(memory, memory_bytes, MADV_HUGEPAGE);
  std::memset(memory, 0x3c, memory_bytes);

  const std::size_t share = memory_bytes / sizeof(Vector) / threads;
  const double computing =
      best_seconds(threads, [&](int) { multiply_and_add(0.5F / static_cast<float>(threads)); });
  const double reading = best_seconds(
      threads, [&](int i) { read_memory(static_cast<Vector*>(memory) + i * share, share); });
  std::printf("%.0f %.0f\n", 2e-9 * threads * steps * chains * vector_bytes / 4 / computing,
              1e-9 * memory_bytes / reading);
  std::free(memory);
}
