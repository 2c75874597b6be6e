#pragma once

#include "backends/cuda/commands.h"
#include "graph/primitive.h"
#include "runtime/device_memory.h"

namespace treadle::cuda {

/// The state of the GPU in use: its streams, its memory and the work on its way.
class Gpu final : public DeviceMemory {
 public:
  /// Starts it at the first call. It is never destroyed.
  static Gpu& instance();

  /// Calls `routine`, and marks the call's outputs with the doubts of all that it used.
  static void run(void (*routine)(const Call&), const Call& call);
  void submit() noexcept;
  void wait_for_all() noexcept;
  std::exception_ptr take_unreported() { return batches_.take_unreported(); }

  bool is_settled(const Buffer& buffer) override;
  void wait(const Buffer& buffer) override;
  void read(const Buffer& buffer, const char* from, std::size_t bytes, char* to) override;
  void release(Buffer::Block* block) noexcept override;
  std::size_t cached_bytes() override;
  void shrink_cache(std::size_t bytes) override;

  // The rest is for routines.

  /// Throws `OutOfMemory`.
  Buffer allocate(std::size_t bytes);
  /// A copy of host memory of `source`, which starts at byte `skipped` of the new buffer.
  Buffer upload(const Buffer& source, const char* from, std::size_t bytes, std::size_t skipped);
  /// Keeps a buffer until the routine ends.
  void keep(Buffer buffer) { temporaries_.push_back(std::move(buffer)); }
  /// The routine's outputs rest on this block's contents.
  void rely_on(const DeviceBlock& block);
  /// They also rest on a check. Gives the slot for its fault, for the next command to use.
  Index* add_check(const Bound& bound);
  void add(Command command, const void* parameters, std::size_t bytes, const Uses& uses);

 private:
  Gpu();
  ~Gpu() = default;

  void run_alone(void (*routine)(const Call&), const Call& call);
  void flush() noexcept;
  void end_batch() noexcept;
  void free_cache(std::size_t target) noexcept;

  Handle stream_;
  Handle download_stream_;
  MemoryPool pool_;
  Batches batches_;
  Commands commands_;
  Doubts doubts_;
  std::vector<Buffer> temporaries_;
};

}  // namespace treadle::cuda
