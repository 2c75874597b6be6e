#pragma once

// The cache of device memory. One stream uses all of it, so a block that the host has let go of may
// serve later commands at once, though earlier ones have still to run.

#include <mutex>
#include <unordered_map>
#include <vector>

#include "backends/cuda/batches.h"
#include "runtime/allocator.h"

namespace treadle::cuda {

struct DeviceBlock : Buffer::Block {
  /// The levels of the last commands that used it.
  std::uint64_t last_read = 0;
  std::uint64_t last_write = 0;
  Doubts doubts;
};

inline DeviceBlock& block_of(const Buffer& buffer) {
  return static_cast<DeviceBlock&>(buffer.block());
}

class MemoryPool {
 public:
  /// The free block with the lowest address, so that repeated work sees the same ones; or null.
  DeviceBlock* reuse(std::size_t bytes);
  /// New memory from the driver, or null if the GPU is full.
  DeviceBlock* obtain(std::size_t bytes);
  void release(DeviceBlock* block) noexcept;
  /// Small blocks rest until this is called. Used again sooner, they would make commands wait for
  /// each other that have nothing else in common.
  void end_rest() noexcept;

  std::size_t cached_bytes() const;
  std::size_t held_bytes() const;
  /// What the cache may hold, given the most that arrays ever have.
  std::size_t allowance() const;
  /// Frees the sizes that were least recently in use. No command that uses them may be pending.
  void shrink(std::size_t target) noexcept;

 private:
  struct Bin {
    std::vector<DeviceBlock*> heap;
    std::uint64_t last_use = 0;
  };

  DeviceBlock* hand_out(DeviceBlock* block, std::size_t bytes);
  void put_in_bin(DeviceBlock* block);

  mutable std::mutex mutex_;
  std::unordered_map<std::size_t, Bin> bins_;  // By capacity.
  std::vector<DeviceBlock*> resting_;
  std::uint64_t clock_ = 0;
  std::size_t cached_ = 0;
  std::size_t held_ = 0;
  std::size_t most_held_ = 0;
};

}  // namespace treadle::cuda
