#include "treadle/fft.h"

#include "bindings.h"
#include "treadle/ops/creation.h"

namespace treadle::python {
namespace {

using OptionalIndex = std::optional<Index>;

fft::Norm norm_of(const char* op, const std::string& name) {
  if (name == "backward") return fft::Norm::backward;
  if (name == "ortho") return fft::Norm::ortho;
  if (name == "forward") return fft::Norm::forward;
  throw nb::value_error(("[" + std::string(op) +
                         "] norm must be 'backward', 'ortho' or 'forward', got '" + name + "'")
                            .c_str());
}

fft::Direction direction_of(const std::string& name) {
  if (name == "fft") return fft::Direction::forward;
  if (name == "ifft") return fft::Direction::inverse;
  if (name == "rfft") return fft::Direction::from_real;
  if (name == "irfft") return fft::Direction::to_real;
  throw std::invalid_argument(
      "[transform_pairs] kind must be 'fft', 'ifft', 'rfft' or 'irfft', got '" + name + "'");
}

void def_one_axis(nb::module_& m, const char* name, decltype(&fft::fft) transform,
                  const char* doc) {
  m.def(
      name,
      [=](const Array& a, OptionalIndex n, int axis, const std::string& norm, Stream s) {
        return transform(a, n, axis, norm_of(name, norm), s);
      },
      "a"_a, "n"_a = nb::none(), "axis"_a = -1, "norm"_a = "backward", "stream"_a = nb::none(),
      doc);
}

void def_many_axes(nb::module_& m, const char* name, decltype(&fft::fftn) transform,
                   const nb::object& default_axes, const char* doc) {
  m.def(
      name,
      [=](const Array& a, const std::optional<Shape>& lengths, const AxisSet& axes,
          const std::string& norm,
          Stream s) { return transform(a, lengths, axes, norm_of(name, norm), s); },
      "a"_a, "s"_a = nb::none(), "axes"_a.none() = default_axes, "norm"_a = "backward",
      "stream"_a = nb::none(), doc);
}

void bind_whole_signals(nb::module_& m) {
  def_one_axis(
      m, "fft", fft::fft,
      "The complex64 spectrum along `axis`, which is first cut or zero-padded to `n`. "
      "`norm` says which direction divides by `n`; with 'ortho', both divide by its root.");
  def_one_axis(m, "ifft", fft::ifft, "Undoes `fft`.");
  def_one_axis(m, "rfft", fft::rfft,
               "The first n // 2 + 1 elements of `fft`, for the real part of `a`.");
  def_one_axis(m, "irfft", fft::irfft,
               "Undoes `rfft`, as float32. Give `n`, the length of the result, if it is odd.");

  const nb::object last_two = nb::make_tuple(-2, -1);
  def_many_axes(m, "fft2", fft::fft2, last_two, "`fftn`, by default over the last two axes.");
  def_many_axes(m, "ifft2", fft::ifft2, last_two, "Undoes `fft2`.");
  def_many_axes(m, "rfft2", fft::rfft2, last_two, "`rfftn`, by default over the last two axes.");
  def_many_axes(m, "irfft2", fft::irfft2, last_two, "Undoes `rfft2`.");

  const nb::object all = nb::none();
  def_many_axes(m, "fftn", fft::fftn, all,
                "`fft` along each of `axes`, with the lengths `s`. With no axes it takes the last "
                "len(s), or all.");
  def_many_axes(m, "ifftn", fft::ifftn, all, "Undoes `fftn`.");
  def_many_axes(m, "rfftn", fft::rfftn, all,
                "`rfft` along the last of `axes`, and `fft` along the others.");
  def_many_axes(m, "irfftn", fft::irfftn, all,
                "Undoes `rfftn`. `s` holds the lengths of the result.");
  m.def(
      "transform_pairs",
      [](const Array& a, const std::string& kind, const std::optional<Shape>& lengths,
         const AxisSet& axes, const std::string& norm, Stream s) {
        return fft::transform_pairs(a, direction_of(kind), lengths, axes,
                                    norm_of("transform_pairs", norm), s);
      },
      "a"_a, "kind"_a = "fft", "s"_a = nb::none(), "axes"_a = nb::none(), "norm"_a = "backward",
      "stream"_a = nb::none(),
      "`fftn` or a relative in the precision of `a`, which is float32 or float64. `kind` is 'fft', "
      "'ifft', 'rfft' or 'irfft'. In `a` and in the result, a complex number is a pair of reals "
      "along a last axis of two, which `axes` do not count.");
}

void bind_short_time(nb::module_& m) {
  const auto none = nb::none();
  m.def(
      "stft",
      [](const Array& x, Index n_fft, OptionalIndex hop, OptionalIndex win_length,
         const OptionalArray& window, bool center, const std::string& pad_mode,
         const std::string& norm, std::optional<bool> onesided, Stream s, bool in_pairs) {
        return fft::stft(
            x, n_fft, {hop, win_length, window, center, norm_of("stft", norm), onesided, in_pairs},
            pad_mode, s);
      },
      "x"_a, "n_fft"_a = 2048, "hop_length"_a = none, "win_length"_a = none, "window"_a = none,
      "center"_a = true, "pad_mode"_a = "reflect", "norm"_a = "backward", "onesided"_a = none,
      "stream"_a = none, nb::kw_only(), "in_pairs"_a = false,
      "The spectra of overlapping frames of the last axis, as (..., frequencies, frames). By "
      "default the window is flat and the frames are n_fft // 4 apart. With `in_pairs`, a further "
      "axis holds real and imaginary parts, and float64 is kept.");
  m.def(
      "istft",
      [](const Array& spectra, OptionalIndex n_fft, OptionalIndex hop, OptionalIndex win_length,
         const OptionalArray& window, bool center, const std::string& norm,
         std::optional<bool> onesided, OptionalIndex length, Stream s, bool in_pairs,
         bool return_complex) {
        return fft::istft(
            spectra, n_fft,
            {hop, win_length, window, center, norm_of("istft", norm), onesided, in_pairs},
            {length, return_complex}, s);
      },
      "stft_matrix"_a, "n_fft"_a = none, "hop_length"_a = none, "win_length"_a = none,
      "window"_a = none, "center"_a = true, "norm"_a = "backward", "onesided"_a = none,
      "length"_a = none, "stream"_a = none, nb::kw_only(), "in_pairs"_a = false,
      "return_complex"_a = false,
      "Undoes `stft`. The signal is cut or zero-padded to `length`, and is real unless "
      "`return_complex`, which needs `onesided=False`.");
}

// `Extra` are the types of the `parameters` that follow the length.
template <class... Extra, class F, class... Parameters>
void def_window(nb::module_& core, const char* name, F window, const std::string& summary,
                const Parameters&... parameters) {
  const std::string doc = summary +
                          " It has `M` points, in float32 unless a `dtype` is given. "
                          "Without `sym` it is periodic, as spectra need.";
  core.def(
      name,
      [=](Index length, Extra... extra, bool sym, std::optional<Dtype> dtype, Stream s) {
        return window(length, extra..., {!sym, dtype.value_or(Dtype::float32)}, s);
      },
      "M"_a, parameters..., nb::kw_only(), "sym"_a = true, "dtype"_a = nb::none(),
      "stream"_a = nb::none(), doc.c_str());
}

void bind_windows(nb::module_& core) {
  def_window(core, "bartlett", bartlett, "The triangular window.");
  def_window(core, "blackman", blackman, "The Blackman window.");
  def_window(core, "hamming", hamming, "The Hamming window.");
  def_window(core, "hanning", hanning, "The Hann window.");
  def_window<double>(core, "kaiser", kaiser, "The Kaiser window, which a larger `beta` narrows.",
                     "beta"_a);
  def_window<const std::vector<double>&>(
      core, "general_cosine", general_cosine,
      "The window that sums a[k] * cos(k * x), for x from -pi to pi.", "a"_a);
}

}  // namespace

void bind_fft(nb::module_& core) {
  const auto none = nb::none();
  nb::module_ m = core.def_submodule("fft", "Discrete Fourier transforms.");
  bind_whole_signals(m);
  bind_short_time(m);
  bind_windows(core);
  m.def("fftfreq", fft::fftfreq, "n"_a, "d"_a = 1.0, "stream"_a = none,
        "The frequency of each element of `fft`, for `n` samples that are `d` apart.");
  m.def("rfftfreq", fft::rfftfreq, "n"_a, "d"_a = 1.0, "stream"_a = none,
        "The frequency of each element of `rfft`, for `n` samples that are `d` apart.");
  m.def("fftshift", fft::fftshift, "a"_a, "axes"_a = none, "stream"_a = none,
        "Rolls frequency zero to the middle of `axes`, by default of all.");
  m.def("ifftshift", fft::ifftshift, "a"_a, "axes"_a = none, "stream"_a = none,
        "Undoes `fftshift`.");
}

}  // namespace treadle::python
