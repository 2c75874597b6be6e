#pragma once

// Work reaches the GPU in batches, each ended by an event. Whether a result is sound is known only
// then, so device memory records the batches and the index checks that its contents rest on.

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/cuda/driver.h"
#include "runtime/allocator.h"
#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle::cuda {

/// What an index is checked against.
struct Bound {
  const char* op;
  int axis;
  Index length;
  bool is_unsigned;
};

struct Batch {
  enum class State : std::uint8_t { open, submitted, passed, failed };
  static constexpr std::size_t most_checks = 64;

  std::atomic<State> state{State::open};
  Handle event = nullptr;
  /// A slot for each check, in host memory that the GPU can write. Zero is never out of bounds.
  Index* faults = nullptr;
  std::vector<Bound> checks;
  /// Host memory that its copies read. If that is pinned, they do so only when their turn comes.
  std::vector<Buffer> sources;
  /// Fails every result.
  std::exception_ptr failure;
  /// For each check. Empty unless the state is `failed`.
  std::vector<std::exception_ptr> errors;

  bool has_ended() const { return state.load(std::memory_order_acquire) >= State::passed; }
  /// The error of a result that rests on the checks in `mask`. The batch must have ended.
  std::exception_ptr error_for(std::uint64_t mask) const;
};

/// What must pass for some contents to be sound.
class Doubts {
 public:
  struct Entry {
    std::shared_ptr<Batch> batch;
    std::uint64_t checks;
  };

  void add(const std::shared_ptr<Batch>& batch, std::uint64_t checks);
  /// Leaves out what has passed, and throws what has failed.
  void add(const Doubts& others);
  void clear() { entries_.clear(); }
  const Entry* begin() const { return entries_.begin(); }
  const Entry* end() const { return entries_.end(); }

 private:
  SmallVector<Entry, 2> entries_;
};

/// The batches in flight. Any thread may call the last two functions, and one at a time the others.
class Batches {
 public:
  Batches();

  /// Begins one if need be, which may wait for an old one.
  const std::shared_ptr<Batch>& current();
  bool has_current() const { return current_ != nullptr; }
  /// Ends the current one, whose work must all be in `stream`.
  void submit(Handle stream) noexcept;

  /// Waits for a submitted batch, or for all of them.
  void wait(const Batch* batch = nullptr) noexcept;
  /// The first error that nobody has been given. If `only` is set, no other is taken.
  std::exception_ptr take_unreported(const std::exception_ptr& only = nullptr);

 private:
  static constexpr std::size_t most_in_flight = 16;

  void end_oldest(api::Status status) noexcept;

  Handle events_[most_in_flight] = {};
  Index* faults_ = nullptr;
  std::size_t begun_ = 0;
  std::shared_ptr<Batch> current_;

  std::mutex mutex_;
  std::deque<std::shared_ptr<Batch>> in_flight_;
  std::exception_ptr unreported_;
};

}  // namespace treadle::cuda
