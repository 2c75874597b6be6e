// The window functions of signal processing.

#include <numbers>

#include "compute.h"
#include "families/fft.h"

namespace treadle::torch {
namespace {

// `curve` takes float64 places, from -1 at the window's start to 1 at its end. A periodic window
// is a symmetric one without its last point.
Tensor taper(Index length, bool periodic, const Options& options,
             FunctionRef<Array(const Array&)> curve) {
  const Dtype dtype = options.dtype_or();
  require(is_floating(dtype), "the dtype must be floating, got {}", dtype);
  require(length >= 0, "the length must not be negative, got {}", length);
  if (length <= 1) return Tensor(ones({length}, dtype));
  const Index span = periodic ? length : length - 1;
  return Tensor(astype(curve((2 * arange(0, length, 1, Dtype::float64) - span) / span), dtype));
}

Array harmonic(const Array& places, int number) {
  return cos(places * (number * std::numbers::pi));
}

}  // namespace

Tensor ops::bartlett_window(Index window_length, bool periodic, const Options& options) {
  return taper(window_length, periodic, options, [](const Array& x) { return 1 - abs(x); });
}
Tensor ops::bartlett_window(Index window_length, const Options& options) {
  return bartlett_window(window_length, true, options);
}

Tensor ops::blackman_window(Index window_length, bool periodic, const Options& options) {
  return taper(window_length, periodic, options,
               [](const Array& x) { return 0.42 + 0.5 * harmonic(x, 1) + 0.08 * harmonic(x, 2); });
}
Tensor ops::blackman_window(Index window_length, const Options& options) {
  return blackman_window(window_length, true, options);
}

Tensor ops::hamming_window(Index window_length, bool periodic, double alpha, double beta,
                           const Options& options) {
  return taper(window_length, periodic, options,
               [&](const Array& x) { return alpha + beta * harmonic(x, 1); });
}
Tensor ops::hamming_window(Index window_length, bool periodic, double alpha,
                           const Options& options) {
  return hamming_window(window_length, periodic, alpha, 0.46, options);
}
Tensor ops::hamming_window(Index window_length, bool periodic, const Options& options) {
  return hamming_window(window_length, periodic, 0.54, options);
}
Tensor ops::hamming_window(Index window_length, const Options& options) {
  return hamming_window(window_length, true, options);
}

Tensor ops::hann_window(Index window_length, bool periodic, const Options& options) {
  return hamming_window(window_length, periodic, 0.5, 0.5, options);
}
Tensor ops::hann_window(Index window_length, const Options& options) {
  return hann_window(window_length, true, options);
}

Tensor ops::kaiser_window(Index window_length, bool periodic, double beta, const Options& options) {
  return taper(window_length, periodic, options, [&](const Array& x) {
    return special::i0(beta * sqrt(1 - square(x))) / special::i0(constant(beta, Dtype::float64));
  });
}
Tensor ops::kaiser_window(Index window_length, bool periodic, const Options& options) {
  return kaiser_window(window_length, periodic, 12, options);
}
Tensor ops::kaiser_window(Index window_length, const Options& options) {
  return kaiser_window(window_length, true, options);
}

}  // namespace treadle::torch
