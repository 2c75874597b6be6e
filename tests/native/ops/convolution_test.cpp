#include "support.h"

namespace treadle::test {
namespace {

// Every list of options has an entry for each axis.
struct Case {
  Shape input;
  Shape weight;
  ConvOptions options;
};

Case plain(const Shape& input, const Shape& weight, Index stride, Index padding, Index dilation = 1,
           Index input_dilation = 1, bool flip = false) {
  const auto all = [&](Index value) { return Shape(input.size() - 2, value); };
  return {input,
          weight,
          {all(stride), all(padding), all(padding), all(dilation), all(input_dilation),
           input.back() / weight.back(), flip}};
}

// The pixel that a tap of an output pixel reads, or -1 for a zero.
Index source_pixel(const Case& c, const Shape& result, Index pixel, Index tap) {
  const ConvOptions& o = c.options;
  Index source = 0;
  Index scale = 1;
  for (std::size_t i = o.stride.size(); i-- > 0;) {
    const Index taps = c.weight[i + 1];
    const Index at = pixel % result[i + 1] * o.stride[i] - o.padding_before[i] +
                     (o.flip ? taps - 1 - tap % taps : tap % taps) * o.kernel_dilation[i];
    const Index spread = o.input_dilation[i];
    if (at < 0 || at % spread != 0 || at / spread >= c.input[i + 1]) return -1;
    source += at / spread * scale;
    scale *= c.input[i + 1];
    pixel /= result[i + 1];
    tap /= taps;
  }
  return source + pixel * scale;
}

// The result, the input's gradient and the weight's, by the definition.
std::vector<Dense> reference(const Case& c, const Dense& x, const Dense& w, const Dense& g) {
  std::vector<Dense> sums = {Dense(g.shape), Dense(x.shape), Dense(w.shape)};
  const Index outputs = w.shape[0];
  const Index channels = w.shape.back();
  const Index taps = w.size() / outputs / channels;
  for (Index pixel = 0; pixel < g.size() / outputs; ++pixel) {
    for (Index tap = 0; tap < taps; ++tap) {
      const Index source = source_pixel(c, g.shape, pixel, tap);
      for (Index output = 0; source >= 0 && output < outputs; ++output) {
        const Index at = pixel * outputs + output;
        const Index in = source * x.shape.back() + output / (outputs / c.options.groups) * channels;
        const Index factor = (output * taps + tap) * channels;
        for (Index i = 0; i < channels; ++i) {
          sums[0][at] += x[in + i] * w[factor + i];
          sums[1][in + i] += g[at] * w[factor + i];
          sums[2][factor + i] += g[at] * x[in + i];
        }
      }
    }
  }
  return sums;
}

// The input, the weight and a cotangent.
Arrays operands(const Case& c, Dtype dtype, Draw draw) {
  Arrays arrays;
  const auto add = [&](const Shape& shape) {
    draw.layout = nth_layout(draw.seed++);
    arrays.push_back(random_array(shape, dtype, draw));
  };
  add(c.input);
  add(c.weight);
  add(conv_general(arrays[0], arrays[1], c.options).shape());
  return arrays;
}

Arrays computed_sums(const Case& c, const Arrays& in) {
  const Derivatives d =
      vjp([&](const Arrays& a) { return Arrays{conv_general(a[0], a[1], c.options)}; },
          {in[0], in[1]}, {in[2]});
  return {d.outputs[0], d.gradients[0], d.gradients[1]};
}

// How many terms each of the three sums has at most.
Values term_counts(const Case& c, const Shape& result) {
  const Index taps = size_of(c.weight) / c.weight[0] / c.weight.back();
  const Index pixels = size_of(result) / result.back();
  return {static_cast<double>(taps * c.weight.back()), static_cast<double>(taps * c.weight[0]),
          static_cast<double>(pixels)};
}

Dense magnitudes(const Array& a) {
  return map_f64(a, [](double v) { return std::abs(v); });
}

void check_term_by_term(const Case& c, Dtype dtype, int seed) {
  const Arrays in = operands(c, dtype, {.seed = seed});
  SCOPED_TRACE(describe(in));
  const Arrays actual = computed_sums(c, in);
  const std::vector<Dense> expected = reference(c, in[0], in[1], in[2]);
  const std::vector<Dense> sizes =
      reference(c, magnitudes(in[0]), magnitudes(in[1]), magnitudes(in[2]));
  const Values terms = term_counts(c, in[2].shape());
  for (int i = 0; i < 3; ++i) {
    const double share = summation_error(dtype, static_cast<Index>(terms[i]));
    const Dense bounds = map_f64(sizes[i], [&](double size) { return size * share; });
    EXPECT_TRUE(close(actual[i], expected[i], computed(dtype, 1).plus(bounds.values))) << i;
  }
}

const Case direct_cases[] = {
    plain({2, 9, 11, 3}, {20, 3, 3, 3}, 1, 1),
    plain({1, 15, 14, 3}, {64, 7, 7, 3}, 2, 3),
    plain({2, 6, 5, 50}, {70, 3, 3, 50}, 2, 1),
    plain({1, 3, 4, 290}, {270, 1, 1, 290}, 1, 0),
    plain({2, 7, 7, 17}, {9, 1, 1, 17}, 2, 0),
    plain({3, 700, 2}, {5, 4, 2}, 1, 2),
    plain({1, 4, 5, 20}, {18, 4, 4, 20}, 1, 2, 1, 2, true),
    plain({2, 4, 5, 6, 6}, {9, 2, 3, 2, 2}, 1, 1, 2),
    plain({1, 9, 9, 40}, {3, 3, 3, 40}, 1, 1),
    plain({2, 9, 8, 24}, {24, 3, 3, 4}, 1, 1),
    plain({1, 30, 21, 2}, {90, 2, 3, 2}, 1, 1),
    // Few outputs.
    plain({2, 5, 6, 70}, {7, 3, 3, 70}, 1, 1, 1, 2),
    // Depthwise, and with a single channel.
    plain({2, 9, 13, 37}, {37, 3, 3, 1}, 1, 1),
    plain({1, 20, 30, 16}, {16, 5, 5, 1}, 2, 2),
    plain({2, 700, 1}, {1, 300, 1}, 1, 20, 1, 1, true),
    plain({1, 6, 90, 1}, {1, 3, 3, 1}, 1, 2, 2),
};

// These suit Winograd's algorithm: with a weight that is transformed once or by each task, with
// ragged blocks and tiles, and as a phase of a transposed convolution.
const Case tiled_cases[] = {
    plain({5, 18, 19, 17}, {21, 3, 3, 17}, 1, 1),
    plain({9, 11, 12, 140}, {16, 3, 3, 140}, 1, 1),
    plain({1, 7, 7, 70}, {75, 3, 3, 70}, 1, 1, 1, 1, true),
    plain({2, 14, 9, 32}, {16, 3, 3, 32}, 1, 0),
    plain({1, 8, 7, 16}, {16, 6, 6, 16}, 1, 3, 1, 2),
};

TEST(Convolution, MatchesItsDefinitionInEveryDtype) {
  int seed = 0;
  for (const Case& c : direct_cases) {
    for (const Dtype dtype : float_dtypes) check_term_by_term(c, dtype, ++seed);
  }
}

TEST(Convolution, MatchesItsDefinitionForAnyMixOfOptions) {
  Generator random(5);
  for (int seed = 0; seed < 400; ++seed) {
    const Index groups = 1 + random.below(3);
    Case c{{1 + random.below(2)},
           {groups * (1 + random.below(3))},
           {{}, {}, {}, {}, {}, groups, random.below(2) == 0}};
    ConvOptions& o = c.options;
    for (Index axis = random.below(3); axis >= 0; --axis) {
      c.input.push_back(1 + random.below(6));
      c.weight.push_back(1 + random.below(4));
      o.stride.push_back(1 + random.below(4));
      o.kernel_dilation.push_back(1 + random.below(3));
      o.input_dilation.push_back(1 + random.below(4));
      o.padding_before.push_back(random.below(7) - 2);
      const Index least = (c.weight.back() - 1) * o.kernel_dilation.back() -
                          (c.input.back() - 1) * o.input_dilation.back() - o.padding_before.back();
      o.padding_after.push_back(std::max(least, random.below(7) - 2));
    }
    c.weight.push_back(1 + random.below(3));
    c.input.push_back(groups * c.weight.back());
    check_term_by_term(c, seed % 4 == 0 ? Dtype::float64 : Dtype::float32, seed);
  }
}

// With factors of at most 1, the bound is a share of the root of the number of terms if they have
// either sign, and of their number if they have one.
TEST(Convolution, KeepsWinogradsErrorWithinItsBound) {
  const double epsilon = compute_epsilon(Dtype::float32);
  for (const Case& c : tiled_cases) {
    for (const double low : {-1.0, 0.0}) {
      const Arrays in = operands(c, Dtype::float32, {.seed = 1, .low = low, .high = 1});
      SCOPED_TRACE(describe(in));
      const Arrays actual = computed_sums(c, in);
      const std::vector<Dense> expected = reference(c, in[0], in[1], in[2]);
      const Values terms = term_counts(c, in[2].shape());
      for (int i = 0; i < 3; ++i) {
        const double bound = epsilon * (low < 0 ? 64 * std::sqrt(terms[i]) : 8 * terms[i]);
        EXPECT_TRUE(close(actual[i], expected[i], Tolerance{}.plus({bound}))) << i;
      }
    }
  }
}

TEST(Convolution, IsExactForSmallIntegers) {
  for (const Case& c : tiled_cases) {
    Arrays in = operands(c, Dtype::float32, {.seed = 2, .low = -9, .high = 9});
    for (Array& operand : in) operand = round(operand);
    const Arrays actual = computed_sums(c, in);
    const std::vector<Dense> expected = reference(c, in[0], in[1], in[2]);
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(close(actual[i], expected[i])) << i;
  }
}

// For the result and both gradients, which are linear in each of two operands.
TEST(Convolution, LetsAHugeValueChangeOnlyTheSumsThatHoldIt) {
  for (const Case& c : tiled_cases) {
    for (const int changed : {0, 2}) {
      Arrays in = operands(c, Dtype::float32, {.seed = 3, .low = 0.5, .high = 1});
      const Arrays before = computed_sums(c, in);
      const std::vector<Dense> expected_before = reference(c, in[0], in[1], in[2]);
      Dense values = in[changed];
      values[0] = values[values.size() / 2 + 1] = 1e20;
      in[changed] = array_of(values, Dtype::float32);
      const Arrays after = computed_sums(c, in);
      const std::vector<Dense> expected = reference(c, in[0], in[1], in[2]);
      for (int i = 0; i < 3; ++i) {
        const Dense old_sums = before[i];
        const Dense new_sums = after[i];
        for (Index j = 0; j < old_sums.size(); ++j)
          ASSERT_EQ(new_sums[j] == old_sums[j], expected[i][j] == expected_before[i][j]) << i;
      }
    }
  }
}

TEST(Convolution, KeepsValuesThatAreNotFiniteWithinTheirWindows) {
  const Case c = plain({1, 14, 14, 16}, {16, 3, 3, 16}, 1, 0);
  for (const double special : {inf, nan}) {
    Arrays in = operands(c, Dtype::float32, {.low = 0.5, .high = 1});
    Dense x = in[0];
    x[(6 * 14 + 5) * 16 + 3] = special;
    in[0] = array_of(x, Dtype::float32);
    const Arrays actual = computed_sums(c, in);
    const std::vector<Dense> expected = reference(c, in[0], in[1], in[2]);
    for (const int i : {0, 2}) EXPECT_TRUE(close(actual[i], expected[i], ulps(Dtype::float32, 16)));
  }
}

TEST(Convolution, GivesTheSameBitsForAnyThreadCount) {
  for (const Case& c :
       {plain({4, 30, 30, 32}, {80, 3, 3, 32}, 1, 1),
        plain({1, 14, 14, 100}, {200, 3, 3, 100}, 1, 1),
        plain({3, 30, 30, 50}, {140, 3, 3, 50}, 2, 1), plain({3, 40, 40, 24}, {24, 3, 3, 1}, 1, 1),
        plain({3, 40, 40, 3}, {24, 3, 3, 3}, 1, 1), plain({2, 30, 30, 40}, {3, 3, 3, 40}, 1, 1),
        plain({1, 30000, 1}, {1, 9, 1}, 1, 4)}) {
    const Arrays in = operands(c, Dtype::float32, {});
    const auto with_threads = [&](int count) {
      const ThreadCount threads(count);
      Arrays sums = computed_sums(c, in);
      eval(sums);
      return sums;
    };
    const Arrays one = with_threads(1);
    const Arrays many = with_threads(3);
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(identical(many[i], one[i])) << describe(in) << i;
  }
}

// Pooling. A case's weight gives the window.

// The result and the input's gradient, by the definition.
std::vector<Dense> pooled(const Case& c, bool takes_maximum, const Dense& x, const Dense& g) {
  std::vector<Dense> results = {Dense(g.shape), Dense(x.shape)};
  const Index channels = x.shape.back();
  const Index taps = size_of(c.weight) / channels;
  for (Index at = 0; at < g.size(); ++at) {
    std::vector<Index> window;
    double top = -inf;
    double total = 0;
    for (Index tap = 0; tap < taps; ++tap) {
      const Index source = source_pixel(c, g.shape, at / channels, tap);
      if (source < 0) continue;
      window.push_back(source * channels + at % channels);
      const double value = x[window.back()];
      top = value > top || std::isnan(value) ? value : top;
      total += value;
    }
    if (takes_maximum)
      std::erase_if(window, [&](Index i) { return x[i] != top && !std::isnan(x[i]); });
    const auto shares = static_cast<double>(takes_maximum ? std::ssize(window) : taps);
    results[0][at] = takes_maximum ? top : total / shares;
    for (const Index i : window) results[1][i] += g[at] / shares;
  }
  return results;
}

TEST(Pooling, MatchesItsDefinitionWithTiesAndSpecialValues) {
  int seed = 0;
  for (const Case& c :
       {plain({2, 8, 10, 32}, {32, 2, 2, 1}, 2, 0), plain({2, 31, 40, 21}, {21, 3, 3, 1}, 2, 1),
        plain({1, 9, 7, 5}, {5, 2, 3, 1}, 3, 2), plain({2, 5, 6, 7, 3}, {3, 3, 2, 3, 1}, 1, 1),
        plain({2, 400, 1}, {1, 5, 1}, 1, 1), plain({1, 300, 9}, {9, 290, 1}, 4, 0)}) {
    const Shape window(c.weight.begin() + 1, c.weight.end() - 1);
    for (const Dtype dtype : float_dtypes) {
      for (const bool takes_maximum : {true, false}) {
        const auto pool = [&](const Arrays& a) {
          return Arrays{(takes_maximum ? max_pool : avg_pool)(
              a[0], window, {c.options.stride, c.options.padding_before}, {})};
        };
        ++seed;
        const Dense drawn = random_array(c.input, dtype, {.seed = seed, .specials = 0.01});
        const Array x = array_of(map_f64(drawn, [](double v) { return std::floor(v); }), dtype,
                                 nth_layout(seed / 2));
        const Array g = random_array(pool({x})[0].shape(), dtype, {.seed = seed});
        SCOPED_TRACE(describe(x) + (takes_maximum ? " max" : " average"));
        const Derivatives actual = vjp(pool, {x}, {g});
        const std::vector<Dense> expected = pooled(c, takes_maximum, x, g);
        EXPECT_TRUE(close(actual.outputs[0], expected[0], computed(dtype, 1)));
        EXPECT_TRUE(close(actual.gradients[0], expected[1],
                          computed(dtype, 1).plus({32 * compute_epsilon(dtype)})));
      }
    }
  }
}

TEST(Pooling, GivesTheSameBitsForAnyThreadCount) {
  const Array x = random_array({2, 90, 50, 20}, Dtype::float32);
  for (const auto pool : {max_pool, avg_pool}) {
    const auto with_threads = [&](int count) {
      const ThreadCount threads(count);
      const auto apply = [&](const Arrays& a) {
        return Arrays{pool(a[0], {5, 3}, {{2}, {1}}, {})};
      };
      const Arrays result = apply({x});
      Arrays both = {result[0], vjp(apply, {x}, result).gradients[0]};
      eval(both);
      return both;
    };
    const Arrays one = with_threads(1);
    const Arrays many = with_threads(3);
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(identical(many[i], one[i]));
  }
}

}  // namespace
}  // namespace treadle::test
