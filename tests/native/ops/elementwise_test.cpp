// Elementwise functions of floating-point and complex numbers.

#include <complex>
#include <numbers>

#include "support.h"

namespace treadle::test {
namespace {

using UnaryOp = Array (*)(const Array&, Stream);
using BinaryOp = Array (*)(Operand, Operand, Stream);

/// Newton's method, on erfc in the tails, where erf has no digits left.
double inverse_erf(double y) {
  const double size = std::abs(y);
  if (!(size < 1)) return size == 1 ? y * inf : nan;
  double x = size < 0.5 ? size : std::sqrt(-std::log(1 - size));
  for (int step = 0; step < 50; ++step) {
    const double excess = size < 0.5 ? std::erf(x) - size : (1 - size) - std::erfc(x);
    const double change = excess * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
    x -= change;
    if (std::abs(change) <= 1e-9 * x) break;  // Each step doubles the digits.
  }
  return std::copysign(x, y);
}

double logistic(double x) {
  return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
}

struct Unary {
  const char* name;
  UnaryOp op;
  double (*reference)(double);
  /// The bound on the error in float32. Zero is for exact results.
  double ulps;
  /// Where the function changes most.
  double low = -10;
  double high = 10;
};

const Unary unary_functions[] = {
    {"abs", abs, std::fabs, 0},
    {"negative", negative, [](double x) { return -x; }, 0},
    {"sign", sign, [](double x) { return x > 0 ? 1 : (x < 0 ? -1 : x); }, 0},
    {"floor", floor, std::floor, 0},
    {"ceil", ceil, std::ceil, 0},
    {"trunc", trunc, std::trunc, 0},
    {"round", [](const Array& a, Stream s) { return round(a, 0, s); }, std::nearbyint, 0},
    {"square", square, [](double x) { return x * x; }, 0.5},
    {"sqrt", sqrt, std::sqrt, 0.5, 0},
    {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, 2, 0},
    {"reciprocal", reciprocal, [](double x) { return 1 / x; }, 0.5},
    {"exp", exp, std::exp, 2, -105, 90},
    {"expm1", expm1, std::expm1, 4, -20, 90},
    {"log", log, std::log, 2, 0, 4},
    {"log2", log2, std::log2, 4, 0, 4},
    {"log10", log10, std::log10, 4, 0, 4},
    {"log1p", log1p, std::log1p, 3, -1, 3},
    {"sigmoid", sigmoid, logistic, 3, -105, 20},
    {"erf", erf, std::erf, 2, -4.5, 4.5},
    {"erfinv", erfinv, inverse_erf, 4, -1, 1},
    {"sin", sin, std::sin, 2, -100, 100},
    {"cos", cos, std::cos, 2, -100, 100},
    {"tan", tan, std::tan, 4},
    {"arcsin", arcsin, std::asin, 4, -1, 1},
    {"arccos", arccos, std::acos, 4, -1, 1},
    {"arctan", arctan, std::atan, 4},
    {"sinh", sinh, std::sinh, 4, -90, 90},
    {"cosh", cosh, std::cosh, 4, -90, 90},
    {"tanh", tanh, std::tanh, 2},
    {"arcsinh", arcsinh, std::asinh, 4},
    {"arccosh", arccosh, std::acosh, 4, 1},
    {"arctanh", arctanh, std::atanh, 4, -1, 1},
};

/// A float64 reference has an error of its own, which is granted as much again.
Tolerance bound_for(Dtype dtype, double count) {
  if (count == 0) return {};
  return computed(dtype, dtype == Dtype::float64 ? 2 * count : count);
}

testing::AssertionResult matches(const Unary& function, const Array& x) {
  const Array result = function.op(x, {});
  if (result.dtype() != x.dtype()) return testing::AssertionFailure() << describe(result);
  return close(result, map_f64(x, function.reference), bound_for(x.dtype(), function.ulps))
         << "\n  in " << function.name << " of " << describe(x);
}

const Unary& unary_named(std::string_view name) {
  return *std::ranges::find(unary_functions, name, &Unary::name);
}

/// Every `step`th bit pattern of a 16-bit or 32-bit dtype.
Array bit_patterns(Dtype dtype, std::uint64_t step) {
  std::vector<std::uint8_t> bytes;
  const std::size_t width = treadle::size_of(dtype);
  for (std::uint64_t bits = 0; bits >> (8 * width) == 0; bits += step) {
    for (std::size_t i = 0; i < width; ++i) bytes.push_back(bits >> (8 * i));
  }
  return Array::copy_of(bytes.data(), {static_cast<Index>(bytes.size() / width)}, dtype);
}

TEST(Unary, MatchesItsDefinitionForEveryLayoutAndTailLength) {
  const Arrays samples = sample_arrays(float_dtypes, {.low = -2, .high = 2, .specials = 0.1});
  for (const Unary& function : unary_functions) {
    for (const Array& x : samples) EXPECT_TRUE(matches(function, x));
  }
}

TEST(Unary, KeepsItsBoundOverAllExponents) {
  const Array sweeps[] = {bit_patterns(Dtype::float32, 65521), bit_patterns(Dtype::float16, 7),
                          bit_patterns(Dtype::bfloat16, 7)};
  for (const Unary& function : unary_functions) {
    for (const Array& x : sweeps) EXPECT_TRUE(matches(function, x));
  }
}

TEST(Unary, KeepsItsBoundWhereItChangesMost) {
  for (const Unary& function : unary_functions) {
    const Draw draw{.low = function.low, .high = function.high};
    EXPECT_TRUE(matches(function, random_array({20'000}, Dtype::float32, draw)));
    EXPECT_TRUE(matches(function, random_array({2'000}, Dtype::float64, draw)));
  }
}

TEST(Unary, VectorFunctionsKeepTheirBoundsOverDenseSweeps) {
  const Array patterns = bit_patterns(Dtype::float32, 16381);
  for (const char* name :
       {"exp", "log", "log1p", "erf", "erfinv", "tanh", "sigmoid", "sin", "cos"}) {
    const Unary& function = unary_named(name);
    const Draw wide{.seed = 1, .low = function.low, .high = function.high};
    EXPECT_TRUE(matches(function, patterns));
    EXPECT_TRUE(matches(function, random_array({200'000}, Dtype::float32, wide)));
    EXPECT_TRUE(matches(function, random_array({200'000}, Dtype::float32, {.low = -2, .high = 2})));
  }
}

TEST(Unary, KeepsItsBoundNextToEdges) {
  constexpr double edges[] = {0,      0x1p-126, 0.5,      0.70710678, 1,        1.41421356,
                              2,      2.5,      87.33654, 88.72284,   89.41598, 103.972,
                              0x1p22, 0x1p23,   0x1p24,   0x1p31,     0x1p52,   0x1.fffffep127};
  for (Dtype dtype : {Dtype::float32, Dtype::float64}) {
    Values points;
    for (double edge : edges) {
      for (int step = -20; step <= 20; ++step) {
        points.push_back(rounded(edge + step * ulp_at(edge, dtype) / 2, dtype));
        points.push_back(-points.back());
      }
    }
    const Array x = vector_of(points, dtype);
    for (const Unary& function : unary_functions) EXPECT_TRUE(matches(function, x));
  }
}

TEST(Unary, SineAndCosineKeepTheirBoundsNextToTheirZeros) {
  Values points;
  for (double turns = 1; turns < 1e9; turns = std::ceil(turns * 1.0002)) {
    points.push_back(turns * std::numbers::pi / 2);
  }
  const Array x = vector_of(points);
  EXPECT_TRUE(matches(unary_named("sin"), x));
  EXPECT_TRUE(matches(unary_named("cos"), x));
}

TEST(Unary, AHugeArgumentLeavesItsNeighboursAlone) {
  Dense values = random_array({64}, Dtype::float32);
  const Array plain = array_of(values, Dtype::float32);
  values[5] = 1e30;
  const Array mixed = array_of(values, Dtype::float32);
  for (const Unary& function : unary_functions) {
    EXPECT_TRUE(identical(slice(function.op(mixed, {}), {6}, {64}),
                          slice(function.op(plain, {}), {6}, {64})))
        << function.name;
  }
}

TEST(Unary, OddFunctionsKeepTheSignOfZero) {
  for (const char* name : {"sqrt", "floor", "ceil", "trunc", "round", "expm1", "log1p", "erf",
                           "sin", "tan", "tanh", "sinh", "arcsin", "arctan"}) {
    for (Dtype dtype : float_dtypes) {
      const Array x = vector_of({0.0, -0.0}, dtype);
      EXPECT_TRUE(identical(unary_named(name).op(x, {}), x)) << name;
    }
  }
}

TEST(Unary, AnglesConvert) {
  constexpr double degree = std::numbers::pi / 180;
  for (const Array& x : sample_arrays(float_dtypes)) {
    const Tolerance two_roundings = ulps(x.dtype(), 2);  // Of the factor and of the product.
    EXPECT_TRUE(close(degrees(x), map_f64(x, [](double v) { return v / degree; }), two_roundings));
    EXPECT_TRUE(close(radians(x), map_f64(x, [](double v) { return v * degree; }), two_roundings));
  }
}

TEST(Unary, PredicatesClassifyEveryValue) {
  const std::pair<UnaryOp, double (*)(double)> predicates[] = {
      {isnan, [](double x) -> double { return std::isnan(x); }},
      {isinf, [](double x) -> double { return std::isinf(x); }},
      {isfinite, [](double x) -> double { return std::isfinite(x); }},
      {isposinf, [](double x) -> double { return x == inf; }},
      {isneginf, [](double x) -> double { return x == -inf; }},
      {logical_not, [](double x) -> double { return x == 0; }}};
  for (const Array& x : sample_arrays(real_dtypes, {.specials = 0.5})) {
    for (const auto& [op, reference] : predicates) {
      EXPECT_TRUE(identical(op(x, {}), array_of(map_f64(x, reference), Dtype::bool_)))
          << describe(x);
    }
  }
}

double floored_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// Python's `//`, which agrees with its `%`. An infinite quotient stays so.
double floored_quotient(double a, double b) {
  if (b == 0 || std::isinf(a)) return a / b;
  const double rest = std::fmod(a, b);
  return std::nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
}

double log_of_summed_exps(double a, double b) {
  if (a == b) return a + std::numbers::ln2;
  return std::fmax(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

struct Binary {
  const char* name;
  BinaryOp op;
  double (*reference)(double, double);
  double ulps = 0;
  /// In epsilons, for a function whose terms cancel.
  double absolute = 0;
};

const Binary binary_functions[] = {
    {"add", add, [](double a, double b) { return a + b; }, 0.5},
    {"subtract", subtract, [](double a, double b) { return a - b; }, 0.5},
    {"multiply", multiply, [](double a, double b) { return a * b; }, 0.5},
    {"divide", divide, [](double a, double b) { return a / b; }, 0.5},
    {"floor_divide", floor_divide, floored_quotient, 0.5},
    {"remainder", remainder, floored_remainder, 0.5},
    {"power", power, std::pow, 4},
    {"arctan2", arctan2, std::atan2, 4},
    {"logaddexp", logaddexp, log_of_summed_exps, 2, 2},
    {"maximum", maximum, [](double a, double b) { return a > b || std::isnan(a) ? a : b; }},
    {"minimum", minimum, [](double a, double b) { return a < b || std::isnan(a) ? a : b; }},
    {"equal", equal, [](double a, double b) -> double { return a == b; }},
    {"not_equal", not_equal, [](double a, double b) -> double { return a != b; }},
    {"less", less, [](double a, double b) -> double { return a < b; }},
    {"less_equal", less_equal, [](double a, double b) -> double { return a <= b; }},
    {"greater", greater, [](double a, double b) -> double { return a > b; }},
    {"greater_equal", greater_equal, [](double a, double b) -> double { return a >= b; }},
    {"logical_and", logical_and, [](double a, double b) -> double { return a != 0 && b != 0; }},
    {"logical_or", logical_or, [](double a, double b) -> double { return a != 0 || b != 0; }},
    {"logical_xor", logical_xor, [](double a, double b) -> double { return (a != 0) != (b != 0); }},
};

void check_binary_functions(const Array& a, const Array& b) {
  const Dtype dtype = a.dtype();
  for (const Binary& function : binary_functions) {
    const Tolerance tolerance =
        bound_for(dtype, function.ulps).plus({function.absolute * compute_epsilon(dtype)});
    EXPECT_TRUE(close(function.op(a, b, {}), map_f64(a, b, function.reference), tolerance))
        << function.name << " of " << describe({a, b});
  }
}

TEST(Binary, MatchesItsDefinitionForEveryLayoutAndTailLength) {
  const Arrays left = sample_arrays(float_dtypes, {.seed = 1, .specials = 0.1});
  const Arrays right = sample_arrays(float_dtypes, {.seed = 2, .specials = 0.1});
  for (std::size_t i = 0; i < left.size(); ++i) check_binary_functions(left[i], right[i]);
}

TEST(Binary, MatchesItsDefinitionOnEveryPairOfSpecialValues) {
  const Values points = {nan, inf, -inf, 0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 0.1, 1000};
  const auto count = static_cast<Index>(points.size());
  for (Dtype dtype : float_dtypes) {
    check_binary_functions(array_of({{count, 1}, points}, dtype), vector_of(points, dtype));
  }
}

TEST(Binary, Broadcasts) {
  const std::pair<Shape, Shape> shapes[] = {
      {{}, {35}},         {{5, 1}, {1, 21}},   {{3, 1, 17}, {4, 1}},
      {{700, 3}, {3}},    {{2, 0, 3}, {1, 3}}, {{2, 1, 2, 1, 2, 1, 2}, {2, 1, 3, 1, 2, 1}},
      {{3, 1}, {3, 1100}}};
  for (Dtype dtype : float_dtypes) {
    for (const auto& [first, second] : shapes) {
      const Array a = random_array(first, dtype, {.seed = 1});
      const Array b = random_array(second, dtype, {.seed = 2, .layout = Layout::reversed});
      check_binary_functions(a, b);
      check_binary_functions(b, a);
    }
  }
}

TEST(Binary, ANumberActsAsAnArrayOfTheOtherDtype) {
  for (Dtype dtype : float_dtypes) {
    const Array x = random_array({67}, dtype, {.specials = 0.1});
    for (double number : {0.1, 3.0, -1.7}) {
      const Array filled = vector_of(Values(67, number), dtype);
      for (const Binary& function : binary_functions) {
        SCOPED_TRACE(function.name);
        EXPECT_TRUE(identical(function.op(x, number, {}), function.op(x, filled, {}))) << number;
        EXPECT_TRUE(identical(function.op(number, x, {}), function.op(filled, x, {}))) << number;
      }
    }
  }
}

TEST(Where, PicksFromEitherSideInEveryDtype) {
  const Arrays left = sample_arrays(real_dtypes, {.seed = 1, .specials = 0.1});
  const Arrays right = sample_arrays(real_dtypes, {.seed = 2, .specials = 0.1});
  for (int i = 0; i < left.size(); ++i) {
    const Array condition = random_array(left[i].shape(), Dtype::bool_, {.layout = nth_layout(i)});
    const Dense picks = condition;
    const Dense chosen = left[i];
    Dense expected = right[i];
    for (Index j = 0; j < expected.size(); ++j)
      expected[j] = picks[j] != 0 ? chosen[j] : expected[j];
    EXPECT_TRUE(identical(where(condition, left[i], right[i]), array_of(expected, left[i].dtype())))
        << describe({condition, left[i], right[i]});
  }
}

TEST(Clip, LimitsNumbersAndKeepsNan) {
  for (const Array& x : sample_arrays(float_dtypes)) {
    EXPECT_TRUE(close(clip(x, -1, 2), map_f64(x, [](double v) { return std::clamp(v, -1., 2.); })));
  }
}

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

}  // namespace
}  // namespace treadle::test
