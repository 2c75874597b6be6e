#pragma once

// Fourier transforms of several lines at once, one in each lane of a vector.

#include <optional>
#include <vector>

#include "kernels/fourier.h"
#include "ops/fft.h"

namespace treadle::cpu {

/// `exp(-2 pi i * turn / period)`, exact at every quarter.
Complex64 unit_root(Index turn, Index period);
/// The factor that the `unpair` kernels take for element `k` of a real transform.
Complex64 unpairing_turn(FourierKind kind, Index k, Index length);

/// Whether a transform takes its real numbers in pairs, as half as many complex ones.
inline bool is_paired(FourierKind kind, Index length) { return is_real(kind) && length % 2 == 0; }
/// The length of the complex transform that does the work.
inline Index complex_length(FourierKind kind, Index length) {
  return is_paired(kind, length) ? length / 2 : length;
}
/// `length`, or that of its `Chirp` if it has a prime factor that no pass takes.
Index working_length(Index length);

/// Bluestein's method: the transform of `x` is `factors` times the cyclic convolution of
/// `factors * x` with `response`, whose length has only small prime factors.
struct Chirp {
  Chirp(Index length, bool inverse);

  std::vector<Complex64> factors;
  /// Its user replaces it by its spectrum, divided by its length.
  std::vector<Complex64> response;
};

/// How lines lie in memory.
struct Spacing {
  /// In floats: from row to row, or from one element of a column to the next.
  Index stride;
  bool columns;
};

/// The tables for one kind and length of transform. `space` is scratch memory of `space_floats`.
class BundlePlan {
 public:
  BundlePlan(FourierKind kind, Index length);
  BundlePlan(const BundlePlan&) = delete;
  BundlePlan& operator=(const BundlePlan&) = delete;

  Index space_floats() const { return 2 * bundle_floats_; }
  /// Of one bundle, in the thread pool's units.
  Index cost() const { return 8 * bundle_floats_; }

  /// Transforms `count` lines, at most one for each lane. A complex transform leaves its result as
  /// a bundle at the start of `space`.
  void transform(float* space, const float* in, Spacing spacing, Index count) const;
  /// Writes out what `transform` left.
  void store(float* out, Spacing spacing, Index count, const float* space, float scale) const;

 private:
  std::vector<Index> plan_passes();
  void plan_slots();
  void run_passes(float* bundle) const;
  void transform_complex(float* bundle, float* spare) const;

  const kernels::FourierKernels& kernels_ = kernels::fourier_kernels();
  FourierKind kind_;
  Index length_;
  Index complex_length_;
  Index working_length_;
  Index bundle_floats_;

  std::vector<kernels::FourierPass> passes_;
  std::vector<Complex64> twiddles_;
  std::vector<Complex64> unpairing_turns_;
  std::vector<Index> in_order_;
  /// Where the complex transform wants each element.
  std::vector<Index> places_;
  std::vector<Index> load_slots_;
  std::vector<Index> store_slots_;

  std::optional<Chirp> chirp_;
  /// Where the passes want each element, for the two transforms of the chirp's convolution.
  std::vector<Index> forward_places_;
  std::vector<Index> inverse_places_;
};

}  // namespace treadle::cpu
