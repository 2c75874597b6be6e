#include "turns.h"

#include <pthread.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <thread>

#include "treadle/graph/graph.h"

namespace treadle::graph {
namespace {

constexpr std::size_t most_queued_bytes = std::size_t{256} << 20;
constexpr std::size_t bytes_of_a_job = 4096;

thread_local int open_turns = 0;

struct Line {
  struct Job {
    std::uint64_t ticket;
    std::function<void()> work;
    std::size_t bytes;
  };

  void serve() {
    pthread_setname_np(pthread_self(), "treadle-graph");
    open_turns = 1;
    std::unique_lock lock(mutex);
    while (true) {
      moved.wait(lock, [this] { return !jobs.empty() && jobs.front().ticket == current; });
      Job job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      std::exception_ptr error;
      try {
        job.work();
      } catch (...) {
        error = std::current_exception();
      }
      job.work = nullptr;  // Its owners may run any code as they are released.
      lock.lock();
      if (!unreported) unreported = error;
      queued_bytes -= job.bytes;
      ++current;
      moved.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable moved;
  std::uint64_t next_ticket = 0;
  std::uint64_t current = 0;
  std::deque<Job> jobs;
  std::size_t queued_bytes = 0;
  std::exception_ptr unreported;
  bool has_worker = false;
};

// Never destroyed, since its worker outlives `main`. A forked child starts with an empty one.
Line& line() {
  static Line* instance = [] {
    pthread_atfork(nullptr, nullptr, [] {
      instance = new Line;
      instance->next_ticket = open_turns > 0 ? 1 : 0;
    });
    return new Line;
  }();
  return *instance;
}

void finish_queued_work() {
  if (open_turns > 0) return;
  std::unique_lock lock(line().mutex);
  const std::uint64_t end = line().next_ticket;
  line().moved.wait(lock, [&] { return line().queued_bytes == 0 || line().current >= end; });
}

}  // namespace

Turn::Turn() {
  if (open_turns++ > 0) return;
  std::unique_lock lock(line().mutex);
  const std::uint64_t ticket = line().next_ticket++;
  line().moved.wait(lock, [&] { return line().current == ticket; });
}

Turn::~Turn() {
  if (--open_turns > 0) return;
  const std::lock_guard lock(line().mutex);
  if (++line().current != line().next_ticket) line().moved.notify_all();
}

void queue_turn(std::function<void()> work, std::size_t bytes) {
  Line& waiting = line();
  std::unique_lock lock(waiting.mutex);
  waiting.moved.wait(lock,
                     [&] { return open_turns > 0 || waiting.queued_bytes < most_queued_bytes; });
  if (!waiting.has_worker) {
    std::thread([&waiting] { waiting.serve(); }).detach();
    std::atexit(finish_queued_work);
    waiting.has_worker = true;
  }
  waiting.jobs.push_back({waiting.next_ticket++, std::move(work), bytes + bytes_of_a_job});
  waiting.queued_bytes += waiting.jobs.back().bytes;
  waiting.moved.notify_all();
}

void wait_for_runs() {
  const Turn turn;
  const std::lock_guard lock(line().mutex);
  if (line().unreported) std::rethrow_exception(std::exchange(line().unreported, nullptr));
}

}  // namespace treadle::graph
