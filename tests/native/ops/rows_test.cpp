// Kernels that work on one row at a time: the norms, softmax and its relatives, and RoPE.

#include "support.h"

namespace treadle::test {
namespace {

/// Rows of every tail length and layout. The last few hold NaN and infinities.
Arrays sample_rows(double low = -4, double high = 4) {
  Arrays samples;
  for (Dtype dtype : float_dtypes) {
    for (Index width : {1, 2, 7, 16, 17, 63, 64, 65, 257, 4099}) {
      samples.push_back(random_array({3, width}, dtype, {0, low, high, Layout::borrowed}));
    }
    for (Layout layout : layouts) {
      samples.push_back(random_array({2, 3, 37}, dtype, {0, low, high, layout}));
    }
    samples.push_back(random_array({0, 5}, dtype));
    samples.push_back(random_array({40'001}, dtype, {0, low, high}));
    samples.push_back(random_array({60, 19}, dtype, {0, low, high, Layout::owned, 0.05}));
  }
  return samples;
}

double mean_of(const Values& row, double (*term)(double)) {
  long double total = 0;
  for (double value : row) total += term(value);
  return static_cast<double>(total / row.size());
}

Dense normalized(const Array& x, bool centred, double eps) {
  return map_lanes(x, x.ndim() - 1, [=](Values row) {
    const double centre = centred ? mean_of(row, [](double v) { return v; }) : 0;
    for (double& value : row) value -= centre;
    const double spread = std::sqrt(mean_of(row, [](double v) { return v * v; }) + eps);
    for (double& value : row) value /= spread;
    return row;
  });
}

TEST(RmsNorm, MatchesItsDefinition) {
  int turn = 0;
  for (const Array& x : sample_rows()) {
    SCOPED_TRACE(describe(x));
    const Array weight = random_array({x.shape(-1)}, x.dtype(), {1, -2, 2, nth_layout(++turn)});
    const Dense plain = normalized(x, false, 1e-2);
    const Tolerance tolerance = computed(x.dtype(), 8);
    EXPECT_TRUE(close(fast::rms_norm(x, {}, 1e-2), plain, tolerance));
    EXPECT_TRUE(close(fast::rms_norm(x, weight, 1e-2), map_f64(plain, weight, std::multiplies<>()),
                      tolerance));
  }
}

TEST(RmsNorm, SquaresOfLargeHalvesDoNotOverflow) {
  const Array x = random_array({2, 100}, Dtype::float16, {.low = -6e4, .high = 6e4});
  EXPECT_TRUE(
      close(fast::rms_norm(x, {}, 1e-5), normalized(x, false, 1e-5), computed(x.dtype(), 8)));
}

TEST(LayerNorm, MatchesItsDefinition) {
  int turn = 0;
  for (const Array& x : sample_rows()) {
    SCOPED_TRACE(describe(x));
    const Array weight = random_array({x.shape(-1)}, x.dtype(), {1, -2, 2, nth_layout(++turn)});
    const Array bias = random_array({x.shape(-1)}, x.dtype(), {2, -2, 2, nth_layout(turn + 3)});
    const Dense plain = normalized(x, true, 1);
    const Dense scaled = map_f64(plain, weight, std::multiplies<>());
    // The mean of values up to 4 is off by a few of their ulps, and the weights reach 2.
    const Tolerance tolerance = computed(x.dtype(), 8).plus({16 * compute_epsilon(x.dtype())});
    EXPECT_TRUE(close(fast::layer_norm(x, {}, {}, 1), plain, tolerance));
    EXPECT_TRUE(close(fast::layer_norm(x, weight, {}, 1), scaled, tolerance));
    EXPECT_TRUE(
        close(fast::layer_norm(x, {}, bias, 1), map_f64(plain, bias, std::plus<>()), tolerance));
    EXPECT_TRUE(close(fast::layer_norm(x, weight, bias, 1), map_f64(scaled, bias, std::plus<>()),
                      tolerance));
  }
}

TEST(LayerNorm, ALargeMeanDoesNotCancelTheVariance) {
  const Array x = random_array({3, 333}, Dtype::float32, {.low = 9998, .high = 10002});
  const Tolerance few_ulps_of_the_mean = Tolerance{}.plus({4 * ulp_at(1e4, Dtype::float32)});
  EXPECT_TRUE(
      close(fast::layer_norm(x, {}, {}, 1e-5), normalized(x, true, 1e-5), few_ulps_of_the_mean));
}

double largest(const Values& row) {
  double top = -inf;
  for (double value : row) top = value > top || std::isnan(value) ? value : top;
  return top;
}

double log_sum_exp(const Values& row) {
  const double top = largest(row);
  if (!std::isfinite(top)) return top;
  long double total = 0;
  for (double value : row) total += std::exp(value - top);
  return top + std::log(static_cast<double>(total));
}

Values probabilities(Values row) {
  const double top = largest(row);
  long double total = 0;
  for (double& value : row) total += value = std::exp(value - top);
  for (double& value : row) value /= static_cast<double>(total);
  return row;
}

TEST(Softmax, MatchesItsDefinitionAlongEveryAxis) {
  for (const Array& x : sample_rows()) {
    for (int axis = 0; axis < x.ndim(); ++axis) {
      // Taking off the maximum rounds a number below 8, which is up to 4 ulps of its exponential.
      EXPECT_TRUE(
          close(softmax(x, axis), map_lanes(x, axis, probabilities), computed(x.dtype(), 16)))
          << describe(x) << " along " << axis;
    }
  }
}

TEST(Softmax, SurvivesLargeAndMaskedLogits) {
  for (Dtype dtype : float_dtypes) {
    const Array x = array_of({{3, 3}, {6e4, 6e4, -6e4, -inf, -3e4, -inf, -inf, -inf, -inf}}, dtype);
    EXPECT_TRUE(close(softmax(x, -1), {{3, 3}, {0.5, 0.5, 0, 0, 1, 0, nan, nan, nan}}));
    EXPECT_TRUE(
        close(logsumexp(x, -1, true), reduce_lanes(x, {1}, log_sum_exp), computed(dtype, 1)));
  }
}

Tolerance log_sum_tolerance(Dtype dtype) {
  return computed(dtype, 2).plus({16 * compute_epsilon(dtype)});
}

TEST(LogSumExp, MatchesItsDefinitionAlongEveryAxis) {
  for (const Array& x : sample_rows(-30, 10)) {
    Axes every;
    for (int axis = 0; axis < x.ndim(); ++axis) {
      every.push_back(axis);
      EXPECT_TRUE(close(logsumexp(x, axis, true), reduce_lanes(x, {axis}, log_sum_exp),
                        log_sum_tolerance(x.dtype())))
          << describe(x) << " along " << axis;
    }
    EXPECT_TRUE(close(logsumexp(x, {}, true), reduce_lanes(x, every, log_sum_exp),
                      log_sum_tolerance(x.dtype())))
        << describe(x);
  }
}

TEST(CrossEntropy, MatchesItsDefinition) {
  int turn = 0;
  for (const Array& x : sample_rows()) {
    const Index classes = x.shape(-1);
    const Shape batch(x.shape().begin(), x.shape().end() - 1);
    const Dtype kind = ++turn % 2 == 0 ? Dtype::int32 : Dtype::uint64;
    const Array targets = random_array(batch, kind, {1, 0, 1.0 * classes, nth_layout(turn)});
    const Dense logits = x;
    const Dense totals = reduce_lanes(logits, {x.ndim() - 1}, log_sum_exp);
    Dense expected = targets;
    for (Index i = 0; i < expected.size(); ++i) {
      expected[i] = totals[i] - logits[i * classes + static_cast<Index>(expected[i])];
    }
    const Array result = fast::cross_entropy(x, targets);
    EXPECT_EQ(result.dtype(), is_half(x.dtype()) ? Dtype::float32 : x.dtype());
    EXPECT_TRUE(close(result, expected, log_sum_tolerance(result.dtype()))) << describe(x);
  }
}

struct Rotation {
  int dims;
  bool traditional = false;
  double scale = 1;
  /// One for all of the batch, or one for each entry.
  Values offsets = {0};
  /// In place of a base of 10,000.
  OptionalArray freqs = std::nullopt;
};

testing::AssertionResult rotates(const Array& x, const Rotation& how) {
  const int pairs = how.dims / 2;
  Values periods(pairs);
  for (int i = 0; i < pairs; ++i) periods[i] = std::pow(1e4, 1.0 * i / pairs);
  if (how.freqs) periods = Dense(*how.freqs).values;
  Dense expected = x;
  Values bounds(x.size());
  for (Index start = 0; start < x.size(); start += x.shape(-1)) {
    const double offset = how.offsets[start / (x.size() / x.shape(0)) % how.offsets.size()];
    const Index position = start / x.shape(-1) % x.shape(-2);
    for (int i = 0; i < pairs; ++i) {
      const Index first = start + (how.traditional ? 2 * i : i);
      const Index second = first + (how.traditional ? 1 : pairs);
      const double angle = how.scale * (offset + position) / periods[i];
      const double a = expected[first];
      const double b = expected[second];
      expected[first] = a * std::cos(angle) - b * std::sin(angle);
      expected[second] = a * std::sin(angle) + b * std::cos(angle);
      // The angle is a product of rounded numbers, one a power with a rounded exponent, and its
      // error turns the pair.
      const double epsilons = 4 + std::abs(angle) * (4 + (how.freqs ? 0 : std::log(periods[i])));
      bounds[first] = bounds[second] = epsilons * compute_epsilon(x.dtype()) * std::hypot(a, b);
    }
  }
  const std::optional<double> base = how.freqs ? std::nullopt : std::optional(1e4);
  const Array each = vector_of(how.offsets, Dtype::int32);
  const Operand offset =
      each.size() > 1 ? Operand(each) : Operand(static_cast<int>(how.offsets[0]));
  return close(fast::rope(x, how.dims, how.traditional, base, how.scale, offset, how.freqs),
               expected, computed(x.dtype(), 1).plus(bounds))
         << "\n  for " << describe(x) << "; dims " << how.dims << "; traditional "
         << how.traditional;
}

TEST(Rope, TurnsPairsOfEveryWidthAndLeavesTheRest) {
  for (Dtype dtype : float_dtypes) {
    for (bool traditional : {false, true}) {
      for (int dims : {2, 6, 16, 34, 64, 128, 258}) {
        for (int rest : {0, 5}) {
          const Array x = random_array({2, 3, 5, dims + rest}, dtype, {.layout = Layout::borrowed});
          EXPECT_TRUE(rotates(x, {dims, traditional, 1, {1.0 * rest}}));
        }
      }
    }
  }
}

TEST(Rope, TakesOffsetsScalesAndFrequenciesInEveryLayout) {
  for (Dtype dtype : float_dtypes) {
    for (Layout layout : layouts) {
      const Array freqs = random_array({10}, Dtype::float32, {1, 1, 500, layout});
      for (const Shape& shape : {Shape{3, 7, 20}, {3, 4, 1, 20}, {3, 2, 2, 3, 24}}) {
        const Array x = random_array(shape, dtype, {.layout = layout, .specials = 0.01});
        EXPECT_TRUE(rotates(x, {20, false, 0.25, {0, 900, -3}}));
        EXPECT_TRUE(rotates(x, {20, true, 1, {100'000}}));
        EXPECT_TRUE(rotates(x, {20, false, 2, {11}, freqs}));
      }
    }
  }
}

TEST(Rope, LongEmptyAndTransposedSequences) {
  for (const Shape& shape : {Shape{1, 2, 700, 32}, {1, 2, 0, 32}, {0, 2, 3, 32}}) {
    EXPECT_TRUE(rotates(random_array(shape, Dtype::float32), {32}));
  }
  EXPECT_TRUE(rotates(swapaxes(random_array({2, 9, 4, 32}, Dtype::bfloat16), 1, 2), {32}));
}

TEST(Rows, TransposedHeadsGiveWhatTheirCopyDoes) {
  for (Dtype dtype : float_dtypes) {
    for (Index width : {6, 40, 64, 258}) {
      const Array heads =
          swapaxes(random_array({2, 71, 3, width}, dtype, {.layout = Layout::borrowed}), 1, 2);
      const Array copy = array_of(heads, dtype);
      const Array weight = random_array({width}, dtype, {.seed = 1});
      const auto turned = [=](const Array& x) { return fast::rope(x, 6, false, 100, 1, 3); };
      EXPECT_TRUE(identical(heads * 0.3, copy * 0.3));
      EXPECT_TRUE(
          identical(fast::rms_norm(heads, weight, 1e-3), fast::rms_norm(copy, weight, 1e-3)));
      EXPECT_TRUE(identical(turned(heads), turned(copy)));
    }
  }
}

TEST(Rope, AnInfinitePeriodTurnsNothing) {
  const Array x = random_array({1, 5, 4}, Dtype::float32);
  EXPECT_TRUE(rotates(x, {4, false, 1, {7}, vector_of({3, inf})}));
}

}  // namespace
}  // namespace treadle::test
