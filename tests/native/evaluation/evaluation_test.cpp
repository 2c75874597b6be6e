// Laziness, deep graphs, threads, fork and failures.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "support.h"

namespace treadle::test {
namespace {

constexpr int depth = 200'000;

void in_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::thread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
  for (std::thread& thread : threads) thread.join();
}

/// An op that fails only when it is evaluated.
Array failing() { return take(vector_of({1, 2, 3}), late_indices({7}), 0); }

/// Work that the pool shares out.
bool computes_correctly() {
  const Array x = ones({200, 200});
  return sum(matmul(x, x) / 200).item<double>() == 40'000;
}

TEST(Evaluation, WaitsUntilAValueIsNeeded) {
  const Array x = vector_of({1, 2});
  const Array wanted = x + 1;
  const Array unwanted = x * 3;
  EXPECT_FALSE(wanted.is_evaluated());
  eval({wanted, wanted});
  EXPECT_TRUE(wanted.is_evaluated());
  EXPECT_FALSE(unwanted.is_evaluated());
  async_eval({unwanted});
  synchronize();
  EXPECT_TRUE(unwanted.is_evaluated());
}

TEST(Evaluation, ComputesDependenciesFirst) {
  const Array dependency = exp(vector_of({1, 2}));
  EXPECT_TRUE(close(depends({vector_of({5})}, {dependency})[0], {{1}, {5}}));
  EXPECT_TRUE(dependency.is_evaluated());
}

TEST(Evaluation, VisitsASharedNodeOnce) {
  const auto doubled = [](const Arrays& inputs) {
    Array x = inputs[0];
    for (int i = 0; i < 100; ++i) x = x + flip(x);
    return sum(x);
  };
  EXPECT_EQ(doubled({vector_of({1})}).item<double>(), 0x1p100);
  EXPECT_EQ(grad(doubled)({vector_of({1})})[0].item<double>(), 0x1p100);
}

/// Adds `depth / 2`, through nodes that fuse and nodes that do not.
Array chain(const Arrays& inputs) {
  Array x = inputs[0];
  for (int i = 0; i < depth / 4; ++i) x = x + 1;
  for (int i = 0; i < depth / 4; ++i) x = sum(expand_dims(x + 1, 0));
  return x;
}

TEST(DeepGraph, IsEvaluated) { EXPECT_EQ(chain({Array(0.0)}).item<int>(), depth / 2); }

TEST(DeepGraph, IsDifferentiated) {
  const auto tripled = [](const Arrays& x) { return chain(x) * 3; };
  EXPECT_EQ(grad(tripled)({Array(0.0)})[0].item<double>(), 3);
}

TEST(DeepGraph, IsCompiled) {
  const Function compiled = compile([](const Arrays& x) { return Arrays{chain(x)}; });
  for (int start : {0, 5})
    EXPECT_EQ(compiled({Array(1.0 * start)})[0].item<int>(), start + depth / 2);
}

TEST(DeepGraph, IsDestroyedUnevaluated) {
  const auto owner = std::make_shared<float>(0);
  chain({Array::view_of(owner.get(), {}, {}, Dtype::float32, owner)});
  EXPECT_EQ(owner.use_count(), 1);
}

TEST(DeepGraph, CarriesAFailureToItsEnd) {
  EXPECT_THROW(eval({chain({sum(failing())})}), std::out_of_range);
}

TEST(Failure, ReachesEveryResultThatNeedsItAndNoOther) {
  const Array bad = failing();
  const Array good = vector_of({1, 2}) * 2;
  const Array mixed = good + bad;
  EXPECT_THROW(eval({mixed, good}), std::out_of_range);
  EXPECT_TRUE(good.is_evaluated());
  EXPECT_TRUE(close(good, {{2}, {2, 4}}));
  EXPECT_THROW(bad.data(), std::out_of_range);
  EXPECT_THROW(eval({exp(mixed)}), std::out_of_range);
  EXPECT_TRUE(computes_correctly());
}

TEST(Failure, SparesANeighbourThatCouldFuseWithIt) {
  const Array shared = exp(vector_of({0}));
  const Array spoiled = shared + failing();
  const Array sound = shared * 2;
  EXPECT_THROW(eval({spoiled, sound}), std::out_of_range);
  EXPECT_TRUE(close(sound, {{1}, {2}}));
  EXPECT_TRUE(close(shared, {{1}, {1}}));
}

TEST(Failure, InTheBackgroundWaitsForItsReader) {
  const Array bad = failing() + 1;
  const Array good = arange(3) * 2;
  async_eval({bad});
  async_eval({good});
  EXPECT_TRUE(close(good, {{3}, {0, 2, 4}}));
  EXPECT_THROW(bad.item<float>(), std::out_of_range);
  EXPECT_TRUE(computes_correctly());
}

TEST(Failure, OnAThreadOfThePoolReachesTheCaller) {
  const ThreadCount threads(4);
  const std::size_t before = get_active_memory();
  for (Index place : {0, 1'700, 3'999}) {
    Values rows(4'000);
    rows[place] = 9;
    EXPECT_THROW(eval({take(ones({9, 256}), late_indices(rows), 0)}), std::out_of_range);
    EXPECT_TRUE(computes_correctly());
  }
  EXPECT_EQ(get_active_memory(), before);
}

TEST(Failure, InATracedFunctionEndsTheTrace) {
  const auto refuse = [](const Arrays& x) { return reshape(x[0], {5}); };
  EXPECT_THROW(grad(refuse)({ones({2})}), std::invalid_argument);
  EXPECT_THROW(compile([&](const Arrays& x) { return Arrays{refuse(x)}; })({ones({2})}),
               std::invalid_argument);
  // An evaluation outside any trace lets go of its inputs.
  const auto owner = std::make_shared<float>(0);
  const Array result = Array::view_of(owner.get(), {}, {}, Dtype::float32, owner) + 1;
  EXPECT_EQ(result.item<int>(), 1);
  EXPECT_EQ(owner.use_count(), 1);
}

TEST(Concurrency, ThreadsShareAnUnevaluatedGraph) {
  for (int round = 0; round < 30; ++round) {
    Array shared = ones({64, 64});
    for (int i = 0; i < 10; ++i) shared = matmul(shared, ones({64, 64})) / 64 + 1;
    in_threads(4, [&](int thread) {
      const Array total = sum(shared * thread);
      if (thread % 2 == 0) async_eval({total});
      EXPECT_EQ(total.item<int>(), 11 * 4096 * thread);
    });
  }
}

TEST(Concurrency, ThreadsTraceAndCompileIndependently) {
  const Array weights = exp(zeros({40, 40}));
  const Function twice = compile([](const Arrays& x) { return Arrays{x[0] * 2}; });
  in_threads(4, [&](int thread) {
    const StreamScope scope(new_stream(default_device()));
    const Function slope =
        grad([&](const Arrays& x) { return sum(twice({matmul(x[0], weights)})[0]) * thread; });
    for (int i = 0; i < 100; ++i) {
      const Shape shape{1 + i % 3, 40};
      EXPECT_TRUE(close(slope({ones(shape)})[0], {shape, Values(size_of(shape), 80.0 * thread)}));
    }
  });
}

TEST(Concurrency, AnArrayOutlivesTheThreadThatQueuedIt) {
  OptionalArray result;
  in_threads(1, [&](int) {
    result = sum(ones({100'000}), {}, false, new_stream(default_device()));
    async_eval({*result});
  });
  EXPECT_EQ(result->item<int>(), 100'000);
}

TEST(Concurrency, TheThreadCountMayChangeDuringWork) {
  const ThreadCount restored(2);
  in_threads(2, [](int thread) {
    for (int i = 0; i < 20; ++i) {
      if (thread == 0) set_thread_count(1 + i % 4);
      EXPECT_TRUE(computes_correctly());
    }
  });
}

/// The wait status of a child process that runs `check`: zero if that holds.
int status_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // A deadlock must not hang the suite.
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST(Fork, AChildComputesWithThreadsAndInTheBackground) {
  const ThreadCount threads(3);
  ASSERT_TRUE(computes_correctly());
  const Array queued = sum(matmul(ones({300, 300}), ones({300, 300})) / 300);
  async_eval({queued});
  const auto check = [&] {
    const Array next = queued + 1;
    async_eval({next});
    return next.item<int>() == 90'001 && computes_correctly();
  };
  EXPECT_EQ(status_in_child(check), 0);
  EXPECT_TRUE(check());
}

TEST(Fork, AChildComputesThoughAnotherThreadWasAtWork) {
  std::atomic<bool> done = false;
  std::thread busy([&] {
    while (!done) EXPECT_TRUE(computes_correctly());
  });
  for (int i = 0; i < 5; ++i) EXPECT_EQ(status_in_child(computes_correctly), 0);
  done = true;
  busy.join();
}

}  // namespace
}  // namespace treadle::test
