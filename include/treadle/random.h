#pragma once

#include <cstdint>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::random {

// A key is a pair of uint32 for the Threefry generator. Without one, a call splits the calling
// thread's own key. A seed gives the same numbers as in MLX.

Array key(std::uint64_t seed);
/// Resets the calling thread's key.
void seed(std::uint64_t seed);
/// The calling thread's key.
Array state();
void set_state(const Array& key);
/// `num` independent keys, as a (num, 2) array.
Array split(const Array& key, Index num = 2, Stream s = {});

/// Random uint32 words.
Array bits(const Shape& shape, const OptionalArray& key = {}, Stream s = {});
/// The bytes of `bits`, as elements of an unsigned dtype of at most 32 bits.
Array bits_as(const Shape& shape, Dtype dtype, const OptionalArray& key = {}, Stream s = {});
/// Uniform on [low, high).
Array uniform(Operand low, Operand high, const Shape& shape, Dtype dtype = Dtype::float32,
              const OptionalArray& key = {}, Stream s = {});
Array normal(const Shape& shape, Dtype dtype = Dtype::float32, Operand loc = 0, Operand scale = 1,
             const OptionalArray& key = {}, Stream s = {});
/// Normal vectors along the last axis, in float32 or float64. The leading axes of `mean` and `cov`
/// broadcast with `shape`. The lower triangle of `cov` is read, and gives NaN unless the matrix is
/// positive semidefinite.
Array multivariate_normal(const Array& mean, const Array& cov, const Shape& shape = {},
                          Dtype dtype = Dtype::float32, const OptionalArray& key = {},
                          Stream s = {});
/// Standard normal, restricted to the bounds. The shape defaults to theirs.
Array truncated_normal(Operand lower, Operand upper, const std::optional<Shape>& shape = {},
                       Dtype dtype = Dtype::float32, const OptionalArray& key = {}, Stream s = {});
Array gumbel(const Shape& shape, Dtype dtype = Dtype::float32, const OptionalArray& key = {},
             Stream s = {});
Array laplace(const Shape& shape, Dtype dtype = Dtype::float32, double loc = 0, double scale = 1,
              const OptionalArray& key = {}, Stream s = {});
/// Integers in [low, high). Each takes 32 random bits, so a wider range has gaps.
Array randint(Operand low, Operand high, const Shape& shape, Dtype dtype = Dtype::int32,
              const OptionalArray& key = {}, Stream s = {});
/// True with probability `p`. The shape defaults to that of `p`.
Array bernoulli(Operand p, const std::optional<Shape>& shape = {}, const OptionalArray& key = {},
                Stream s = {});

// These are not MLX's, and compute in float64. The shape defaults to that of the parameters. An
// element of an array outside a parameter's range throws when it is evaluated.

Array exponential(Operand scale = 1, const std::optional<Shape>& shape = {},
                  Dtype dtype = Dtype::float32, const OptionalArray& key = {}, Stream s = {});
Array standard_cauchy(const Shape& shape, Dtype dtype = Dtype::float32,
                      const OptionalArray& key = {}, Stream s = {});
/// Of scale one. Its derivative keeps each draw's quantile fixed, and there is no second one.
Array gamma(Operand concentration, const std::optional<Shape>& shape = {},
            Dtype dtype = Dtype::float32, const OptionalArray& key = {}, Stream s = {});
/// Vectors along the last axis that add up to one. The other axes broadcast with `shape`.
Array dirichlet(const Array& alpha, const Shape& shape = {}, Dtype dtype = Dtype::float32,
                const OptionalArray& key = {}, Stream s = {});
Array poisson(Operand rate, const std::optional<Shape>& shape = {}, Dtype dtype = Dtype::int32,
              const OptionalArray& key = {}, Stream s = {});
/// The successes in `n` trials that each have probability `p`.
Array binomial(Operand n, Operand p, const std::optional<Shape>& shape = {},
               Dtype dtype = Dtype::int32, const OptionalArray& key = {}, Stream s = {});
/// The trials up to and including the first success.
Array geometric(Operand p, const std::optional<Shape>& shape = {}, Dtype dtype = Dtype::int32,
                const OptionalArray& key = {}, Stream s = {});

/// Uint32 positions along `axis`, drawn with probability `softmax(logits)`. The other axes must
/// broadcast to `shape`, which defaults to them.
Array categorical(const Array& logits, int axis = -1, const std::optional<Shape>& shape = {},
                  const OptionalArray& key = {}, Stream s = {});
/// `num_samples` draws from each distribution, along a new last axis.
Array categorical_samples(const Array& logits, int axis, Index num_samples,
                          const OptionalArray& key = {}, Stream s = {});
/// The uint32 numbers below `count`, shuffled.
Array permutation(Index count, const OptionalArray& key = {}, Stream s = {});
/// `x` shuffled along `axis`.
Array permutation(const Array& x, int axis = 0, const OptionalArray& key = {}, Stream s = {});

}  // namespace treadle::random
TREADLE_PUBLIC_END
