#include "backends/cpu/crowding.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace treadle::cpu {

// Updates are first counted by a hash of their place, which rules out most scatters in one pass.
// Only the places in full buckets are then counted one by one.
Crowding::Crowding(const Index* offsets, Index count, Scratch& scratch) {
  if (count <= most_plain_terms) return;
  if (std::adjacent_find(offsets, offsets + count, std::greater_equal()) == offsets + count) return;
  const int bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count / 64)));
  const auto bucket_of = [bits](Index offset) {
    return static_cast<std::uint64_t>(offset) * 0x9e3779b97f4a7c15 >> (64 - bits);
  };
  struct Bucket {
    std::uint32_t updates;  // Up to just past the limit.
    std::uint32_t first_candidate;
  };
  auto* buckets = scratch.take<Bucket>(Index{1} << bits);
  std::fill_n(buckets, Index{1} << bits, Bucket{});
  bool has_full_bucket = false;
  for (Index i = 0; i < count; ++i) {
    std::uint32_t& updates = buckets[bucket_of(offsets[i])].updates;
    if (updates <= most_plain_terms) has_full_bucket |= ++updates > most_plain_terms;
  }
  if (!has_full_bucket) return;

  struct Candidate {
    Index offset;
    Index updates;
    std::uint32_t next;
  };
  std::vector<Candidate> candidates(1);  // The first stands for none.
  candidates_ = scratch.take<std::uint32_t>(count);
  for (Index i = 0; i < count; ++i) {
    Bucket& bucket = buckets[bucket_of(offsets[i])];
    std::uint32_t found = bucket.first_candidate;
    while (found != 0 && candidates[found].offset != offsets[i]) found = candidates[found].next;
    if (found == 0 && bucket.updates > most_plain_terms) {
      found = static_cast<std::uint32_t>(candidates.size());
      candidates.push_back({offsets[i], 0, std::exchange(bucket.first_candidate, found)});
    }
    candidates[found].updates += found != 0 ? 1 : 0;
    candidates_[i] = found;
  }
  for (const Candidate& candidate : candidates) {
    const bool is_crowded = candidate.updates > most_plain_terms;
    numbers_.push_back(is_crowded ? std::ssize(places_) : none);
    if (is_crowded) places_.push_back(candidate.offset);
  }
}

}  // namespace treadle::cpu
