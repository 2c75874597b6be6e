// Elementwise functions of one floating-point number.

#include <numbers>

#include "functions.h"

namespace treadle::test {
namespace {

using UnaryOp = Array (*)(const Array&, Stream);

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
                          bit_patterns(Dtype::bfloat16, 7),
                          random_bit_patterns(20'000, Dtype::float64, 1),
                          random_sizes(20'000, Dtype::float64, -64, 64, 2)};
  for (const Unary& function : unary_functions) {
    for (const Array& x : sweeps) EXPECT_TRUE(matches(function, x));
  }
}

TEST(Unary, KeepsItsBoundWhereItChangesMost) {
  for (const Unary& function : unary_functions) {
    const Draw draw{.low = function.low, .high = function.high};
    EXPECT_TRUE(matches(function, random_array({20'000}, Dtype::float32, draw)));
    EXPECT_TRUE(matches(function, random_array({20'000}, Dtype::float64, draw)));
  }
}

TEST(Unary, VectorFunctionsKeepTheirBoundsOverDenseSweeps) {
  const Array patterns = bit_patterns(Dtype::float32, 16381);
  for (const Unary& function : unary_functions) {
    if (function.ulps < 1) continue;
    const Draw wide{.seed = 1, .low = function.low, .high = function.high};
    EXPECT_TRUE(matches(function, patterns));
    EXPECT_TRUE(matches(function, random_array({200'000}, Dtype::float32, wide)));
    EXPECT_TRUE(matches(function, random_array({200'000}, Dtype::float32, {.low = -2, .high = 2})));
  }
}

TEST(Unary, KeepsItsBoundNextToEdges) {
  constexpr double edges[] = {0,
                              0x1p-126,
                              0.5,
                              0.70710678,
                              1,
                              1.41421356,
                              2,
                              2.5,
                              87.33654,
                              88.72284,
                              89.41598,
                              103.972,
                              0x1p22,
                              0x1p23,
                              0x1p24,
                              0x1p31,
                              0x1p52,
                              0x1.fffffep127,
                              0.34657359,
                              0.7,
                              0.8,
                              0.99079986,
                              4,
                              6,
                              0x1p17,
                              0x1p40,
                              0x1p-60,
                              0x1p60,
                              708.39641853,
                              709.78271289338397,
                              710.47586007394386,
                              745.13321910194111,
                              0x1p-1022,
                              0x1.fffffffffffffp1023};
  for (Dtype dtype : {Dtype::float32, Dtype::float64}) {
    Values points;
    for (double edge : edges) {
      for (int step = -20; step <= 20; ++step) {
        points.push_back(rounded(edge + step * (ulp_at(edge, dtype) / 2), dtype));
        points.push_back(-points.back());
      }
    }
    const Array x = vector_of(points, dtype);
    for (const Unary& function : unary_functions) EXPECT_TRUE(matches(function, x));
  }
}

TEST(Unary, CircularFunctionsKeepTheirBoundsNextToTheirZeros) {
  Values points;
  for (double turns = 1; turns < 1e13; turns = std::ceil(turns * 1.0002)) {
    points.push_back(turns * std::numbers::pi / 2);
  }
  for (Dtype dtype : {Dtype::float32, Dtype::float64}) {
    const Array x = vector_of(points, dtype);
    for (const char* name : {"sin", "cos", "tan"}) EXPECT_TRUE(matches(unary_named(name), x));
  }
}

TEST(Unary, ErfinvKeepsItsBoundNextToOne) {
  Values points;
  for (double gap = 0.1; gap > 1e-17; gap *= 0.99) points.push_back(1 - gap);
  for (Dtype dtype : float_dtypes)
    EXPECT_TRUE(matches(unary_named("erfinv"), vector_of(points, dtype)));
}

TEST(Unary, LogarithmsOfPowersOfTheirBasesAreWhole) {
  for (Dtype dtype : {Dtype::float32, Dtype::float64}) {
    for (int n = -37; n <= 38; ++n) {
      const Dense whole({1}, {static_cast<double>(n)});
      EXPECT_TRUE(close(log2(vector_of({std::exp2(n)}, dtype)), whole));
      EXPECT_TRUE(close(log10(vector_of({std::pow(10.0, n)}, dtype)), whole));
    }
  }
}

TEST(Unary, AHugeArgumentLeavesItsNeighboursAlone) {
  for (Dtype dtype : {Dtype::float32, Dtype::float64}) {
    Dense values = random_array({64}, dtype);
    const Array plain = array_of(values, dtype);
    values[5] = 1e30;
    const Array mixed = array_of(values, dtype);
    for (const Unary& function : unary_functions) {
      EXPECT_TRUE(identical(slice(function.op(mixed, {}), {6}, {64}),
                            slice(function.op(plain, {}), {6}, {64})))
          << function.name;
    }
  }
}

TEST(Unary, OddFunctionsKeepTheSignOfZero) {
  for (const char* name :
       {"sqrt", "floor", "ceil", "trunc", "round", "expm1", "log1p", "erf", "sin", "tan", "tanh",
        "sinh", "arcsin", "arctan", "arcsinh", "arctanh", "erfinv"}) {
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

}  // namespace
}  // namespace treadle::test
