// Runs schedules, one at a time and in the order in which they were made. That order alone settles
// every dependency between threads and streams; the parallelism is inside each task.

#include "core/evaluator.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>

#include "base/device_memory.h"
#include "base/error.h"
#include "base/stop.h"
#include "core/exchange.h"
#include "core/nan_check.h"
#include "core/program.h"
#include "core/recording.h"
#include "core/schedule.h"
#include "core/trace.h"
#include "core/transfer.h"
#include "treadle/error.h"

namespace treadle {
namespace {

// Calls `compute` with the inputs in host memory.
template <class F>
void on_host(const Call& call, F compute) {
  const auto is_on_device = [](const Array& input) { return node(input).buffer.is_on_device(); };
  if (DeviceMemory::instance() == nullptr || std::ranges::none_of(call.inputs, is_on_device)) {
    compute(call);
    return;
  }
  Inputs copies;
  for (const Array& input : call.inputs) copies.push_back(treadle::on_host(input));
  compute(Call{call.primitive, copies, call.outputs});
}

// Arithmetic on plain numbers, such as a schedule's, is not worth a launch.
bool is_scalar_arithmetic(const Call& call) {
  return call.out().shape.empty() && typeid(call.primitive) == typeid(Program) &&
         std::ranges::none_of(call.inputs, [](const Array& a) { return bool(node(a).buffer); });
}

Outcome compute(const Call& call, Stream stream) {
  if (Exchange::of(&call.primitive) != nullptr) {
    on_host(call, [](const Call& moved) { moved.primitive.evaluate_directly(moved); });
    return Outcome::computed;
  }
  if (std::ranges::all_of(call.outputs, [](const Array& output) { return output.size() == 0; })) {
    for (const Array& output : call.outputs) allocate(node(output));
    return Outcome::view;
  }
  if (call.primitive.evaluate_directly(call))
    return call.inputs.empty() ? Outcome::computed : Outcome::view;
  const bool wants_gpu = stream.device().type == DeviceType::gpu && !is_scalar_arithmetic(call);
  if (wants_gpu && backend_for(DeviceType::gpu)->run(call)) return Outcome::computed;
  on_host(call, [](const Call& moved) { backend_for(DeviceType::cpu)->run(moved); });
  return wants_gpu ? Outcome::left_to_cpu : Outcome::computed;
}

// Null until it has been used.
const Backend* gpu() {
  return DeviceMemory::instance() != nullptr ? backend_for(DeviceType::gpu) : nullptr;
}

void compute(const Task& task) {
  const Node& first = node(task.outputs[0]);
  const Call call{*task.primitive, task.inputs,
                  first.results.empty() ? std::span<const Array>(task.outputs) : first.results};
  if (!Recorder::any_active() && !checks_nans) {
    compute(call, first.stream);
    return;
  }
  const Inputs not_to_overwrite = checks_nans ? task.inputs : Inputs();
  const auto start = std::chrono::steady_clock::now();
  const Outcome outcome = compute(call, first.stream);
  if (gpu() != nullptr) gpu()->wait();
  if (Recorder::any_active()) Recorder::record(call, start, outcome);
  if (checks_nans && outcome != Outcome::view) check_nans(call, first);
}

// Returns the error, if there is one. If it throws, the task can be run again: that is
// `Interrupted` or, if it `may_wait` for memory, the lack of that.
std::exception_ptr run(Task& task, bool may_wait);

// An input of a fused program has failed. The outputs that do not need it are still computed, with
// zero in its place.
void run_sound_part(Task& task, const Program& program) {
  stop_flags() = {};
  Flags failed;
  Task sound{nullptr, task.inputs, {}};
  for (Array& input : sound.inputs) {
    failed.push_back(node(input).error != nullptr);
    if (failed.back()) input = Array(0, input.dtype());
  }
  const Flags spoiled = program.outputs_reached_from(failed);
  auto part = std::make_shared<Program>();
  part->instructions = program.instructions;
  for (std::size_t i = 0, kept = 0; i < spoiled.size(); ++i) {
    if (spoiled[i]) {
      ++kept;
      continue;
    }
    part->outputs.push_back(program.outputs[i]);
    sound.outputs.push_back(task.outputs[kept]);
    task.outputs.erase_at(kept);
  }
  sound.primitive = std::move(part);
  if (!sound.outputs.empty()) run(sound, false);
}

bool is_lack_of_memory(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const OutOfMemory&) {
    return true;
  } catch (const std::bad_alloc&) {
    return true;
  } catch (...) {
    return false;
  }
}

void discard_results(const Task& task) {
  for (const Array& output : task.outputs) node(output).buffer = {};
  for (const Array& result : node(task.outputs[0]).results) node(result).buffer = {};
}

std::exception_ptr run(Task& task, bool may_wait) {
  Overwriting& progress = overwriting();
  progress = Overwriting::none;
  std::exception_ptr error;
  for (const Array& input : task.inputs) error = error ? error : node(input).error;
  try {
    if (!error) {
      compute(task);
    } else if (const Exchange* exchange = Exchange::of(task.primitive.get())) {
      exchange->abandon(error);
    } else if (task.outputs.size() > 1) {
      run_sound_part(task, static_cast<const Program&>(*task.primitive));
    }
  } catch (const Interrupted&) {
    discard_results(task);
    throw;
  } catch (...) {
    error = std::current_exception();
    if (may_wait && progress != Overwriting::begun && is_lack_of_memory(error)) {
      discard_results(task);
      throw;
    }
  }
  task.inputs.clear();
  for (const Array& output : task.outputs) {
    if (error) node(output).buffer = {};
    if (node(output).is_pinned.load(std::memory_order_relaxed) && node(output).buffer)
      node(output).buffer.block().is_pinned = true;
    node(output).error = error;
    node(output).state.store(error ? State::failed : State::ready, std::memory_order_release);
  }
  task.outputs.clear();
  task.primitive = nullptr;
  return error;
}

// Another thread may have built the task, and streaming weights leaves little else in cache.
void prefetch(const Task& task) {
  const auto fetch = [](const Array& array) {
    for (std::size_t i = 0; i < sizeof(Node); i += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(&node(array)) + i, 1);
  };
  std::ranges::for_each(task.inputs, fetch);
  std::ranges::for_each(task.outputs, fetch);
  __builtin_prefetch(task.primitive.get());
  __builtin_prefetch(&task + 2);
}

struct Errors {
  std::exception_ptr first;           ///< Of a task that has failed for good.
  std::exception_ptr lack_of_memory;  ///< Of the first task that is left.
};

// Leaves in `tasks` those that `stop`, or a lack of memory, has kept from running. With no `stop`,
// all run or fail.
Errors run_in_order(Schedule& tasks, std::optional<StopFlags> stop) {
  Errors errors;
  StopFlags& heeded = stop_flags();
  auto next = tasks.begin();
  try {
    for (; next != tasks.end(); ++next) {
      heeded = stop.value_or(StopFlags{});
      heeded.throw_if_raised();
      if (next + 1 != tasks.end()) prefetch(*(next + 1));
      const std::exception_ptr error = run(*next, stop.has_value());
      if (!errors.first) errors.first = error;
    }
    tasks = Schedule();
  } catch (const Interrupted&) {
    tasks.erase(tasks.begin(), next);
  } catch (...) {
    errors.lack_of_memory = std::current_exception();
    tasks.erase(tasks.begin(), next);
  }
  heeded = {};
  return errors;
}

bool has_exchange(const Schedule& tasks) {
  return std::ranges::any_of(
      tasks, [](const Task& task) { return Exchange::of(task.primitive.get()) != nullptr; });
}

class Queue {
 public:
  /// Returns the schedule's number, or zero if there is nothing to do.
  std::uint64_t submit(std::span<const Array> roots, bool in_background) {
    const std::lock_guard graph_lock(graph_mutex());
    Schedule tasks = schedule(roots);
    if (tasks.empty()) return 0;
    const std::lock_guard lock(mutex_);
    ++submitted_;
    if (has_exchange(tasks)) last_exchange_ = submitted_;
    waiting_.push_back(std::move(tasks));
    if (!in_background) return submitted_;
    last_background_ = submitted_;
    if (!has_worker_) std::thread([this] { serve(); }).detach();
    has_worker_ = true;
    wake_worker_.notify_one();
    return submitted_;
  }

  /// Returns once `done` holds, or all that is queued now has run or been withdrawn. The caller
  /// runs schedules itself whenever no other thread does.
  template <class Done>
  void work_until(Done done, const std::atomic<bool>* interrupted) {
    constexpr std::chrono::milliseconds poll_time{20};  // A signal handler cannot notify.
    std::unique_lock lock(mutex_);
    for (const std::uint64_t last = submitted_; finished_ < last && !done();) {
      if (interrupted != nullptr && *interrupted && can_stop()) {
        if (try_to_withdraw(lock)) throw Interrupted();
      } else if (is_starved_ && can_stop() && !is_forking_) {
        if (try_to_withdraw(lock)) return;
      } else if (is_idle()) {
        run_next(lock, interrupted);
      } else if (interrupted != nullptr) {
        progress_.wait_for(lock, poll_time);
      } else {
        progress_.wait(lock);
      }
    }
  }

  void drain(const std::atomic<bool>* interrupted = nullptr) {
    work_until([] { return false; }, interrupted);
  }

  std::uint64_t finished() {
    const std::lock_guard lock(mutex_);
    return finished_;
  }
  /// Throws if a schedule from `first` to `last` has been withdrawn because it ran out of memory.
  void throw_if_starved(std::uint64_t first, std::uint64_t last) {
    const std::lock_guard lock(mutex_);
    if (starvation_ && first <= starved_schedule_ && starved_schedule_ <= last)
      std::rethrow_exception(starvation_);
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

  void before_fork() {
    graph_mutex().lock();
    is_forking_ = true;
    while (true) {
      work_until([this] { return is_starved_ && can_stop(); }, nullptr);
      mutex_.lock();
      if (!running_) break;
      mutex_.unlock();
      std::this_thread::yield();
    }
    std::ranges::for_each(take_waiting(), unschedule);
  }
  void after_fork_in_parent() {
    is_forking_ = false;
    progress_.notify_all();
    mutex_.unlock();
    graph_mutex().unlock();
  }
  void after_fork_in_child() {
    new (this) Queue;
    graph_mutex().unlock();
  }

 private:
  bool is_idle() const { return !running_ && stopping_ == 0 && !(is_starved_ && can_stop()); }
  // Other processes wait for an exchange.
  bool can_stop() const { return finished_ >= last_exchange_; }

  void run_next(std::unique_lock<std::mutex>& lock, const std::atomic<bool>* interrupted) {
    running_ = true;
    const std::optional<StopFlags> stop =
        can_stop() ? std::optional(StopFlags{interrupted, &stopping_}) : std::nullopt;
    Schedule tasks = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    const auto [first_error, lack_of_memory] = run_in_order(tasks, stop);
    if (gpu() != nullptr) gpu()->submit();
    Exchange::finish_deferred();
    lock.lock();
    running_ = false;
    if (finished_ < last_background_ && !unreported_ && first_error != reported_)
      unreported_ = first_error;
    is_starved_ = lack_of_memory != nullptr;
    if (is_starved_) {
      starved_schedule_ = finished_ + 1;
      starvation_ = lack_of_memory;
    }
    if (tasks.empty()) {
      ++finished_;
    } else {
      waiting_.push_front(std::move(tasks));
    }
    wake_all();
  }

  void wake_all() {
    progress_.notify_all();
    if (finished_ < last_background_) wake_worker_.notify_one();
  }

  std::deque<Schedule> take_waiting() {
    finished_ = submitted_;
    is_starved_ = false;
    return std::exchange(waiting_, {});
  }

  // Stops the running schedule, and makes all that is queued lazy again. If it succeeds, it leaves
  // `lock` unlocked.
  bool try_to_withdraw(std::unique_lock<std::mutex>& lock) {
    ++stopping_;
    progress_.wait(lock, [this] { return !running_; });
    --stopping_;
    wake_all();
    std::deque<Schedule> withdrawn;  // Freed after the locks are.
    std::unique_lock graph_lock(graph_mutex(), std::try_to_lock);
    if (!graph_lock) {  // Its holder may be waiting for the queue.
      lock.unlock();
      graph_lock.lock();
      lock.lock();
    }
    if (running_ || !can_stop()) return false;
    withdrawn = take_waiting();
    lock.unlock();
    std::ranges::for_each(withdrawn, unschedule);
    progress_.notify_all();
    return true;
  }

  void serve() {
    pthread_setname_np(pthread_self(), "treadle-async");
    std::unique_lock lock(mutex_);
    while (true) {
      wake_worker_.wait(lock, [this] { return is_idle() && finished_ < last_background_; });
      run_next(lock, nullptr);
    }
  }

  std::mutex mutex_;
  std::condition_variable progress_;
  std::condition_variable wake_worker_;
  std::deque<Schedule> waiting_;
  std::uint64_t submitted_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t last_background_ = 0;
  std::uint64_t last_exchange_ = 0;
  std::atomic<int> stopping_{0};
  std::exception_ptr unreported_;
  std::exception_ptr reported_;
  // The last schedule that ran out of memory. While it is the next, only withdrawing helps.
  std::uint64_t starved_schedule_ = 0;
  std::exception_ptr starvation_;
  bool is_starved_ = false;
  std::atomic<bool> is_forking_ = false;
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
    const auto done = [&] { return std::ranges::all_of(arrays, has_ended); };
    while (true) {  // Again only if the work has been withdrawn.
      const std::uint64_t schedule = queue().submit(arrays, false);
      queue().work_until(done, interrupt_flag());
      if (done()) break;
      queue().throw_if_starved(schedule, schedule);
    }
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
  Schedule tasks;
  {
    const std::lock_guard lock(graph_mutex());
    tasks = schedule({&array, 1});
  }
  for (Task& task : tasks) {
    compute({*task.primitive, task.inputs, task.outputs}, DeviceType::cpu);
    for (const Array& output : task.outputs) node(output).state = State::ready;
    task = {};
  }
}

void wait_for_background() { queue().drain(); }

void eval(const Arrays& arrays) { evaluate(arrays); }

void async_eval(const Arrays& arrays) {
  require(std::ranges::none_of(arrays, Trace::follows, node), "async_eval",
          "an array that a transform is tracing cannot be evaluated in the background");
  queue().submit(arrays, true);
}

void synchronize(Stream /*stream*/) {
  const std::uint64_t finished = queue().finished();
  queue().drain(interrupt_flag());
  queue().throw_if_starved(finished + 1, UINT64_MAX);
  if (gpu() != nullptr) gpu()->wait();
  std::exception_ptr error = queue().take_unreported();
  if (!error && gpu() != nullptr) error = gpu()->take_unreported();
  if (error) std::rethrow_exception(error);
}

}  // namespace treadle
