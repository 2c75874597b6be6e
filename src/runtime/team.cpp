#include "runtime/team.h"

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
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "runtime/stop.h"
#include "runtime/system.h"
#include "runtime/topology.h"
#include "treadle/extension/diagnostics.h"
#include "treadle/runtime.h"

namespace treadle {
namespace {

constexpr int most_threads = 1024;
// Longer than the gap between the threaded ops of a network, and short enough to go unnoticed.
constexpr std::chrono::microseconds spin_time{300};

std::atomic<int> configured_threads{0};

int default_thread_count() {
  const std::string text = environment("TREADLE_THREADS");
  if (text.empty()) return Topology::current().default_threads();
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

class Team {
 public:
  using Task = void (*)(const void*, Index);

  /// False, with nothing run, if another loop has the team.
  bool try_run(Index count, Task task, const void* context, int threads) {
    if (busy_.load(std::memory_order_relaxed) || busy_.exchange(true, std::memory_order_acquire))
      return false;
    resize(threads - 1);
    const int members = static_cast<int>(std::min<Index>(workers_ + 1, count));
    task_ = task;
    context_ = context;
    stop_ = stop_flags();
    members_.store(members, std::memory_order_relaxed);
    unfinished_.store(count, std::memory_order_relaxed);
    for (int i = members - 1; i >= 0; --i) {
      const Index begin = count * i / members;
      shares_[i].end = count * (i + 1) / members;
      shares_[i].unclaimed.store(shares_[i].end - begin,
                                 i > 0 ? std::memory_order_release : std::memory_order_seq_cst);
    }
    work_.signal();
    work(0, members);
    done_.wait([this] { return unfinished_ == 0; });
    const std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  // The tiles that one thread starts on.
  struct alignas(64) Share {
    std::atomic<Index> unclaimed{0};
    Index end = 0;
  };

  void resize(int workers) {
    if (wanted_workers_.load(std::memory_order_relaxed) == workers) return;
    wanted_workers_ = workers;
    work_.signal();
    while (workers_ > workers) sched_yield();
    try {
      const Topology topology = Topology::current();
      for (int id = workers_; id < workers; ++id) {
        std::thread([this, id, place = topology.placement(id + 1)] { serve(id, place); }).detach();
        ++workers_;
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
  }

  void serve(int id, const std::vector<int>& place) {
    // Looking at every other share would cost a cache miss for each.
    constexpr int most_helped = 8;
    pthread_setname_np(pthread_self(), "treadle-pool");
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (const int number : place) CPU_SET(number, &mask);
    if (!place.empty()) sched_setaffinity(0, sizeof mask, &mask);
    while (id < wanted_workers_) {
      work(id + 1, most_helped);
      work_.wait([&] { return shares_[id + 1].unclaimed > 0 || id >= wanted_workers_; });
    }
    --workers_;
  }

  // Works through the thread's own share, and then through those that follow, up to `most` in all.
  void work(int own, int most) {
    Index finished = run_share(shares_[own]);
    const int members = members_.load(std::memory_order_relaxed);
    for (int i = 1; i < std::min(members, most); ++i)
      finished += run_share(shares_[(own + i) % members]);
    if (finished > 0 && unfinished_.fetch_sub(finished) == finished) done_.signal();
  }

  // A claim keeps its loop from ending, so the loop's fields are safe to read after one.
  Index run_share(Share& share) {
    Index finished = 0;
    for (; share.unclaimed.load(std::memory_order_relaxed) > 0; ++finished) {
      const Index left = share.unclaimed.fetch_sub(1);
      if (left <= 0) break;
      const Index i = share.end - left;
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
    }
    return finished;
  }

  Share shares_[most_threads];
  alignas(64) Task task_ = nullptr;
  const void* context_ = nullptr;
  StopFlags stop_;
  std::atomic<int> members_{1};
  alignas(64) std::atomic<Index> unfinished_{0};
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
Team& team() {
  static Team* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&team()) Team; });
    return new Team;
  }();
  return *instance;
}

struct StageRecording {
  int usual_threads;
  std::chrono::steady_clock::time_point mark = std::chrono::steady_clock::now();
  std::vector<Stage> stages = {};

  /// Since the last call.
  double lap() {
    const auto before = std::exchange(mark, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(mark - before).count();
  }
};
thread_local std::optional<StageRecording> recording;
thread_local bool is_in_recorded_stage = false;

void record_stage(Index count, Team::Task task, const void* context, StageRecording& record) {
  struct Scope {
    Scope() { is_in_recorded_stage = true; }
    ~Scope() { is_in_recorded_stage = false; }
  } const scope;
  Stage stage{record.lap(), std::vector<double>(count)};
  record.lap();
  for (Index i = 0; i < count; ++i) {
    task(context, i);
    stage.tile_seconds[i] = record.lap();
  }
  record.stages.push_back(std::move(stage));
  record.lap();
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
  if (recording && !is_in_recorded_stage) return record_stage(count, task, context, *recording);
  const int threads = recording ? 1 : thread_count();
  const StopFlags stop = stop_flags();
  for (Index done = 0; done < count; ++done) {
    // Another evaluation may give the team back at any time.
    struct Rest {
      Team::Task task;
      const void* context;
      Index first;
    } const rest{task, context, done};
    const Team::Task run_rest = [](const void* given, Index i) {
      const auto& own = *static_cast<const Rest*>(given);
      own.task(own.context, own.first + i);
    };
    if (threads > 1 && count - done > 1 && team().try_run(count - done, run_rest, &rest, threads))
      return;
    stop.throw_if_raised();
    task(context, done);
  }
}

void start_recording_stages(int threads) {
  require(!recording, "start_recording_stages", "this thread is recording already");
  const int usual = thread_count();
  set_thread_count(threads);
  recording = StageRecording{usual};
}

std::vector<Stage> stop_recording_stages() {
  if (!recording) return {};
  StageRecording record = std::move(*recording);
  recording.reset();
  record.stages.push_back({record.lap(), {}});
  set_thread_count(record.usual_threads);
  return std::move(record.stages);
}

// No tile ends before all have begun, so that each thread takes part.
double measure_stage_seconds() {
  constexpr std::chrono::milliseconds patience{1};
  std::vector<double> seconds(1001);
  for (double& taken : seconds) {
    std::atomic<int> absent = thread_count();
    const auto start = std::chrono::steady_clock::now();
    parallel_for(thread_count(), [&](Index /*tile*/) {
      --absent;
      while (absent > 0 && std::chrono::steady_clock::now() < start + patience) relax();
    });
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

Index task_count(Index count, Index cost) {
  // More threads take smaller tasks, each still long beside a wait.
  const int threads = thread_count();
  const double least_per_task = threads > 4 ? 16384 : 32768;
  constexpr double most_per_task = 1 << 27;  // A loop can stop only between tasks.
  constexpr double tasks_per_thread = 8;     // Evens out threads that start late or run slowly.
  const double worthwhile = static_cast<double>(count) * static_cast<double>(cost) / least_per_task;
  if (worthwhile < 2) return 1;
  const double shared = threads == 1 ? 1 : std::min(worthwhile, tasks_per_thread * threads);
  const double brief = worthwhile * least_per_task / most_per_task;
  return static_cast<Index>(std::min(static_cast<double>(count), std::max(shared, brief)));
}

}  // namespace treadle
