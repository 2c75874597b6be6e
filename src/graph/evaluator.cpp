// Orders the evaluations of all threads. Each is a job, which waits for the earlier jobs of its own
// thread and for those that compute its inputs. Jobs that wait for neither run side by side.

#include "graph/evaluator.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <thread>

#include "base/error.h"
#include "graph/exchange.h"
#include "graph/tasks.h"
#include "graph/trace.h"
#include "runtime/device_memory.h"
#include "runtime/releases.h"
#include "treadle/error.h"

namespace treadle {
namespace {

using JobNumbers = SmallVector<std::uint64_t, 4>;

thread_local bool runs_job = false;
thread_local bool is_worker = false;

// The only code of a user's that a job calls is a lasting reader's.
void require_outside_job(const char* op) {
  require<std::runtime_error>(!runs_job, op, "a reader must not wait for arrays while it reads");
}

struct Job {
  std::uint64_t number = 0;
  Schedule tasks;
  JobNumbers awaited;
  std::thread::id thread;
  /// Exchanges and work for a GPU keep their order among all threads.
  bool is_ordered = false;
  bool has_exchange = false;
  bool in_background = false;
  bool is_running = false;
};

void add_job_of(JobNumbers& numbers, const Array& array, std::uint64_t own) {
  const Node& held = node(array);
  if (held.state.load(std::memory_order_acquire) == State::scheduled && held.job != own &&
      std::ranges::count(numbers, held.job) == 0)
    numbers.push_back(held.job);
}

class Queue {
 public:
  /// Returns the jobs that compute `roots`.
  JobNumbers submit(std::span<const Array> roots, bool in_background) {
    const ReleaseDelay delay;
    const std::lock_guard graph_lock(graph_mutex());
    const std::uint64_t number = ++last_number_;
    Schedule tasks = schedule(roots, number);
    JobNumbers needed;
    for (const Array& root : roots) add_job_of(needed, root, 0);
    if (tasks.empty()) return needed;

    const std::lock_guard lock(mutex_);
    if (spare_.empty()) spare_.emplace_back();
    Job& job = spare_.front() = {number, std::move(tasks), {}, std::this_thread::get_id()};
    job.in_background = in_background;
    find_awaited(job);
    jobs_.splice(jobs_.end(), spare_, spare_.begin());
    if (in_background) {
      if (!has_worker_) std::thread([this] { serve(); }).detach();
      has_worker_ = true;
      wake_worker_.notify_one();
    }
    return needed;
  }

  /// Those that are queued or running now.
  JobNumbers all_jobs() {
    const std::lock_guard lock(mutex_);
    JobNumbers numbers;
    for (const Job& job : jobs_) numbers.push_back(job.number);
    return numbers;
  }

  /// Returns once `done` holds, or the `needed` jobs have run or been withdrawn. Meanwhile the
  /// caller runs them, and what they wait for, whenever no other thread does. Throws if one of them
  /// has been withdrawn because it ran out of memory.
  template <class Done>
  void work_until(const JobNumbers& needed, Done done, const std::atomic<bool>* interrupted) {
    constexpr std::chrono::milliseconds poll_time{20};  // A signal handler cannot notify.
    const ReleaseDelay delay;
    std::unique_lock lock(mutex_);
    while (has_any(needed) && !done()) {
      if (interrupted != nullptr && *interrupted && can_stop()) {
        if (try_to_withdraw(lock)) throw Interrupted();
      } else if (is_starved_ && can_stop()) {
        if (try_to_withdraw(lock)) lock.lock();
      } else if (const auto job = find_runnable(needed); job != jobs_.end()) {
        run(job, lock, interrupted);
      } else if (interrupted != nullptr) {
        progress_.wait_for(lock, poll_time);
      } else {
        progress_.wait(lock);
      }
    }
    if (starvation_ && std::ranges::count(needed, starved_job_) > 0 && !done())
      std::rethrow_exception(starvation_);
  }

  void drain(const std::atomic<bool>* interrupted) {
    work_until(all_jobs(), [] { return false; }, interrupted);
  }

  /// Waits until the worker has released what its jobs so far have let go of.
  void wait_for_releases() {
    if (is_worker) return;
    std::unique_lock lock(mutex_);
    progress_.wait(lock, [this, served = jobs_served_] { return jobs_released_ >= served; });
  }

  /// The first error in the background that nobody has been given yet.
  std::exception_ptr take_unreported() {
    const std::lock_guard lock(mutex_);
    return std::exchange(unreported_, nullptr);
  }
  /// The schedule that made `error` may still be running, so it is remembered.
  void mark_reported(const std::exception_ptr& error) {
    const std::lock_guard lock(mutex_);
    reported_ = error;
    if (unreported_ == error) unreported_ = nullptr;
  }

  // What cannot be finished for lack of memory is lazy again in both processes.
  void before_fork() {
    const ReleaseDelay delay(/*releases=*/false);  // The locks are held on return.
    graph_mutex().lock();
    const JobNumbers all = all_jobs();
    std::unique_lock lock(mutex_);
    while (!jobs_.empty() && (running_ > 0 || !is_starved_ || !can_stop())) {
      const auto job = find_runnable(all);
      job != jobs_.end() ? run(job, lock, nullptr) : progress_.wait(lock);
    }
    for (const Job& job : take_all()) unschedule(job.tasks);
    lock.release();
  }
  void after_fork_in_parent() {
    progress_.notify_all();
    mutex_.unlock();
    graph_mutex().unlock();
  }
  void after_fork_in_child() {
    new (this) Queue;
    graph_mutex().unlock();
  }

 private:
  using Jobs = std::list<Job>;

  void find_awaited(Job& job) const {
    for (const Task& task : job.tasks) {
      job.has_exchange |= Exchange::of(task.primitive.get()) != nullptr;
      job.is_ordered |= node(task.outputs[0]).stream.device().type == DeviceType::gpu;
      if (jobs_.empty()) continue;
      for (const Array& input : task.inputs) add_job_of(job.awaited, input, job.number);
    }
    job.is_ordered |= job.has_exchange || gpu() != nullptr;
    const auto await_last = [&](auto matches) {
      const auto last = std::find_if(jobs_.rbegin(), jobs_.rend(), matches);
      if (last != jobs_.rend()) job.awaited.push_back(last->number);
    };
    await_last([&](const Job& other) { return other.thread == job.thread; });
    if (job.is_ordered) await_last([](const Job& other) { return other.is_ordered; });
  }

  // Jobs are in the order of their numbers.
  bool has_any(const JobNumbers& numbers) const {
    const auto is_queued = [this](std::uint64_t number) {
      const auto found =
          std::ranges::find_if(jobs_, [&](const Job& j) { return j.number >= number; });
      return found != jobs_.end() && found->number == number;
    };
    return std::ranges::any_of(numbers, is_queued);
  }

  // Other processes wait for an exchange.
  bool can_stop() const { return std::ranges::none_of(jobs_, &Job::has_exchange); }
  bool is_paused() const { return stopping_ > 0 || (is_starved_ && can_stop()); }
  bool can_start(const Job& job) const { return !job.is_running && !has_any(job.awaited); }

  // The first that can start, among the `needed` and all that those wait for.
  Jobs::iterator find_runnable(const JobNumbers& needed) {
    if (jobs_.empty() || is_paused()) return jobs_.end();
    // The usual case, which needs no search however long the queue is.
    if (const Job& oldest = jobs_.front();
        oldest.thread == std::this_thread::get_id() && !oldest.is_running)
      return jobs_.begin();
    JobNumbers wanted = needed;
    auto first = jobs_.end();
    for (auto job = jobs_.end(); job != jobs_.begin();) {
      if (std::ranges::count(wanted, (--job)->number) == 0) continue;
      wanted.append(job->awaited.begin(), job->awaited.end());
      if (can_start(*job)) first = job;
    }
    return first;
  }

  void run(Jobs::iterator job, std::unique_lock<std::mutex>& lock,
           const std::atomic<bool>* interrupted) {
    job->is_running = true;
    ++running_;
    const std::optional<StopFlags> stop =
        can_stop() ? std::optional(StopFlags{interrupted, &stopping_}) : std::nullopt;
    lock.unlock();
    runs_job = true;
    const auto [first_error, lack_of_memory] = run_in_order(job->tasks, stop);
    runs_job = false;
    if (job->is_ordered && gpu() != nullptr) gpu()->submit();
    if (job->has_exchange) Exchange::finish_deferred();
    lock.lock();
    job->is_running = false;
    --running_;
    if (job->in_background && !unreported_ && first_error != reported_) unreported_ = first_error;
    if (lack_of_memory) {
      is_starved_ = true;
      starved_job_ = job->number;
      starvation_ = lack_of_memory;
    }
    if (job->tasks.empty()) {
      if (job->number == starved_job_) starvation_ = nullptr;
      is_starved_ = is_starved_ && starvation_;
      spare_.empty() ? spare_.splice(spare_.begin(), jobs_, job) : void(jobs_.erase(job));
    }
    wake_all();
  }

  void wake_all() {
    progress_.notify_all();
    if (has_worker_ && !jobs_.empty()) wake_worker_.notify_one();
  }

  Jobs take_all() {
    is_starved_ = false;
    return std::exchange(jobs_, {});
  }

  // Stops the running jobs, and makes all that is queued lazy again. If it succeeds, it leaves
  // `lock` unlocked.
  bool try_to_withdraw(std::unique_lock<std::mutex>& lock) {
    ++stopping_;
    progress_.wait(lock, [this] { return running_ == 0; });
    --stopping_;
    wake_all();
    Jobs withdrawn;  // Freed after the locks are.
    std::unique_lock graph_lock(graph_mutex(), std::try_to_lock);
    if (!graph_lock) {  // Its holder may be waiting for the queue.
      lock.unlock();
      graph_lock.lock();
      lock.lock();
    }
    if (running_ > 0 || !can_stop()) return false;
    withdrawn = take_all();
    lock.unlock();
    for (const Job& job : withdrawn) unschedule(job.tasks);
    progress_.notify_all();
    return true;
  }

  // A job that is not in the background has a thread that waits for it.
  void serve() {
    pthread_setname_np(pthread_self(), "treadle-async");
    is_worker = true;
    const auto is_due = [this](const Job& job) { return job.in_background && can_start(job); };
    while (true) {
      const ReleaseDelay delay;
      std::unique_lock lock(mutex_);
      if (std::exchange(jobs_released_, jobs_served_) != jobs_served_) progress_.notify_all();
      const auto job = std::ranges::find_if(jobs_, is_due);
      if (job == jobs_.end() || is_paused()) {
        wake_worker_.wait(lock);
      } else {
        ++jobs_served_;
        run(job, lock, nullptr);
      }
    }
  }

  std::uint64_t last_number_ = 0;  // Guarded by `graph_mutex`, and all else by `mutex_`.
  std::mutex mutex_;
  std::condition_variable progress_;
  std::condition_variable wake_worker_;
  Jobs jobs_;
  Jobs spare_;  // So that a small evaluation allocates no job.
  int running_ = 0;
  std::atomic<int> stopping_{0};
  std::exception_ptr unreported_;
  std::exception_ptr reported_;
  // The last job that ran out of memory. While it is queued, only withdrawing helps.
  std::uint64_t starved_job_ = 0;
  std::exception_ptr starvation_;
  bool is_starved_ = false;
  bool has_worker_ = false;
  // How many jobs the worker has begun, and after how many it has released what they let go of.
  std::uint64_t jobs_served_ = 0;
  std::uint64_t jobs_released_ = 0;
};

// Never destroyed, since its worker outlives `main`.
Queue& queue() {
  static Queue* const instance = [] {
    initialize_allocator();
    pthread_atfork([] { queue().before_fork(); }, [] { queue().after_fork_in_parent(); },
                   [] { queue().after_fork_in_child(); });
    return new Queue;
  }();
  return *instance;
}

bool has_ended(const Array& array) {
  return node(array).state.load(std::memory_order_acquire) >= State::ready;
}

}  // namespace

void evaluate(std::span<const Array> arrays) {
  // Scheduling an evaluated array frees the graph that a trace had it keep.
  const auto is_settled = [](const Array& array) {
    return has_ended(array) && node(array).trace == 0;
  };
  if (!std::ranges::all_of(arrays, is_settled)) {
    const auto done = [&] { return std::ranges::all_of(arrays, has_ended); };
    if (!done()) require_outside_job("eval");
    do {  // Again only if the work has been withdrawn.
      queue().work_until(queue().submit(arrays, false), done, interrupt_flag());
    } while (!done());
  }
  for (const Array& array : arrays) {
    if (!node(array).error) continue;
    queue().mark_reported(node(array).error);
    std::rethrow_exception(node(array).error);
  }
  if (DeviceMemory* device = DeviceMemory::instance()) {
    for (const Array& array : arrays) {
      if (node(array).buffer.is_on_device()) device->wait(node(array).buffer);
    }
  }
}

void compute_aside(const Array& array) {
  const ReleaseDelay delay;
  Schedule tasks;
  {
    const std::lock_guard lock(graph_mutex());
    tasks = schedule({&array, 1}, 0);
  }
  run_privately(tasks);
}

void wait_for_background() {
  try {
    queue().drain(nullptr);
  } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch): whoever needs the work is told.
  }
}

void eval(const Arrays& arrays) { evaluate(arrays); }

void async_eval(const Arrays& arrays) {
  require(std::ranges::none_of(arrays, Trace::follows, node), "async_eval",
          "Not allowed inside a graph transformation. An array that a transform is tracing cannot "
          "be evaluated in the background");
  queue().submit(arrays, true);
}

void synchronize(Stream /*stream*/) {
  require_outside_job("synchronize");
  queue().drain(interrupt_flag());
  queue().wait_for_releases();
  if (gpu() != nullptr) gpu()->wait();
  std::exception_ptr error = queue().take_unreported();
  if (!error && gpu() != nullptr) error = gpu()->take_unreported();
  if (error) std::rethrow_exception(error);
}

}  // namespace treadle
