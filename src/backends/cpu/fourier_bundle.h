#pragma once

// Fourier transforms of several lines at once, one in each lane of a vector.

#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "kernels/fourier.h"
#include "ops/signal/fft.h"

namespace treadle::cpu {

using kernels::ComplexOf;

/// `exp(-2 pi i * turn / period)`, exact at every quarter.
template <class T>
ComplexOf<T> unit_root(Index turn, Index period) {
  const Index quarters = 4 * (turn % period);
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(quarters % period) / static_cast<double>(period);
  const auto cos = static_cast<T>(std::cos(angle));
  const auto sin = static_cast<T>(std::sin(angle));
  const ComplexOf<T> by_quadrant[] = {{cos, -sin}, {-sin, -cos}, {-cos, sin}, {sin, cos}};
  return by_quadrant[quarters / period];
}

/// The factor that the `unpair` kernels take for element `k` of a real transform.
template <class T>
ComplexOf<T> unpairing_turn(Direction direction, Index k, Index length) {
  const ComplexOf<T> root = unit_root<T>(k, length);
  return {root.im, is_inverse(direction) ? root.re : -root.re};
}

/// Whether a transform takes its real numbers in pairs, as half as many complex ones.
inline bool is_paired(Direction direction, Index length) {
  return is_real(direction) && length % 2 == 0;
}
/// The length of the complex transform that does the work.
inline Index complex_length(Direction direction, Index length) {
  return is_paired(direction, length) ? length / 2 : length;
}
/// `length`, or that of its `Chirp` if it has a prime factor that no pass takes.
Index working_length(Index length);

/// Bluestein's method: the transform of `x` is `factors` times the cyclic convolution of
/// `factors * x` with `response`, whose length has only small prime factors.
template <class T>
struct Chirp {
  Chirp(Index length, bool inverse);

  std::vector<ComplexOf<T>> factors;
  /// Its user replaces it by its spectrum, divided by its length.
  std::vector<ComplexOf<T>> response;
};

/// How lines lie in memory.
struct Spacing {
  /// In reals: from row to row, or from one element of a column to the next.
  Index stride;
  bool columns;
};

/// The tables for one direction and length of transform. `space` is scratch memory of
/// `space_reals`.
template <class T>
class BundlePlan {
 public:
  BundlePlan(Direction direction, Index length);
  BundlePlan(const BundlePlan&) = delete;
  BundlePlan& operator=(const BundlePlan&) = delete;

  Index space_reals() const { return 2 * bundle_reals_; }
  /// Of one bundle, in the thread pool's units.
  Index cost() const { return 8 * bundle_reals_; }

  /// Transforms `count` lines, at most one for each lane. A complex transform leaves its result as
  /// a bundle at the start of `space`.
  void transform(T* space, const T* in, Spacing spacing, Index count) const;
  /// Writes out what `transform` left.
  void store(T* out, Spacing spacing, Index count, const T* space, T scale) const;

 private:
  std::vector<Index> plan_passes();
  void plan_slots();
  void run_passes(T* bundle) const;
  void transform_complex(T* bundle, T* spare) const;

  const kernels::FourierKernels<T>& kernels_ = kernels::fourier_kernels().of<T>();
  Direction direction_;
  Index length_;
  Index complex_length_;
  Index working_length_;
  Index bundle_reals_;

  std::vector<kernels::FourierPass<T>> passes_;
  std::vector<ComplexOf<T>> twiddles_;
  std::vector<ComplexOf<T>> unpairing_turns_;
  std::vector<Index> in_order_;
  /// Where the complex transform wants each element.
  std::vector<Index> places_;
  std::vector<Index> load_slots_;
  std::vector<Index> store_slots_;

  std::optional<Chirp<T>> chirp_;
  /// Where the passes want each element, for the two transforms of the chirp's convolution.
  std::vector<Index> forward_places_;
  std::vector<Index> inverse_places_;
};

}  // namespace treadle::cpu
