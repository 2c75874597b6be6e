#pragma once

// Fourier transforms of complex numbers that are held as pairs of reals, along a last axis of two.
// Unlike those of treadle/fft.h, they keep the precision of float64.

#include "treadle/fft.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::fft {

enum class Direction : std::uint8_t {
  forward,    ///< `fftn`, from pairs to pairs.
  inverse,    ///< `ifftn`, from pairs to pairs.
  from_real,  ///< `rfftn`, from reals to pairs.
  to_real,    ///< `irfftn`, from pairs to reals.
};

/// Transforms a float32 or float64 array along `axes`, with one of `lengths` for each. The axis of
/// the pairs is not counted.
Array transform_pairs(const Array& a, Direction direction, const Shape& lengths, const Axes& axes,
                      Norm norm = Norm::backward, Stream s = {});

}  // namespace treadle::fft
TREADLE_PUBLIC_END
