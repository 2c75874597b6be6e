#pragma once

// Launches are collected, sorted so that independent ones stand together, and sent in segments. A
// segment that recurs is replayed as a CUDA graph.

#include <memory>
#include <span>
#include <vector>

#include "backends/cuda/compiler.h"
#include "backends/cuda/pool.h"

namespace treadle::cuda {

struct Grid {
  api::Dimensions blocks;
  api::Dimensions threads;
  unsigned shared_bytes = 0;
};

/// Work that a library launches itself.
class LibraryCall {
 public:
  LibraryCall() = default;
  LibraryCall(const LibraryCall&) = delete;
  LibraryCall& operator=(const LibraryCall&) = delete;
  virtual ~LibraryCall() = default;
  virtual void run(const void* arguments, Handle stream) const = 0;
};

/// A kernel's launch, or else a library's call.
struct Command {
  const Kernel* kernel = nullptr;
  Grid grid = {};
  std::shared_ptr<const LibraryCall> call = nullptr;
  /// Where its arguments lie among the segment's words.
  std::size_t first_word = 0;
  std::size_t word_count = 0;
  /// The driver is told of just these bytes, though the last word may hold more.
  std::size_t byte_count = 0;
  /// Above that of each earlier command that it must follow.
  std::uint64_t level = 0;
  /// It may start before the command in front of it has ended.
  bool starts_early = false;
};

struct Segment {
  std::vector<Command> commands;
  std::vector<Word> words;

  std::span<const Word> arguments(const Command& command) const {
    return {words.data() + command.first_word, command.word_count};
  }
  void send(const Command& command, Handle stream) const;
  /// Makes `node` of the executable graph run `command`.
  void update(const Command& command, Handle executable, Handle node) const;
};

/// The memory that a command touches.
struct Uses {
  SmallVector<DeviceBlock*, 8> reads;
  SmallVector<DeviceBlock*, 4> writes;
};

class Graphs;

class Commands {
 public:
  explicit Commands(Handle stream);
  ~Commands();

  /// An ordered kernel gets its `Ordering` in front of `parameters`.
  void add(Command command, const void* parameters, std::size_t bytes, const Uses& uses);
  /// The first segments of a batch are short, so that the GPU starts soon.
  bool is_full() const { return segment_.commands.size() >= 32U << std::min(segments_sent_, 3U); }
  /// Sends what has been added. If this throws, some of it has not run.
  void flush();
  void end_batch() { segments_sent_ = 0; }

 private:
  void arrange();

  Handle stream_;
  std::unique_ptr<Graphs> graphs_;
  Segment segment_;
  unsigned segments_sent_ = 0;
  std::uint64_t sent_level_ = 0;
  std::uint64_t top_level_ = 0;
};

}  // namespace treadle::cuda
