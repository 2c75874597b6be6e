#pragma once

#include "treadle/extension/variates.h"
#include "types.h"

namespace treadle::torch {

/// PyTorch's CPU generator, MT19937. There is one for the process, and an object of this class has
/// it to itself while it lives, so make only one at a time.
class RandomStream final : public random::Source {
 public:
  RandomStream();
  ~RandomStream() override;
  RandomStream(const RandomStream&) = delete;
  RandomStream& operator=(const RandomStream&) = delete;

  void seed(std::uint64_t value);
  std::uint32_t bits32();
  std::uint64_t bits64();
  /// In [0, 1), from one draw of 32 bits and from one of 64.
  float uniform_float();
  double uniform_double() override;
  /// A standard normal number. They are made in pairs, and the second is kept for the next call.
  double normal() override;

  // The elements that PyTorch writes to a contiguous tensor. `dtype` is floating or complex.

  Array uniform(const Shape& sizes, Dtype dtype, double from, double to);
  Array normal(const Shape& sizes, Dtype dtype, double mean, double deviation);
  /// Bools that are true with probability `p`.
  Array bernoulli(const Shape& sizes, double p);
};

}  // namespace treadle::torch
