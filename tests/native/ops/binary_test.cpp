// Elementwise functions of two or three floating-point numbers.

#include <numbers>

#include "functions.h"

namespace treadle::test {
namespace {

using BinaryOp = Array (*)(Operand, Operand, Stream);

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

TEST(Power, SeesAnExponentThatChangesAnywhereInARow) {
  constexpr Index count = 301;
  for (Dtype dtype : {Dtype::float32, Dtype::float64}) {
    const Array x = random_array({count}, dtype);
    for (Index place = 0; place < count; place += 3) {
      Values exponents(count, 3);
      exponents[place] = 5;
      EXPECT_TRUE(matches(binary_named("power"), x, vector_of(exponents, dtype))) << place;
    }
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
