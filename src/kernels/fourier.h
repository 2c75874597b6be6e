#pragma once

// The steps of a fast Fourier transform, which work on one transform in each lane of a vector.
//
// A "bundle" holds those transforms as a row of slots, each a vector of floats. Element `j` has its
// real parts in slot `2 * j` and its imaginary parts in the next.

#include "base/element.h"
#include "kernels/kernels.h"

namespace treadle::kernels {

inline constexpr int largest_radix = 97;

/// Joins each `radix` neighbouring transforms of length `span` into one, in place.
struct FourierPass {
  int radix;  ///< 2, 4, 8, or odd.
  Index span;
  /// For each `k` below `span` and each `q` from 1, `exp(-2 pi i * q * k / (radix * span))`.
  const Complex64* twiddles;
  /// `exp(-2 pi i * q / radix)`.
  const Complex64* roots;
};

/// Where the lines of one bundle lie in memory, and which slot stands for each of their floats.
struct BundleLines {
  Index count;  ///< At most one for each lane.
  Index floats;
  const Index* slots;
  /// In floats: from row to row, or from one element of a column to the next.
  Index stride;
  /// Zero for rows. For columns, which lie side by side, the floats in an element.
  int column_width;
};

struct FourierKernels {
  Index lanes;
  void (*load)(float* bundle, const float* in, const BundleLines& lines);
  void (*store)(float* out, const float* bundle, const BundleLines& lines, float scale);
  void (*pass)(float* bundle, Index length, const FourierPass& pass);
  /// `out[places[j]] = in[j] * factors[j]`.
  void (*modulate)(float* out, const Index* places, const float* in, const Complex64* factors,
                   Index count);
  /// `bundle[j] *= coarse[j] * fine[j]`, where `fine` is a bundle too.
  void (*twist)(float* bundle, const Complex64* coarse, const float* fine, Index count);
  /// Leads between the spectrum of `2 * half` real numbers and that of the `half` complex numbers
  /// that they form in pairs. With `a = in[k]` and `b = conj(in[half - k])`, for `k` up to `half`,
  /// `out[places[k]] = a + b + turns[k] * (a - b)`. Only the first half of `turns` is read.
  void (*unpair)(float* out, const Index* places, const float* in, const Complex64* turns,
                 Index half);
  /// The same for `k` from `begin` to `end` within one row, times `scale`. The turn for lane `i` of
  /// vector `v` is `coarse[v] * fine[i]`, and `begin` starts a vector. `out` is apart from `in`.
  void (*unpair_row)(Complex64* out, const Complex64* in, const Complex64* coarse,
                     const Complex64* fine, Index half, Index begin, Index end, float scale);
};

/// The table of the active instruction set.
const FourierKernels& fourier_kernels();

}  // namespace treadle::kernels
