// Runs schedules, one at a time and in the order in which they were made. That order alone settles
// every dependency between threads and streams; the parallelism is inside each task.

#include "core/evaluator.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>

#include "core/schedule.h"

namespace treadle {
namespace {

void compute(const Task& task) {
  for (const Array& input : task.inputs) {
    if (node(input).error) std::rethrow_exception(node(input).error);
  }
  const Node& first = node(task.outputs[0]);
  const Call call{*task.primitive, task.inputs,
                  first.results.empty() ? std::span<const Array>(task.outputs) : first.results};
  if (std::ranges::all_of(call.outputs, [](const Array& output) { return output.size() == 0; })) {
    for (const Array& output : call.outputs) allocate(node(output));
  } else if (!task.primitive->evaluate_directly(call)) {
    backend_for(first.stream.device().type)->run(call);
  }
}

void run(Task task) {
  std::exception_ptr error;
  try {
    compute(task);
  } catch (...) {
    error = std::current_exception();
  }
  task.inputs.clear();
  for (const Array& output : task.outputs) {
    if (error) node(output).buffer = {};
    node(output).error = error;
    node(output).state.store(error ? State::failed : State::ready, std::memory_order_release);
  }
}

class Queue {
 public:
  void submit(std::span<const Array> roots, bool in_background) {
    const std::lock_guard graph_lock(graph_mutex());
    Schedule tasks = schedule(roots);
    if (tasks.empty()) return;
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(tasks));
    ++submitted_;
    if (!in_background) return;
    last_background_ = submitted_;
    if (!has_worker_) std::thread([this] { serve(); }).detach();
    has_worker_ = true;
    wake_worker_.notify_one();
  }

  /// The caller runs schedules itself whenever no other thread does.
  template <class Done>
  void work_until(Done done) {
    std::unique_lock lock(mutex_);
    while (!done()) running_ ? progress_.wait(lock) : run_next(lock);
  }

  void drain() {
    std::unique_lock lock(mutex_);
    const std::uint64_t last = submitted_;
    lock.unlock();
    work_until([&] { return finished_ >= last; });
  }

  void before_fork() {
    graph_mutex().lock();
    drain();
    mutex_.lock();
  }
  void after_fork_in_parent() {
    mutex_.unlock();
    graph_mutex().unlock();
  }
  void after_fork_in_child() {
    new (this) Queue;
    graph_mutex().unlock();
  }

 private:
  void run_next(std::unique_lock<std::mutex>& lock) {
    running_ = true;
    {
      Schedule tasks = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      for (Task& task : tasks) run(std::move(task));
    }
    lock.lock();
    running_ = false;
    ++finished_;
    progress_.notify_all();
    if (finished_ < last_background_) wake_worker_.notify_one();
  }

  void serve() {
    pthread_setname_np(pthread_self(), "treadle-async");
    std::unique_lock lock(mutex_);
    while (true) {
      wake_worker_.wait(lock, [this] { return !running_ && finished_ < last_background_; });
      run_next(lock);
    }
  }

  std::mutex mutex_;
  std::condition_variable progress_;
  std::condition_variable wake_worker_;
  std::deque<Schedule> waiting_;
  std::uint64_t submitted_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t last_background_ = 0;
  bool running_ = false;
  bool has_worker_ = false;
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
    queue().submit(arrays, false);
    queue().work_until([&] { return std::ranges::all_of(arrays, has_ended); });
  }
  for (const Array& array : arrays) {
    if (node(array).error) std::rethrow_exception(node(array).error);
  }
}

void eval(const Arrays& arrays) { evaluate(arrays); }
void async_eval(const Arrays& arrays) { queue().submit(arrays, true); }
void synchronize(Stream /*stream*/) { queue().drain(); }

}  // namespace treadle
