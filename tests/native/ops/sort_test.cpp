#include <numeric>

#include "support.h"

namespace treadle::test {
namespace {

bool comes_before(double a, double b) { return a < b || (!std::isnan(a) && std::isnan(b)); }

Values sorted(Values lane) {
  std::stable_sort(lane.begin(), lane.end(), comes_before);
  return lane;
}

Values sorting_order(const Values& lane) {
  Values order(lane.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](double i, double j) {
    return comes_before(lane[static_cast<Index>(i)], lane[static_cast<Index>(j)]);
  });
  return order;
}

void check_sort(const Array& x) {
  for (int axis = 0; axis < x.ndim(); ++axis) {
    SCOPED_TRACE(describe(x) + " along " + std::to_string(axis));
    EXPECT_TRUE(identical(sort(x, axis), array_of(map_lanes(x, axis, sorted), x.dtype())));
    EXPECT_TRUE(
        identical(argsort(x, axis), array_of(map_lanes(x, axis, sorting_order), Dtype::uint32)));
  }
}

/// Sorting each side of `kth` by itself must sort the whole.
void check_partition(const Array& x, int axis, Index kth) {
  SCOPED_TRACE(describe(x) + " along " + std::to_string(axis) + " at " + std::to_string(kth));
  const auto sort_sides = [=](Values lane) {
    std::stable_sort(lane.begin(), lane.begin() + kth, comes_before);
    std::stable_sort(lane.begin() + kth + 1, lane.end(), comes_before);
    return lane;
  };
  const Array expected = array_of(map_lanes(x, axis, sorted), x.dtype());
  const Array order = argpartition(x, kth, axis);
  EXPECT_TRUE(close(expected, map_lanes(partition(x, kth, axis), axis, sort_sides)));
  EXPECT_TRUE(close(expected, map_lanes(take_along_axis(x, order, axis), axis, sort_sides)));
  const Dense each_once = map_lanes(Dense(x.shape()), axis, sorting_order);
  EXPECT_TRUE(close(array_of(each_once, Dtype::uint32), map_lanes(order, axis, sorted)));
}

TEST(Sort, IsStableWithNanLastInEveryDtypeAndLayout) {
  for (const Array& x : sample_arrays(real_dtypes, {.low = -99, .high = 99, .specials = 0.2})) {
    check_sort(x);
  }
}

TEST(Sort, LongAndOrderedInputs) {
  const ThreadCount threads(3);
  for (Dtype dtype : {Dtype::float32, Dtype::bfloat16, Dtype::int64}) {
    check_sort(random_array({70'001}, dtype, {.low = -1e12, .high = 1e12, .specials = 0.01}));
    check_sort(random_array({7, 2'500}, dtype, {.layout = Layout::reversed}));
  }
  Values ramp(5'000);
  std::iota(ramp.begin(), ramp.end(), -2'000);
  check_sort(vector_of(ramp));
  check_sort(flip(vector_of(ramp)));
  check_sort(vector_of(Values(5'000, 1)));
}

TEST(Sort, EveryLengthAroundTheNetworksWithTiesAndExtremes) {
  for (Dtype dtype :
       {Dtype::float32, Dtype::float64, Dtype::int32, Dtype::uint32, Dtype::int64, Dtype::uint64}) {
    for (Index length = 1; length < 600; length += 1 + length / 9) {
      check_sort(random_array({length}, dtype, {.low = -2e9, .high = 2e9}));
      check_sort(
          random_array({length}, dtype, {.low = 0.5, .high = is_floating(dtype) ? 0.5000002 : 3}));
    }
  }
  const ThreadCount threads(3);
  Values extremes(20'000, INT32_MAX);
  check_sort(vector_of(extremes, Dtype::int32));
  for (int i = 0; i < 20'000; i += 7) extremes[i] = INT32_MIN;
  check_sort(vector_of(extremes, Dtype::int32));
  check_sort(random_array({40'003}, Dtype::float32, {.layout = Layout::stepped}));
}

TEST(Sort, ManyShortRowsOfEveryLength) {
  for (Dtype dtype : {Dtype::float32, Dtype::float64, Dtype::int8}) {
    for (int length = 1; length <= 34; ++length)
      check_sort(random_array({83, length}, dtype, {length, -9, 9, nth_layout(length), 0.2}));
  }
}

TEST(Sort, WideKeysThatDifferOnlyInTheirLastBits) {
  const ThreadCount threads(3);
  for (Index length : {100, 20'000}) {
    Generator generator(length);
    Values values(length);
    for (double& value : values) value = 1 + 0x1p-52 * static_cast<double>(generator.below(50));
    values[3] = -inf;
    values[7] = nan;
    const Array x = vector_of(values, Dtype::float64);
    check_sort(x);
    for (Index kth : {Index{5}, length / 2, length - 5}) check_partition(x, 0, kth);
  }
}

TEST(Sort, TheSignOfANanDoesNotCount) {
  for (Dtype dtype : float_dtypes) {
    for (int length : {10, 3'000}) {
      Values values(length);
      for (int i = 0; i < length; ++i) values[i] = std::copysign(i % 3 == 0 ? nan : inf, i % 2 - 1);
      check_sort(vector_of(values, dtype));
    }
  }
}

TEST(Partition, SeparatesSmallerFromLarger) {
  int turn = 0;
  for (const Array& x : sample_arrays(real_dtypes, {.low = -9, .high = 9, .specials = 0.2})) {
    for (int axis = 0; axis < x.ndim(); ++axis) {
      if (x.shape(axis) > 0) check_partition(x, axis, (x.shape(axis) - 1) * (++turn % 4) / 3);
    }
  }
  const Array logits = random_array({2, 20'000}, Dtype::bfloat16);
  for (Index kth : {39, 19'960}) check_partition(logits, 1, kth);
}

TEST(Partition, NearAnEndTakesWhatAStableSortWould) {
  const ThreadCount threads(3);
  for (Dtype dtype : {Dtype::float32, Dtype::float16, Dtype::int8, Dtype::float64}) {
    for (Index length : {33, 128, 1'001, 17'000}) {
      const Array drawn = random_array({length}, dtype, {.low = -99, .high = 99, .specials = 0.01});
      const Array tied = random_array({length}, dtype, {.layout = Layout::repeated_columns});
      for (const Array& x : {drawn, sort(drawn), flip(sort(drawn)), tied}) {
        const Values order = sorting_order(Dense(x).values);
        for (Index kth : {Index{0}, length / 8 - 1, length - 4, length - 1}) {
          check_partition(x, 0, kth);
          EXPECT_EQ(Dense(argpartition(x, kth))[kth], order[kth]) << describe(x) << " at " << kth;
        }
      }
    }
  }
}

TEST(TopK, HoldsTheLargest) {
  for (Dtype dtype : real_dtypes) {
    const Array x = random_array({3, 70}, dtype, {0, -99, 99, Layout::transposed, 0.02});
    const Dense ordered = map_lanes(x, 1, sorted);
    for (Index k : {0, 1, 9, 70}) {
      const Array expected = array_of(strided(ordered, {3, k}, {70, 1}, 70 - k), dtype);
      EXPECT_TRUE(close(expected, map_lanes(topk(x, k), 1, sorted))) << k;
    }
  }
}

TEST(SearchSorted, CountsWhatComesBefore) {
  int turn = 0;
  for (Dtype dtype : real_dtypes) {
    for (Index length : {0, 1, 2, 33, 500}) {
      const Values table = sorted(Dense(random_array({length}, dtype, {.specials = 0.2})).values);
      const Array haystack = array_of({{length}, table}, dtype, layouts[++turn % 6]);
      const Array needles = random_array({3, 23}, dtype, {1, -5, 5, nth_layout(turn), 0.2});
      for (bool left : {true, false}) {
        const Dense expected = map_f64(needles, [&](double needle) {
          return std::ranges::count_if(table, [=](double entry) {
            return left ? comes_before(entry, needle) : !comes_before(needle, entry);
          });
        });
        EXPECT_TRUE(close(searchsorted(haystack, needles, left ? "left" : "right"), expected))
            << describe({haystack, needles}) << "; left " << left;
      }
    }
  }
}

}  // namespace
}  // namespace treadle::test
