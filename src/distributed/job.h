#pragma once

#include <sys/types.h>

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "distributed/heartbeat.h"
#include "distributed/mpi.h"
#include "treadle/array.h"

namespace treadle::distributed {

/// This process's part in an MPI job, from joining it to leaving it at exit.
class Job {
 public:
  /// The job, joined on first use; or null if this process was started alone.
  static Job* current();

  const Mpi& mpi;

  /// All ranks, for Treadle's use alone.
  Handle world() const { return world_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Must be held for every call of MPI but the heartbeat's, and for the members below. Throws in a
  /// forked child.
  [[nodiscard]] std::unique_lock<std::mutex> lock();
  /// Ends the job unless MPI returned success, since nothing can be agreed on after a failure.
  void check(int status) const;
  [[noreturn]] void abort(int status, const std::string& reason) const;
  bool is_complete(Handle& request) const;

  /// Waits without keeping a processor from others. Ends the job if one of `awaited`, which are
  /// ranks of the world, has left it.
  void wait(Handle request, std::span<const int> awaited);
  /// Keeps `data` alive until `finish_sends` has waited for `request`.
  void add_send(Handle request, int destination, const Array& data);
  void finish_sends();

  /// Needs no lock. The communicator is freed by the next `free_retired`.
  void retire(Handle communicator);
  void free_retired();

 private:
  struct Send {
    Handle request;
    int destination;
    Array data;
  };

  Job(const Mpi& library, int launched);
  void share_processors(Handle host, int neighbours) const;
  void watch_other_hosts(int thread_level);
  void listen_for_farewell();
  void collect_farewells();
  void fall_silent();
  void leave(int status);

  pid_t process_;
  Handle world_ = 0;
  int rank_ = 0;
  int size_ = 1;
  std::mutex mutex_;
  std::vector<Send> sends_;
  std::optional<Heartbeat> heartbeat_;

  // A rank that exits tells all others, so that none waits for it for ever.
  std::vector<bool> has_left_;
  int farewells_due_ = 0;
  int farewell_ = 0;
  Handle farewell_request_ = 0;

  std::mutex retired_mutex_;
  std::vector<Handle> retired_;
};

}  // namespace treadle::distributed
