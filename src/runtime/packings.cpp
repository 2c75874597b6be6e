#include "runtime/packings.h"

#include <pthread.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/device_memory.h"
#include "treadle/error.h"
#include "treadle/memory.h"

namespace treadle {
namespace {

constexpr std::size_t most_bytes = 256 << 20;
constexpr std::size_t most_entries = 16384;
// Weights that are being trained change before they have had so many.
constexpr int uses_before_packing = 2;

using Name = std::pair<const Buffer::Block*, PackingKey>;

struct ByName {
  bool operator()(const Name& a, const Name& b) const {
    if (a.first != b.first) return std::less<>()(a.first, b.first);
    return std::ranges::lexicographical_compare(a.second, b.second);
  }
};

struct Entry {
  Buffer packed;  // None while its uses are only counted.
  int uses = 0;
  std::uint64_t last_use = 0;
};

// Buffers are taken and freed outside the lock, since freeing one may come back here.
struct Packings {
  std::mutex mutex;
  std::map<Name, Entry, ByName> entries;
  std::size_t bytes = 0;
  std::uint64_t clock = 0;

  void drop(Entry& entry, std::vector<Buffer>& freed) {
    if (!entry.packed) return;
    bytes -= entry.packed.bytes();
    freed.push_back(std::move(entry.packed));
  }

  // Only what has not been used since `since` makes way. A model that is too large then keeps its
  // first packings, where dropping the oldest would drop each just before it is needed again.
  bool make_room(std::size_t wanted, std::size_t limit, std::uint64_t since,
                 std::vector<Buffer>& freed) {
    for (auto next = entries.begin(); bytes + wanted > limit && next != entries.end(); ++next) {
      if (next->second.last_use < since) drop(next->second, freed);
    }
    return bytes + wanted <= limit;
  }
};

// Never destroyed: arrays may be released during exit.
Packings& packings() {
  static Packings* const instance = [] {
    const auto unlock = [] { packings().mutex.unlock(); };
    pthread_atfork([] { packings().mutex.lock(); }, unlock, unlock);
    return new Packings;
  }();
  return *instance;
}

std::size_t byte_limit() {
  const std::size_t memory = std::min(get_memory_limit(), system_memory());
  return std::min(
      {most_bytes, cache_limit(), (memory - std::min(memory, get_active_memory())) / 4});
}

}  // namespace

Buffer packing_of(const Buffer& source, const PackingKey& key, std::size_t bytes,
                  const std::function<void(char*)>& pack) {
  if (!source || source.is_borrowed() || source.block().writable_views > 0 || bytes > most_bytes)
    return {};
  Packings& all = packings();
  const Name name(&source.block(), key);
  std::vector<Buffer> freed;
  std::unique_lock lock(all.mutex);
  if (all.entries.size() >= most_entries)
    std::erase_if(all.entries, [](const auto& named) { return !named.second.packed; });
  Entry& entry = all.entries[name];
  source.block().has_packings = true;
  const std::uint64_t last_use = std::exchange(entry.last_use, ++all.clock);
  if (entry.packed) return entry.packed;
  if (entry.uses < uses_before_packing) {
    ++entry.uses;
    return {};
  }
  lock.unlock();
  const std::size_t limit = byte_limit();
  lock.lock();
  if (bytes > limit || !all.make_room(bytes, limit, last_use, freed)) return {};
  lock.unlock();

  Buffer packed;
  try {
    packed = Buffer::allocate_scratch(bytes);
  } catch (const OutOfMemory&) {
    return {};
  }
  pack(packed.data());
  const std::lock_guard again(all.mutex);
  const auto found = all.entries.find(name);
  if (found != all.entries.end() && !found->second.packed && all.bytes + bytes <= limit) {
    found->second.packed = packed;
    all.bytes += bytes;
  }
  return packed;
}

void forget_packings(Buffer::Block& source) noexcept {
  if (!source.has_packings.load(std::memory_order_relaxed)) return;
  Packings& all = packings();
  while (true) {
    Buffer freed;
    const std::lock_guard lock(all.mutex);
    const auto first = all.entries.lower_bound({&source, {}});
    if (first == all.entries.end() || first->first.first != &source) {
      source.has_packings = false;
      return;
    }
    freed = std::move(first->second.packed);
    all.bytes -= freed ? freed.bytes() : 0;
    all.entries.erase(first);
  }
}

bool clear_packings() {
  Packings& all = packings();
  std::map<Name, Entry, ByName> freed;
  const std::lock_guard lock(all.mutex);
  freed.swap(all.entries);
  return std::exchange(all.bytes, 0) > 0;
}

std::size_t packed_bytes() {
  const std::lock_guard lock(packings().mutex);
  return packings().bytes;
}

void initialize_packings() { packings(); }

}  // namespace treadle
