#include "support.h"
#include "treadle/extension/nn.h"
#include "treadle/nn/pooling.h"
#include "treadle/nn/resampling.h"

namespace treadle::test {
namespace {

// For square windows of 3, with a stride of 2 and a padding of 1.
Dense gradient_to_first_maxima(const Dense& x, const Dense& g) {
  const Index height = x.shape[1];
  const Index width = x.shape[2];
  const Index channels = x.shape[3];
  Dense gradient(x.shape);
  for (Index i = 0; i < g.size(); ++i) {
    const Index pixel = i / channels;
    const Index image = pixel / (g.shape[1] * g.shape[2]);
    Index best = -1;
    for (Index tap = 0; tap < 9; ++tap) {
      const Index row = pixel / g.shape[2] % g.shape[1] * 2 - 1 + tap / 3;
      const Index column = pixel % g.shape[2] * 2 - 1 + tap % 3;
      if (row < 0 || row >= height || column < 0 || column >= width) continue;
      const Index at = ((image * height + row) * width + column) * channels + i % channels;
      if (best < 0 || (!std::isnan(x[best]) && (x[at] > x[best] || std::isnan(x[at])))) best = at;
    }
    gradient[best] += g[i];
  }
  return gradient;
}

TEST(FirstMaxPool, GivesTheGradientToTheFirstOfTiedValues) {
  const PoolOptions options{.stride = {2}, .padding = {1}, .first_wins = true};
  const Function by_kernel = [&](const Arrays& a) {
    return Arrays{max_pool(a[0], {3, 3}, options)};
  };
  const Function by_positions = [&](const Arrays& a) {
    return Arrays{nn::take_positions(a[0], nn::argmax_pool(a[0], {3, 3}, options))};
  };
  const auto whole = [](double v) { return std::floor(v); };
  int seed = 0;
  for (const Shape& shape : {Shape{2, 5, 6, 1}, Shape{1, 31, 90, 21}}) {
    for (const Dtype dtype : float_dtypes) {
      const Dense drawn = random_array(shape, dtype, {.seed = ++seed, .specials = 0.01});
      const Array x = array_of(map_f64(drawn, whole), dtype, nth_layout(seed % 6));
      const Array y = max_pool(x, {3, 3}, {.stride = {2}, .padding = {1}});
      const Array g = array_of(map_f64(random_array(y.shape(), dtype), whole), dtype);
      SCOPED_TRACE(describe(x));
      for (const Function& pool : {by_kernel, by_positions}) {
        const Derivatives actual = vjp(pool, {x}, {g});
        EXPECT_TRUE(close(actual.outputs[0], y));
        EXPECT_TRUE(close(actual.gradients[0], gradient_to_first_maxima(x, g)));
      }
    }
  }
}

TEST(AdaptivePooling, CoversOverlappingBins) {
  const Array x = reshape(vector_of({1, 5, 3, 4, 2}), {1, 5, 1});
  EXPECT_TRUE(close(flatten(nn::adaptive_avg_pool(x, {2})), Dense({2}, {3, 3})));
  const nn::Maxima found = nn::adaptive_max_pool(x, {2});
  EXPECT_TRUE(close(flatten(found.positions), Dense({2}, {1, 3})));
  EXPECT_TRUE(close(flatten(nn::max_unpool(found.values, found.positions, {5})),
                    Dense({5}, {0, 5, 0, 4, 0})));
}

TEST(GridSample, ReturnsTheImageOnTheGridOfTheIdentity) {
  const Array x = random_array({1, 3, 5, 2}, Dtype::float64);
  for (const bool align_corners : {false, true}) {
    const Array grid =
        nn::affine_grid(expand_dims(eye(2, 3, 0, Dtype::float64), 0), {3, 5}, align_corners);
    const Array y = nn::grid_sample(x, grid, {.align_corners = align_corners});
    EXPECT_TRUE(close(y, x, Tolerance{}.plus({1e-14})));
  }
}

TEST(GridSample, GivesZerosFarOutsideTheImage) {
  const Array grid = reshape(vector_of({-1e30, 1e30, 3}), {1, 3, 1});
  EXPECT_TRUE(close(nn::grid_sample(ones({1, 4, 1}), grid), Dense(Shape{1, 3, 1})));
}

TEST(FoldBatchNorm, GivesTheWeightsOfBothLayersTogether) {
  const auto [weight, bias] = nn::fold_batch_norm(
      reshape(vector_of({1, 2, 3, 4}), {2, 2}), vector_of({5, 6}),
      {vector_of({1, 2}), vector_of({3, 15})}, vector_of({4, 2}), vector_of({10, 20}), 1);
  EXPECT_TRUE(close(weight, {{2, 2}, {2, 4, 1.5, 2}}));
  EXPECT_TRUE(close(bias, {{2}, {18, 22}}));
}

TEST(Images, RefuseShapesThatDoNotFit) {
  const Array x = ones({1, 4, 4, 2});
  EXPECT_THROW(nn::adaptive_avg_pool(x, {2}), std::invalid_argument);
  EXPECT_THROW(nn::fractional_max_pool(x, {3, 3}, {3, 3}, zeros({1, 2, 2})), std::invalid_argument);
  EXPECT_THROW(nn::grid_sample(x, zeros({1, 2, 2, 3})), std::invalid_argument);
  EXPECT_THROW(nn::resize(x, {8, 8}, {.mode = nn::Interpolation::linear, .scales = {2, nan}}),
               std::invalid_argument);
}

}  // namespace
}  // namespace treadle::test
