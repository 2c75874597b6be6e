#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "distributed/mpi.h"

namespace treadle::distributed {

class Job;

/// Ends a job of which a host has died or is cut off. MPI notices neither, and would wait for ever.
///
/// On each rank, a thread signals the next rank of a ring and listens to the one before, whatever
/// the program is doing. So each side of a cut has a rank that hears nothing.
class Heartbeat {
 public:
  using Seconds = std::chrono::duration<double>;

  /// The silence that ends the job, from `TREADLE_MPI_TIMEOUT`. Zero stands for none.
  static Seconds timeout();

  /// All ranks must call it, and MPI must let their threads call it at once. It must outlive MPI,
  /// whose end stops it.
  explicit Heartbeat(const Job& job);
  /// Returns when the rank before has stopped too.
  void stop();

 private:
  enum class Beat : std::uint32_t { alive, last, lost };

  void run();
  /// `beat` must last until the request is complete.
  Handle send(const Beat& beat) const;
  [[noreturn]] void give_up(const std::string& reason) const;
  /// Waits for the time of the next beat, and says whether that is to be the last.
  bool pause();

  const Job& job_;
  const Seconds timeout_ = timeout();
  Handle ring_ = 0;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace treadle::distributed
