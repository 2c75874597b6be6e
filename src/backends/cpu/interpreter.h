#pragma once

// Runs a fused program over tiles that stay in L1: by itself, after the blocks of a matmul, or as
// the source of another op.

#include <optional>

#include "backends/cpu/backend.h"
#include "backends/cpu/passes.h"

namespace treadle::cpu {

/// Whether only its own task and one other hold an array.
inline bool is_private(const Array& array) {
  return node(array).references.load(std::memory_order_acquire) == 2;
}

/// Asks for `rows` runs of `count` elements of a row-major array. The processor does not foresee
/// short runs.
void prefetch_runs(const Node& array, Index start, Index count, Index rows, Index stride);

class Interpreter {
 public:
  static constexpr Index tile = 512;
  static constexpr int none = -1;

  struct Role {
    /// If so, some inputs are allocated but still being computed. No other is overwritten, so that
    /// the whole can start again.
    bool is_epilogue = false;
    /// The output that `run` hands to its caller, and whether it is stored too.
    int streamed = none;
    bool stores_streamed = true;
    /// The order in which the axes are walked, if nothing is stored. Empty for the plain one.
    Axes order = {};
  };

  /// Gives the outputs their memory. It must not outlive `scratch`.
  Interpreter(const Call& call, Scratch& scratch, const Role& role);

  /// For one element.
  Index cost() const { return static_cast<Index>(program_.instructions.size() + inputs_.size()); }
  /// Whether it copies rows, or a value for each row, that could be read where they are.
  bool gathers() const;
  /// Computes `rows` runs of `count` elements, `stride` apart, in row-major order from `start`.
  void run(Index start, Index count, Index rows = 1, Index stride = 0,
           void* streamed = nullptr) const;
  /// Asks for what such a `run` reads and writes in place.
  void prefetch(Index start, Index count, Index rows, Index stride) const;
  /// Gives `out`, of the same size, the memory of an input that is no longer needed, if there is
  /// one.
  bool donate(Node& out, int after_instruction) const;

 private:
  struct Input {
    const char* lanes;  ///< In place or repeated. Null if they come from a reader.
    Index period;       ///< Of repeated lanes; else zero.
    int lane_size;
    int reader;
  };
  /// Where the result of a pass goes.
  struct Destination {
    int result;
    int lane_size;
    int slot;
    int writer;
  };
  struct Tile {
    Index start;
    Index columns;
    Index rows;
    Index stride;
  };

  Input read(const Node& in, const Role& role, Scratch& scratch);
  void place_results(const Role& role);
  void run_tile(const Tile& part, char* slots, Index slot_bytes, char* streamed) const;
  static kernels::LaneRows read_tile(const Reader& in, const Tile& part, char* slot);

  const Program& program_;
  const Call& call_;
  Index size_;
  Index lane_size_ = 4;
  Index longest_run_ = tile;
  bool is_epilogue_;
  Translation code_;
  int streamed_value_ = none;
  Index streamed_size_ = 0;
  int slots_ = 0;
  SmallVector<Input, 8> inputs_;
  SmallVector<Reader, 4> readers_;
  SmallVector<Writer, 4> writers_;
  SmallVector<Destination, 16> steps_;
};

/// A program, one of whose outputs is the first input of the op that runs with it.
struct Prologue {
  const Call& call;
  int output;
  /// Whether anything else reads that output.
  bool is_shared;
};
/// Shorter runs would cost more in calls than a pass over memory does.
inline constexpr Index shortest_streamed_run = 128;

/// The lanes of an op's first input: read from memory, or computed by its prologue. Each must be
/// asked for once.
class Source {
 public:
  explicit Source(Reader reader) : dtype_(reader.dtype()), reader_(std::move(reader)) {}
  /// `prologue` may be null. The axes come in `order`, or as they are if that is empty.
  Source(const Node& in, const Prologue* prologue, const Axes& order, Scratch& scratch);

  Dtype dtype() const { return dtype_; }
  Index lane_size() const { return static_cast<Index>(size_of(lane_dtype(dtype_))); }
  /// For one element, beyond reading it.
  Index cost() const { return program_ ? program_->cost() : 0; }
  /// As `Interpreter::donate`, if there is a prologue.
  bool donate(Node& out) const {
    return program_ && program_->donate(out, Program::most_instructions);
  }

  template <class T>
  const T* lanes(Index start, Index count, T* buffer) const {
    if (reader_) return reader_->lanes(start, count, buffer);
    if (program_) program_->run(start, count, 1, 0, buffer);
    return buffer;
  }

 private:
  Dtype dtype_;
  std::optional<Reader> reader_;
  std::optional<Interpreter> program_;
};

}  // namespace treadle::cpu
