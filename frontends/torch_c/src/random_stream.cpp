#include "random_stream.h"

#include <cmath>
#include <mutex>
#include <numbers>
#include <random>

#include "geometry.h"
#include "treadle/memory.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/layout.h"

namespace treadle::torch {
namespace {

constexpr std::uint64_t first_seed = 67280421310721;  // PyTorch's, until one is set.

struct Generator {
  std::mutex mutex;
  std::mt19937 engine{static_cast<std::uint32_t>(first_seed)};
  std::optional<double> next_normal;
} generator;

// A number in [0, 1) with as many random bits as the significand of `dtype` has.
template <class T>
T unit(RandomStream& stream, Dtype dtype) {
  if (dtype == Dtype::float64) return static_cast<T>(stream.uniform_double());
  if (!is_half(dtype)) return stream.uniform_float();
  const std::uint32_t steps = dtype == Dtype::float16 ? 1U << 11 : 1U << 8;
  return static_cast<T>(stream.bits32() % steps) / static_cast<T>(steps);
}

// Has `fill` write the real numbers of an array, as doubles for float64 and else as floats.
template <class Fill>
Array filled(const Shape& sizes, Dtype dtype, Fill fill) {
  require(is_inexact(dtype), "random numbers of this kind must be floating or complex, got {}",
          dtype);
  const Index count = count_of(sizes) * (is_complex(dtype) ? 2 : 1);
  require(count * size_of(dtype) <= system_memory(), "sizes {} do not fit in memory", sizes);
  const auto run = [&]<class T>(std::vector<T> values) {
    fill(values);
    const Dtype stored = is_complex(dtype) ? dtype : dtype_of<T>();
    return astype(Array::copy_of(values.data(), sizes, stored), dtype);
  };
  return dtype == Dtype::float64 ? run(std::vector<double>(count)) : run(std::vector<float>(count));
}

// Box and Muller's transform of 16 uniform numbers, which pairs each with the one 8 further on.
template <class T>
void make_normal(T* block, T mean, T deviation) {
  for (int i = 0; i < 8; ++i) {
    const T radius = std::sqrt(-2 * std::log(1 - block[i]));
    const T angle = 2 * std::numbers::pi_v<T> * block[i + 8];
    block[i] = radius * std::cos(angle) * deviation + mean;
    block[i + 8] = radius * std::sin(angle) * deviation + mean;
  }
}

}  // namespace

RandomStream::RandomStream() { generator.mutex.lock(); }
RandomStream::~RandomStream() { generator.mutex.unlock(); }

void RandomStream::seed(std::uint64_t value) {
  generator.engine.seed(static_cast<std::uint32_t>(value));
  generator.next_normal.reset();
}

std::uint32_t RandomStream::bits32() { return static_cast<std::uint32_t>(generator.engine()); }

std::uint64_t RandomStream::bits64() {
  const std::uint64_t high = bits32();
  return high << 32 | bits32();
}

float RandomStream::uniform_float() { return static_cast<float>(bits32() % (1U << 24)) * 0x1p-24F; }
double RandomStream::uniform_double() {
  return static_cast<double>(bits64() % (1ULL << 53)) * 0x1p-53;
}

double RandomStream::normal() {
  if (const std::optional<double> kept = std::exchange(generator.next_normal, std::nullopt))
    return *kept;
  const double angle = 2 * std::numbers::pi * uniform_double();
  const double radius = std::sqrt(-2 * std::log1p(-uniform_double()));
  generator.next_normal = radius * std::sin(angle);
  return radius * std::cos(angle);
}

Array RandomStream::uniform(const Shape& sizes, Dtype dtype, double from, double to) {
  return filled(sizes, dtype, [&]<class T>(std::vector<T>& values) {
    const auto low = static_cast<T>(from);
    for (T& value : values) value = unit<T>(*this, dtype) * (static_cast<T>(to) - low) + low;
  });
}

Array RandomStream::normal(const Shape& sizes, Dtype dtype, double mean, double deviation) {
  if (is_complex(dtype)) deviation /= std::numbers::sqrt2;
  return filled(sizes, dtype, [&]<class T>(std::vector<T>& values) {
    constexpr std::size_t block = 16;
    if (values.size() < block) {
      for (T& value : values) value = static_cast<T>(normal() * deviation + mean);
      return;
    }
    for (T& value : values) value = unit<T>(*this, dtype);
    for (std::size_t i = 0; i + block <= values.size(); i += block)
      make_normal<T>(&values[i], mean, deviation);
    if (values.size() % block == 0) return;
    T* last = &values[values.size() - block];
    for (std::size_t i = 0; i < block; ++i) last[i] = unit<T>(*this, dtype);
    make_normal<T>(last, mean, deviation);
  });
}

Array RandomStream::bernoulli(const Shape& sizes, double p) {
  const auto count = static_cast<std::size_t>(count_of(sizes));
  require(count <= system_memory(), "sizes {} do not fit in memory", sizes);
  std::vector<std::uint8_t> values(count);
  for (std::uint8_t& value : values) value = uniform_double() < p ? 1 : 0;
  return Array::copy_of(values.data(), sizes, Dtype::bool_);
}

}  // namespace treadle::torch
