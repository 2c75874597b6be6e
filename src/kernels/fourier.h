#pragma once

// The steps of a fast Fourier transform, which work on one transform in each lane of a vector.
//
// A "bundle" holds those transforms as a row of slots, each a vector of reals. Element `j` has its
// real parts in slot `2 * j` and its imaginary parts in the next.

#include "kernels/kernels.h"

namespace treadle::kernels {

inline constexpr int largest_radix = 97;

template <class T>
struct ComplexOf {
  T re;
  T im;
};

/// Joins each `radix` neighbouring transforms of length `span` into one, in place.
template <class T>
struct FourierPass {
  int radix;  ///< 2, 4, 8, or odd.
  Index span;
  /// For each `k` below `span` and each `q` from 1, `exp(-2 pi i * q * k / (radix * span))`.
  const ComplexOf<T>* twiddles;
  /// `exp(-2 pi i * q / radix)`.
  const ComplexOf<T>* roots;
};

/// Where the lines of one bundle lie in memory, and which slot stands for each of their reals.
struct BundleLines {
  Index count;  ///< At most one for each lane.
  Index reals;
  const Index* slots;
  /// In reals: from row to row, or from one element of a column to the next.
  Index stride;
  /// Zero for rows. For columns, which lie side by side, the reals in an element.
  int column_width;
};

template <class T>
struct FourierKernels {
  Index lanes;
  void (*load)(T* bundle, const T* in, const BundleLines& lines);
  void (*store)(T* out, const T* bundle, const BundleLines& lines, T scale);
  void (*pass)(T* bundle, Index length, const FourierPass<T>& pass);
  /// `out[places[j]] = in[j] * factors[j]`.
  void (*modulate)(T* out, const Index* places, const T* in, const ComplexOf<T>* factors,
                   Index count);
  /// `out[j] = in[j] * factors[j]`, within one row. `out` may be `in`.
  void (*modulate_row)(T* out, const T* in, const ComplexOf<T>* factors, Index count);
  /// `bundle[j] *= coarse[j] * fine[j]`, where `fine` is a bundle too.
  void (*twist)(T* bundle, const ComplexOf<T>* coarse, const T* fine, Index count);
  /// Leads between the spectrum of `2 * half` real numbers and that of the `half` complex numbers
  /// that they form in pairs. With `a = in[k]` and `b = conj(in[half - k])`, for `k` up to `half`,
  /// `out[places[k]] = a + b + turns[k] * (a - b)`. Only the first half of `turns` is read.
  void (*unpair)(T* out, const Index* places, const T* in, const ComplexOf<T>* turns, Index half);
  /// The same for `k` from `begin` to `end` within one row, times `scale`. The turn for lane `i` of
  /// vector `v` is `coarse[v] * fine[i]`, and `begin` starts a vector. `out` is apart from `in`.
  void (*unpair_row)(T* out, const T* in, const ComplexOf<T>* coarse, const ComplexOf<T>* fine,
                     Index half, Index begin, Index end, T scale);
};

/// The table of the active instruction set.
const Precisions<FourierKernels>& fourier_kernels();

}  // namespace treadle::kernels
