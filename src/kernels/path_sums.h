#pragma once

// The recurrence of connectionist temporal classification. At each step a path stays in its place,
// moves on by one, or where it may, by two.

#include "kernels/kernels.h"

namespace treadle::kernels {

/// The logarithm of zero. An infinity would make NaN of the derivatives.
inline constexpr double impossible = -1e30;

/// One example. Its arrays have a row of `places` for each step, `stride` apart.
template <class T>
struct Lattice {
  Index steps;
  Index places;
  Index stride;
  const T* may_skip;  ///< One row, which is zero where no path may arrive from two places back.
};

/// `scratch` has room for three rows of `places + 2`.
template <class T>
struct PathSumKernels {
  /// From the first row of `sums`, makes a further one for each step. All are logarithms.
  void (*forward)(T* sums, const T* emissions, const Lattice<T>& lattice, T* scratch);
  /// From the last row of the emissions' gradient, makes those before it. `cotangent` is that of
  /// `sums`.
  void (*backward)(T* gradient, const T* sums, const T* cotangent, const Lattice<T>& lattice,
                   T* scratch);
};

/// Those of the instruction set chosen for this process.
const Precisions<PathSumKernels>& path_sum_kernels();

}  // namespace treadle::kernels
