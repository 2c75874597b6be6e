#include "base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <chrono>
#include <climits>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/stop.h"
#include "base/system.h"
#include "treadle/runtime.h"

namespace treadle {
namespace {

constexpr int most_threads = 1024;
// Longer than the gap between the threaded ops of a network, and short enough to go unnoticed.
constexpr std::chrono::microseconds spin_time{300};

std::atomic<int> configured_threads{0};

int default_thread_count() {
  const std::string text = environment("TREADLE_THREADS");
  if (text.empty()) return usable_processors();
  int count = 0;
  const char* end = text.data() + text.size();
  const bool whole = std::from_chars(text.data(), end, count).ptr == end;
  require(whole && count >= 1 && count <= most_threads, "thread_count",
          "TREADLE_THREADS must be a number from 1 to {}, got '{}'", most_threads, text);
  return count;
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// Something to wait for: first by spinning, while giving way to any other runnable thread, and then
// by sleeping. Signalling makes no system call unless a thread sleeps.
class Event {
 public:
  template <class Ready>
  void wait(const Ready& ready) {
    for (int i = 0; i < 64 && !ready(); ++i) relax();
    if (ready()) return;
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    while (std::chrono::steady_clock::now() < deadline) {
      for (int i = 0; i < 32; ++i) {
        if (ready()) return;
        relax();
      }
      sched_yield();
    }
    ++sleepers_;
    for (int seen = epoch_; !ready(); seen = epoch_) futex(FUTEX_WAIT_PRIVATE, seen);
    --sleepers_;
  }

  void signal() {
    if (sleepers_ == 0) return;
    ++epoch_;
    futex(FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  void futex(int operation, int value) {
    syscall(SYS_futex, &epoch_, operation, value, nullptr, nullptr, 0);
  }

  std::atomic<int> epoch_{0};
  std::atomic<int> sleepers_{0};
};

class Pool {
 public:
  using Task = void (*)(const void*, Index);

  /// False, with nothing run, if another loop has the pool.
  bool try_run(Index count, Task task, const void* context, int threads) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    resize(threads - 1);
    task_ = task;
    context_ = context;
    count_ = count;
    stop_ = stop_flags();
    unfinished_.store(count, std::memory_order_relaxed);
    unclaimed_ = count;
    work_.signal();
    run_claimed_tasks();
    done_.wait([this] { return unfinished_ == 0; });
    const std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  void resize(int workers) {
    if (wanted_workers_.load(std::memory_order_relaxed) == workers) return;
    wanted_workers_ = workers;
    work_.signal();
    while (workers_ > workers) sched_yield();
    try {
      for (int id = workers_; id < workers; ++id) {
        std::thread([this, id] { serve(id); }).detach();
        ++workers_;
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
  }

  void serve(int id) {
    pthread_setname_np(pthread_self(), "treadle-pool");
    while (id < wanted_workers_) {
      run_claimed_tasks();
      work_.wait([&] { return unclaimed_ > 0 || id >= wanted_workers_; });
    }
    --workers_;
  }

  // A claim keeps its loop from ending, so the loop's fields are safe to read after one.
  void run_claimed_tasks() {
    Index finished = 0;
    while (unclaimed_.load(std::memory_order_relaxed) > 0) {
      const Index left = unclaimed_.fetch_sub(1);
      if (left <= 0) break;
      const Index i = count_ - left;
      try {
        stop_.throw_if_raised();
        task_(context_, i);
      } catch (...) {
        const std::lock_guard lock(error_mutex_);
        if (!error_ || i < error_task_) {
          error_ = std::current_exception();
          error_task_ = i;
        }
      }
      ++finished;
    }
    if (finished > 0 && unfinished_.fetch_sub(finished) == finished) done_.signal();
  }

  alignas(64) std::atomic<Index> unclaimed_{0};
  Task task_ = nullptr;
  const void* context_ = nullptr;
  Index count_ = 0;
  StopFlags stop_;
  std::atomic<Index> unfinished_{0};
  alignas(64) std::atomic<int> wanted_workers_{0};
  std::atomic<int> workers_{0};
  Event work_;
  Event done_;
  alignas(64) std::atomic<bool> busy_{false};
  std::mutex error_mutex_;
  std::exception_ptr error_;
  Index error_task_ = 0;
};

// Never destroyed, since its threads outlive `main`. A forked child has none, and starts afresh.
Pool& pool() {
  static Pool* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&pool()) Pool; });
    return new Pool;
  }();
  return *instance;
}

}  // namespace

int thread_count() {
  if (configured_threads.load(std::memory_order_relaxed) == 0) {
    configured_threads = default_thread_count();
  }
  return configured_threads.load(std::memory_order_relaxed);
}

void set_thread_count(int count) {
  require(count >= 1 && count <= most_threads, "set_thread_count",
          "the count must be from 1 to {}, got {}", most_threads, count);
  configured_threads = count;
}

void run_tasks(Index count, void (*task)(const void*, Index), const void* context) {
  const int threads = thread_count();
  if (threads > 1 && count > 1 && pool().try_run(count, task, context, threads)) return;
  const StopFlags stop = stop_flags();
  for (Index i = 0; i < count; ++i) {
    stop.throw_if_raised();
    task(context, i);
  }
}

Index task_count(Index count, Index cost) {
  constexpr double least_per_task = 32768;
  constexpr double most_per_task = 4096 * least_per_task;  // A loop can stop only between tasks.
  constexpr double tasks_per_thread = 8;  // Evens out threads that start late or run slowly.
  const double worthwhile = static_cast<double>(count) * static_cast<double>(cost) / least_per_task;
  if (worthwhile < 2) return 1;
  const int threads = thread_count();
  const double shared = threads == 1 ? 1 : std::min(worthwhile, tasks_per_thread * threads);
  const double brief = worthwhile * least_per_task / most_per_task;
  return static_cast<Index>(std::min(static_cast<double>(count), std::max(shared, brief)));
}

}  // namespace treadle
