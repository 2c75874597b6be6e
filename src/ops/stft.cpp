// The short-time Fourier transform and its inverse.

#include "ops/fft.h"
#include "ops/indexing.h"
#include "ops/slicing.h"
#include "treadle/fft.h"

namespace treadle::fft {
namespace {

// Where the windows leave a sample all but unseen, it is not amplified beyond this.
constexpr double least_envelope = 1e-8;

Index hop_of(const char* op, Index n_fft, const Framing& framing) {
  require(n_fft > 0, op, "n_fft must be positive, got {}", n_fft);
  checked_count(op, {n_fft});
  const Index hop = framing.hop_length.value_or(n_fft / 4);
  require(hop > 0, op, "hop_length must be positive, got {} with n_fft {}", hop, n_fft);
  return hop;
}

// A weight for each sample of a frame.
Array window_of(const char* op, Index n_fft, const Framing& framing) {
  const OptionalArray& given = framing.window;
  if (given) {
    require(given->ndim() == 1, op, "the window must have one axis, got shape {}", given->shape());
  }
  const Index length = given ? given->size() : framing.win_length.value_or(n_fft);
  require(length > 0 && length <= n_fft, op,
          "the window's length must be from 1 to n_fft, got {} with n_fft {}", length, n_fft);
  const Array window =
      given ? astype(*given, is_complex(given->dtype()) ? Dtype::complex64 : Dtype::float32)
            : ones({length});
  const Index before = (n_fft - length) / 2;
  return pad(window, {{before, n_fft - length - before}});
}

// Sums frames, the rows of the last two axes, each `hop` further on.
Array overlap_add(const Array& frames, Index hop, Index length) {
  const int axis = frames.ndim() - 2;
  const Array places = positions(frames.shape(-2), 0, 2) * hop + positions(frames.shape(-1), 1, 2);
  return scatter({"istft", {axis}, axis},
                 zeros(join(part(frames.shape(), 0, -2), {length}), frames.dtype()), {places},
                 frames, Update::add);
}

}  // namespace

Array stft(const Array& x, Index n_fft, const Framing& framing, const std::string& pad_mode,
           Stream s) {
  const char* op = "stft";
  require(x.ndim() > 0, op, "the signal must have at least one axis");
  const StreamScope scope(s);
  const Index hop = hop_of(op, n_fft, framing);
  const Array window = window_of(op, n_fft, framing);
  std::vector<std::pair<Index, Index>> margins(x.ndim());
  margins.back() = {n_fft / 2, n_fft / 2};
  const Array signal = framing.center ? pad(x, margins, pad_mode) : x;
  require(signal.shape(-1) >= n_fft, op, "a signal of shape {} is too short for a frame of {}",
          x.shape(), n_fft);

  const Index count = (signal.shape(-1) - n_fft) / hop + 1;
  const Array frames = window * as_strided(signal, join(part(x.shape(), 0, -1), {count, n_fft}),
                                           join(part(row_major_strides(signal.shape()), 0, -1),
                                                {count > 1 ? hop : 0, 1}));
  const bool complex = is_complex(frames.dtype());
  const bool onesided = framing.onesided.value_or(!complex);
  const Array spectra = (onesided && !complex ? rfft : fft)(frames, {}, -1, framing.norm, {});
  return swapaxes(resized(op, spectra, x.ndim(), onesided ? n_fft / 2 + 1 : n_fft), -1, -2);
}

Array istft(const Array& spectra, std::optional<Index> given_n_fft, const Framing& framing,
            std::optional<Index> length, Stream s) {
  const char* op = "istft";
  require(spectra.ndim() >= 2 && spectra.shape(-1) > 0, op,
          "the input must be (..., frequencies, frames) with at least one frame, got shape {}",
          spectra.shape());
  require(length.value_or(0) >= 0, op, "the length must not be negative, got {}",
          length.value_or(0));
  const StreamScope scope(s);
  const bool onesided = framing.onesided.value_or(true);
  const Index n_fft =
      given_n_fft.value_or(onesided ? 2 * (spectra.shape(-2) - 1) : spectra.shape(-2));
  const Index hop = hop_of(op, n_fft, framing);
  const Array window = window_of(op, n_fft, framing);
  const Index count = spectra.shape(-1);
  const Index covered = checked_count(op, {count - 1, hop}) + n_fft;

  const Array frames =
      (onesided ? irfft : ifft)(swapaxes(spectra, -1, -2), n_fft, -1, framing.norm, {});
  const Array envelope =
      overlap_add(broadcast_to(square(abs(window)), {count, n_fft}), hop, covered);
  const Array signal = overlap_add(real(frames * conjugate(window)), hop, covered) /
                       maximum(envelope, least_envelope);
  const Index margin = framing.center ? n_fft / 2 : 0;
  const int axis = signal.ndim() - 1;
  return resized(op, slice_axis(signal, axis, {.start = margin}), axis,
                 length.value_or(covered - 2 * margin));
}

}  // namespace treadle::fft
