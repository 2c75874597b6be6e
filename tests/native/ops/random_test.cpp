#include <array>
#include <bit>
#include <thread>

#include "support.h"

namespace treadle::test {
namespace {

using Pair = std::array<std::uint32_t, 2>;
using Words = std::vector<std::uint32_t>;

/// Threefry-2x32 with 20 rounds.
Pair threefry(Pair key, Pair counter) {
  constexpr int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::uint32_t schedule[] = {key[0], key[1], key[0] ^ key[1] ^ 0x1bd11bdaU};
  auto [a, b] = counter;
  for (int round = 0; round <= 20; ++round) {
    if (round % 4 == 0) {
      a += schedule[round / 4 % 3];
      b += schedule[(round / 4 + 1) % 3] + round / 4;
    }
    if (round == 20) break;
    a += b;
    b = std::rotl(b, rotations[round % 8]) ^ a;
  }
  return {a, b};
}

/// Word `i` of the first half and word `i` of the second come from one block, whose counter is
/// their two positions. The middle word of an odd count is paired with zero.
Words stream_of(Pair key, std::uint32_t count) {
  Words words(count);
  const std::uint32_t half = (count + 1) / 2;
  for (std::uint32_t i = 0; i < half; ++i) {
    const bool paired = i + half < count;
    const Pair block = threefry(key, {i, paired ? i + half : 0});
    words[i] = block[0];
    if (paired) words[i + half] = block[1];
  }
  return words;
}

TEST(Threefry, TheReferenceGivesTheKnownAnswers) {
  EXPECT_EQ(threefry({0, 0}, {0, 0}), (Pair{0x6b200159, 0x99ba4efe}));
  EXPECT_EQ(threefry({~0U, ~0U}, {~0U, ~0U}), (Pair{0x1cb996fc, 0xbb002be7}));
  EXPECT_EQ(threefry({0x13198a2e, 0x03707344}, {0x243f6a88, 0x85a308d3}),
            (Pair{0xc4923a9c, 0x483df7a0}));
  EXPECT_EQ(random::bits({}, random::key(0)).item<std::uint32_t>(), 0x6b200159U);
}

TEST(Threefry, FillsEveryLength) {
  const ThreadCount threads(3);
  const Array key = random::key(0x13198a2e03707344);
  for (std::uint32_t count : {0, 1, 2, 3, 7, 16, 31, 32, 33, 65, 1000, 200'001}) {
    EXPECT_EQ(random::bits({count}, key).to_vector<std::uint32_t>(),
              stream_of({0x13198a2e, 0x03707344}, count))
        << count;
  }
}

TEST(Threefry, ReadsAKeyThroughItsStrides) {
  for (Layout layout : {Layout::stepped, Layout::reversed}) {
    const Array key = array_of({{2}, {5, 9}}, Dtype::uint32, layout);
    EXPECT_EQ(random::bits({3, 3}, key).to_vector<std::uint32_t>(), stream_of({5, 9}, 9));
    EXPECT_EQ(random::split(key, 3).to_vector<std::uint32_t>(), stream_of({5, 9}, 6));
  }
}

TEST(Random, ADrawSplitsTheKeyOfItsOwnThread) {
  random::seed(7);
  std::thread([] {
    random::seed(8);
    eval({random::bits({4})});
  }).join();
  const Words halves = stream_of({0, 7}, 4);
  EXPECT_EQ(random::bits({5}).to_vector<std::uint32_t>(), stream_of({halves[2], halves[3]}, 5));
  EXPECT_EQ(random::state().to_vector<std::uint32_t>(), (Words{halves[0], halves[1]}));
}

TEST(Random, UniformNeverReachesItsUpperBound) {
  for (Dtype dtype : float_dtypes) {
    const Values values = Dense(random::uniform(0, 1, {50'000}, dtype, random::key(1))).values;
    const auto [lowest, highest] = std::ranges::minmax(values);
    EXPECT_TRUE(lowest >= 0 && lowest < 0.01 && highest > 0.99 && highest < 1)
        << name_of(dtype) << " from " << lowest << " to " << highest;
  }
}

}  // namespace
}  // namespace treadle::test
