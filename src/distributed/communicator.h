#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/functions.h"
#include "distributed/job.h"
#include "treadle/distributed.h"

namespace treadle::distributed::detail {

/// What one rank is about to do, for comparing with what the others are.
struct Intent {
  const char* op;
  Dtype dtype;
  Index count;
};

/// Moves row-major memory of any size among two or more ranks. Each call first makes sure that the
/// ranks have the same intent, and throws if not. That leaves the communicator usable.
class Communicator {
 public:
  /// Needs the job's lock. All ranks of `handle` must call it.
  Communicator(Job& job, Handle handle);
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }
  bool is_world() const { return handle_ == job_.world(); }
  /// Null if no other rank gives `color`.
  std::shared_ptr<const Communicator> split(int color, int key) const;

  // `intent` describes `in`. `fn` is add, maximum or minimum.

  /// `out` may equal `in`.
  void all_reduce(const Intent& intent, Fn fn, const char* in, char* out) const;
  void all_gather(const Intent& intent, const char* in, char* out) const;
  void sum_scatter(const Intent& intent, const char* in, char* out) const;
  /// In place of a collective: the other ranks throw `reason`.
  void abandon_collective(const std::string& reason) const;

  /// Returns at once. The message is complete when the running schedule has ended.
  void send(const Array& row_major, int destination) const;
  void abandon_send(const std::string& reason, int destination) const;
  /// With a null `out`, the message is dropped.
  void receive(const Intent& intent, char* out, int source) const;

 private:
  /// Null if all ranks say the same; else who says something else, and what.
  std::optional<std::string> disagreement(const std::string& statement) const;
  void agree(const char* op, const std::string& statement) const;
  void post(const Array& row_major, int destination) const;

  Job& job_;
  const Mpi& mpi_;
  Handle handle_;
  int rank_ = 0;
  std::vector<int> members_;  // Their ranks in the world.
};

using CommunicatorPtr = std::shared_ptr<const Communicator>;

struct GroupAccess {
  /// Null for a group of one.
  static CommunicatorPtr communicator(const std::optional<Group>& group) {
    return (group ? *group : init()).communicator_;
  }
  static Group group(CommunicatorPtr communicator) {
    Group made;
    made.communicator_ = std::move(communicator);
    return made;
  }
};

}  // namespace treadle::distributed::detail
