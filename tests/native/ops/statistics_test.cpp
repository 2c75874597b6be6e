#include "treadle/ops/sort.h"

#include "support.h"

namespace treadle::test {
namespace {

using namespace statistics;

TEST(Quantile, InterpolatesAndMindsNanAndInfinities) {
  const Array x = reshape(vector_of({4, 1, 2, 3, nan, 1, inf, -inf, inf}), {3, 3});
  const Array q = vector_of({0, 0.75, 1.5});
  EXPECT_TRUE(close(quantile(x, q), Dense({3, 3}, {1, nan, -inf, 3, nan, inf, nan, nan, nan})));
  EXPECT_TRUE(close(quantile(x, Array(0.25), 1, true), Dense({3}, {1.5, 1.5, -inf})));
  EXPECT_THROW(quantile(zeros({2, 0}), q), std::invalid_argument);
}

TEST(Argmode, PicksTheLastOfTheSmallestFrequentValue) {
  const Array x = reshape(vector_of({2, 1, 2, 1, 0, 7, 7, 7, 7, 7}), {2, 5});
  EXPECT_TRUE(close(argmode(transpose(x), 0), Dense({1, 2}, {3, 4})));
}

TEST(Histogram, CountsTheLastEdgeAndNothingOutside) {
  EXPECT_TRUE(close(histogram(vector_of({-1, 0, 1, 3, 4, 5, nan}), 2, 0, 4), Dense({2}, {2, 2})));
  EXPECT_THROW(histogram(zeros({1}), 2, 1, 1), std::invalid_argument);
}

TEST(SearchRows, AgreesWithSearchsortedForEveryLength) {
  const Array values = floor(random_array({1, 40}, Dtype::float32, {.specials = 0.2}));
  for (Index length = 0; length < 18; ++length) {
    const Array row = sort(floor(random_array({1, length}, Dtype::float32, {.specials = 0.2})));
    for (const char* side : {"left", "right"})
      EXPECT_TRUE(close(search_rows(row, values, side), searchsorted(flatten(row), values, side)));
  }
}

TEST(UniqueEntries, SortsRowsWhereRunsKeepsTheirOrder) {
  const Array x = reshape(vector_of({3, 1, 3, 1, 0, 2, 3, 0, 3, 1}), {5, 2});
  const Unique sorted = unique_entries(x);
  EXPECT_TRUE(close(sorted.values, Dense({3, 2}, {0, 2, 3, 0, 3, 1})));
  EXPECT_TRUE(close(sorted.index, Dense({3}, {2, 3, 0})));
  EXPECT_TRUE(close(sorted.inverse, Dense({5}, {2, 2, 0, 1, 2})));
  EXPECT_TRUE(close(sorted.counts, Dense({3}, {1, 1, 3})));
  EXPECT_TRUE(close(runs(x).counts, Dense({4}, {2, 1, 1, 1})));
}

}  // namespace
}  // namespace treadle::test
