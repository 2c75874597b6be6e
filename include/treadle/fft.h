#pragma once

#include <string>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::fft {

// Discrete Fourier transforms, as in NumPy, in O(n log n) for every length. They compute in single
// precision and give complex64, or float32 for the inverses of the real transforms. The input is
// cut, or padded with zeros, to the lengths given. A real transform ignores imaginary parts, and
// keeps the first `n / 2 + 1` frequencies along the last of its axes.

/// Which direction divides by the number of points; with `ortho`, both divide by its root.
enum class Norm : std::uint8_t { backward, ortho, forward };

Array fft(const Array& a, std::optional<Index> n = {}, int axis = -1, Norm norm = Norm::backward,
          Stream s = {});
Array ifft(const Array& a, std::optional<Index> n = {}, int axis = -1, Norm norm = Norm::backward,
           Stream s = {});
Array rfft(const Array& a, std::optional<Index> n = {}, int axis = -1, Norm norm = Norm::backward,
           Stream s = {});
/// `n` is the length of the result, by default the even one that fits the input.
Array irfft(const Array& a, std::optional<Index> n = {}, int axis = -1, Norm norm = Norm::backward,
            Stream s = {});

// With `n` but no `axes`, these transform as many of the last axes as `n` has lengths.

Array fftn(const Array& a, const std::optional<Shape>& n = {}, const AxisSet& axes = {},
           Norm norm = Norm::backward, Stream s = {});
Array ifftn(const Array& a, const std::optional<Shape>& n = {}, const AxisSet& axes = {},
            Norm norm = Norm::backward, Stream s = {});
Array rfftn(const Array& a, const std::optional<Shape>& n = {}, const AxisSet& axes = {},
            Norm norm = Norm::backward, Stream s = {});
Array irfftn(const Array& a, const std::optional<Shape>& n = {}, const AxisSet& axes = {},
             Norm norm = Norm::backward, Stream s = {});

Array fft2(const Array& a, const std::optional<Shape>& n = {}, const AxisSet& axes = {-2, -1},
           Norm norm = Norm::backward, Stream s = {});
Array ifft2(const Array& a, const std::optional<Shape>& n = {}, const AxisSet& axes = {-2, -1},
            Norm norm = Norm::backward, Stream s = {});
Array rfft2(const Array& a, const std::optional<Shape>& n = {}, const AxisSet& axes = {-2, -1},
            Norm norm = Norm::backward, Stream s = {});
Array irfft2(const Array& a, const std::optional<Shape>& n = {}, const AxisSet& axes = {-2, -1},
             Norm norm = Norm::backward, Stream s = {});

/// The numbers are stored in exported functions.
enum class Direction : std::uint8_t {
  forward,    ///< `fftn`
  inverse,    ///< `ifftn`
  from_real,  ///< `rfftn`
  to_real,    ///< `irfftn`
};

/// One of those four in the precision of `a`, float32 or float64. Complex numbers are pairs of
/// reals along a last axis of two, which `axes` do not count.
Array transform_pairs(const Array& a, Direction direction, const std::optional<Shape>& n = {},
                      const AxisSet& axes = {}, Norm norm = Norm::backward, Stream s = {});

/// The float32 frequency of each element of `fft`, for `n` samples that are `d` apart.
Array fftfreq(Index n, double d = 1, Stream s = {});
/// The same for `rfft`.
Array rfftfreq(Index n, double d = 1, Stream s = {});
/// Rolls frequency zero to the middle of each of `axes`.
Array fftshift(const Array& a, const AxisSet& axes = {}, Stream s = {});
/// Undoes `fftshift`.
Array ifftshift(const Array& a, const AxisSet& axes = {}, Stream s = {});

/// How a short-time transform cuts a signal into frames of `n_fft` samples.
struct Framing {
  /// From frame to frame; by default `n_fft / 4`.
  std::optional<Index> hop_length = std::nullopt;
  /// The length of the flat window that serves if `window` is absent; by default `n_fft`.
  std::optional<Index> win_length = std::nullopt;
  /// Weights for the middle of each frame.
  OptionalArray window = std::nullopt;
  /// Whether the signal is padded by half a frame at each end.
  bool center = true;
  Norm norm = Norm::backward;
  /// Whether negative frequencies are left out. By default they are, unless `stft` is given a
  /// complex signal.
  std::optional<bool> onesided = std::nullopt;
  /// Whether the spectra of a real signal are pairs, as in `transform_pairs`, which keeps float64.
  bool in_pairs = false;
};

/// How `istft` puts the frames together.
struct Synthesis {
  /// The signal is cut or padded to it.
  std::optional<Index> length = std::nullopt;
  /// Whether the signal keeps its imaginary parts.
  bool is_complex = false;
  /// Whether a complex window weighs the frames by its conjugate, which gives the nearest signal.
  bool conjugates_window = true;
  /// Whether to evaluate the window, and throw if it leaves a sample unseen. Otherwise such a
  /// sample is zero.
  bool checks_coverage = false;
};

/// The spectrum of each frame along the last axis, as (..., frequencies, frames). `pad_mode` is one
/// of `pad`'s.
Array stft(const Array& x, Index n_fft = 2048, const Framing& framing = {},
           const std::string& pad_mode = "reflect", Stream s = {});
/// The signal whose `stft` is nearest to `spectra`.
Array istft(const Array& spectra, std::optional<Index> n_fft = {}, const Framing& framing = {},
            const Synthesis& synthesis = {}, Stream s = {});

}  // namespace treadle::fft
TREADLE_PUBLIC_END
