#include "treadle/interruption.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "support.h"
#include "treadle/io.h"

namespace treadle::test {
namespace {

/// A file in memory whose next read raises `flag`, if there is one.
struct TrippingFile final : ByteReader, ByteWriter {
  std::string name() const override { return "tripwire"; }
  Index size() const override { return std::ssize(bytes); }
  bool is_lasting() const override { return true; }
  void read(void* out, Index offset, Index count) const override {
    std::copy_n(bytes.data() + offset, count, static_cast<char*>(out));
    if (flag != nullptr) *std::exchange(flag, nullptr) = true;
  }
  void write(const void* data, std::size_t count) override {
    bytes.append(static_cast<const char*>(data), count);
  }

  std::string bytes;
  mutable std::atomic<bool>* flag = nullptr;
};

/// A lazy 3, whose computing raises `flag`.
Array tripwire(std::atomic<bool>& flag) {
  const auto file = std::make_shared<TrippingFile>();
  save(*file, Array(3.0F));
  Array three = load(file);
  file->flag = &flag;
  return three;
}

/// Matmuls, attention, fused and donating ops, and a gradient, which has ops of several results.
Array mixed_work() {
  const auto loss = [](const Arrays& given) {
    Array x = given[0];
    for (int layer = 0; layer < 2; ++layer) {
      const Array h = tanh(matmul(x, random_array({32, 32}, Dtype::float32, {.seed = 1})) / 8);
      x = softmax(fast::scaled_dot_product_attention(h, h, x, 0.2) + h * h, {-1});
    }
    return sum(x * x);
  };
  return grad(loss)({random_array({1, 2, 130, 32}, Dtype::float32)})[0];
}

TEST(Interruption, LeavesTheRestLazyAndLaterWorkDoesNotWaitForIt) {
  std::atomic<bool> flag = false;
  const InterruptScope scope(flag);
  const Array first = tripwire(flag);
  const Array rest = cumsum(first * arange(4), 0);
  EXPECT_THROW(eval({rest}), Interrupted);
  flag = false;
  EXPECT_EQ(sum(arange(4)).item<int>(), 6);
  synchronize();
  EXPECT_FALSE(rest.is_evaluated());
  EXPECT_TRUE(close(rest, {{4}, {0, 3, 9, 18}}));
}

TEST(Interruption, KeepsEachOutputOfAFusedProgramApartFromAFailure) {
  std::atomic<bool> flag = false;
  const InterruptScope scope(flag);
  const Array three = tripwire(flag);
  const Array shared = three * vector_of({1, 2});
  const Array failing = shared + take(vector_of({1}), late_indices({7, 7}), 0);
  EXPECT_THROW(eval({failing}), Interrupted);
  flag = false;
  EXPECT_THROW(eval({failing}), std::out_of_range);
  EXPECT_TRUE(close(shared, {{2}, {3, 6}}));
}

TEST(Interruption, InsideATransformKeepsTheDerivative) {
  std::atomic<bool> flag = false;
  const InterruptScope scope(flag);
  const Array three = tripwire(flag);
  const auto function = [&](const Arrays& x) {
    const Array y = sum(square(three * x[0]));
    EXPECT_THROW(eval({y}), Interrupted);
    flag = false;
    return y;
  };
  EXPECT_TRUE(close(grad(function)({vector_of({1, 2})})[0], {{2}, {18, 36}}));
}

TEST(Interruption, StopsOneVastOpInTheBackground) {
  std::atomic<bool> flag = false;
  const InterruptScope scope(flag);
  const Array x = ones({1, 1, 1 << 19, 4});
  const Array vast = fast::scaled_dot_product_attention(x, x, x, 1);
  async_eval({vast});
  const std::jthread presser([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    flag = true;
  });
  EXPECT_THROW(synchronize(), Interrupted);
  flag = false;
  EXPECT_EQ(sum(arange(4)).item<int>(), 6);
  EXPECT_FALSE(vast.is_evaluated());
}

TEST(Interruption, AVastOpHoldsUpNoOtherThreadMeanwhile) {
  std::atomic<bool> flag = false;
  const InterruptScope scope(flag);
  const Array x = ones({1, 1, 1 << 19, 4});
  const Array vast = fast::scaled_dot_product_attention(x, x, x, 1);
  async_eval({vast});
  std::thread([] {
    EXPECT_EQ(sum(matmul(ones({300, 300}), ones({300, 30}))).item<int>(), 2'700'000);
  }).join();
  EXPECT_FALSE(vast.is_evaluated());
  flag = true;
  EXPECT_THROW(synchronize(), Interrupted);
}

TEST(Interruption, AtAnyMomentChangesNoResultOfAnyThread) {
  const ThreadCount threads(3);
  const Array expected = mixed_work();
  eval({expected});
  Generator generator(5);
  for (int round = 0; round < 12; ++round) {
    const Array own = mixed_work();
    const Array others = mixed_work();
    if (round % 2 == 0) async_eval({own});
    const std::jthread other([&] { EXPECT_TRUE(identical(others, expected)); });
    for (int press = 0; press < 8 && !own.is_evaluated(); ++press) {
      std::atomic<bool> flag = false;
      const InterruptScope scope(flag);
      const std::jthread presser([&flag, delay = generator.below(400)] {
        std::this_thread::sleep_for(std::chrono::microseconds(delay));
        flag = true;
      });
      try {
        eval({own});
      } catch (const Interrupted&) {
        EXPECT_TRUE(flag);
      }
    }
    EXPECT_TRUE(identical(own, expected));
  }
}

}  // namespace
}  // namespace treadle::test
