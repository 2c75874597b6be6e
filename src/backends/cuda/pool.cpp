#include "backends/cuda/pool.h"

#include <algorithm>
#include <bit>

#include "base/shape.h"
#include "runtime/device_memory.h"

namespace treadle::cuda {
namespace {

constexpr std::size_t rests_below = 256 << 10;
constexpr std::size_t headroom = 1 << 30;

// Eight sizes to each doubling, and none coarser than the driver's pages.
std::size_t capacity_for(std::size_t bytes) {
  return round_up(std::max<Index>(bytes, 1),
                  std::clamp<Index>(std::bit_floor(bytes) / 8, 512, 2 << 20));
}

bool lies_higher(const DeviceBlock* a, const DeviceBlock* b) { return a->data > b->data; }

}  // namespace

DeviceBlock* MemoryPool::hand_out(DeviceBlock* block, std::size_t bytes) {
  block->references.store(1, std::memory_order_relaxed);
  block->bytes = bytes;
  held_ += block->capacity;
  most_held_ = std::max(most_held_, held_);
  return block;
}

DeviceBlock* MemoryPool::reuse(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto bin = bins_.find(capacity_for(bytes));
  if (bin == bins_.end() || bin->second.heap.empty()) return nullptr;
  std::vector<DeviceBlock*>& heap = bin->second.heap;
  std::ranges::pop_heap(heap, lies_higher);
  DeviceBlock* block = heap.back();
  heap.pop_back();
  cached_ -= block->capacity;
  return hand_out(block, bytes);
}

DeviceBlock* MemoryPool::obtain(std::size_t bytes) {
  if (bytes > driver().properties.memory_size) return nullptr;
  // With no cache, sizes are exact, and a memory checker sees every overrun.
  const std::size_t capacity = cache_limit() == 0 && bytes > 0 ? bytes : capacity_for(bytes);
  void* data = nullptr;
  const api::Status status = driver().cuMemAlloc_v2(&data, capacity);
  if (status == api::out_of_memory) return nullptr;
  check(status, "allocate on the GPU");
  auto* block = new DeviceBlock;
  block->home = Buffer::Home::device;
  block->data = static_cast<char*>(data);
  block->capacity = capacity;
  const std::lock_guard lock(mutex_);
  return hand_out(block, bytes);
}

void MemoryPool::put_in_bin(DeviceBlock* block) {
  Bin& bin = bins_[block->capacity];
  bin.heap.push_back(block);
  std::ranges::push_heap(bin.heap, lies_higher);
  bin.last_use = ++clock_;
}

void MemoryPool::release(DeviceBlock* block) noexcept {
  block->doubts.clear();
  const std::lock_guard lock(mutex_);
  held_ -= block->capacity;
  cached_ += block->capacity;
  block->capacity < rests_below ? resting_.push_back(block) : put_in_bin(block);
}

void MemoryPool::end_rest() noexcept {
  const std::lock_guard lock(mutex_);
  for (DeviceBlock* block : resting_) put_in_bin(block);
  resting_.clear();
}

std::size_t MemoryPool::cached_bytes() const {
  const std::lock_guard lock(mutex_);
  return cached_;
}

std::size_t MemoryPool::held_bytes() const {
  const std::lock_guard lock(mutex_);
  return held_;
}

std::size_t MemoryPool::allowance() const {
  const std::size_t limit = cache_limit();
  const std::lock_guard lock(mutex_);
  return std::min(limit, 2 * most_held_ + headroom - held_);
}

void MemoryPool::shrink(std::size_t target) noexcept {
  end_rest();
  const std::lock_guard lock(mutex_);
  if (target == 0) most_held_ = held_;
  while (cached_ > target && !bins_.empty()) {
    const auto oldest = std::ranges::min_element(
        bins_, {}, [](const auto& entry) { return entry.second.last_use; });
    std::vector<DeviceBlock*>& heap = oldest->second.heap;
    for (; !heap.empty() && cached_ > target; heap.pop_back()) {
      cached_ -= oldest->first;
      driver().cuMemFree_v2(heap.back()->data);
      delete heap.back();
    }
    if (heap.empty()) bins_.erase(oldest);
  }
}

}  // namespace treadle::cuda
