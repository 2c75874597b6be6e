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

constexpr const char* norm_text =
    "'backward' divides the inverse by the number of points, 'forward' the transform, and 'ortho' "
    "both by its root.";

void def_one_axis(nb::module_& m, const char* name, decltype(&fft::fft) transform, Docstring doc) {
  doc.arg("a", "The input.")
      .arg("n", "The signal's length. The input is cut or zero-padded to fit it.")
      .arg("axis", "The axis to transform.")
      .arg("norm", norm_text)
      .stream();
  m.def(
      name,
      [=](const Array& a, OptionalIndex n, int axis, const std::string& norm, Stream s) {
        return transform(a, n, axis, norm_of(name, norm), s);
      },
      "a"_a, "n"_a = nb::none(), "axis"_a = -1, "norm"_a = "backward", "stream"_a = nb::none(),
      doc.c_str());
}

void def_many_axes(nb::module_& m, const char* name, decltype(&fft::fftn) transform,
                   const nb::object& default_axes, Docstring doc) {
  doc.arg("a", "The input.")
      .arg("s", "The signal's length along each of `axes`. The input is cut or zero-padded to fit.")
      .arg("axes", "Those to transform; with None, the last `len(s)`, or all.")
      .arg("norm", norm_text)
      .stream();
  m.def(
      name,
      [=](const Array& a, const std::optional<Shape>& lengths, const AxisSet& axes,
          const std::string& norm,
          Stream s) { return transform(a, lengths, axes, norm_of(name, norm), s); },
      "a"_a, "s"_a = nb::none(), "axes"_a.none() = default_axes, "norm"_a = "backward",
      "stream"_a = nb::none(), doc.c_str());
}

void bind_whole_signals(nb::module_& m) {
  def_one_axis(m, "fft", fft::fft,
               Docstring("The discrete Fourier transform along one axis.")
                   .returns("The complex64 spectrum, of length `n`.")
                   .example("mx.fft.fft(mx.array([1.0, 1.0, 1.0, 1.0])).real",
                            "array([4, 0, 0, 0], dtype=float32)"));
  def_one_axis(m, "ifft", fft::ifft,
               Docstring("Undoes `fft`.").returns("The complex64 signal, of length `n`."));
  def_one_axis(m, "rfft", fft::rfft,
               Docstring("`fft` of the real parts, without the negative frequencies.")
                   .returns("The complex64 spectrum, of length `n // 2 + 1`."));
  def_one_axis(m, "irfft", fft::irfft,
               Docstring("Undoes `rfft`. By default `n` is the even length that fits the spectrum.")
                   .returns("The float32 signal, of length `n`.")
                   .example("mx.fft.irfft(mx.fft.rfft(mx.ones(5)), n=5).shape", "(5,)"));

  const nb::object last_two = nb::make_tuple(-2, -1);
  def_many_axes(
      m, "fft2", fft::fft2, last_two,
      Docstring("`fftn`, by default over the last two axes.").returns("The complex64 spectrum."));
  def_many_axes(m, "ifft2", fft::ifft2, last_two,
                Docstring("Undoes `fft2`.").returns("The complex64 signal."));
  def_many_axes(m, "rfft2", fft::rfft2, last_two,
                Docstring("`rfftn`, by default over the last two axes.")
                    .returns("The complex64 spectrum, with `n // 2 + 1` of the `n` frequencies "
                             "along the last of `axes`."));
  def_many_axes(
      m, "irfft2", fft::irfft2, last_two,
      Docstring(
          "Undoes `rfft2`. By default the last length is the even one that fits the spectrum.")
          .returns("The float32 signal."));

  const nb::object all = nb::none();
  def_many_axes(m, "fftn", fft::fftn, all,
                Docstring("`fft` along each of several axes.").returns("The complex64 spectrum."));
  def_many_axes(m, "ifftn", fft::ifftn, all,
                Docstring("Undoes `fftn`.").returns("The complex64 signal."));
  def_many_axes(m, "rfftn", fft::rfftn, all,
                Docstring("`rfft` along the last of `axes`, and `fft` along the others.")
                    .returns("The complex64 spectrum, with `n // 2 + 1` of the `n` frequencies "
                             "along the last of `axes`."));
  def_many_axes(
      m, "irfftn", fft::irfftn, all,
      Docstring(
          "Undoes `rfftn`. By default the last length is the even one that fits the spectrum.")
          .returns("The float32 signal."));
  m.def(
      "transform_pairs",
      [](const Array& a, const std::string& kind, const std::optional<Shape>& lengths,
         const AxisSet& axes, const std::string& norm, Stream s) {
        return fft::transform_pairs(a, direction_of(kind), lengths, axes,
                                    norm_of("transform_pairs", norm), s);
      },
      "a"_a, "kind"_a = "fft", "s"_a = nb::none(), "axes"_a = nb::none(), "norm"_a = "backward",
      "stream"_a = nb::none(),
      Docstring("`fftn` or a relative, in float32 or float64.\n\nIn the input and in the result, a "
                "complex number is a pair of reals along a last axis of two.")
          .arg("a", "The input.")
          .arg("kind", "'fft', 'ifft', 'rfft' or 'irfft'.")
          .arg("s", "The signal's length along each of `axes`, as for `fftn`.")
          .arg("axes", "Those to transform. They do not count the axis of the pairs.")
          .arg("norm", norm_text)
          .stream()
          .returns("The transform, in the precision of `a`.")
          .c_str());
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
      Docstring("The short-time Fourier transform: the spectra of overlapping frames.")
          .arg("x", "Signals along the last axis.")
          .arg("n_fft", "The length of a frame.")
          .arg("hop_length", "The step between frames; by default `n_fft // 4`.")
          .arg("win_length",
               "The length of the flat window that serves without `window`; by default `n_fft`.")
          .arg("window", "The weights of the middle of each frame.")
          .arg("center", "Whether the signal is padded by half a frame at each end.")
          .arg("pad_mode", "The mode of `pad` for that.")
          .arg("norm", norm_text)
          .arg("onesided",
               "Whether to leave out the negative frequencies; by default unless `x` is complex.")
          .stream()
          .arg("in_pairs",
               "Whether a further axis holds real and imaginary parts, which keeps float64.")
          .returns("A complex64 array of shape (..., frequencies, frames).")
          .example(
              "mx.fft.stft(mx.ones(1600), n_fft=400, hop_length=160, window=mx.hanning(400)).shape",
              "(201, 11)")
          .c_str());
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
      Docstring("Undoes `stft`, given the same settings.")
          .arg("stft_matrix", "The spectra, as (..., frequencies, frames).")
          .arg("n_fft", "The length of a frame; by default it follows from the frequencies.")
          .arg("hop_length", "The step between frames; by default `n_fft // 4`.")
          .arg("win_length",
               "The length of the flat window that serves without `window`; by default `n_fft`.")
          .arg("window", "The weights of the middle of each frame.")
          .arg("center", "Whether the signal is padded by half a frame at each end.")
          .arg("norm", norm_text)
          .arg("onesided", "Whether the negative frequencies are left out, as they are by default.")
          .arg("length", "What the signal is cut or zero-padded to.")
          .stream()
          .arg("in_pairs", "Whether a further axis holds real and imaginary parts.")
          .arg("return_complex",
               "Whether to keep the signal's imaginary parts. It needs `onesided=False`.")
          .returns("The signals whose transform is nearest, along the last axis.")
          .c_str());
}

// `Extra` are the types of the `parameters` that follow the length.
template <class... Extra, class F, class... Parameters>
void def_window(nb::module_& core, const char* name, F window, Docstring doc,
                const Parameters&... parameters) {
  doc.arg("M", "The number of points.")
      .arg("sym", "If False it is periodic, as spectra need.")
      .arg("dtype", "That of the result; by default float32.")
      .stream()
      .returns("A vector of length `M`.");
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
  def_window<double>(core, "kaiser", kaiser,
                     Docstring("The Kaiser window.").arg("beta", "A larger one narrows it."),
                     "beta"_a);
  def_window<const std::vector<double>&>(
      core, "general_cosine", general_cosine,
      Docstring("The window that sums `a[k] * cos(k * x)`, for `x` from -pi to pi.")
          .arg("a", "The weight of each cosine."),
      "a"_a);
}

}  // namespace

void bind_fft(nb::module_& core) {
  const auto none = nb::none();
  nb::module_ m = core.def_submodule("fft", "Discrete Fourier transforms.");
  bind_whole_signals(m);
  bind_short_time(m);
  bind_windows(core);
  m.def("fftfreq", fft::fftfreq, "n"_a, "d"_a = 1.0, "stream"_a = none,
        Docstring("The frequency of each element of `fft`.")
            .arg("n", "The number of samples.")
            .arg("d", "The time between them.")
            .stream()
            .returns("A float32 vector of length `n`, in cycles for each unit of time.")
            .example("mx.fft.fftfreq(4)", "array([0, 0.25, -0.5, -0.25], dtype=float32)")
            .c_str());
  m.def("rfftfreq", fft::rfftfreq, "n"_a, "d"_a = 1.0, "stream"_a = none,
        Docstring("The frequency of each element of `rfft`.")
            .arg("n", "The number of samples.")
            .arg("d", "The time between them.")
            .stream()
            .returns("A float32 vector of length `n // 2 + 1`, in cycles for each unit of time.")
            .c_str());
  m.def("fftshift", fft::fftshift, "a"_a, "axes"_a = none, "stream"_a = none,
        Docstring("Rolls frequency zero to the middle.")
            .arg("a", "A spectrum.")
            .arg("axes", "The axis or axes to roll; by default all.")
            .stream()
            .returns("An array like `a`.")
            .c_str());
  m.def("ifftshift", fft::ifftshift, "a"_a, "axes"_a = none, "stream"_a = none,
        Docstring("Undoes `fftshift`.")
            .arg("a", "A spectrum with frequency zero in the middle.")
            .arg("axes", "The axis or axes to roll; by default all.")
            .stream()
            .returns("An array like `a`.")
            .c_str());
}

}  // namespace treadle::python
