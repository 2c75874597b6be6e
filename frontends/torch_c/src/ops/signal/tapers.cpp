// The window functions of signal processing.

#include "compute.h"
#include "families/fft.h"

namespace treadle::torch {

Tensor ops::bartlett_window(Index window_length, bool periodic, const Options& options) {
  return Tensor(bartlett(window_length, {periodic, options.dtype_or()}));
}

Tensor ops::blackman_window(Index window_length, bool periodic, const Options& options) {
  return Tensor(blackman(window_length, {periodic, options.dtype_or()}));
}

Tensor ops::hamming_window(Index window_length, bool periodic, double alpha, double beta,
                           const Options& options) {
  return Tensor(general_cosine(window_length, {alpha, beta}, {periodic, options.dtype_or()}));
}

Tensor ops::hann_window(Index window_length, bool periodic, const Options& options) {
  return Tensor(hanning(window_length, {periodic, options.dtype_or()}));
}

Tensor ops::kaiser_window(Index window_length, bool periodic, double beta, const Options& options) {
  return Tensor(kaiser(window_length, beta, {periodic, options.dtype_or()}));
}

}  // namespace treadle::torch
