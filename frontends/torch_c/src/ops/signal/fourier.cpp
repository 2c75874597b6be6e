// Fourier transforms: those of `torch.fft`, the older ones on pairs of reals, and short-time ones.

#include <algorithm>

#include "compute.h"
#include "families/fft.h"
#include "treadle/fft.h"
#include "window.h"

namespace treadle::torch {
namespace {

using fft::Direction;
using fft::Norm;

Norm norm_named(const std::optional<std::string>& name) {
  if (!name || *name == "backward") return Norm::backward;
  if (*name == "ortho") return Norm::ortho;
  require(*name == "forward", "the norm must be 'backward', 'ortho' or 'forward', got '{}'", *name);
  return Norm::forward;
}

// The table's names are those of the enumerators.
Direction direction_named(std::string_view name) {
  if (name == "forward") return Direction::forward;
  if (name == "inverse") return Direction::inverse;
  return name == "from_real" ? Direction::from_real : Direction::to_real;
}

// The norm that scales the other direction as `norm` does this one.
Norm opposite(Norm norm) {
  return norm == Norm::ortho ? norm : norm == Norm::forward ? Norm::backward : Norm::forward;
}

Norm ortho_if(bool normalized) { return normalized ? Norm::ortho : Norm::backward; }

Array as_pairs(const Array& x) {
  return is_complex(x.dtype()) ? as_real(x) : stack({x, zeros_like(x)}, -1);
}

Array conjugate_pairs(const Array& pairs) {
  return pairs * astype(Array::from<int>({1, -1}), pairs.dtype());
}

void require_complex64(TensorList inputs) {
  require(result_type(inputs) != Dtype::float64,
          "the result would be complex128, and the only complex dtype is complex64");
}

// A transform of `torch.fft`.
struct Transform {
  Direction direction;
  Norm norm;
  Axes axes;
  Shape lengths;

  Transform(const Tensor& self, Direction way, const std::optional<Shape>& sizes,
            const std::optional<Shape>& dims, Norm scaling)
      : direction(way), norm(scaling) {
    require(!is_half(self.dtype()), "the dtype must not be {}", self.dtype());
    if (way != Direction::to_real) require_complex64({self});
    require(!is_complex(self.dtype()) || way != Direction::from_real, "the input must be real");
    const int count = sizes ? static_cast<int>(sizes->size()) : self.dim();
    if (dims) axes = wrap_dims(*dims, self.dim());
    require(count <= self.dim(), "{} lengths are too many for sizes {}", count, self.sizes());
    for (int i = 0; i < count && !dims; ++i) axes.push_back(self.dim() - count + i);
    require(!sizes || sizes->size() == axes.size(), "each dimension must have one length");
    require(!axes.empty() || way == Direction::forward || way == Direction::inverse,
            "at least one dimension must be transformed");
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Index own = self.size(axes[i]);
      const bool is_halved = way == Direction::to_real && i + 1 == axes.size();
      lengths.push_back(sizes && (*sizes)[i] != -1 ? (*sizes)[i] : is_halved ? 2 * (own - 1) : own);
    }
  }

  Array operator()(const Array& x) const {
    if (x.dtype() == Dtype::float64)
      return fft::transform_pairs(as_pairs(x), direction, lengths, axes, norm);
    if (axes.empty()) return astype(x, Dtype::complex64);
    switch (direction) {
      case Direction::forward: return fft::fftn(x, lengths, axes, norm);
      case Direction::inverse: return fft::ifftn(x, lengths, axes, norm);
      case Direction::from_real: return fft::rfftn(x, lengths, axes, norm);
      default: return fft::irfftn(x, lengths, axes, norm);
    }
  }
};

Transform along(const Tensor& self, Direction direction, std::optional<Index> n, Index dim,
                Norm norm) {
  require(n.value_or(1) > 0, "a transform needs at least one point, got {}", n.value_or(1));
  return {self, direction, Shape{n.value_or(-1)}, Shape{dim}, norm};
}

// The sizes of the last `count` dimensions before those of the pairs, if there are any.
Shape signal_sizes_of(const Tensor& self, Index count, bool has_pairs) {
  require(count >= 1 && count <= 3, "the signal must have 1 to 3 dimensions, got {}", count);
  require(self.dim() >= count + (has_pairs ? 1 : 0),
          "sizes {} are too few for a signal of {} dimensions", self.sizes(), count);
  const Index* end = self.sizes().end() - (has_pairs ? 1 : 0);
  return {end - count, end};
}

Array of_last_reals(const Array& x, const Shape& lengths, Norm norm, bool onesided) {
  return onesided ? fft::transform_pairs(x, Direction::from_real, lengths, {}, norm)
                  : fft::transform_pairs(as_pairs(x), Direction::forward, lengths, {}, norm);
}

// The window, which may be undefined, is given inside the formula.
fft::Framing framing_of(Index n_fft, std::optional<Index> hop_length,
                        std::optional<Index> win_length, const Tensor& window, bool normalized) {
  const Shape weighted{win_length.value_or(n_fft)};
  if (window.is_defined()) {
    require(window.sizes() == weighted, "the window must have the sizes {}, got {}", weighted,
            window.sizes());
  }
  return {.hop_length = hop_length, .win_length = win_length, .norm = ortho_if(normalized)};
}

bool holds_complex(const Tensor& tensor) {
  return tensor.is_defined() && is_complex(tensor.dtype());
}

}  // namespace

Tensor ops::fft_along(std::string_view direction, const Tensor& self, std::optional<Index> n,
                      Index dim, const std::optional<std::string>& norm) {
  return compute({self}, along(self, direction_named(direction), n, dim, norm_named(norm)));
}

Tensor ops::fft_hfft(const Tensor& self, std::optional<Index> n, Index dim,
                     const std::optional<std::string>& norm) {
  const Transform inverse = along(self, Direction::to_real, n, dim, opposite(norm_named(norm)));
  return compute({self}, [&](const Array& x) { return inverse(conjugate(x)); });
}

Tensor ops::fft_ihfft(const Tensor& self, std::optional<Index> n, Index dim,
                      const std::optional<std::string>& norm) {
  const Transform forward = along(self, Direction::from_real, n, dim, opposite(norm_named(norm)));
  return compute({self}, [&](const Array& x) { return conjugate(forward(x)); });
}

Tensor ops::fft_over(std::string_view direction, const Tensor& self, const std::optional<Shape>& s,
                     const std::optional<Shape>& dim, const std::optional<std::string>& norm) {
  return compute({self}, Transform(self, direction_named(direction), s, dim, norm_named(norm)));
}

Tensor ops::fft_of_pairs(std::string_view direction, const Tensor& self, Index signal_ndim,
                         bool normalized) {
  const Shape lengths = signal_sizes_of(self, signal_ndim, true);
  return compute({self}, [&](const Array& x) {
    return fft::transform_pairs(x, direction_named(direction), lengths, {}, ortho_if(normalized));
  });
}

Tensor ops::rfft(const Tensor& self, Index signal_ndim, bool normalized, bool onesided) {
  const Shape lengths = signal_sizes_of(self, signal_ndim, false);
  require(is_floating(self.dtype()), "the dtype must be floating, got {}", self.dtype());
  return compute({self}, [&](const Array& x) {
    return of_last_reals(x, lengths, ortho_if(normalized), onesided);
  });
}

Tensor ops::irfft(const Tensor& self, Index signal_ndim, bool normalized, bool onesided,
                  const Shape& signal_sizes) {
  Shape lengths = signal_sizes_of(self, signal_ndim, true);
  if (onesided) {
    const Index odd = 2 * lengths.back() - 1;
    lengths.back() = !signal_sizes.empty() && signal_sizes.back() == odd - 1 ? odd - 1 : odd;
  }
  require(signal_sizes.empty() || signal_sizes == lengths,
          "a spectrum of sizes {} is not that of a signal of sizes {}", self.sizes(), signal_sizes);
  return compute({self}, [&](const Array& x) {
    return fft::transform_pairs(x, Direction::to_real, lengths, {}, ortho_if(normalized));
  });
}

Tensor ops::_fft_with_size(const Tensor& self, Index signal_ndim, bool complex_input,
                           bool complex_output, bool inverse, const Shape& checked_signal_sizes,
                           Index normalization, bool onesided, const Shape& output_sizes) {
  const Shape& lengths = checked_signal_sizes;
  require(signal_sizes_of(self, signal_ndim, complex_input).size() == lengths.size(),
          "a signal of {} dimensions cannot have the sizes {}", signal_ndim, lengths);
  require(complex_input || complex_output, "the input or the output must be complex");
  require(normalization >= 0 && normalization <= 2, "the normalization must be 0, 1 or 2, got {}",
          normalization);
  // It divides by 1, by the root of the number of points, or by that number.
  const auto forward_norm = static_cast<Norm>(normalization);
  Tensor result = compute({self}, [&](const Array& x) {
    if (!complex_input) {
      const Array y = of_last_reals(x, lengths, forward_norm, onesided);
      return inverse ? conjugate_pairs(y) : y;
    }
    if (!complex_output) {
      return fft::transform_pairs(inverse ? x : conjugate_pairs(x), Direction::to_real, lengths, {},
                                  opposite(forward_norm));
    }
    return inverse
               ? fft::transform_pairs(x, Direction::inverse, lengths, {}, opposite(forward_norm))
               : fft::transform_pairs(x, Direction::forward, lengths, {}, forward_norm);
  });
  require(result.sizes() == output_sizes, "the output has the sizes {}, not {}", result.sizes(),
          output_sizes);
  return result;
}

Tensor ops::_fft_with_size(const Tensor& self, Index signal_ndim, bool complex_input,
                           bool complex_output, bool inverse, const Shape& checked_signal_sizes,
                           bool normalized, bool onesided, const Shape& output_sizes) {
  const Index normalization = normalized ? 1 : inverse ? 2 : 0;
  return _fft_with_size(self, signal_ndim, complex_input, complex_output, inverse,
                        checked_signal_sizes, normalization, onesided, output_sizes);
}

Tensor ops::stft(const Tensor& self, Index n_fft, std::optional<Index> hop_length,
                 std::optional<Index> win_length, const Tensor& window, bool normalized,
                 std::optional<bool> onesided, std::optional<bool> return_complex) {
  require(is_inexact(self.dtype()) && (self.dim() == 1 || self.dim() == 2),
          "the signal must be floating or complex with 1 or 2 dimensions, got {} of sizes {}",
          self.dtype(), self.sizes());
  const bool is_real = !holds_complex(self) && !holds_complex(window);
  require(is_real || !onesided.value_or(false), "a complex signal has no one-sided spectrum");
  const bool gives_complex = return_complex.value_or(!is_real);
  if (gives_complex) require_complex64({self, window});
  fft::Framing framing = framing_of(n_fft, hop_length, win_length, window, normalized);
  framing.center = false;
  framing.onesided = onesided;
  framing.in_pairs = is_real && !gives_complex;
  return compute({self, window}, [&](const Operands& in) {
    framing.window = in.optional(1);
    const Array spectra = fft::stft(in[0], n_fft, framing);
    return gives_complex || is_real ? spectra : as_real(spectra);
  });
}

Tensor ops::istft(const Tensor& self, Index n_fft, std::optional<Index> hop_length,
                  std::optional<Index> win_length, const Tensor& window, bool center,
                  bool normalized, std::optional<bool> onesided, std::optional<Index> length,
                  bool return_complex) {
  const Index hop = hop_length.value_or(n_fft / 4);
  require(hop <= win_length.value_or(n_fft), "hop_length must be at most win_length, got {} and {}",
          hop, win_length.value_or(n_fft));
  const bool has_pairs = !holds_complex(self);
  const int rank = self.dim() - (has_pairs ? 1 : 0);
  require((rank == 2 || rank == 3) && self.numel() > 0 && (!has_pairs || self.size(-1) == 2),
          "the input must be complex ([batch,] frequencies, frames), got sizes {}", self.sizes());
  const Index frequencies = self.size(rank - 2);
  const bool is_halved = onesided.value_or(frequencies != n_fft);
  require(frequencies == (is_halved ? n_fft / 2 + 1 : n_fft),
          "{} frequencies do not fit an n_fft of {}", frequencies, n_fft);
  require(!return_complex || !is_halved, "a one-sided spectrum gives no complex signal");
  require(return_complex || !holds_complex(window), "a complex window needs return_complex");
  if (return_complex) require_complex64({self, window});
  fft::Framing framing = framing_of(n_fft, hop_length, win_length, window, normalized);
  framing.center = center;
  framing.onesided = !return_complex;  // A real signal is made from half of any spectrum.
  framing.in_pairs = has_pairs && !return_complex;
  // The signal is cut to the length, but never padded.
  const Index reach = count_of({self.size(rank - 1) - 1, hop}) + n_fft - (center ? n_fft / 2 : 0);
  const fft::Synthesis synthesis{.length = length ? std::min(*length, reach) : length,
                                 .is_complex = return_complex,
                                 .conjugates_window = false,
                                 .checks_coverage = true};
  Tensor signal = compute({self, window}, [&](const Operands& in) {
    framing.window = in.optional(1);
    const Array spectra = has_pairs && return_complex ? as_complex(in[0]) : in[0];
    return fft::istft(spectra, n_fft, framing, synthesis);
  });
  require(signal.numel() > 0, "the signal would have no samples");
  return signal;
}

}  // namespace treadle::torch
