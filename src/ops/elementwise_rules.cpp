#include <complex>
#include <numbers>

#include "ops/elementwise.h"

namespace treadle {
namespace {

// `t` times the derivative of `y = fn(x)`.
Array unary_slope(Fn fn, const Array& x, const Array& y, const Array& t) {
  switch (fn) {
    case Fn::abs: return real(t * conjugate(sign(x)));
    case Fn::negative: return -t;
    case Fn::square: return t * (2 * x);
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
    case Fn::arcsinh: return t * rsqrt(square(x) + 1);
    case Fn::arccosh:
      return t * (is_complex(x.dtype()) ? rsqrt(x - 1) * rsqrt(x + 1) : rsqrt(square(x) - 1));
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
                   : t * (y * log(where(a == 0, 1, a)));
    case Fn::maximum: return first ? where(a > b, t, 0) : where(a > b, 0, t);
    case Fn::minimum: return first ? where(a < b, t, 0) : where(a < b, 0, t);
    case Fn::logaddexp: return t * sigmoid(first ? a - b : b - a);
    case Fn::arctan2: return t * ((first ? b : -a) / (square(a) + square(b)));
    default: fail<std::logic_error>(info(fn).op, "the derivative is missing");
  }
}

}  // namespace

bool Elementwise::is_differentiable() const {
  const FunctionInfo& row = info(fn);
  const bool is_stepped = fn == Fn::sign || fn == Fn::floor || fn == Fn::ceil || fn == Fn::round ||
                          fn == Fn::floor_divide || fn == Fn::to_fp8 || fn == Fn::from_fp8;
  return !is_stepped && row.result != Result::truth && row.domain != Domain::bits &&
         row.domain != Domain::boolean;
}

OptionalArray Elementwise::push_forward(const Site& site, const Array& tangent,
                                        std::size_t input) const {
  const Inputs& in = site.inputs;
  if (fn == Fn::where) {
    if (input == 0) return std::nullopt;
    return input == 1 ? where(in[0], tangent, 0) : where(in[0], 0, tangent);
  }

  if (in.size() == 1) return unary_slope(fn, in[0], site.output, tangent);
  return binary_slope(fn, in[0], in[1], site.output, tangent, input == 0);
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
