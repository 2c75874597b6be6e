// What treadle.h lets a program write, and what it does not.

#include "support.h"
#include "treadle/treadle.h"

namespace treadle::test {
namespace {

// The call compiles with a number for `axis`, and not with a flag.
#define EXPECT_NO_FLAG(call)                                                                  \
  {                                                                                           \
    const auto compiles = []<class T>(const Array& a, T axis) { return requires { call; }; }; \
    EXPECT_TRUE(compiles(x, 0)) << #call;                                                     \
    EXPECT_FALSE(compiles(x, true)) << #call;                                                 \
  }

TEST(Spelling, AFlagIsNoAxis) {
  const Array x = ones({2, 2});
  EXPECT_NO_FLAG(treadle::argmax(a, axis));
  EXPECT_NO_FLAG(argmax(a, axis, true, {}));
  EXPECT_NO_FLAG(a.shape(axis));
  EXPECT_NO_FLAG(argmin(a, axis));
  EXPECT_NO_FLAG(sum(a, axis));
  EXPECT_NO_FLAG(var(a, axis, true));
  EXPECT_NO_FLAG(softmax(a, axis));
  EXPECT_NO_FLAG(cumsum(a, axis, false));
  EXPECT_NO_FLAG(cumprod(a, axis));
  EXPECT_NO_FLAG(cummax(a, axis));
  EXPECT_NO_FLAG(cummin(a, axis));
  EXPECT_NO_FLAG(logcumsumexp(a, axis));
  EXPECT_NO_FLAG(diff(a, 1, axis));
  EXPECT_NO_FLAG(trace(a, 0, axis));
  EXPECT_NO_FLAG(trace(a, 0, 1, axis));
  EXPECT_NO_FLAG(sort(a, axis));
  EXPECT_NO_FLAG(argsort(a, axis));
  EXPECT_NO_FLAG(partition(a, 1, axis));
  EXPECT_NO_FLAG(argpartition(a, 1, axis));
  EXPECT_NO_FLAG(topk(a, 1, axis));
  EXPECT_NO_FLAG(flatten(a, axis));
  EXPECT_NO_FLAG(flatten(a, 0, axis));
  EXPECT_NO_FLAG(unflatten(a, axis, {1, 2}));
  EXPECT_NO_FLAG(swapaxes(a, axis, axis));
  EXPECT_NO_FLAG(moveaxis(a, 0, axis));
  EXPECT_NO_FLAG(concatenate({a, a}, axis));
  EXPECT_NO_FLAG(stack({a, a}, axis));
  EXPECT_NO_FLAG(unstack(a, axis));
  EXPECT_NO_FLAG(split(a, 2, axis));
  EXPECT_NO_FLAG(split_at(a, {1}, axis));
  EXPECT_NO_FLAG(repeat(a, 2, axis));
  EXPECT_NO_FLAG(take(a, a, axis));
  EXPECT_NO_FLAG(take_along_axis(a, a, axis));
  EXPECT_NO_FLAG(put_along_axis(a, a, a, axis));
  EXPECT_NO_FLAG(update_along_axis(a, a, a, axis, Update::add));
  EXPECT_NO_FLAG(diagonal(a, 0, 1, axis));
  EXPECT_NO_FLAG(vecdot(a, a, axis));
  EXPECT_NO_FLAG(tensordot(a, a, axis));
  EXPECT_NO_FLAG(statistics::quantile(a, a, axis));
  EXPECT_NO_FLAG(statistics::argmode(a, axis));
  EXPECT_NO_FLAG(linalg::cross(a, a, axis));
  EXPECT_NO_FLAG(fft::rfft(a, {}, axis));
  EXPECT_NO_FLAG(random::categorical(a, axis));
  EXPECT_NO_FLAG(random::permutation(a, axis));
  EXPECT_NO_FLAG(nn::glu(a, axis));
  EXPECT_NO_FLAG(nn::losses::cross_entropy(a, a, {}, axis));
  EXPECT_NO_FLAG(nn::losses::triplet_loss(a, a, a, axis));
}

TEST(Spelling, CompoundAssignmentsChangeOnlyTheirVariable) {
  const Array start = Array::from<int>({12, 7});
  Array x = start;
  const auto expect = [&](const Array& result, const std::vector<int>& expected) {
    EXPECT_EQ(&result, &x);
    EXPECT_EQ(x.to_vector<int>(), expected);
  };
  expect(x += x, {24, 14});
  expect(x -= 2, {22, 12});
  expect(x *= start, {264, 84});
  expect(x %= 50, {14, 34});
  expect(x &= 7, {6, 2});
  expect(x |= 1, {7, 3});
  expect(x ^= 2, {5, 1});
  expect(x <<= 3, {40, 8});
  expect(x >>= 1, {20, 4});
  EXPECT_EQ((x /= 8).to_vector<float>(), (std::vector<float>{2.5, 0.5}));
  EXPECT_EQ(start.to_vector<int>(), (std::vector{12, 7}));
}

TEST(Spelling, LogicalOperatorsAreElementwise) {
  const Array x = Array::from<int>({1, 2, 3});
  EXPECT_EQ((x > 1 && x < 3).to_vector<int>(), (std::vector{0, 1, 0}));
  EXPECT_EQ((x < 2 || x > 2).to_vector<int>(), (std::vector{1, 0, 1}));
}

}  // namespace
}  // namespace treadle::test
