// Sobol's quasi-random sequence. Its state has a row of direction numbers for each dimension.

#include <array>
#include <bit>
#include <cmath>
#include <span>

#include "families/random.h"
#include "mutation.h"
#include "ops/math/elements.h"
#include "treadle/memory.h"

namespace treadle::torch {
namespace {

using Integers = std::vector<Index>;

constexpr int bits = 30;

// For each dimension after the first: a primitive polynomial over GF(2) as a binary number, and
// then as many initial direction numbers as its degree.
constexpr std::uint16_t seeds[] = {
#include "ops/random/sobol_seeds.inc"
};
constexpr Index most_dimensions = 1111;

Integers integers_of(const Tensor& tensor, const Shape& sizes, const char* what) {
  require(tensor.dtype() == Dtype::int64 && tensor.sizes() == sizes,
          "{} must be int64 of sizes {}, got {} of sizes {}", what, sizes, tensor.dtype(),
          tensor.sizes());
  return tensor.array().to_vector<Index>();
}

void store(const Tensor& tensor, const Integers& values) {
  overwrite(tensor, Tensor(Array::from(values, tensor.sizes())));
}

// Moves a point along the sequence, in the order of the Gray code.
class Walk {
 public:
  Walk(const Tensor& start, const Tensor& state, Index dimension, Index first, Index steps)
      : point_(integers_of(start, {dimension}, "the point")),
        directions_(integers_of(state, {dimension, bits}, "the state")),
        position_(first) {
    require(first >= 0 && steps >= 0 && steps < (Index{1} << bits) - first,
            "cannot take {} steps from point {} of a sequence of 2^{}", steps, first, bits);
  }

  const Integers& advance(Index steps) {
    const auto gray = [](Index n) { return static_cast<std::uint32_t>(n ^ (n >> 1)); };
    for (auto flips = gray(position_) ^ gray(position_ + steps); flips != 0; flips &= flips - 1) {
      for (std::size_t d = 0; d < point_.size(); ++d)
        point_[d] ^= directions_[d * bits + std::countr_zero(flips)];
    }
    position_ += steps;
    return point_;
  }
  const Integers& point() const { return point_; }

 private:
  Integers point_;
  Integers directions_;
  Index position_;
};

}  // namespace

void ops::_sobol_engine_initialize_state_(const Tensor& self, Index dimension) {
  require(dimension >= 1 && dimension <= most_dimensions,
          "the dimension must be from 1 to {}, got {}", most_dimensions, dimension);
  Integers state = integers_of(self, {dimension, bits}, "the state");
  std::fill_n(state.begin(), bits, 1);
  const std::uint16_t* next = seeds;
  for (Index d = 1; d < dimension; ++d) {
    Index* row = &state[d * bits];
    const unsigned polynomial = *next++;
    const int degree = std::ilogb(polynomial);
    for (int j = 0; j < degree; ++j) row[j] = *next++;
    for (int j = degree; j < bits; ++j) {
      row[j] = row[j - degree];
      for (int back = 1; back <= degree; ++back) {
        if ((polynomial >> (degree - back) & 1) != 0) row[j] ^= row[j - back] << back;
      }
    }
  }
  for (std::size_t i = 0; i < state.size(); ++i) state[i] <<= bits - 1 - i % bits;
  store(self, state);
}

// Multiplies the digits of each direction number by its dimension's matrix, over GF(2). The
// diagonal counts as ones.
void ops::_sobol_engine_scramble_(const Tensor& self, const Tensor& ltm, Index dimension) {
  Integers state = integers_of(self, {dimension, bits}, "the state");
  const Integers matrices = integers_of(ltm, {dimension, bits, bits}, "the matrices");
  const Index* entry = matrices.data();
  for (Index d = 0; d < dimension; ++d) {
    std::array<std::uint64_t, bits> rows{};
    for (int i = 0; i < bits; ++i) {
      for (int j = 0; j < bits; ++j, ++entry) rows[i] = rows[i] << 1 | (i == j ? 1 : *entry & 1);
    }
    for (Index& direction : std::span(state).subspan(d * bits, bits)) {
      const auto digits = static_cast<std::uint64_t>(std::exchange(direction, 0));
      for (const std::uint64_t row : rows)
        direction = direction << 1 | (std::popcount(row & digits) & 1);
    }
  }
  store(self, state);
}

void ops::_sobol_engine_ff_(const Tensor& self, Index n, const Tensor& sobolstate, Index dimension,
                            Index num_generated) {
  store(self, Walk(self, sobolstate, dimension, num_generated, n).advance(n));
}

Tensors ops::_sobol_engine_draw(const Tensor& quasi, Index n, const Tensor& sobolstate,
                                Index dimension, Index num_generated, std::optional<Type> dtype) {
  const Dtype real = to_dtype(dtype, Dtype::float32);
  require(is_floating(real), "the points must be floating, got {}", real);
  Walk walk(quasi, sobolstate, dimension, num_generated, n);
  const auto count = static_cast<std::size_t>(count_of({n, dimension}));
  require(count <= system_memory() / sizeof(double), "{} points do not fit in memory", n);
  std::vector<double> points;
  points.reserve(count);
  for (Index i = 0; i < n; ++i) {
    for (const Index digits : walk.advance(1))
      points.push_back(std::ldexp(static_cast<double>(digits), -bits));
  }
  return {Tensor(astype(Array::from(points, Shape{n, dimension}), real)),
          Tensor(Array::from(walk.point()))};
}

}  // namespace treadle::torch
