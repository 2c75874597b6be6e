// Elementwise functions of complex numbers.

#include <complex>
#include <numbers>

#include "support.h"

namespace treadle::test {
namespace {

using UnaryOp = Array (*)(const Array&, Stream);
using BinaryOp = Array (*)(Operand, Operand, Stream);
using Complex = std::complex<double>;

/// Compares both parts with a bound on the scale of the modulus.
testing::AssertionResult close_complex(const Array& actual, const std::vector<Complex>& expected) {
  Dense parts(Shape{2 * actual.size()});
  Values bounds;
  for (Index i = 0; i < actual.size(); ++i) {
    parts[2 * i] = expected[i].real();
    parts[2 * i + 1] = expected[i].imag();
    bounds.insert(bounds.end(), 2, 16 * 0x1p-23 * (1 + std::abs(expected[i])));
  }
  const auto values = actual.to_vector<std::complex<float>>();
  return close(Array::copy_of(values.data(), parts.shape, Dtype::float32), parts,
               Tolerance{}.plus(bounds));
}

std::vector<Complex> complex_values(const Array& a) {
  const auto values = a.to_vector<std::complex<float>>();
  return {values.begin(), values.end()};
}

Array random_complex(int seed) {
  const Array parts = random_array({74}, Dtype::float32, {.seed = seed, .low = -1.3, .high = 1.3});
  return array_of_bytes(parts.data(), {37}, Dtype::complex64, nth_layout(seed));
}

TEST(Complex, UnaryFunctionsMatchTheStandardLibrary) {
  const std::pair<UnaryOp, Complex (*)(Complex)> functions[] = {
      {abs, [](Complex z) -> Complex { return std::abs(z); }},
      {real, [](Complex z) -> Complex { return z.real(); }},
      {imag, [](Complex z) -> Complex { return z.imag(); }},
      {conjugate, [](Complex z) { return std::conj(z); }},
      {negative, [](Complex z) { return -z; }},
      {sign, [](Complex z) { return z / std::abs(z); }},
      {square, [](Complex z) { return z * z; }},
      {sqrt, [](Complex z) { return std::sqrt(z); }},
      {rsqrt, [](Complex z) { return 1.0 / std::sqrt(z); }},
      {exp, [](Complex z) { return std::exp(z); }},
      {log, [](Complex z) { return std::log(z); }},
      {log2, [](Complex z) { return std::log(z) / std::numbers::ln2; }},
      {log10, [](Complex z) { return std::log10(z); }},
      {log1p, [](Complex z) { return std::log(1.0 + z); }},
      {sin, [](Complex z) { return std::sin(z); }},
      {cos, [](Complex z) { return std::cos(z); }},
      {tan, [](Complex z) { return std::tan(z); }},
      {sinh, [](Complex z) { return std::sinh(z); }},
      {cosh, [](Complex z) { return std::cosh(z); }},
      {tanh, [](Complex z) { return std::tanh(z); }},
      {arcsin, [](Complex z) { return std::asin(z); }},
      {arccos, [](Complex z) { return std::acos(z); }},
      {arctan, [](Complex z) { return std::atan(z); }},
      {arcsinh, [](Complex z) { return std::asinh(z); }},
      {arccosh, [](Complex z) { return std::acosh(z); }},
      {arctanh, [](Complex z) { return std::atanh(z); }}};
  for (int row = 0; row < std::size(functions); ++row) {
    const Array z = random_complex(row);
    std::vector<Complex> expected = complex_values(z);
    for (Complex& value : expected) value = functions[row].second(value);
    EXPECT_TRUE(close_complex(functions[row].first(z, {}), expected)) << "row " << row;
  }
}

TEST(Complex, ArithmeticMatchesTheStandardLibrary) {
  const std::pair<BinaryOp, Complex (*)(Complex, Complex)> functions[] = {
      {add, [](Complex a, Complex b) { return a + b; }},
      {subtract, [](Complex a, Complex b) { return a - b; }},
      {multiply, [](Complex a, Complex b) { return a * b; }},
      {divide, [](Complex a, Complex b) { return a / b; }},
      {power, [](Complex a, Complex b) { return std::pow(a, b); }},
      {maximum, [](Complex a, Complex b) { return a.real() > b.real() ? a : b; }},
      {less, [](Complex a, Complex b) -> Complex { return a.real() < b.real() ? 1 : 0; }}};
  for (int row = 0; row < std::size(functions); ++row) {
    const Array a = random_complex(row);
    const Array b = random_complex(row + 3);
    std::vector<Complex> expected = complex_values(a);
    const std::vector<Complex> second = complex_values(b);
    for (Index i = 0; i < a.size(); ++i)
      expected[i] = functions[row].second(expected[i], second[i]);
    EXPECT_TRUE(close_complex(functions[row].first(a, b, {}), expected)) << "row " << row;
  }
}

/// Each part is within a few ulps of the modulus, or is the same infinity or NaN.
void expect_close_at_any_scale(const Array& actual, const std::vector<Complex>& expected) {
  const std::vector<Complex> got = complex_values(actual);
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double modulus = std::abs(expected[i]);
    const double bound = std::isfinite(modulus) ? 4 * 0x1p-23 * modulus + 0x1p-148 : 0;
    const auto agrees = [&](double ours, double theirs) {
      return ours == static_cast<float>(theirs) || std::abs(ours - theirs) <= bound ||
             (std::isnan(ours) && std::isnan(theirs));
    };
    EXPECT_TRUE(agrees(got[i].real(), expected[i].real()) &&
                agrees(got[i].imag(), expected[i].imag()))
        << "element " << i << " is " << got[i] << ", not " << expected[i];
  }
}

TEST(Complex, VectorFunctionsHoldAtEveryScaleAndOnTheAxes) {
  const Values sizes = {0, 1e-44, 1e-25, 0.6, 1, 2.5, 89, 1e7, 1e25, 3e38, inf, nan};
  std::vector<std::complex<float>> points;
  for (double re : sizes) {
    for (double im : sizes) {
      for (int signs = 0; signs < 4; ++signs)
        points.emplace_back(signs % 2 == 0 ? re : -re, signs < 2 ? im : -im);
    }
  }
  points.emplace_back(-4, 3);  // For a partial vector.
  const Array z = Array::copy_of(points.data(), {std::ssize(points)}, Dtype::complex64);
  const auto check = [&](const char* name, const Array& result, const auto& reference) {
    SCOPED_TRACE(name);
    std::vector<Complex> expected = complex_values(z);
    for (Complex& value : expected) value = reference(value);
    expect_close_at_any_scale(result, expected);
  };
  check("abs", abs(z), [](Complex v) { return std::abs(v); });
  check("sqrt", sqrt(z), [](Complex v) { return std::sqrt(v); });
  check("exp", exp(z), [](Complex v) { return std::exp(v); });
  check("log", log(z), [](Complex v) { return std::log(v); });
  check("dividend", z / std::complex<float>(3, -4), [](Complex v) { return v / Complex(3, -4); });
  check("divisor", std::complex<float>(3, -4) / z, [](Complex v) { return Complex(3, -4) / v; });
  EXPECT_TRUE(identical(power(z, 2), power(z, Array(2, Dtype::complex64))));
}

}  // namespace
}  // namespace treadle::test
