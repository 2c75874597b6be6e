#pragma once

#include "runtime/allocator.h"

namespace treadle {

/// The memory behind the buffers whose home is a GPU. Their `data` cannot be read by the host, and
/// their contents may still be on the way.
class DeviceMemory {
 public:
  /// Null until a GPU has been used.
  static DeviceMemory* instance() { return installed.load(std::memory_order_acquire); }

  /// Whether `wait` would return at once, and without an error.
  virtual bool is_settled(const Buffer& buffer) = 0;
  /// Waits until the contents are computed, and throws the error if that has failed.
  virtual void wait(const Buffer& buffer) = 0;
  /// Waits in the same way, and copies the `bytes` at `from`, within `buffer`, to the host.
  virtual void read(const Buffer& buffer, const char* from, std::size_t bytes, char* to) = 0;

  virtual void release(Buffer::Block* block) noexcept = 0;
  virtual std::size_t cached_bytes() = 0;
  /// Returns free memory to the driver until at most `bytes` are kept.
  virtual void shrink_cache(std::size_t bytes) = 0;

 protected:
  ~DeviceMemory() = default;
  /// This object must live for ever.
  void install() { installed.store(this, std::memory_order_release); }

 private:
  static inline std::atomic<DeviceMemory*> installed{nullptr};
};

/// Counts a device block as active memory, until it is released.
void count_as_active(Buffer::Block& block);
/// What `set_cache_limit` was last given.
std::size_t cache_limit();

}  // namespace treadle
