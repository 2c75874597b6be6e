#include "treadle/special.h"

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <numbers>
#include <numeric>

#include "support.h"
#include "treadle/exporting.h"
#include "treadle/transforms.h"

namespace treadle {
namespace {

using Reference = double (*)(double);

// The error is relative, or absolute for results below `floor`.
void expect_values(const Array& found, const std::vector<double>& points, Reference reference,
                   double tolerance, double floor = 0) {
  const std::vector<double> values = found.to_vector<double>();
  for (std::size_t i = 0; i < points.size(); ++i) {
    const double wanted = reference(points[i]);
    if (values[i] == wanted) continue;
    EXPECT_NEAR(values[i], wanted, tolerance * std::max(std::abs(wanted), floor)) << points[i];
  }
}

std::vector<double> spaced(double first, double last) {
  return linspace(first, last, 200, true, Dtype::float64).to_vector<double>();
}

TEST(Special, LogGammaMatchesTheCLibrary) {
  std::vector<double> points = spaced(-30.3, 40);
  points.insert(points.end(), {0, -2, 1, 2, 1e-300, -1e-300, 1e300, HUGE_VAL, -HUGE_VAL});
  const Reference reference = [](double x) {
    int sign = 0;
    return lgamma_r(x, &sign);
  };
  expect_values(special::lgamma(Array::from(points)), points, reference, 2e-14, 1);
}

TEST(Special, ErfcStaysAccurateInItsTail) {
  const std::vector<double> points = spaced(-6, 26);
  expect_values(special::erfc(Array::from(points)), points, std::erfc, 2e-13);
}

TEST(Special, BesselMatchesItsPowerSeries) {
  const std::vector<double> points = spaced(-30, 90);
  const Reference series = [](double x) {
    long double total = 1;
    for (int k = 300; k > 0; --k) total = 1 + total * x * x / (4 * k * k);
    return static_cast<double>(total);
  };
  expect_values(special::i0(Array::from(points)), points, series, 1e-14);
}

TEST(Special, PolygammaHasItsKnownValuesAndRecurrence) {
  using std::numbers::pi;
  const Array one(1.0, Dtype::float64);
  EXPECT_NEAR(special::digamma(one).item<double>(), -std::numbers::egamma, 2e-15);
  EXPECT_NEAR(special::polygamma(1, one).item<double>(), pi * pi / 6, 2e-15);
  EXPECT_NEAR(special::polygamma(3, one).item<double>(), std::pow(pi, 4) / 15, 1e-14);
  const std::vector<double> points = spaced(-9.27, 12);
  const Array x = Array::from(points);
  const auto step = [&](Index n) {
    return special::polygamma(n, x + 1) - special::polygamma(n, x);
  };
  expect_values(step(0), points, [](double v) { return 1 / v; }, 1e-9, 1);
  expect_values(step(1), points, [](double v) { return -1 / (v * v); }, 1e-6, 1);
  EXPECT_THROW(special::polygamma(-1, one), std::invalid_argument);
}

TEST(Special, LogGammaHasDerivativesInBothModes) {
  const Array x(2.5, Dtype::float64);
  const Function slope = grad([](const Arrays& in) { return special::lgamma(in[0]); });
  EXPECT_EQ(slope({x})[0].item<double>(), special::digamma(x).item<double>());
  EXPECT_EQ(jvp(slope, {x}, {ones_like(x)}).gradients[0].item<double>(),
            special::polygamma(1, x).item<double>());
}

TEST(Special, HypotNeitherOverflowsNorUnderflows) {
  const std::vector<double> points = {0, 3, 1e300, 1e-300, HUGE_VAL};
  const Array x = Array::from(points);
  expect_values(
      special::hypot(x, x / 2), points, [](double v) { return std::hypot(v, v / 2); }, 4e-16);
}

TEST(Special, NextAfterCrossesZeroAndInfinity) {
  const std::vector<double> points = {0, -0.0, 1, -1, 5e-324, -5e-324, HUGE_VAL, -HUGE_VAL, -3};
  const Array found = special::nextafter(Array::from(points), Array(-3.0, Dtype::float64));
  expect_values(found, points, [](double v) { return std::nextafter(v, -3); }, 0);
}

TEST(Special, DivisorsAndMultiplesMatchTheStandardLibrary) {
  const std::vector<Index> a = {0, 0, -4, 12, 832040};
  const std::vector<Index> b = {0, 7, 6, -18, 514229};
  const auto divisors = special::gcd(Array::from(a), Array::from(b)).to_vector<Index>();
  const auto multiples = special::lcm(Array::from(a), Array::from(b)).to_vector<Index>();
  for (std::size_t i = 0; i < a.size(); ++i) {
    EXPECT_EQ(divisors[i], std::gcd(a[i], b[i]));
    EXPECT_EQ(multiples[i], std::lcm(a[i], b[i]));
  }
  EXPECT_THROW(special::gcd(Array(1.5), Array(2)), std::invalid_argument);
}

TEST(Special, AnImportedFunctionKeepsItsDerivative) {
  const Array x = Array::from<double>({0.5, 1, 2, 30});
  const std::string path = testing::TempDir() + "special_" + std::to_string(getpid());
  FunctionExporter exporter;
  exporter.add(
      [](const Arrays& in, const NamedArrays& /*named*/) { return Arrays{special::lgamma(in[0])}; },
      {x});
  exporter.save(path);
  const KeywordFunction imported = import_function(path).function;
  std::remove(path.c_str());
  const auto total = [&](const Arrays& in) { return sum(imported(in, {})[0]); };
  EXPECT_TRUE(test::identical(grad(total)(Arrays{x})[0], special::digamma(x)));
}

}  // namespace
}  // namespace treadle
