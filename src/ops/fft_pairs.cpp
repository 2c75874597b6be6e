// The kernels compute in single precision, so a float64 transform is composed of small matrix
// products: by Cooley and Tukey's splitting, and by Bluestein's convolution for large primes.

#include "treadle/fft_pairs.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/fft.h"
#include "treadle/ops.h"

namespace treadle::fft {
namespace {

constexpr const char* op = "transform_pairs";
// The longest transform that is one product with a matrix.
constexpr Index widest_radix = 32;

struct Complex {
  Array re;
  Array im;

  template <class F>
  Complex map(const F& f) const {
    return {f(re), f(im)};
  }
  Complex times(const Complex& z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
  Complex with_axes_swapped(int a, int b) const {
    return map([&](const Array& x) { return swapaxes(x, a, b); });
  }
  Complex with_length(Index length) const {
    return map([&](const Array& x) { return resized(op, x, x.ndim() - 1, length); });
  }
  /// Between two of these, a forward transform is an inverse one.
  Complex mirrored() const { return {im, re}; }
};

// exp(-2 pi i k / period) for each integer k.
Complex roots(const Array& k, Index period) {
  const Array angles =
      astype(k % period, Dtype::float64) * (-2 * std::numbers::pi / static_cast<double>(period));
  return {cos(angles), sin(angles)};
}

Array counting(Index count) { return arange(0, count, 1, Dtype::int64); }
Array products(Index rows, Index columns) {
  return expand_dims(counting(rows), 1) * counting(columns);
}

Complex forward(const Complex& z);

Complex by_convolution(const Complex& z) {
  const Index n = z.re.shape(-1);
  const auto padded = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(2 * n - 1)));
  const Complex chirp = roots(square(counting(n)), 2 * n);
  const Array distances = minimum(counting(padded), padded - counting(padded));
  const Complex filter = forward(roots(-square(distances), 2 * n));
  const Complex spectrum = forward(z.times(chirp).with_length(padded)).times(filter);
  return forward(spectrum.mirrored())
      .mirrored()
      .with_length(n)
      .times(chirp)
      .map([&](const Array& x) { return x / padded; });
}

// Along the last axis, unscaled.
Complex forward(const Complex& z) {
  const Index n = z.re.shape(-1);
  if (n <= widest_radix) {
    const Complex w = roots(products(n, n), n);
    return {matmul(z.re, w.re) - matmul(z.im, w.im), matmul(z.re, w.im) + matmul(z.im, w.re)};
  }
  Index radix = widest_radix;
  while (n % radix != 0) --radix;
  if (radix == 1) return by_convolution(z);
  const Index rest = n / radix;
  const Complex grid = z.map([&](const Array& x) { return unflatten(x, -1, {radix, rest}); });
  const Complex turned =
      forward(grid.with_axes_swapped(-1, -2)).times(roots(products(rest, radix), n));
  return forward(turned.with_axes_swapped(-1, -2))
      .with_axes_swapped(-1, -2)
      .map([](const Array& x) { return flatten(x, -2); });
}

// One axis of a transform. Only the last of its axes has real numbers on one side.
Complex step(Complex z, Direction direction, int axis, Index length, bool is_last) {
  const Index half = length / 2 + 1;
  z = z.with_axes_swapped(axis, -1).with_length(length);
  if (is_last && direction == Direction::to_real) {
    // Each frequency of the first half also stands for its mirror image, unless it is its own.
    const Array k = counting(length);
    const Array counts = where(k >= half, 0, where(2 * k % length == 0, 1, 2));
    z = z.map([&](const Array& x) { return where(counts == 0, 0, x * counts); });
  }
  const bool is_forward = direction == Direction::forward || direction == Direction::from_real;
  z = is_forward ? forward(z) : forward(z.mirrored()).mirrored();
  if (is_last && direction == Direction::from_real) z = z.with_length(half);
  return z.with_axes_swapped(axis, -1);
}

Complex in_float64(Complex z, Direction direction, const Shape& lengths, const Axes& axes,
                   Norm norm) {
  double points = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t next = direction == Direction::to_real ? i : axes.size() - 1 - i;
    z = step(z, direction, axes[next], lengths[next], next + 1 == axes.size());
    points *= static_cast<double>(lengths[next]);
  }
  const bool is_inverse = direction == Direction::inverse || direction == Direction::to_real;
  if (norm != Norm::ortho && is_inverse != (norm == Norm::backward)) return z;
  return z.map(
      [&](const Array& x) { return x / (norm == Norm::ortho ? std::sqrt(points) : points); });
}

Complex in_float32(const Complex& z, Direction direction, const Shape& lengths, const Axes& axes,
                   Norm norm) {
  constexpr float unit[] = {0, 1};
  constexpr std::array transforms{fftn, ifftn, rfftn, irfftn};
  const Array x = direction == Direction::from_real
                      ? z.re
                      : z.re + z.im * Array::copy_of(unit, {}, Dtype::complex64);
  const Array y = transforms[static_cast<int>(direction)](x, lengths, axes, norm, {});
  return {real(y), imag(y)};
}

}  // namespace

Array transform_pairs(const Array& a, Direction direction, const Shape& lengths, const Axes& axes,
                      Norm norm, Stream s) {
  require(a.dtype() == Dtype::float32 || a.dtype() == Dtype::float64, op,
          "the input must be float32 or float64, got {}", a.dtype());
  const bool is_real = direction == Direction::from_real;
  require(is_real || (a.ndim() > 0 && a.shape(-1) == 2), op,
          "the last axis must hold a real and an imaginary part, got shape {}", a.shape());
  require(lengths.size() == axes.size(), op,
          "there must be one length for each axis, got lengths {} and axes {}", lengths, axes);
  for (const Index length : lengths)
    require(length > 0, op, "a transform needs at least one point, got lengths {}", lengths);
  const StreamScope scope(s);
  const Arrays parts = is_real ? Arrays{a, zeros_like(a)} : unstack(a, -1);
  const Axes counted = normalize_axes(op, axes, parts[0].ndim());
  const Complex given{parts[0], parts[1]};
  const Complex z = a.dtype() == Dtype::float64
                        ? in_float64(given, direction, lengths, counted, norm)
                        : in_float32(given, direction, lengths, counted, norm);
  return direction == Direction::to_real ? z.re : stack({z.re, z.im}, -1);
}

}  // namespace treadle::fft
