// The short-time Fourier transform and its inverse.

#include "ops/shape/indexing.h"
#include "ops/shape/slicing.h"
#include "ops/signal/fft.h"
#include "treadle/ops/reduce.h"

namespace treadle::fft {
namespace {

// Where the windows leave a sample all but unseen, it is not amplified beyond this.
constexpr double least_envelope = 1e-8;
// Where they are checked, this much counts as seen.
constexpr double least_checked_envelope = 1e-11;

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
  Array window = given ? *given : ones({length});
  if (!framing.in_pairs && !is_complex(window.dtype())) window = astype(window, Dtype::float32);
  const Index before = (n_fft - length) / 2;
  return pad(window, {{before, n_fft - length - before}});
}

// Sums frames, the rows of the last two axes, each `hop` further on.
Array overlap_add(const Array& frames, Index hop, Index length) {
  if (hop == frames.shape(-1)) return flatten(frames, -2);
  const int axis = frames.ndim() - 2;
  const Array places = positions(frames.shape(-2), 0, 2) * hop + positions(frames.shape(-1), 1, 2);
  return scatter({"istft", {axis}, axis},
                 zeros(join(part(frames.shape(), 0, -2), {length}), frames.dtype()), {places},
                 frames, Update::add);
}

// Along the last axis of the frames.
Array spectra_of(const Array& frames, const Framing& framing) {
  const bool complex = is_complex(frames.dtype());
  const bool onesided = framing.onesided.value_or(!complex);
  if (framing.in_pairs) {
    return onesided ? transform_pairs(frames, Direction::from_real, {}, -1, framing.norm)
                    : transform_pairs(stack({frames, zeros_like(frames)}, -1), Direction::forward,
                                      {}, -1, framing.norm);
  }
  const Index n_fft = frames.shape(-1);
  const Array spectra = (onesided && !complex ? rfft : fft)(frames, {}, -1, framing.norm, {});
  return resized("stft", spectra, frames.ndim() - 1, onesided ? n_fft / 2 + 1 : n_fft);
}

Array frames_of(const Array& spectra, Index n_fft, const Framing& framing) {
  const bool onesided = framing.onesided.value_or(true);
  if (!framing.in_pairs) return (onesided ? irfft : ifft)(spectra, n_fft, -1, framing.norm, {});
  const Array frames = transform_pairs(spectra, onesided ? Direction::to_real : Direction::inverse,
                                       Shape{n_fft}, -1, framing.norm);
  return onesided ? frames : unstack(frames, -1)[0];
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
  return swapaxes(spectra_of(frames, framing), x.ndim() - 1, x.ndim());
}

Array istft(const Array& spectra, std::optional<Index> given_n_fft, const Framing& framing,
            const Synthesis& synthesis, Stream s) {
  const char* op = "istft";
  // That of the frequencies, and then of the samples.
  const int axis = spectra.ndim() - (framing.in_pairs ? 3 : 2);
  require(axis >= 0 && spectra.shape(axis + 1) > 0, op,
          "the input must be (..., frequencies, frames{}) with at least one frame, got shape {}",
          framing.in_pairs ? ", 2" : "", spectra.shape());
  require(synthesis.length.value_or(0) >= 0, op, "the length must not be negative, got {}",
          synthesis.length.value_or(0));
  const bool onesided = framing.onesided.value_or(true);
  require(!synthesis.is_complex || (!onesided && !framing.in_pairs), op,
          "only a two-sided spectrum of complex numbers gives a complex signal");
  const StreamScope scope(s);
  const Index n_fft =
      given_n_fft.value_or(onesided ? 2 * (spectra.shape(axis) - 1) : spectra.shape(axis));
  const Index hop = hop_of(op, n_fft, framing);
  const Array window = window_of(op, n_fft, framing);
  const Index count = spectra.shape(axis + 1);
  const Index covered = checked_count(op, {count - 1, hop}) + n_fft;
  const Index margin = framing.center ? n_fft / 2 : 0;
  const Index length = synthesis.length.value_or(covered - 2 * margin);
  const auto joined = [&](const Array& frames) {
    return slice_axis(overlap_add(frames, hop, covered), frames.ndim() - 2,
                      {margin, margin + std::min(length, covered)});
  };

  const Array weights = synthesis.conjugates_window ? conjugate(window) : window;
  const Array energies = synthesis.conjugates_window ? square(abs(window)) : square(window);
  Array envelope = joined(broadcast_to(energies, {count, n_fft}));
  if (synthesis.checks_coverage) {
    require(!any(abs(envelope) < least_checked_envelope).item<bool>(), op,
            "the windows give some sample no weight, so it cannot be recovered");
  } else {
    envelope = where(abs(envelope) < least_envelope, least_envelope, envelope);
  }
  const Array frames = frames_of(swapaxes(spectra, axis, axis + 1), n_fft, framing) * weights;
  return resized(op, joined(synthesis.is_complex ? frames : real(frames)) / envelope, axis, length);
}

}  // namespace treadle::fft
