#pragma once

// Pooling that tells where its maxima lie, or that is given the size of its result. Images are
// floating and (batch, positions..., channels), and `lengths` has a number for each position axis.

#include "treadle/nn/images.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// The first maximum of each window in row-major order, or its first NaN. It takes the whole
/// gradient.
struct Maxima {
  Array values;
  /// Int64, counting the positions of one image in row-major order.
  Array positions;
};

/// A window that holds only padding gives minus infinity, at a position nearby.
Maxima window_maxima(const Array& x, const PoolWindow& window);
/// The values of `window_maxima`, much faster for windows without dilation.
Array window_maximum_values(const Array& x, const PoolWindow& window);

// Of `n` inputs and `m` outputs, output `i` covers `floor(i n / m)` up to `ceil((i + 1) n / m)`.

Maxima adaptive_maxima(const Array& x, const Shape& lengths);
Array adaptive_average(const Array& x, const Shape& lengths);

/// Fractional max pooling: windows of `size` are spread from end to end at a fractional stride.
/// `phases` (batch, position axes, channels), in [0, 1), decide where it rounds up.
Maxima fractional_maxima(const Array& x, const Shape& size, const Shape& lengths,
                         const Array& phases);

/// The values of `x` at `positions`, which have its batch and its channels.
Array take_positions(const Array& x, const Array& positions);
/// The reverse: images of zeros with each value at its position. Of two at one place, the last
/// stays.
Array unpool(const Array& values, const Array& positions, const Shape& lengths);

}  // namespace treadle::nn
TREADLE_PUBLIC_END
