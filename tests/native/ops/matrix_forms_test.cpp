// Functions of matrices and float64 transforms, against closed forms.

#include "treadle/linalg.h"

#include <numbers>

#include "support.h"
#include "treadle/fft.h"
#include "treadle/transforms.h"

namespace treadle::test {
namespace {

Array square_of(const Values& values) { return array_of({{2, 2}, values}, Dtype::float64); }
Tolerance within(double bound) { return {.absolute = {bound}}; }

TEST(MatrixForms, TheExponentialOfASkewMatrixIsARotation) {
  for (const double t : {0.0, 0.5, 40.0}) {
    const Dense rotation({2, 2}, {std::cos(t), -std::sin(t), std::sin(t), std::cos(t)});
    EXPECT_TRUE(close(linalg::expm(square_of({0, -t, t, 0})), rotation, within(1e-13)));
  }
}

TEST(MatrixForms, PowersOfAShearAddUp) {
  for (const Index n : {Index{0}, Index{13}, Index{-6}, std::numeric_limits<Index>::min()}) {
    EXPECT_TRUE(close(linalg::matrix_power(square_of({1, 1, 0, 1}), n),
                      Dense({2, 2}, {1, static_cast<double>(n), 0, 1})));
  }
}

TEST(MatrixForms, PackedFactorsRebuildTheMatrix) {
  const Array a = random_array({5, 5}, Dtype::float64);
  const linalg::Reflectors q = linalg::householder_qr(a);
  EXPECT_TRUE(close(linalg::reflect(q, triu(q.packed)), a, within(1e-13)));
  EXPECT_TRUE(close(linalg::lu_solve(linalg::lu_factor(a), a), identity(5), within(1e-12)));
}

TEST(MatrixForms, ReflectionsTakeBatchesAndSeveralBlocks) {
  const Array a = random_array({2, 150, 140}, Dtype::float64);
  const linalg::Reflectors q = linalg::householder_qr(a);
  EXPECT_TRUE(close(linalg::reflect(q, triu(q.packed)), a, within(1e-12)));
  EXPECT_TRUE(close(linalg::reflect(q, a, true), triu(q.packed), within(1e-12)));
}

TEST(MatrixForms, RealEigenvaluesMoveWithTheDiagonalOfATriangle) {
  const auto values = [](const Arrays& in) { return Arrays{linalg::real_eig(in[0]).values}; };
  const auto [results, tangents] =
      jvp(values, {square_of({1, 5, 0, 3})}, {square_of({7, 1, 0, 9})});
  EXPECT_TRUE(close(results[0], square_of({1, 0, 3, 0}), within(1e-13)));
  EXPECT_TRUE(close(tangents[0], square_of({7, 0, 9, 0}), within(1e-13)));
}

TEST(TransformPairs, AnImpulseGivesTheRootsOfUnityInFloat64) {
  for (const Index n : {6, 64, 1009, 37 * 41, 30'000}) {
    Dense impulse(Shape{n});
    Dense roots(Shape{n / 2 + 1, 2});
    impulse[5] = 1;
    for (Index k = 0; k <= n / 2; ++k) {
      const double angle =
          -2 * std::numbers::pi * static_cast<double>(5 * k % n) / static_cast<double>(n);
      roots[2 * k] = std::cos(angle);
      roots[2 * k + 1] = std::sin(angle);
    }
    const Array spectrum = fft::transform_pairs(array_of(impulse, Dtype::float64),
                                                fft::Direction::from_real, Shape{n}, 0);
    EXPECT_TRUE(close(spectrum, roots, within(1e-13))) << n;
    EXPECT_TRUE(close(fft::transform_pairs(spectrum, fft::Direction::to_real, Shape{n}, 0), impulse,
                      within(1e-13)))
        << n;
  }
}

}  // namespace
}  // namespace treadle::test
