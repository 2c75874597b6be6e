// The destructors of what users hand to the engine may call the engine.

#include <thread>

#include "support.h"
#include "treadle/io.h"

namespace treadle::test {
namespace {

/// As it ends it evaluates, here and on another thread, and then counts.
std::shared_ptr<const void> evaluating_owner(std::atomic<int>& count) {
  return {&count, [](std::atomic<int>* counted) {
            const auto evaluate = [] { EXPECT_EQ(sum(ones({4}) + 1).item<int>(), 8); };
            evaluate();
            std::thread(evaluate).join();
            synchronize();
            ++*counted;
          }};
}

Array managed(std::atomic<int>& count) {
  static const float numbers[] = {1, 2, 3};
  return Array::view_of(numbers, {3}, {1}, Dtype::float32, evaluating_owner(count));
}

TEST(Releases, AnOwnerOfMemoryMayEvaluate) {
  std::atomic<int> count = 0;
  const Array total = sum(managed(count) + managed(count));
  EXPECT_EQ(count, 0);
  EXPECT_EQ(total.item<int>(), 12);
  EXPECT_EQ(count, 2);
}

TEST(Releases, ThoseInTheBackgroundHaveEndedAfterSynchronizing) {
  std::atomic<int> count = 0;
  for (int round = 1; round <= 20; ++round) {
    const Array total = sum(managed(count) + 1);
    async_eval({total});
    while (round % 2 == 0 && !total.is_evaluated()) std::this_thread::yield();
    synchronize();
    EXPECT_EQ(count, round);
  }
}

TEST(Releases, ACustomRuleMayEvaluateAsItEnds) {
  std::atomic<int> count = 0;
  const auto objective = [&](const Arrays& in) {
    CustomRules rules;
    rules.vjp = [owner = evaluating_owner(count)](const Arrays& /*arguments*/,
                                                  const Arrays& cotangents,
                                                  const Arrays& /*outputs*/) { return cotangents; };
    return custom_function([](const Arrays& x) { return Arrays{x[0] * 2}; }, rules)(in);
  };
  const Array y = vjp(objective, {ones({3})}, {ones({3})}).outputs[0];
  EXPECT_EQ(sum(y).item<int>(), 6);
  EXPECT_EQ(count, 1);
}

struct LastingFile final : ByteReader, ByteWriter {
  std::string name() const override { return "memory"; }
  Index size() const override { return std::ssize(bytes); }
  bool is_lasting() const override { return true; }
  void read(void* out, Index offset, Index count) const override {
    if (evaluates) eval({ones({2}) + 1});
    std::copy_n(bytes.data() + offset, count, static_cast<char*>(out));
  }
  void write(const void* data, std::size_t count) override {
    bytes.append(static_cast<const char*>(data), count);
  }

  std::string bytes;
  std::shared_ptr<const void> owner;
  bool evaluates = false;
};

TEST(Releases, AReaderMayEvaluateAsItEnds) {
  std::atomic<int> count = 0;
  auto file = std::make_shared<LastingFile>();
  file->owner = evaluating_owner(count);
  save(*file, ones({3}));
  const Array loaded = load(std::move(file));
  EXPECT_EQ(sum(loaded).item<int>(), 3);
  EXPECT_EQ(count, 1);
}

TEST(Releases, AReaderThatEvaluatesWhileItReadsIsRefused) {
  const auto file = std::make_shared<LastingFile>();
  save(*file, ones({3}));
  const Array loaded = load(file);
  file->evaluates = true;
  EXPECT_THROW(eval({loaded}), std::runtime_error);
}

}  // namespace
}  // namespace treadle::test
