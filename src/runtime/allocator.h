#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include "treadle/shape.h"

namespace treadle {

/// A shared handle to memory, or to none.
class Buffer {
 public:
  enum class Home : std::uint8_t { host, borrowed, device };
  struct Block {
    std::atomic<int> references{1};
    Home home = Home::host;
    bool counted = false;
    /// Whether an op has been allowed to overwrite it.
    std::atomic<bool> was_donated{false};
    /// Whether it was made because views of its predecessor kept that from being overwritten.
    bool views_outlive_writes = false;
    /// Whether a `snapshot` may depend on it.
    std::atomic<bool> is_pinned{false};
    /// Whether runtime/packings.h knows of it.
    std::atomic<bool> has_packings{false};
    /// How many of the references do not keep it from being overwritten.
    std::atomic<int> weak_references{0};
    /// How many `WritableView`s show it to other libraries.
    std::atomic<int> writable_views{0};
    char* data = nullptr;
    std::size_t bytes = 0;
    std::size_t capacity = 0;
    std::shared_ptr<const void> owner;
    /// A copy on the other side, once one has been needed there. It holds a reference.
    std::atomic<Block*> twin{nullptr};
  };

  Buffer() = default;
  /// Uninitialised memory, aligned to 64 bytes. Throws `OutOfMemory`.
  static Buffer allocate(std::size_t bytes);
  /// The same, but left out of the memory counters.
  static Buffer allocate_scratch(std::size_t bytes);
  /// Stands for someone else's memory, which `owner` keeps alive.
  static Buffer borrow(const char* data, std::size_t bytes, std::shared_ptr<const void> owner);
  /// Takes over one reference to `block`.
  explicit Buffer(Block* block) : block_(block) {}

  Buffer(const Buffer& other) noexcept : block_(other.block_) {
    if (block_ != nullptr) block_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Buffer(Buffer&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Buffer() {
    if (block_ != nullptr && block_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      release(block_);
    }
  }

  explicit operator bool() const { return block_ != nullptr; }
  char* data() const { return block_->data; }
  std::size_t bytes() const { return block_->bytes; }
  Block& block() const { return *block_; }
  bool is_borrowed() const { return block_->home == Home::borrowed; }
  bool is_on_device() const { return block_ != nullptr && block_->home == Home::device; }
  /// Whether the memory is ours, has no twin and has no other handle, so that it may be
  /// overwritten.
  bool is_exclusive() const {
    return block_ != nullptr && !is_borrowed() &&
           block_->references.load(std::memory_order_acquire) ==
               1 + block_->weak_references.load(std::memory_order_relaxed) &&
           block_->twin.load(std::memory_order_relaxed) == nullptr;
  }

  /// The copy on the other side, or none.
  Buffer twin() const;
  /// Keeps `copy` as the twin, unless another thread was first. Returns the one that is kept.
  Buffer keep_twin(Buffer copy) const;

 private:
  static void release(Block* block) noexcept;

  Block* block_ = nullptr;
};

/// Makes the allocator safe across `fork`. Call it before registering a fork handler that waits for
/// threads which allocate, since handlers run in reverse order.
void initialize_allocator();

/// Temporary memory for one scope on one thread. It comes from a stack that the thread keeps, and
/// so is usually still in cache.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Uninitialised and aligned to 64 bytes. Only the thread's newest `Scratch` may be asked.
  template <class T = char>
  T* take(Index count) {
    return static_cast<T*>(take_bytes(static_cast<std::size_t>(count) * sizeof(T)));
  }

 private:
  struct Stack;
  void* take_bytes(std::size_t bytes);

  Stack* stack_;
  std::size_t used_before_;
  SmallVector<Buffer, 2> overflow_;
};

}  // namespace treadle
