#include "distributed/job.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "graph/evaluator.h"
#include "runtime/system.h"
#include "runtime/topology.h"
#include "treadle/runtime.h"

namespace treadle::distributed {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr int farewell_tag = 1;
// When it ends a job, a launcher drops the output that it has not yet passed on.
constexpr auto output_delay = 50ms;
// Set for the children of a rank, which inherit its launcher's variables but are no ranks.
constexpr const char* joined_variable = "TREADLE_MPI_JOINED";

// The number of ranks that a launcher says it has started: 1 with no launcher, and 0 if only MPI
// can tell.
int launched_ranks() {
  if (environment_flag(joined_variable)) return 1;
  const auto number = [](const char* name) { return std::atoi(environment(name).c_str()); };
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (number(name) > 0) return number(name);
  }
  const bool has_rank = !environment("PMIX_RANK").empty() || !environment("PMI_RANK").empty();
  return has_rank ? std::max(0, number("SLURM_STEP_NUM_TASKS")) : 1;
}

// MPICH's launcher overlooks a rank that exits before it has joined, and the others then wait for
// it for ever. It does notice a signal. A rank that has joined never gets here with an error.
void signal_early_failure(int status, void* /*context*/) {
  if (status == 0) return;
  std::string parent;
  std::ifstream("/proc/" + std::to_string(getppid()) + "/comm") >> parent;
  if (parent != "hydra_pmi_proxy") return;
  std::fflush(nullptr);
  std::this_thread::sleep_for(output_delay);
  std::signal(SIGTERM, SIG_DFL);
  std::raise(SIGTERM);
}

__attribute__((constructor)) void watch_for_early_failure() {
  if (!environment("PMI_SIZE").empty() && launched_ranks() > 1)
    on_exit(signal_early_failure, nullptr);
}

}  // namespace

Job* Job::current() {
  static const int launched = launched_ranks();
  if (launched == 1) return nullptr;
  static Job* const job = new Job(require_mpi(), launched);
  require<std::runtime_error>(
      launched == 0 || job->size_ == launched, "distributed.init",
      "the launcher started {} ranks, but {} sees {}. Name the library of the launcher's own MPI "
      "in TREADLE_MPI",
      launched, job->mpi.name, job->size_);
  return job;
}

Job::Job(const Mpi& library, int launched) : mpi(library), process_(getpid()) {
  Heartbeat::timeout();  // A bad setting is refused before anything starts.
  int was_started = 0;
  int thread_level = 0;
  check(mpi.initialized(&was_started));
  check(was_started != 0 ? mpi.query_thread(&thread_level)
                         : mpi.init_thread(nullptr, nullptr, mpi.thread_multiple, &thread_level));
  require<std::runtime_error>(
      thread_level >= mpi.thread_serialized, "distributed.init",
      "{} lets only one thread call it, and ops run on several. MPI must be built and started for "
      "MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE",
      mpi.name);
  check(mpi.comm_dup(mpi.world, &world_));
  check(mpi.comm_rank(world_, &rank_));
  check(mpi.comm_size(world_, &size_));
  has_left_.resize(size_);
  setenv(joined_variable, "1", 1);
  if (launched == 0 || size_ == launched) {
    Handle host = 0;
    int neighbours = 0;
    check(mpi.comm_split_type(world_, mpi.same_host, rank_, mpi.no_info, &host));
    check(mpi.comm_size(host, &neighbours));
    share_processors(host, neighbours);
    check(mpi.comm_free(&host));
    if (neighbours < size_) watch_other_hosts(thread_level);
  }
  if (was_started != 0) return;  // Whoever started MPI ends it.
  farewells_due_ = size_ - 1;
  listen_for_farewell();
  on_exit([](int status, void* job) { static_cast<Job*>(job)->leave(status); }, this);
}

// Each processor is divided among the ranks that may run on it, and a quota among all of the host.
void Job::share_processors(Handle host, int neighbours) const {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  sched_getaffinity(0, sizeof mask, &mask);
  std::vector<std::uint32_t> users(CPU_SETSIZE);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) users[cpu] = CPU_ISSET(cpu, &mask) ? 1 : 0;
  check(mpi.allreduce(mpi.in_place, users.data(), CPU_SETSIZE, mpi.uint32, mpi.sum, host));

  const int usable = Topology::current().usable_processors();
  if (!environment("TREADLE_THREADS").empty() || thread_count() != usable) return;
  double share = 1e-6;  // Three thirds are one.
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) share += CPU_ISSET(cpu, &mask) ? 1.0 / users[cpu] : 0;
  int threads = static_cast<int>(share);
  if (CPU_COUNT(&mask) == 0) threads = usable / neighbours;  // Too many for a mask.
  if (usable < CPU_COUNT(&mask)) threads = std::min(threads, usable / neighbours);
  set_thread_count(std::max(1, threads));
}

void Job::watch_other_hosts(int thread_level) {
  std::uint32_t unable = thread_level < mpi.thread_multiple ? 1 : 0;
  check(mpi.allreduce(mpi.in_place, &unable, 1, mpi.uint32, mpi.sum, world_));
  if (unable == 0) {
    heartbeat_.emplace(*this);
  } else if (rank_ == 0) {
    std::fputs(
        "[distributed] without MPI_THREAD_MULTIPLE, this job will not notice if it loses a host\n",
        stderr);
  }
}

std::unique_lock<std::mutex> Job::lock() {
  require<std::runtime_error>(getpid() == process_, "distributed",
                              "a process that was forked from a rank cannot communicate");
  return std::unique_lock(mutex_);
}

void Job::check(int status) const {
  if (status != 0) abort(1, message("distributed", "MPI failed with code {}", {status}));
}

void Job::abort(int status, const std::string& reason) const {
  std::fprintf(stderr, "%s; ending the job\n", reason.c_str());
  std::fflush(nullptr);
  std::this_thread::sleep_for(output_delay);
  mpi.abort(mpi.world, status);
  _exit(status);
}

bool Job::is_complete(Handle& request) const {
  int done = 0;
  check(mpi.test(&request, &done, mpi.no_status));
  return done != 0;
}

void Job::wait(Handle request, std::span<const int> awaited) {
  constexpr auto spin_time = 20ms;
  // What a rank sent before it left may arrive after its farewell.
  constexpr auto grace = 2s;
  const Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> deadline;
  while (!is_complete(request)) {
    const Clock::time_point now = Clock::now();
    if (now - start < spin_time || !sends_.empty()) {  // Data moves only while MPI is called.
      sched_yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>((now - start) / 128, 1ms));
    }
    if (now - start < spin_time) continue;
    collect_farewells();
    const auto gone = std::ranges::find_if(awaited, [this](int rank) { return has_left_[rank]; });
    if (gone == awaited.end()) continue;
    if (!deadline) deadline = now + grace;
    if (now > *deadline) {
      abort(1,
            message("distributed", "rank {} waits for rank {}, which has exited", {rank_, *gone}));
    }
  }
}

void Job::add_send(Handle request, int destination, const Array& data) {
  sends_.push_back({request, destination, data});
}

void Job::finish_sends() {
  for (const Send& send : sends_) wait(send.request, {&send.destination, 1});
  sends_.clear();
}

void Job::retire(Handle communicator) {
  const std::lock_guard lock(retired_mutex_);
  retired_.push_back(communicator);
}

void Job::free_retired() {
  const std::lock_guard lock(retired_mutex_);
  for (Handle& communicator : retired_) check(mpi.comm_free(&communicator));
  retired_.clear();
}

void Job::listen_for_farewell() {
  if (farewells_due_ == 0) return;
  check(mpi.irecv(&farewell_, 1, mpi.uint32, mpi.any_source, farewell_tag, world_,
                  &farewell_request_));
}

void Job::collect_farewells() {
  while (farewells_due_ > 0 && is_complete(farewell_request_)) {
    has_left_[farewell_] = true;
    --farewells_due_;
    listen_for_farewell();
  }
}

// Over UCX's TCP, MPICH 4.0 hangs as it ends unless all ranks start that together, and after their
// last messages have settled.
void Job::fall_silent() {
  constexpr auto settling_time = 100ms;
  heartbeat_->stop();
  std::uint32_t arrived = 1;
  check(mpi.allreduce(mpi.in_place, &arrived, 1, mpi.uint32, mpi.sum, world_));
  std::this_thread::sleep_for(settling_time);
}

void Job::leave(int status) {
  int has_ended = 0;
  if (getpid() != process_ || mpi.finalized(&has_ended) != 0 || has_ended != 0) return;
  if (status != 0)
    abort(status, message("distributed", "rank {} exits with status {}", {rank_, status}));
  std::thread(wait_for_background).join();  // This thread's own scratch memory is gone.
  mutex_.lock();                            // For ever, since other threads may still run.
  std::vector<Handle> requests;
  for (int rank = 0; rank < size_; ++rank) {
    if (rank == rank_) continue;
    check(mpi.isend(&rank_, 1, mpi.uint32, rank, farewell_tag, world_, &requests.emplace_back()));
  }
  for (const Handle request : requests) wait(request, {});
  for (collect_farewells(); farewells_due_ > 0; collect_farewells())
    std::this_thread::sleep_for(1ms);
  if (heartbeat_) fall_silent();
  mpi.finalize();
}

}  // namespace treadle::distributed
