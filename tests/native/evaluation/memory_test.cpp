// Donation, the counters and the limits.

#include "support.h"

namespace treadle::test {
namespace {

constexpr std::size_t mebibyte = 1 << 20;

/// A mebibyte of float32 for each of `count`, in memory of its own.
Array mebibytes(Index count) {
  const std::vector<float> values(count * mebibyte / 4, 1);
  return Array::from(values);
}

/// Writes `step + 1` over position `step` of a (2, 64, 8) cache.
Array appended(const Array& cache, Index step) {
  return slice_update(cache, full({2, 1, 8}, step + 1, cache.dtype()), {0, step, 0},
                      {2, step + 1, 8});
}

TEST(Donation, ASoleOwnerIsUpdatedInPlace) {
  for (void (*start)(const Arrays&) : {eval, async_eval}) {
    Array cache = array_of(Dense({2, 64, 8}), Dtype::bfloat16);
    const void* memory = cache.data();
    for (Index step = 0; step < 20; ++step) {
      cache = appended(cache, step);
      const Array total = sum(astype(slice(cache, {0, 0, 0}, {2, step + 1, 8}), Dtype::int32));
      start({total});
      EXPECT_EQ(total.item<Index>(), 8 * (step + 1) * (step + 2));
      EXPECT_EQ(cache.data(), memory) << "step " << step;
    }
  }
}

TEST(Donation, QueuedUpdatesMakeNoCopy) {
  Array cache = reshape(mebibytes(4), {2, -1, 8});
  eval({cache});
  const std::size_t before = get_active_memory();
  reset_peak_memory();
  Arrays totals;
  for (Index step = 0; step < 30; ++step) {
    cache = appended(cache, step);
    totals.push_back(sum(slice(cache, {0, 0, 0}, {2, step + 1, 8})));
    async_eval({totals.back()});
  }
  for (Index step = 0; step < 30; ++step) {
    EXPECT_EQ(totals[step].item<Index>(), 8 * (step + 1) * (step + 2));
  }
  EXPECT_LT(get_peak_memory(), before + mebibyte);
}

TEST(Donation, OtherOwnersKeepTheirValues) {
  const Dense blank({2, 64, 8});
  const std::function<Array(const Array&)> holders[] = {
      [](const Array& a) { return a; }, [](const Array& a) { return flip(a); },
      [](const Array& a) { return a * 2; }, [](const Array& a) { return stop_gradient(a); }};
  for (const auto& hold : holders) {
    for (bool evaluated : {false, true}) {
      Array cache = array_of(blank, Dtype::float32);
      const Array held = hold(cache);
      if (evaluated) eval({held});
      cache = appended(cache, 3) + 1;
      EXPECT_EQ(sum(cache).item<double>(), 1024 + 16 * 4);
      EXPECT_TRUE(close(held, blank));
    }
  }
}

TEST(Donation, AnUpdateMayComeFromItsOwnTarget) {
  Array x = vector_of({1, 2, 3, 4, 5});
  x = slice_update(x, slice(x, {0}, {4}), {1}, {5});
  EXPECT_TRUE(close(x, {{5}, {1, 1, 2, 3, 4}}));
  x = slice_update(x, x, {-1}, {-6}, {-1});
  EXPECT_TRUE(close(x, {{5}, {4, 3, 2, 1, 1}}));
}

TEST(Donation, ABroadcastIsNotWrittenThrough) {
  Array x = broadcast_to(vector_of({1, 2}), {2, 2});
  eval({x});
  x = slice_update(x, Array(9.0), {0, 0}, {1, 1});
  EXPECT_TRUE(close(x, {{2, 2}, {9, 2, 1, 2}}));
}

TEST(Donation, PassesThroughViewsToElementwiseOps) {
  Array x = mebibytes(1);
  const void* memory = x.data();
  x = exp(reshape(x, {512, -1})) + 1;
  EXPECT_EQ(x.data(), memory);
}

TEST(Donation, ForeignMemoryIsNeverWrittenAndIsReleased) {
  const auto values = std::make_shared<std::vector<float>>(1024, 1);
  Array x = Array::view_of(values->data(), {2, 64, 8}, {512, 8, 1}, Dtype::float32, values);
  EXPECT_EQ(x.data(), values->data());
  x = appended(x, 4) * 2;
  eval({x});
  EXPECT_EQ(*values, std::vector<float>(1024, 1));
  EXPECT_EQ(values.use_count(), 1);
}

TEST(Memory, CountersFollowArrays) {
  clear_cache();
  reset_peak_memory();
  const std::size_t before = get_active_memory();
  {
    const Array x = mebibytes(8);
    const Array lazy = exp(x);
    const Array viewed = transpose(reshape(x, {1024, -1}));
    eval({viewed});
    EXPECT_NEAR(get_active_memory() - before, 8 * mebibyte, mebibyte / 16.0);
  }
  EXPECT_EQ(get_active_memory(), before);
  EXPECT_NEAR(get_peak_memory() - before, 8 * mebibyte, mebibyte / 16.0);
  EXPECT_GE(get_cache_memory(), 8 * mebibyte);
  reset_peak_memory();
  EXPECT_LE(get_peak_memory(), before);
  clear_cache();
  EXPECT_EQ(get_cache_memory(), 0);
}

TEST(Memory, TheCacheIsReused) {
  clear_cache();
  const void* first = mebibytes(3).data();
  const Array second = mebibytes(3);
  EXPECT_EQ(second.data(), first);
  EXPECT_LT(get_cache_memory(), mebibyte);
}

TEST(Memory, TheCacheKeepsItsLimit) {
  const std::size_t before = set_cache_limit(5 * mebibyte);
  eval({mebibytes(2), mebibytes(3), mebibytes(4)});
  EXPECT_LE(get_cache_memory(), 5 * mebibyte);
  EXPECT_EQ(set_cache_limit(0), 5 * mebibyte);
  eval({mebibytes(1)});
  EXPECT_EQ(get_cache_memory(), 0);
  set_cache_limit(before);
}

TEST(Memory, TheLimitCostsTheCacheButNotArrays) {
  eval({mebibytes(8)});
  const std::size_t limit = get_active_memory() + 4 * mebibyte;
  const std::size_t before = set_memory_limit(limit);
  EXPECT_EQ(get_memory_limit(), limit);
  const Array within = mebibytes(2);
  EXPECT_LE(get_active_memory() + get_cache_memory(), limit);
  EXPECT_EQ(sum(mebibytes(6)).item<std::size_t>(), 6 * mebibyte / 4);
  EXPECT_EQ(set_memory_limit(before), limit);
}

TEST(Memory, IntermediatesAreFreedOrNeverMade) {
  const Array x = mebibytes(2);
  const auto peak_of = [&](Array (*step)(const Array&)) {
    Array result = x;
    for (int i = 0; i < 12; ++i) result = step(result);
    reset_peak_memory();
    const std::size_t before = get_active_memory();
    eval({result});
    return get_peak_memory() - before;
  };
  EXPECT_LT(peak_of([](const Array& a) { return tanh(a) * (a + 1); }), 3 * mebibyte);
  EXPECT_LT(peak_of([](const Array& a) { return cummax(a); }), 5 * mebibyte);
}

TEST(Memory, AttentionHoldsNoMatrixOfScores) {
  const Array x = random_array({1, 1, 1024, 8}, Dtype::float32);
  reset_peak_memory();
  const std::size_t before = get_active_memory();
  eval({fast::scaled_dot_product_attention(x, x, x, 1, {.causal = true})});
  EXPECT_LT(get_peak_memory() - before, mebibyte);
}

TEST(Memory, AnArrayBeyondTheMachineThrowsAndLeaksNothing) {
  const std::size_t before = get_active_memory();
  EXPECT_THROW(eval({arange(0, system_memory(), 1, Dtype::int64)}), OutOfMemory);
  EXPECT_EQ(get_active_memory(), before);
  EXPECT_TRUE(close(arange(3) + 1, {{3}, {1, 2, 3}}));
}

TEST(Cache, AGrowingArrayStretchesTheBlockThatItLeft) {
  clear_cache();
  for (Index count = 100'000; count < 200'000; count += 10'000) {
    const Array ramp = arange(count);
    EXPECT_EQ(ramp.to_vector<int>().back(), count - 1);
    EXPECT_LT(get_cache_memory(), 100'000);
  }
}

}  // namespace
}  // namespace treadle::test
