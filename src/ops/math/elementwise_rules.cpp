#include <complex>
#include <numbers>

#include "ops/math/elementwise.h"

namespace treadle {
namespace {

// `sigmoid(x) * sigmoid(-x)`, from the smaller of the two, which is never rounded to one.
Array sigmoid_slope(const Array& x) {
  const Array smaller = sigmoid(minimum(x, -x));
  return smaller * (1 - smaller);
}

// A power of two that brings a magnitude near enough to one to be squared.
Array squarable(const Array& magnitude) {
  const bool is_double = magnitude.dtype() == Dtype::float64;
  const double far = is_double ? 0x1p300 : 0x1p40;
  const Array step(is_double ? 0x1p680 : 0x1p88, magnitude.dtype());
  return where(magnitude > far, 1 / step, where(magnitude < 1 / far, step, 1));
}

// `1 / sqrt(x^2 + offset)`, for an offset of 1 or -1.
Array rsqrt_of_square(const Array& x, int offset) {
  if (is_complex(x.dtype())) return offset > 0 ? rsqrt(square(x) + 1) : rsqrt(x - 1) * rsqrt(x + 1);
  const Array scale = squarable(maximum(abs(x), 1));
  return rsqrt(square(x * scale) + offset * square(scale)) * scale;
}

// `a / (a^2 + b^2)`, and zero at the origin and at infinity.
Array angle_slope(const Array& a, const Array& b) {
  const Array magnitude = maximum(abs(a), abs(b));
  const Array is_flat = (magnitude == 0) | isinf(magnitude);
  const Array scale = squarable(magnitude);
  const Array first = where(is_flat, 0, a * scale);
  return first / (square(first) + square(where(is_flat, 1, b * scale))) * scale;
}

// `t` times the derivative of `y = fn(x)`.
Array unary_slope(Fn fn, const Array& x, const Array& y, const Array& t) {
  switch (fn) {
    case Fn::abs: return real(t * conjugate(sign(x)));
    case Fn::negative: return -t;
    case Fn::square: return t * x * 2;
    case Fn::sqrt: return t / (2 * y);
    case Fn::rsqrt: return t * (-0.5 * y / x);
    case Fn::exp: return t * y;
    case Fn::expm1: return t * exp(x);
    case Fn::log: return t / x;
    case Fn::log2: return t / x * std::numbers::log2e;
    case Fn::log10: return t / x * std::numbers::log10e;
    case Fn::log1p: return t / (1 + x);
    case Fn::sigmoid: return t * (y * (1 - y));
    case Fn::erf: return t * (2 * std::numbers::inv_sqrtpi * exp(-square(x)));
    case Fn::erfinv: return t * (0.5 / std::numbers::inv_sqrtpi * exp(square(y)));
    case Fn::sin: return t * cos(x);
    case Fn::cos: return t * -sin(x);
    case Fn::tan: return t * (1 + square(y));
    case Fn::arcsin: return t * rsqrt(1 - square(x));
    case Fn::arccos: return t * -rsqrt(1 - square(x));
    case Fn::arctan: return t / (1 + square(x));
    case Fn::sinh: return t * cosh(x);
    case Fn::cosh: return t * sinh(x);
    case Fn::tanh: return t * (1 - square(y));
    case Fn::arcsinh: return t * rsqrt_of_square(x, 1);
    case Fn::arccosh: return t * rsqrt_of_square(x, -1);
    case Fn::arctanh: return t / (1 - square(x));
    case Fn::conjugate: return conjugate(t);
    case Fn::imag: return imag(t);
    case Fn::astype:
    case Fn::full: return t;
    default: fail<std::logic_error>(info(fn).op, "the derivative is missing");
  }
}

// `t` times the derivative of `y = fn(a, b)` by `a` if `first`, else by `b`. At a tie, `maximum`
// and `minimum` follow `b`, so that relu has slope zero at zero.
Array binary_slope(Fn fn, const Array& a, const Array& b, const Array& y, const Array& t,
                   bool first) {
  switch (fn) {
    case Fn::add: return t;
    case Fn::subtract: return first ? t : -t;
    case Fn::multiply: return t * (first ? b : a);
    case Fn::divide: return first ? t / b : t * -(y / b);
    case Fn::remainder: return first ? t : t * -floor_divide(a, b);
    case Fn::power:
      return first ? t * (b * power(a, where(b == 0, 1, b) - 1))
                   : t * (y * log(where((a == 0) | (y == 0), 1, a)));
    case Fn::maximum: return first ? where(a > b, t, 0) : where(a > b, 0, t);
    case Fn::minimum: return first ? where(a < b, t, 0) : where(a < b, 0, t);
    case Fn::logaddexp: return t * sigmoid(first ? log_odds(a, b) : log_odds(b, a));
    case Fn::arctan2: return t * (first ? angle_slope(b, a) : -angle_slope(a, b));
    default: fail<std::logic_error>(info(fn).op, "the derivative is missing");
  }
}

// Whether the rule rounds at most once, and so is as good in half precision.
bool rounds_once(Fn fn) {
  return fn == Fn::add || fn == Fn::subtract || fn == Fn::multiply || fn == Fn::negative ||
         fn == Fn::abs || fn == Fn::maximum || fn == Fn::minimum || fn == Fn::astype ||
         fn == Fn::full;
}

}  // namespace

Array log_odds(const Array& a, const Array& b) {
  const Array is_tie = (a == b) & isinf(b);
  return where(is_tie, 0, a) - where(is_tie, 0, b);
}

bool Elementwise::is_differentiable() const {
  const FunctionInfo& row = info(fn);
  const bool is_stepped = fn == Fn::sign || fn == Fn::floor || fn == Fn::ceil || fn == Fn::round ||
                          fn == Fn::floor_divide || fn == Fn::to_fp8 || fn == Fn::from_fp8;
  return !is_stepped && row.result != Result::truth && row.domain != Domain::bits &&
         row.domain != Domain::boolean;
}

OptionalArray Elementwise::push_forward(const Site& site, const Array& tangent,
                                        std::size_t input) const {
  Inputs in = site.inputs;
  if (fn == Fn::where) {
    if (input == 0) return std::nullopt;
    return input == 1 ? where(in[0], tangent, 0) : where(in[0], 0, tangent);
  }

  Array y = site.output;
  Array t = tangent;
  if (is_half(y.dtype()) && !rounds_once(fn)) {
    for (Array& operand : in) operand = widened(operand);
    t = widened(t);
    // Even in float32, these two results reach one while half precision still holds the slope.
    if (fn == Fn::sigmoid) return t * sigmoid_slope(in[0]);
    if (fn == Fn::tanh) return t * (4 * sigmoid_slope(2 * in[0]));
    y = make_array(y.shape(), Dtype::float32, site.primitive, in, {});
  }
  return in.size() == 1 ? unary_slope(fn, in[0], y, t)
                        : binary_slope(fn, in[0], in[1], y, t, input == 0);
}

// A cotangent meets the conjugate of the derivative.
OptionalArray Elementwise::pull_back(const Site& site, const Array& cotangent,
                                     std::size_t input) const {
  if (fn == Fn::abs) return real(cotangent) * sign(site.inputs[0]);
  if (fn == Fn::imag) return real(cotangent) * std::complex<float>(0, 1);
  const OptionalArray product = push_forward(site, conjugate(cotangent), input);
  return product ? OptionalArray(conjugate(*product)) : std::nullopt;
}

std::optional<Arrays> Elementwise::vmap(const Site& site, const Inputs& inputs,
                                        const Flags& batched) const {
  Inputs aligned;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    aligned.push_back(align_batch(inputs[i], batched[i], site.output.ndim()));
  }
  return reapply_batched(site, std::move(aligned), batch_size(inputs, batched));
}

}  // namespace treadle
