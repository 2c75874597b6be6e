#pragma once

// What the tests of elementwise functions share.

#include "support.h"

namespace treadle::test {

/// A float64 reference has an error of its own, which is granted as much again.
inline Tolerance bound_for(Dtype dtype, double count) {
  if (count == 0) return {};
  return computed(dtype, dtype == Dtype::float64 ? 2 * count : count);
}

/// Numbers of every sign and exponent of float32 or float64.
inline Array random_bit_patterns(Index count, Dtype dtype, int seed) {
  Generator generator(seed);
  std::vector<std::uint64_t> words(count);
  for (std::uint64_t& word : words) word = generator.word();
  return Array::copy_of(words.data(), {count}, dtype);
}

/// Numbers of either sign, whose logarithms to base two are spread evenly.
inline Array random_sizes(Index count, Dtype dtype, double least, double most, int seed) {
  Generator generator(seed);
  Values values(count);
  for (double& value : values)
    value = std::exp2(generator.uniform(least, most)) * (generator.below(2) == 0 ? 1 : -1);
  return vector_of(values, dtype);
}

}  // namespace treadle::test
