#include "runtime/allocator.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/poison.h"
#include "runtime/device_memory.h"
#include "runtime/packings.h"
#include "runtime/pages.h"
#include "treadle/memory.h"

namespace treadle {
namespace {

using Block = Buffer::Block;

constexpr std::size_t alignment = 64;
constexpr std::size_t red_zone = checks_addresses ? alignment : 0;
constexpr std::size_t mapped_from = 128 << 10;
// How far the cache may push the process past the most that its arrays ever held.
constexpr std::size_t cache_headroom = 128 << 20;

std::size_t round_to(std::size_t bytes, std::size_t step) {
  return (bytes + step - 1) / step * step;
}

// Small blocks come in four sizes to each doubling. Large ones are exact, since weights are large.
std::size_t capacity_for(std::size_t bytes) {
  if (bytes >= mapped_from) return round_to(bytes, page_bytes());
  return round_to(std::max(bytes, alignment), std::max(alignment, std::bit_floor(bytes) / 4));
}

void system_free(Block* block) {
  unpoison(block->data, block->capacity);
  if (block->capacity < mapped_from) {
    std::free(block->data);
  } else {
    munmap(block->data, block->capacity);
  }
  delete block;
}

struct Allocator {
  struct Bin {
    std::vector<Block*> blocks;
    std::uint64_t last_use = 0;
  };

  std::mutex mutex;
  std::map<std::size_t, Bin> bins;  // By capacity.
  std::uint64_t clock = 0;
  std::size_t active = 0;  // Counted bytes, as requested.
  std::size_t peak = 0;
  std::size_t held = 0;  // The capacity of all live blocks, scratch included.
  std::size_t most_held = 0;
  std::size_t cached = 0;
  std::size_t cache_limit = system_memory();
  std::size_t memory_limit = system_memory();
  PageSupply pages;

  char* system_allocate(std::size_t capacity) {
    return capacity < mapped_from ? static_cast<char*>(std::aligned_alloc(alignment, capacity))
                                  : pages.take(capacity);
  }

  Block* allocate(std::size_t bytes, bool counted) {
    const std::size_t capacity = capacity_for(bytes);
    const std::lock_guard lock(mutex);
    Block* block = reuse(capacity);
    if (block == nullptr) block = enlarge(capacity);
    if (block == nullptr) block = obtain(capacity);
    block->references.store(1, std::memory_order_relaxed);
    block->bytes = bytes;
    block->counted = counted;
    poison(block->data, block->capacity);
    unpoison(block->data, bytes);
    held += block->capacity;
    most_held = std::max(most_held, held);
    active += counted ? bytes : 0;
    peak = std::max(peak, active);
    return block;
  }

  void release(Block* block) {
    const std::lock_guard lock(mutex);
    active -= block->counted ? block->bytes : 0;
    held -= block->capacity;
    poison(block->data, block->capacity);
    Bin& bin = bins[block->capacity];
    bin.blocks.push_back(block);
    bin.last_use = ++clock;
    cached += block->capacity;
    enforce_limits();
  }

  Block* reuse(std::size_t capacity) {
    const std::size_t largest = capacity + capacity / 8;
    for (auto it = bins.lower_bound(capacity); it != bins.end() && it->first <= largest; ++it) {
      std::vector<Block*>& blocks = it->second.blocks;
      if (blocks.empty()) continue;
      Block* block = blocks.back();
      blocks.pop_back();
      cached -= block->capacity;
      return block;
    }
    return nullptr;
  }

  // Stretches a slightly smaller block. A growing array, such as a KV cache, leaves those behind,
  // and its pages need no new faults.
  Block* enlarge(std::size_t capacity) {
    const std::size_t least = std::max(mapped_from, capacity - capacity / 4);
    // Moving would break up huge pages.
    if (capacity >= 8 * huge_page ||
        held + cached + capacity / 4 > std::min(memory_limit, system_memory()))
      return nullptr;
    for (auto it = bins.lower_bound(least); it != bins.end() && it->first < capacity; ++it) {
      std::vector<Block*>& blocks = it->second.blocks;
      if (blocks.empty()) continue;
      Block* block = blocks.back();
      unpoison(block->data, block->capacity);
      void* moved = mremap(block->data, block->capacity, capacity, MREMAP_MAYMOVE);
      if (moved == MAP_FAILED) return nullptr;
      blocks.pop_back();
      cached -= std::exchange(block->capacity, capacity);
      block->data = static_cast<char*>(moved);
      return block;
    }
    return nullptr;
  }

  Block* obtain(std::size_t capacity) {
    char* data = nullptr;
    if (held + capacity <= system_memory()) {
      const std::size_t needed = held + capacity;
      const std::size_t budget =
          std::min({std::max(most_held, needed) + cache_headroom, memory_limit, system_memory()});
      shrink_cache(budget - std::min(budget, needed));
      data = system_allocate(capacity);
      if (data == nullptr) {
        shrink_cache(0);
        data = system_allocate(capacity);
      }
    }
    require<OutOfMemory>(data != nullptr, "allocate",
                         "cannot allocate {} bytes; {} are in use, and the system has {}", capacity,
                         held, system_memory());
    auto* block = new Block;
    block->data = data;
    block->capacity = capacity;
    return block;
  }

  void enforce_limits() {
    shrink_cache(std::min(cache_limit, memory_limit - std::min(memory_limit, held)));
  }

  // Frees the sizes that were least recently in use.
  void shrink_cache(std::size_t target) {
    while (cached > target) {
      const auto oldest = std::ranges::min_element(
          bins, {}, [](const auto& entry) { return entry.second.last_use; });
      std::vector<Block*>& blocks = oldest->second.blocks;
      for (; !blocks.empty() && cached > target; blocks.pop_back()) {
        cached -= oldest->first;
        system_free(blocks.back());
      }
      if (blocks.empty()) bins.erase(oldest);
    }
  }
};

// Never destroyed: arrays may be released during exit.
Allocator& allocator() {
  static Allocator* const instance = [] {
    const auto unlock = [] { allocator().mutex.unlock(); };
    pthread_atfork([] { allocator().mutex.lock(); }, unlock, unlock);
    return new Allocator;
  }();
  return *instance;
}

std::size_t read(std::size_t Allocator::* counter) {
  const std::lock_guard lock(allocator().mutex);
  return allocator().*counter;
}

std::size_t exchange_limit(std::size_t Allocator::* limit, std::size_t value) {
  const std::lock_guard lock(allocator().mutex);
  const std::size_t previous = std::exchange(allocator().*limit, value);
  allocator().enforce_limits();
  return previous;
}

Block* allocate_block(std::size_t bytes, bool counted) {
  try {
    return allocator().allocate(bytes, counted);
  } catch (const OutOfMemory&) {
    if (!clear_packings()) throw;
    return allocator().allocate(bytes, counted);
  }
}

}  // namespace

void initialize_allocator() {
  allocator();
  initialize_packings();
}

Buffer Buffer::allocate(std::size_t bytes) { return Buffer(allocate_block(bytes, true)); }

Buffer Buffer::allocate_scratch(std::size_t bytes) { return Buffer(allocate_block(bytes, false)); }

Buffer Buffer::borrow(const char* data, std::size_t bytes, std::shared_ptr<const void> owner) {
  auto* block = new Block;
  block->home = Home::borrowed;
  block->data = const_cast<char*>(data);
  block->bytes = bytes;
  block->owner = std::move(owner);
  return Buffer(block);
}

Buffer Buffer::twin() const {
  Block* const kept = block_->twin.load(std::memory_order_acquire);
  if (kept != nullptr) kept->references.fetch_add(1, std::memory_order_relaxed);
  return Buffer(kept);
}

Buffer Buffer::keep_twin(Buffer copy) const {
  Block* none = nullptr;
  if (block_->twin.compare_exchange_strong(none, copy.block_)) copy.block_ = nullptr;
  return twin();
}

void Buffer::release(Block* block) noexcept {
  const Buffer twin(block->twin.load(std::memory_order_relaxed));
  block->twin.store(nullptr, std::memory_order_relaxed);
  forget_packings(*block);
  block->views_outlive_writes = false;
  block->is_pinned.store(false, std::memory_order_relaxed);
  switch (block->home) {
    case Home::host: return allocator().release(block);
    case Home::borrowed: delete block; return;
    case Home::device:
      if (std::exchange(block->counted, false)) {
        const std::lock_guard lock(allocator().mutex);
        allocator().active -= block->bytes;
      }
      return DeviceMemory::instance()->release(block);
  }
}

void count_as_active(Block& block) {
  Allocator& counters = allocator();
  const std::lock_guard lock(counters.mutex);
  block.counted = true;
  counters.active += block.bytes;
  counters.peak = std::max(counters.peak, counters.active);
}

std::size_t cache_limit() { return read(&Allocator::cache_limit); }

struct Scratch::Stack {
  static constexpr std::size_t capacity = huge_page;
  char* data = map_huge_pages(capacity);
  std::size_t used = 0;

  Stack() {
    if (data != nullptr) poison(data, capacity);
  }
  ~Stack() {
    if (data == nullptr) return;
    unpoison(data, capacity);
    munmap(std::exchange(data, nullptr), capacity);
  }
};

Scratch::Scratch() {
  thread_local Stack stack;
  stack_ = &stack;
  used_before_ = stack.used;
}

Scratch::~Scratch() {
  poison(stack_->data + used_before_, stack_->used - used_before_);
  stack_->used = used_before_;
}

void* Scratch::take_bytes(std::size_t bytes) {
  const std::size_t taken = round_to(bytes, alignment);
  if (stack_->data != nullptr && taken + red_zone <= Stack::capacity - stack_->used) {
    char* data = stack_->data + std::exchange(stack_->used, stack_->used + taken + red_zone);
    unpoison(data, bytes);
    return data;
  }
  overflow_.push_back(Buffer::allocate_scratch(bytes));
  return overflow_.back().data();
}

std::size_t get_active_memory() { return read(&Allocator::active); }
std::size_t get_peak_memory() { return read(&Allocator::peak); }
std::size_t get_memory_limit() { return read(&Allocator::memory_limit); }

std::size_t get_cache_memory() {
  DeviceMemory* const device = DeviceMemory::instance();
  return read(&Allocator::cached) + packed_bytes() +
         (device != nullptr ? device->cached_bytes() : 0);
}

std::size_t set_cache_limit(std::size_t limit) {
  if (get_cache_memory() > limit) clear_packings();
  if (DeviceMemory* device = DeviceMemory::instance()) device->shrink_cache(limit);
  return exchange_limit(&Allocator::cache_limit, limit);
}

std::size_t set_memory_limit(std::size_t limit) {
  if (get_active_memory() + packed_bytes() > limit) clear_packings();
  return exchange_limit(&Allocator::memory_limit, limit);
}

void reset_peak_memory() {
  const std::lock_guard lock(allocator().mutex);
  allocator().peak = 0;
}

void clear_cache() {
  clear_packings();
  if (DeviceMemory* device = DeviceMemory::instance()) device->shrink_cache(0);
  const std::lock_guard lock(allocator().mutex);
  allocator().shrink_cache(0);
  allocator().most_held = allocator().held;
}

}  // namespace treadle
