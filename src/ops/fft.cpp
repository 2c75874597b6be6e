#include "ops/fft.h"

#include <cmath>

#include "ops/slicing.h"
#include "treadle/fft.h"

namespace treadle {
namespace {

Array transform(const char* op, FourierKind kind, const Array& x, int axis, Index length,
                double scale) {
  require(length > 0, op, "a transform needs at least one point, got {} along axis {} of shape {}",
          length, axis, x.shape());
  Shape shape = x.shape();
  shape[axis] = output_length(kind, length);
  checked_count(op, shape);
  const Array fitted = resized(op, x, axis, input_length(kind, length));
  return make_array(shape, output_width(kind) == 1 ? Dtype::float32 : Dtype::complex64,
                    primitive<Fft>(kind, axis, length, scale),
                    {input_width(kind) == 1 ? astype(real(fitted), Dtype::float32)
                                            : astype(fitted, Dtype::complex64)},
                    {});
}

// How many elements of the whole spectrum each one of a real transform stands for.
Array multiplicities(Index length, int axis, int ndim) {
  const Array k = positions(length / 2 + 1, axis, ndim);
  return 2 - astype(equal(2 * k % length, 0), Dtype::float32);
}

const Builder fft_builder("fft", [](const Ingredients& in) -> Arrays {
  const Index kind = in.index(0);
  require(kind >= 0 && kind <= static_cast<Index>(FourierKind::real_inverse), "fft",
          "there is no transform of kind {}", kind);
  return {transform("fft", static_cast<FourierKind>(kind), in.input(0),
                    normalize_axis("fft", in.integer(1), in.input(0).ndim()), in.index(2),
                    in.real(3))};
});

}  // namespace

Array resized(const char* op, const Array& x, int axis, Index length) {
  if (length == x.shape(axis)) return x;
  if (length < x.shape(axis)) return slice_axis(x, axis, {.stop = length});
  Shape shape = x.shape();
  shape[axis] = length;
  checked_count(op, shape);
  return slice_update(zeros(shape, x.dtype()), x, Region(x.shape()));
}

// The adjoint is the transform in the other direction.
OptionalArray Fft::pull_back(const Site& /*site*/, const Array& cotangent,
                             std::size_t /*input*/) const {
  const auto adjoint = [&](FourierKind other, const Array& x) {
    return transform("fft", other, x, axis, length, scale);
  };
  if (!is_real(kind)) {
    return adjoint(is_inverse(kind) ? FourierKind::forward : FourierKind::inverse, cotangent);
  }
  const Array counts = multiplicities(length, axis, cotangent.ndim());
  return is_inverse(kind) ? adjoint(FourierKind::real_forward, cotangent) * counts
                          : adjoint(FourierKind::real_inverse, cotangent * reciprocal(counts));
}

std::optional<Arrays> Fft::vmap(const Site& /*site*/, const Inputs& inputs,
                                const Flags& /*batched*/) const {
  return Arrays{transform("fft", kind, inputs[0], axis + 1, length, scale)};
}

namespace fft {
namespace {

double scale_of(Norm norm, FourierKind kind, Index length) {
  const auto points = static_cast<double>(length);
  if (norm == Norm::ortho) return 1 / std::sqrt(points);
  return is_inverse(kind) == (norm == Norm::backward) ? 1 / points : 1;
}

std::optional<Shape> listed(std::optional<Index> length) {
  return length ? std::optional(Shape{*length}) : std::nullopt;
}

Array along_axes(const char* op, FourierKind kind, const Array& a,
                 const std::optional<Shape>& lengths, const AxisSet& given, Norm norm, Stream s) {
  require(a.ndim() > 0, op, "the input must have at least one axis");
  Axes axes = normalize_axes(op, given, a.ndim());
  while (lengths && !given.listed() && axes.size() > lengths->size()) axes.erase_at(0);
  if (lengths) {
    require(lengths->size() == axes.size(), op,
            "there must be one length for each axis, got lengths {} and axes {}", *lengths, axes);
  }
  const StreamScope scope(s);
  Array x = a;
  const auto step = [&](std::size_t i, FourierKind step_kind) {
    const Index own = a.shape(axes[i]);
    const Index length = lengths                                  ? (*lengths)[i]
                         : step_kind == FourierKind::real_inverse ? 2 * (own - 1)
                                                                  : own;
    x = transform(op, step_kind, x, axes[i], length, scale_of(norm, kind, length));
  };
  if (axes.empty()) return x;
  // The real step has real numbers on its outer side.
  const std::size_t last = axes.size() - 1;
  if (kind != FourierKind::real_inverse) step(last, kind);
  for (std::size_t i = last; i-- > 0;) step(i, complex_kind(kind));
  if (kind == FourierKind::real_inverse) step(last, kind);
  return x;
}

Array frequencies(const char* op, Index n, double d, bool onesided, Stream s) {
  require(n > 0, op, "there must be at least one sample, got {}", n);
  require(d != 0, op, "the spacing of the samples must not be zero");
  checked_count(op, {n});
  const StreamScope scope(s);
  Array k = positions(onesided ? n / 2 + 1 : n, 0, 1);
  if (!onesided) k = where(less(2 * k, n), k, k - n);
  return astype(astype(k, Dtype::float64) / (static_cast<double>(n) * d), Dtype::float32);
}

Array shifted(const char* op, const Array& a, const AxisSet& given, Index direction, Stream s) {
  const Axes axes = given.listed().value_or(other_axes({}, a.ndim()));
  Shape shifts;
  for (const int axis : axes) {
    shifts.push_back(direction * (a.shape(normalize_axis(op, axis, a.ndim())) / 2));
  }
  return axes.empty() ? a : roll(a, shifts, axes, s);
}

}  // namespace

Array fft(const Array& a, std::optional<Index> n, int axis, Norm norm, Stream s) {
  return along_axes("fft", FourierKind::forward, a, listed(n), axis, norm, s);
}
Array fft2(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
           Stream s) {
  return along_axes("fft2", FourierKind::forward, a, n, axes, norm, s);
}
Array fftn(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
           Stream s) {
  return along_axes("fftn", FourierKind::forward, a, n, axes, norm, s);
}

Array ifft(const Array& a, std::optional<Index> n, int axis, Norm norm, Stream s) {
  return along_axes("ifft", FourierKind::inverse, a, listed(n), axis, norm, s);
}
Array ifft2(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
            Stream s) {
  return along_axes("ifft2", FourierKind::inverse, a, n, axes, norm, s);
}
Array ifftn(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
            Stream s) {
  return along_axes("ifftn", FourierKind::inverse, a, n, axes, norm, s);
}

Array rfft(const Array& a, std::optional<Index> n, int axis, Norm norm, Stream s) {
  return along_axes("rfft", FourierKind::real_forward, a, listed(n), axis, norm, s);
}
Array rfft2(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
            Stream s) {
  return along_axes("rfft2", FourierKind::real_forward, a, n, axes, norm, s);
}
Array rfftn(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
            Stream s) {
  return along_axes("rfftn", FourierKind::real_forward, a, n, axes, norm, s);
}

Array irfft(const Array& a, std::optional<Index> n, int axis, Norm norm, Stream s) {
  return along_axes("irfft", FourierKind::real_inverse, a, listed(n), axis, norm, s);
}
Array irfft2(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
             Stream s) {
  return along_axes("irfft2", FourierKind::real_inverse, a, n, axes, norm, s);
}
Array irfftn(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
             Stream s) {
  return along_axes("irfftn", FourierKind::real_inverse, a, n, axes, norm, s);
}

Array fftfreq(Index n, double d, Stream s) { return frequencies("fftfreq", n, d, false, s); }
Array rfftfreq(Index n, double d, Stream s) { return frequencies("rfftfreq", n, d, true, s); }

Array fftshift(const Array& a, const AxisSet& axes, Stream s) {
  return shifted("fftshift", a, axes, 1, s);
}
Array ifftshift(const Array& a, const AxisSet& axes, Stream s) {
  return shifted("ifftshift", a, axes, -1, s);
}

}  // namespace fft
}  // namespace treadle
