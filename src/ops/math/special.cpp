#include "treadle/special.h"

#include <cmath>
#include <numbers>

#include "ops/math/special.h"
#include "treadle/ops/reduce.h"

namespace treadle::special {
namespace {

using std::numbers::pi;

// B(2), B(4) and so on. With arguments raised by `shift`, they give series accurate to float64.
constexpr double bernoulli[] = {1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,    5.0 / 66,
                                -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798};
constexpr int shift = 10;

Dtype result_dtype(const char* op, Dtype dtype) {
  require(!is_complex(dtype), op, "the input must be real, got {}", dtype);
  return is_floating(dtype) ? dtype : Dtype::float32;
}

Array widen(const Array& x) { return astype(x, Dtype::float64); }

// The sum over k of `weight(2k) * B(2k) / w^2k`.
Array bernoulli_series(const Array& w, const std::function<double(double)>& weight) {
  const Array step = reciprocal(square(w));
  Array total(0.0, Dtype::float64);
  for (auto k = std::ssize(bernoulli); k > 0; --k)
    total = (total + weight(2 * static_cast<double>(k)) * bernoulli[k - 1]) * step;
  return total;
}

// pi times the distance from the nearest integer, which keeps the sine of a large angle accurate.
Array reduced_angle(const Array& x) { return pi * (x - round(x)); }

// Stirling's series, with the reflection formula below zero.
Array log_gamma(const Array& x) {
  const Array z = where(x < 0, 1 - x, x);
  Array rising = z;
  for (int j = 1; j < shift; ++j) rising = rising * (z + j);
  const Array is_small = z < shift;
  const Array w = where(is_small, z + shift, z);
  const Array tail = w * bernoulli_series(w, [](double n) { return 1 / (n * (n - 1)); });
  const Array at_z = (w - 0.5) * (log(w) - 1) + (0.5 * std::log(2 * pi) - 0.5) + tail -
                     log(where(is_small, rising, 1));
  const Array y = where(x < 0, std::log(pi) - log(abs(sin(reduced_angle(x)))) - at_z, at_z);
  return where((x == 1) | (x == 2), 0, where(isinf(x), HUGE_VAL, y));
}

Array psi(const Array& x) {
  const Array z = where(x < 0, 1 - x, x);
  const Array w = z + shift;
  Array at_z = log(w) - 0.5 / w - bernoulli_series(w, [](double n) { return 1 / n; });
  for (int j = shift - 1; j >= 0; --j) at_z = at_z - reciprocal(z + j);
  const Array angle = reduced_angle(x);
  return where(x < 0, where(angle == 0, NAN, at_z - pi / tan(angle)), at_z);
}

// x^-n by squaring, which is many times faster than `power`.
Array inverse_power(const Array& x, Index n) {
  Array base = reciprocal(x);
  Array product = base;
  for (Index rest = n - 1; rest > 0; rest /= 2, base = square(base)) {
    if (rest % 2 == 1) product = product * base;
  }
  return product;
}

// The sum over j >= 0 of (x + j)^-s for x >= 0, by the Euler-Maclaurin formula.
Array hurwitz_zeta(Index exponent, const Array& x) {
  const auto s = static_cast<double>(exponent);
  const Array w = x + shift;
  const auto weight = [s](double n) {
    double product = 1 / n;
    for (int j = 1; j < n; ++j) product *= (s + j - 1) / j;
    return product;
  };
  Array total =
      inverse_power(w, exponent - 1) * (1 / (s - 1) + 0.5 / w + bernoulli_series(w, weight));
  for (int j = shift - 1; j >= 0; --j) total = total + inverse_power(x + j, exponent);
  return total;
}

Array psi_derivative(Index order, const Array& x) {
  const Index s = order + 1;
  const double sign = order % 2 == 1 ? 1 : -1;
  // The terms with a negative base are the difference of two sums over positive ones.
  const Array is_negative = x < 0;
  const Array below = floor(x);
  const Array negative_terms = hurwitz_zeta(s, below + 1 - x) - hurwitz_zeta(s, 1 + abs(x));
  const Array zeta = hurwitz_zeta(s, where(is_negative, x - below, x)) +
                     where(is_negative, sign * negative_terms, 0);
  return sign * std::tgamma(static_cast<double>(s)) * zeta;
}

// Laplace's continued fraction, from where the subtraction would lose digits.
Array complementary_error(const Array& x) {
  constexpr int depth = 24;
  const Array far = clip(x, 2, 30);
  const Array base = 2 * square(far) + 1;
  Array fraction = base + 4 * depth;
  for (int k = depth; k > 0; --k) fraction = base + 4 * (k - 1) - (2 * k - 1) * (2 * k) / fraction;
  return where(x > 2, 2 * std::numbers::inv_sqrtpi * far / fraction * exp(-square(far)),
               1 - erf(x));
}

// Inputs: the float64 argument, and the value. The series have poor derivatives of their own.
struct SpecialSeries final : Composed {
  explicit SpecialSeries(Function computed) : which(computed) {}
  const char* name() const override { return "SpecialSeries"; }
  Recipe recipe(const Site& /*site*/) const override { return which.recipe(); }
  bool adapts_to_shapes() const override { return true; }
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override {
    if (input > 0) return std::nullopt;
    return tangent * which.slope(site.inputs[0]);
  }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override {
    return push_forward(site, cotangent, input);
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return reapply_batched(site, inputs, batch_size(inputs, batched));
  }

  Function which;
};

const Builder special_function_builder("special_function", [](const Ingredients& in) -> Arrays {
  const Index fn = in.index(0);
  if (fn == static_cast<Index>(Special::lgamma)) return {lgamma(in.input(0))};
  if (fn == static_cast<Index>(Special::erfc)) return {erfc(in.input(0))};
  require(fn == static_cast<Index>(Special::polygamma), "special", "there is no function {}", fn);
  return {polygamma(in.index(1), in.input(0))};
});

// The CPU has kernels, but for the higher orders of `polygamma`.
template <class F>
Array in_float64(const char* op, Special fn, Index order, const Array& x, const F& series) {
  const Dtype dtype = result_dtype(op, x.dtype());
  const Function which{fn, order};
  if (order == 0 && Stream().resolved().device().type == DeviceType::cpu) {
    const Array at = is_floating(x.dtype()) ? x : widen(x);
    return astype(make_array(x.shape(), at.dtype(), primitive<SpecialFunction>(which), {at}, {}),
                  dtype);
  }
  const auto formula = [&](const Inputs& in) { return series(in[0]); };
  return astype(compose(primitive<SpecialSeries>(which), {widen(x)}, formula), dtype);
}

Dtype integer_dtype(const char* op, const Array& a, const Array& b) {
  const Dtype dtype = promote_types(a.dtype(), b.dtype());
  require(is_integer(dtype), op, "the inputs must be integers, got {} and {}", a.dtype(),
          b.dtype());
  return dtype;
}

}  // namespace

Array Function::slope(const Array& x) const {
  if (fn == Special::erfc) return -2 * std::numbers::inv_sqrtpi * exp(-square(widen(x)));
  return polygamma(fn == Special::lgamma ? 0 : order + 1, widened(x));
}

Array lgamma(const Array& x) { return in_float64("lgamma", Special::lgamma, 0, x, log_gamma); }

Array multivariate_lgamma(const Array& x, Index dimension) {
  const char* op = "multivariate_lgamma";
  require(dimension > 0, op, "the dimension must be positive, got {}", dimension);
  const auto p = static_cast<double>(dimension);
  const Array halves = linspace(0, (p - 1) / 2, dimension, true, Dtype::float64);
  const Dtype dtype = result_dtype(op, x.dtype());
  const Array total = sum(lgamma(expand_dims(widen(x), -1) - halves), -1);
  return astype(total + p * (p - 1) / 4 * std::log(pi), dtype);
}

Array digamma(const Array& x) { return in_float64("digamma", Special::polygamma, 0, x, psi); }

Array polygamma(Index order, const Array& x) {
  constexpr Index highest = 170;  // The factorial of the next is beyond float64.
  require(order >= 0 && order <= highest, "polygamma", "the order must be from 0 to {}, got {}",
          highest, order);
  if (order == 0) return digamma(x);
  return in_float64("polygamma", Special::polygamma, order, x,
                    [&](const Array& at) { return psi_derivative(order, at); });
}

Array erfc(const Array& x) { return in_float64("erfc", Special::erfc, 0, x, complementary_error); }

// The power series up to `border`, and the asymptotic one beyond.
Array i0(const Array& x) {
  constexpr double border = 20;
  const Dtype dtype = result_dtype("i0", x.dtype());
  const Array value = widen(x);
  const Array is_near = abs(value) < border;
  const Array quarter_square = square(where(is_near, value, 0)) / 4;
  const Array far = where(is_near, border, abs(value));
  const Array step = reciprocal(8 * far);
  Array near_sum(1.0, Dtype::float64);
  Array far_sum = near_sum;
  for (int k = 36; k > 0; --k) near_sum = 1 + near_sum * quarter_square * (1.0 / (k * k));
  for (int k = 24; k > 0; --k) far_sum = 1 + far_sum * step * ((2.0 * k - 1) * (2 * k - 1) / k);
  const Array root = exp(far / 2);  // Its square would overflow before the result does.
  const Array beyond = where(isinf(far), far, root * (far_sum * rsqrt(2 * pi * far)) * root);
  return astype(where(is_near, near_sum, beyond), dtype);
}

Array hypot(const Array& a, const Array& b) {
  const Dtype dtype = result_dtype("hypot", promote_types(a.dtype(), b.dtype()));
  const Array x = widen(a);
  const Array y = widen(b);
  Array scale(1.0, Dtype::float64);
  if (dtype == Dtype::float64) {
    const Array larger = maximum(abs(x), abs(y));
    scale = where(larger > 0x1p500, 0x1p-600, where(larger < 0x1p-500, 0x1p600, scale));
  }
  const Array length = sqrt(square(x * scale) + square(y * scale)) / scale;
  return astype(where(isinf(x) | isinf(y), HUGE_VAL, length), dtype);
}

Array nextafter(const Array& a, const Array& b) {
  const Dtype dtype = promote_types(a.dtype(), b.dtype());
  require(is_floating(dtype), "nextafter", "the inputs must be floating, got {}", dtype);
  const Dtype narrow_bits = is_half(dtype) ? Dtype::int16 : Dtype::int32;
  const Dtype bits = dtype == Dtype::float64 ? Dtype::int64 : narrow_bits;
  const Array from = stop_gradient(astype(a, dtype));
  const Array to = stop_gradient(astype(b, dtype));
  // Numbers of one sign are ordered as their bits are. A zero takes the sign of `to`.
  const Array start = view(where(from == 0, sign(to) * 0, from), bits);
  const Array is_outward = (from == 0) | ((to > from) == (from > 0));
  const Array next = view(where(is_outward, start + 1, start - 1), dtype);
  return where(isnan(from) | isnan(to), NAN, where(from == to, to, next));
}

// Euclid's algorithm. A remainder by zero is zero, so finished elements stay as they are.
Array gcd(const Array& a, const Array& b) {
  const Dtype dtype = integer_dtype("gcd", a, b);
  Arrays pair = broadcast_arrays({abs(astype(a, dtype)), abs(astype(b, dtype))});
  while (any(pair[1]).item<bool>()) {
    pair = {where(pair[1] == 0, pair[0], pair[1]), remainder(pair[0], pair[1])};
    eval(pair);
  }
  return abs(pair[0]);
}

Array lcm(const Array& a, const Array& b) {
  integer_dtype("lcm", a, b);
  return abs(floor_divide(a, gcd(a, b)) * b);
}

}  // namespace treadle::special
