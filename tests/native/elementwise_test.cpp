// Elementwise functions of floating-point numbers.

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

/// Numbers of every sign and exponent of float32 or float64.
Array random_bit_patterns(Index count, Dtype dtype, int seed) {
  Generator generator(seed);
  std::vector<std::uint64_t> words(count);
  for (std::uint64_t& word : words) word = generator.word();
  return Array::copy_of(words.data(), {count}, dtype);
}

/// Numbers of either sign, whose logarithms to base two are spread evenly.
Array random_sizes(Index count, Dtype dtype, double least, double most, int seed) {
  Generator generator(seed);
  Values values(count);
  for (double& value : values)
    value = std::exp2(generator.uniform(least, most)) * (generator.below(2) == 0 ? 1 : -1);
  return vector_of(values, dtype);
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

const Binary& binary_named(std::string_view name) {
  return *std::ranges::find(binary_functions, name, &Binary::name);
}

testing::AssertionResult matches(const Binary& function, const Array& a, const Array& b) {
  return close(function.op(a, b, {}), map_f64(a, b, function.reference),
               bound_for(a.dtype(), function.ulps))
         << "\n  in " << function.name;
}

TEST(Binary, KeepsItsBoundOverAllExponents) {
  constexpr Index count = 20'000;
  for (Dtype dtype : {Dtype::float32, Dtype::float64}) {
    for (const char* name : {"power", "arctan2", "remainder"}) {
      EXPECT_TRUE(matches(binary_named(name), random_bit_patterns(count, dtype, 1),
                          random_bit_patterns(count, dtype, 2)));
      EXPECT_TRUE(matches(binary_named(name), random_sizes(count, dtype, -40, 40, 3),
                          random_sizes(count, dtype, -8, 8, 4)));
    }
  }
}

TEST(Binary, LogaddexpKeepsTheDigitsOfASmallTerm) {
  for (Dtype dtype : {Dtype::float32, Dtype::float64}) {
    for (double low : {-2.0, -100.0}) {
      const Array x = random_array({20'000}, dtype, {.low = low, .high = 0});
      const Dense expected = map_f64(x, [](double v) { return std::log1p(std::exp(v)); });
      EXPECT_TRUE(close(logaddexp(x, 0), expected, bound_for(dtype, 3)));
    }
  }
}

TEST(Binary, ZerosHaveTheSignsOfTheirDefinitions) {
  const Values points = {0.0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 5, -5, inf, -inf};
  const auto count = static_cast<Index>(points.size());
  const auto expect_signs = [&](BinaryOp op, double (*reference)(double, double)) {
    for (Dtype dtype : float_dtypes) {
      const Array a = array_of({{count, 1}, points}, dtype);
      const Array b = vector_of(points, dtype);
      const Dense expected = map_f64(a, b, reference);
      const Dense result = op(a, b, {});
      for (Index i = 0; i < result.size(); ++i) {
        EXPECT_TRUE(expected[i] != 0 || std::signbit(result[i]) == std::signbit(expected[i]))
            << points[i / count] << " and " << points[i % count];
      }
    }
  };
  expect_signs(power, std::pow);
  expect_signs(arctan2, std::atan2);
  expect_signs(remainder,
               [](double a, double b) { return std::copysign(floored_remainder(a, b), b); });
  expect_signs(floor_divide,
               [](double a, double b) { return std::copysign(floored_quotient(a, b), a / b); });
}

TEST(Division, IsExactNextToMultiplesOfTheDivisor) {
  constexpr Index count = 20'000;
  for (Dtype dtype : {Dtype::float32, Dtype::float64}) {
    const Array b = random_sizes(count, dtype, -30, 30, 1);
    const Dense multiples = map_f64(random_sizes(count, dtype, -2, 22, 2), b,
                                    [](double n, double step) { return std::round(n) * step; });
    const Array a = array_of(multiples, dtype);
    EXPECT_TRUE(close(floor_divide(a, b), map_f64(a, b, floored_quotient)));
    EXPECT_TRUE(close(remainder(a, b), array_of(map_f64(a, b, floored_remainder), dtype)));
  }
}

TEST(Power, KeepsItsBoundOverTheWholeRangeOfResults) {
  constexpr Index count = 20'000;
  for (const auto& [dtype, range] : {std::pair{Dtype::float32, 155}, {Dtype::float64, 1080}}) {
    const Array result_exponents = random_array({count}, dtype, {.low = -1, .high = 1});
    for (double spread : {1e-5, 0.6, 100.0}) {
      const Array base = random_sizes(count, dtype, -spread, spread, 1);
      const Dense exponent =
          map_f64(base, result_exponents, [most = range](double x, double share) {
            const double y = share * most / std::log2(std::abs(x));
            return x < 0 ? std::round(y) : y;
          });
      EXPECT_TRUE(matches(binary_named("power"), base, array_of(exponent, dtype)));
    }
  }
}

TEST(Power, OfTwoKeepsItsBoundAndItsBitsAmongOtherBases) {
  constexpr Index count = 20'000;
  for (const auto& [dtype, range] : {std::pair{Dtype::float32, 170.0}, {Dtype::float64, 1100.0}}) {
    const Array y = random_array({count}, dtype, {.low = -range, .high = range, .specials = 0.01});
    const Array mixed = power(vector_of({2, 3}, dtype), reshape(y, {count, 1}));
    EXPECT_TRUE(matches(binary_named("power"), vector_of({2}, dtype), y));
    EXPECT_TRUE(identical(flatten(slice(mixed, {0, 0}, {count, 1})), power(2, y)));
  }
}

TEST(Power, IsExactWhereWholeNumbersAllow) {
  for (const auto& [dtype, limit] : {std::pair{Dtype::float32, 0x1p24}, {Dtype::float64, 0x1p53}}) {
    Values bases;
    Values exponents;
    Values powers;
    for (int base = -300; base <= 300; ++base) {
      double product = 1;
      for (int n = 0; n < 60 && std::abs(product) < limit; ++n, product *= base) {
        bases.push_back(base);
        exponents.push_back(n);
        powers.push_back(product);
      }
    }
    EXPECT_TRUE(identical(power(vector_of(bases, dtype), vector_of(exponents, dtype)),
                          vector_of(powers, dtype)));
  }
}

TEST(Power, GivesTheSameBitsForANumberAsForOneExponentAmongOthers) {
  const Values exponents = {0, 1, 2, 3, 4, 5, -1, -2, -3, 31, -31, 32, 0.5, -0.5, 1.5, 1.7};
  const auto kinds = static_cast<Index>(exponents.size());
  constexpr Index count = 2'000;
  for (Dtype dtype : float_dtypes) {
    // Arithmetic quiets a signalling NaN, of which the C library's power of zero is not one.
    const Array patterns = random_bit_patterns(count, dtype, 1) * 1;
    const Array twos = vector_of(Values(count, 2), dtype);
    for (const Array& x : {twos, random_array({count}, dtype, {.specials = 0.1}), patterns}) {
      const Array mixed = power(reshape(x, {count, 1}), vector_of(exponents, dtype));
      for (Index i = 0; i < kinds; ++i) {
        const Array alone = power(x, exponents[i]);
        EXPECT_TRUE(identical(flatten(slice(mixed, {0, i}, {count, i + 1})), alone))
            << exponents[i];
        EXPECT_TRUE(matches(binary_named("power"), x, vector_of({exponents[i]}, dtype)));
      }
    }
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

}  // namespace
}  // namespace treadle::test
