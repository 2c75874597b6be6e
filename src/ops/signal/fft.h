#pragma once

#include <cmath>

#include "ops/rules.h"
#include "treadle/fft.h"

namespace treadle {

using fft::Direction;

constexpr bool is_real(Direction direction) { return direction >= Direction::from_real; }
constexpr bool is_inverse(Direction direction) {
  return direction == Direction::inverse || direction == Direction::to_real;
}
/// The complex transform in the same direction.
constexpr Direction complex_direction(Direction direction) {
  return is_inverse(direction) ? Direction::inverse : Direction::forward;
}

// The reals in an element, the elements in a line, and the reals in a line.
constexpr int input_width(Direction direction) { return direction == Direction::from_real ? 1 : 2; }
constexpr int output_width(Direction direction) { return direction == Direction::to_real ? 1 : 2; }
constexpr Index input_length(Direction direction, Index length) {
  return direction == Direction::to_real ? length / 2 + 1 : length;
}
constexpr Index output_length(Direction direction, Index length) {
  return direction == Direction::from_real ? length / 2 + 1 : length;
}
constexpr Index input_reals(Direction direction, Index length) {
  return input_width(direction) * input_length(direction, length);
}
constexpr Index output_reals(Direction direction, Index length) {
  return output_width(direction) * output_length(direction, length);
}

/// `x`, cut or padded with zeros at the end of `axis`, which is not negative.
Array resized(const char* op, const Array& x, int axis, Index length);

/// `scale` times the plain sums of a transform along one axis. It is in float32 and complex64, or
/// with `in_pairs`, in float32 or float64 with a last axis of two on each complex side.
struct Fft final : Differentiable {
  Fft(Direction way, int along, Index points, double multiplier, bool are_pairs)
      : direction(way), axis(along), length(points), scale(multiplier), in_pairs(are_pairs) {}
  const char* name() const override { return "FFT"; }
  Work work(const Call& call) const override {
    // The usual count, that of a radix-2 transform.
    const Index line = (in_pairs ? output_reals : output_length)(direction, length);
    const double points = static_cast<double>(call.out().size) / line * length;
    return {(is_real(direction) ? 2.5 : 5) * points * std::log2(length),
            Primitive::work(call).bytes};
  }
  Recipe recipe(const Site& /*site*/) const override {
    return {in_pairs ? "fft_pairs" : "fft", {static_cast<Index>(direction), axis, length, scale}};
  }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Direction direction;
  int axis;
  Index length;
  double scale;
  bool in_pairs;
};

}  // namespace treadle
