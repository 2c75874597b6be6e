// The Fourier and Hadamard transforms against their definitions.

#include <unistd.h>

#include <bit>
#include <complex>
#include <cstdio>
#include <numbers>

#include "support.h"
#include "treadle/exporting.h"
#include "treadle/fft.h"

namespace treadle::test {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

Signal values_of(const Array& x) {
  const auto values = x.to_vector<std::complex<float>>();
  return {values.begin(), values.end()};
}

Array random_complex(Index rows, Index length) {
  return view(random_array({rows, 2 * length}, Dtype::float32), Dtype::complex64);
}

// Compares the rows of `actual` with the plain sums over those of `x`; long ones at some places.
void check_sums(const Array& actual, const Signal& x, Index length, double direction) {
  Signal roots(length);
  for (Index j = 0; j < length; ++j) {
    roots[j] = std::polar(1.0, direction * 2 * std::numbers::pi * static_cast<double>(j) / length);
  }
  const Signal values = values_of(actual);
  const Index kept = actual.shape(1);
  const Index step = 1 + 2 * (actual.size() * length / 200000);
  double worst = 0;
  for (Index i = 0; i < actual.size(); i += std::clamp<Index>(actual.size() - 1 - i, 1, step)) {
    Complex sum;
    for (Index j = 0; j < length; ++j)
      sum += x[i / kept * length + j] * roots[j * (i % kept) % length];
    const double error = std::abs(values[i] - sum);
    worst = error <= worst ? worst : error;
    ASSERT_FALSE(std::isnan(error));
  }
  // Elements have a size of about three.
  EXPECT_LE(worst, 16 * compute_epsilon(Dtype::float32) * 3 * std::sqrt(length));
}

// The whole spectra that the first halves in `x` stand for.
Signal hermitian(const Signal& x, Index length) {
  Signal whole;
  for (std::size_t start = 0; start < x.size(); start += length / 2 + 1) {
    for (Index k = 0; k < length; ++k) {
      const Complex value = 2 * k <= length ? x[start + k] : std::conj(x[start + length - k]);
      whole.push_back(2 * k % length == 0 ? value.real() : value);
    }
  }
  return whole;
}

// Along the rows, or along the columns of their transpose.
void check_transforms(Index rows, Index length, bool columns) {
  SCOPED_TRACE(describe(Shape{rows, length}) + (columns ? " as columns" : ""));
  const auto run = [&](decltype(&fft::fft) transform, const Array& x, fft::Norm norm) {
    if (!columns) return transform(x, length, 1, norm, {});
    return transpose(transform(contiguous(transpose(x)), length, 0, norm, {}));
  };
  const Array z = random_complex(rows, length);
  const Array x = random_array({rows, length}, Dtype::float32, {.layout = nth_layout(length)});
  const Array half = random_complex(rows, length / 2 + 1);
  check_sums(run(fft::fft, z, fft::Norm::backward), values_of(z), length, -1);
  check_sums(run(fft::ifft, z, fft::Norm::forward), values_of(z), length, 1);
  if (x.strides()[1] != 0)
    check_sums(run(fft::rfft, x, fft::Norm::backward), values_of(x), length, -1);
  check_sums(run(fft::irfft, half, fft::Norm::forward), hermitian(values_of(half), length), length,
             1);
}

TEST(Fourier, BundlesMatchTheSumsForEveryRadixAndTail) {
  for (Index length = 1; length <= 36; ++length) {
    check_transforms(1 + length * 7 % 35, length, false);
    check_transforms(8 + length % 26, length, true);
  }
  for (const Index length : {49, 64, 97, 101, 121, 202, 400})
    check_transforms(17, length, length % 2 == 0);
}

TEST(Fourier, LongRowsMatchTheSums) {
  for (const Index length : {256, 257, 315, 514, 1000, 1024, 9 * 101, 16384}) {
    check_transforms(2, length, length == 1000);
  }
}

TEST(Fourier, PairsKeepFloat64ForEveryRadixAndTail) {
  for (const Index length : {1, 2, 7, 12, 30, 33, 64, 101, 202, 256, 257, 315, 514, 1000}) {
    for (const Index rows : {1, 11}) {
      SCOPED_TRACE(describe(Shape{rows, length}));
      const Array x = random_array({rows, length}, Dtype::float64);
      const Values values = x.to_vector<double>();
      Dense sums(Shape{rows, length / 2 + 1, 2});
      for (Index i = 0; i < rows * (length / 2 + 1); ++i) {
        const Index row = i / (length / 2 + 1);
        for (Index j = 0; j < length; ++j) {
          const auto turn = static_cast<double>(j * (i % (length / 2 + 1)) % length);
          const double angle = -2 * std::numbers::pi * turn / static_cast<double>(length);
          sums[2 * i] += values[row * length + j] * std::cos(angle);
          sums[2 * i + 1] += values[row * length + j] * std::sin(angle);
        }
      }
      const Tolerance bound{.absolute = {1e-12}};
      const Array spectra = fft::transform_pairs(x, fft::Direction::from_real, {}, 1);
      EXPECT_TRUE(close(spectra, sums, bound));
      EXPECT_TRUE(close(fft::transform_pairs(spectra, fft::Direction::to_real, Shape{length}, 1), x,
                        bound));
    }
  }
}

TEST(Fourier, ThreadsChangeNoBit) {
  for (const Shape& shape : {Shape{700, 90}, Shape{9, 9000}, Shape{1, 100003}, Shape{1, 1 << 17}}) {
    const Array x = random_array(shape, Dtype::float32);
    const auto with_threads = [&](int count) {
      const ThreadCount threads(count);
      const Array y = fft::irfft(fft::rfft(x));
      eval({y});
      return y;
    };
    EXPECT_TRUE(identical(with_threads(3), with_threads(1))) << describe(shape);
  }
}

TEST(Hadamard, MatchesSylvestersSums) {
  for (const Dtype dtype : float_dtypes) {
    for (Index length = 1; length <= 1 << 16; length *= 2) {
      const Array x = random_array({length < 100 ? 37 : 1, length}, dtype,
                                   {.layout = nth_layout(std::countr_zero<std::uint64_t>(length))});
      SCOPED_TRACE(describe(x));
      const Dense expected = map_lanes(x, 1, [&](Values row) {
        for (Index gap = 1; gap < length; gap *= 2) {
          for (Index i = 0; i < length; ++i) {
            if ((i & gap) == 0)
              row[i + gap] = std::exchange(row[i], row[i] + row[i + gap]) - row[i + gap];
          }
        }
        for (double& value : row) value /= 256;
        return row;
      });
      const double bound = 64 * compute_epsilon(dtype) * std::sqrt(length) / 256;
      EXPECT_TRUE(
          close(hadamard_transform(x, 1.0 / 256), expected, computed(dtype, 4).plus({bound})));
    }
  }
}

TEST(Hadamard, OtherOrdersGiveOrthogonalRowsOfOnes) {
  for (const Dtype dtype : {Dtype::float32, Dtype::float64}) {
    for (const Index length : {12, 20, 28, 12 * 8, 20 * 4, 12 * 16}) {
      const Array matrix = hadamard_transform(identity(length, dtype), 1);
      EXPECT_TRUE(identical(abs(matrix), ones({length, length}, dtype)));
      EXPECT_TRUE(
          identical(abs(matmul(matrix, transpose(matrix))), identity(length, dtype) * length));
    }
  }
}

TEST(Export, KeepsTransformsAndPartialProductsWithTheirGradients) {
  const Array segments = Array::from<int>({0, 5, 3, 20}, Shape{2, 2});
  const auto loss = [&](const Arrays& in) {
    const Array x = hadamard_transform(fft::irfft(square(fft::rfft(in[0]))));
    return sum(square(segmented_mm(x, transpose(in[0]), segments))) +
           sum(block_masked_mm(x, transpose(x), 32, Array(0.5)));
  };
  const KeywordFunction function = [&](const Arrays& in, const NamedArrays& /*named*/) {
    return grad(loss)(in);
  };
  const Arrays arguments{random_array({3, 20}, Dtype::float32)};
  const std::string path = testing::TempDir() + "fourier_" + std::to_string(getpid());
  FunctionExporter exporter;
  exporter.add(function, arguments);
  exporter.save(path);
  EXPECT_TRUE(
      identical(import_function(path).function(arguments, {})[0], function(arguments, {})[0]));
  std::remove(path.c_str());
}

}  // namespace
}  // namespace treadle::test
