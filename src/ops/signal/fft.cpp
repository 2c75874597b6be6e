#include "ops/signal/fft.h"

#include <cmath>

#include "ops/shape/slicing.h"

namespace treadle {
namespace {

// The number of axes of an input, without that of its pairs.
int checked_rank(const char* op, const Array& x, Direction direction, bool in_pairs) {
  if (!in_pairs) return x.ndim();
  require(x.dtype() == Dtype::float32 || x.dtype() == Dtype::float64, op,
          "the input must be float32 or float64, got {}", x.dtype());
  if (direction == Direction::from_real) return x.ndim();
  require(x.ndim() > 0 && x.shape(-1) == 2, op,
          "the last axis must hold a real and an imaginary part, got shape {}", x.shape());
  return x.ndim() - 1;
}

Array transform(const char* op, Direction direction, const Array& x, int axis, Index length,
                double scale, bool in_pairs) {
  require(length > 0, op, "a transform needs at least one point, got {} along axis {} of shape {}",
          length, axis, x.shape());
  Shape shape = part(x.shape(), 0, checked_rank(op, x, direction, in_pairs));
  shape[axis] = output_length(direction, length);
  if (in_pairs && output_width(direction) == 2) shape.push_back(2);
  checked_count(op, shape);
  const Array fitted = resized(op, x, axis, input_length(direction, length));
  const auto fft = primitive<Fft>(direction, axis, length, scale, in_pairs);
  if (in_pairs) return make_array(shape, x.dtype(), fft, {fitted}, {});
  return make_array(shape, output_width(direction) == 1 ? Dtype::float32 : Dtype::complex64, fft,
                    {input_width(direction) == 1 ? astype(real(fitted), Dtype::float32)
                                                 : astype(fitted, Dtype::complex64)},
                    {});
}

// How many elements of the whole spectrum each one of a real transform stands for.
Array multiplicities(Index length, int axis, int ndim) {
  const Array k = positions(length / 2 + 1, axis, ndim);
  return 2 - astype(equal(2 * k % length, 0), Dtype::float32);
}

template <bool InPairs>
Arrays rebuilt(const Ingredients& in) {
  const Index kind = in.index(0);
  require(kind >= 0 && kind <= static_cast<Index>(Direction::to_real), "fft",
          "there is no transform of kind {}", kind);
  const auto direction = static_cast<Direction>(kind);
  const int rank = checked_rank("fft", in.input(0), direction, InPairs);
  return {transform("fft", direction, in.input(0), normalize_axis("fft", in.integer(1), rank),
                    in.index(2), in.real(3), InPairs)};
}
const Builder fft_builder("fft", rebuilt<false>);
const Builder fft_pairs_builder("fft_pairs", rebuilt<true>);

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
OptionalArray Fft::pull_back(const Site& site, const Array& cotangent,
                             std::size_t /*input*/) const {
  const auto adjoint = [&](Direction other, const Array& x) {
    return transform("fft", other, x, axis, length, scale, in_pairs);
  };
  if (!is_real(direction)) {
    return adjoint(is_inverse(direction) ? Direction::forward : Direction::inverse, cotangent);
  }
  const Array& spectrum = is_inverse(direction) ? site.inputs[0] : site.output;
  const Array counts = multiplicities(length, axis, spectrum.ndim());
  return is_inverse(direction) ? adjoint(Direction::from_real, cotangent) * counts
                               : adjoint(Direction::to_real, cotangent * reciprocal(counts));
}

std::optional<Arrays> Fft::vmap(const Site& /*site*/, const Inputs& inputs,
                                const Flags& /*batched*/) const {
  return Arrays{transform("fft", direction, inputs[0], axis + 1, length, scale, in_pairs)};
}

namespace fft {
namespace {

double scale_of(Norm norm, Direction direction, Index length) {
  const auto points = static_cast<double>(length);
  if (norm == Norm::ortho) return 1 / std::sqrt(points);
  return is_inverse(direction) == (norm == Norm::backward) ? 1 / points : 1;
}

std::optional<Shape> listed(std::optional<Index> length) {
  return length ? std::optional(Shape{*length}) : std::nullopt;
}

Array along_axes(const char* op, Direction direction, const Array& a,
                 const std::optional<Shape>& lengths, const AxisSet& given, Norm norm, Stream s,
                 bool in_pairs = false) {
  const int rank = checked_rank(op, a, direction, in_pairs);
  require(rank > 0, op, "the input must have at least one axis");
  Axes axes = normalize_axes(op, given, rank);
  while (lengths && !given.listed() && axes.size() > lengths->size()) axes.erase_at(0);
  if (lengths) {
    require(lengths->size() == axes.size(), op,
            "there must be one length for each axis, got lengths {} and axes {}", *lengths, axes);
  }
  const StreamScope scope(s);
  Array x = a;
  const auto step = [&](std::size_t i, Direction step_direction) {
    const Index own = a.shape(axes[i]);
    const Index length = lengths                                ? (*lengths)[i]
                         : step_direction == Direction::to_real ? 2 * (own - 1)
                                                                : own;
    x = transform(op, step_direction, x, axes[i], length, scale_of(norm, direction, length),
                  in_pairs);
  };
  require(!in_pairs || !axes.empty(), op, "at least one axis must be transformed");
  if (axes.empty()) return x;
  // The real step has real numbers on its outer side.
  const std::size_t last = axes.size() - 1;
  if (direction != Direction::to_real) step(last, direction);
  for (std::size_t i = last; i-- > 0;) step(i, complex_direction(direction));
  if (direction == Direction::to_real) step(last, direction);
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
  return along_axes("fft", Direction::forward, a, listed(n), axis, norm, s);
}
Array fft2(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
           Stream s) {
  return along_axes("fft2", Direction::forward, a, n, axes, norm, s);
}
Array fftn(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
           Stream s) {
  return along_axes("fftn", Direction::forward, a, n, axes, norm, s);
}

Array ifft(const Array& a, std::optional<Index> n, int axis, Norm norm, Stream s) {
  return along_axes("ifft", Direction::inverse, a, listed(n), axis, norm, s);
}
Array ifft2(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
            Stream s) {
  return along_axes("ifft2", Direction::inverse, a, n, axes, norm, s);
}
Array ifftn(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
            Stream s) {
  return along_axes("ifftn", Direction::inverse, a, n, axes, norm, s);
}

Array rfft(const Array& a, std::optional<Index> n, int axis, Norm norm, Stream s) {
  return along_axes("rfft", Direction::from_real, a, listed(n), axis, norm, s);
}
Array rfft2(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
            Stream s) {
  return along_axes("rfft2", Direction::from_real, a, n, axes, norm, s);
}
Array rfftn(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
            Stream s) {
  return along_axes("rfftn", Direction::from_real, a, n, axes, norm, s);
}

Array irfft(const Array& a, std::optional<Index> n, int axis, Norm norm, Stream s) {
  return along_axes("irfft", Direction::to_real, a, listed(n), axis, norm, s);
}
Array irfft2(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
             Stream s) {
  return along_axes("irfft2", Direction::to_real, a, n, axes, norm, s);
}
Array irfftn(const Array& a, const std::optional<Shape>& n, const AxisSet& axes, Norm norm,
             Stream s) {
  return along_axes("irfftn", Direction::to_real, a, n, axes, norm, s);
}

Array transform_pairs(const Array& a, Direction direction, const std::optional<Shape>& n,
                      const AxisSet& axes, Norm norm, Stream s) {
  return along_axes("transform_pairs", direction, a, n, axes, norm, s, true);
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
