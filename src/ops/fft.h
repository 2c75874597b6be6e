#pragma once

#include <cmath>

#include "ops/rules.h"

namespace treadle {

/// A real transform holds only the first `length / 2 + 1` elements of the spectrum. The numbers are
/// part of the export format.
enum class FourierKind : std::uint8_t { forward, inverse, real_forward, real_inverse };

constexpr bool is_real(FourierKind kind) { return kind >= FourierKind::real_forward; }
constexpr bool is_inverse(FourierKind kind) {
  return kind == FourierKind::inverse || kind == FourierKind::real_inverse;
}
/// The complex transform in the same direction.
constexpr FourierKind complex_kind(FourierKind kind) {
  return is_inverse(kind) ? FourierKind::inverse : FourierKind::forward;
}

// The floats in an element, the elements in a line, and the floats in a line.
constexpr int input_width(FourierKind kind) { return kind == FourierKind::real_forward ? 1 : 2; }
constexpr int output_width(FourierKind kind) { return kind == FourierKind::real_inverse ? 1 : 2; }
constexpr Index input_length(FourierKind kind, Index length) {
  return kind == FourierKind::real_inverse ? length / 2 + 1 : length;
}
constexpr Index output_length(FourierKind kind, Index length) {
  return kind == FourierKind::real_forward ? length / 2 + 1 : length;
}
constexpr Index input_floats(FourierKind kind, Index length) {
  return input_width(kind) * input_length(kind, length);
}
constexpr Index output_floats(FourierKind kind, Index length) {
  return output_width(kind) * output_length(kind, length);
}

/// `x`, cut or padded with zeros at the end of `axis`, which is not negative.
Array resized(const char* op, const Array& x, int axis, Index length);

/// `scale` times the plain sums of a transform along one axis, in float32 and complex64.
struct Fft final : Differentiable {
  Fft(FourierKind which, int along, Index points, double gain)
      : kind(which), axis(along), length(points), scale(gain) {}
  const char* name() const override { return "FFT"; }
  Work work(const Call& call) const override {
    // The usual count, that of a radix-2 transform.
    const double points =
        static_cast<double>(call.out().size) / output_length(kind, length) * length;
    return {(is_real(kind) ? 2.5 : 5) * points * std::log2(length), Primitive::work(call).bytes};
  }
  Recipe recipe(const Site& /*site*/) const override {
    return {"fft", {static_cast<Index>(kind), axis, length, scale}};
  }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  FourierKind kind;
  int axis;
  Index length;
  double scale;
};

}  // namespace treadle
