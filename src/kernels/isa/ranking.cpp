#include "kernels/ranking.h"

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// Each lane has a row, and a key's rank is the number of those that come before it.
template <class Key>
void rank_rows(Index* places, const Key* keys, Index rows, Index length) {
  using V = Vec<Key>;
  constexpr Index width = lanes<Key>;
  Key columns[longest_ranked_row * width];
  Key ranks[longest_ranked_row * width];
  for (Index first = 0; first < rows; first += width) {
    const Index height = min(width, rows - first);
    for (Index lane = 0; lane < width; ++lane) {
      const Key* row = keys + (first + min(lane, height - 1)) * length;
      for (Index i = 0; i < length; ++i) columns[i * width + lane] = row[i];
    }
    // A comparison that holds is -1. Each pair is compared once, and counts for one of the two.
    for (Index i = 0; i < length; ++i) {
      const V key = load(columns + i * width);
      V rank = splat(static_cast<Key>(i));
      for (Index j = 0; j < i; ++j) {
        const V overtakes = as<V>(key < load(columns + j * width));
        rank += overtakes;
        store(ranks + j * width, load(ranks + j * width) - overtakes);
      }
      store(ranks + i * width, rank);
    }
    for (Index lane = 0; lane < height; ++lane) {
      const Index start = (first + lane) * length;
      for (Index i = 0; i < length; ++i) places[start + i] = start + ranks[i * width + lane];
    }
  }
}

template <class Key>
void maxima(Key* out, Index groups, const Key* keys, Index count, Key flip) {
  constexpr Index width = lanes<Key>;
  static_assert(group_step % width == 0);
  for (Index i = 0; i < groups; i += width) store(out + i, load(keys + i) ^ flip);
  for (Index start = groups; start + groups <= count; start += groups) {
    for (Index i = 0; i < groups; i += width)
      store(out + i, max(load(out + i), load(keys + start + i) ^ flip));
  }
}

template <class Key>
Index list_at_least(std::uint32_t* out, const Key* keys, Index count, Key bound, Key flip) {
  // A word has a bit for each 32 bits of a block of keys.
  constexpr int bits_of_key = sizeof(Key) / 4;
  constexpr Index block = 64 / bits_of_key;
  constexpr std::uint64_t first_bits = bits_of_key == 1 ? ~0ULL : 0x5555555555555555;
  Index found = 0;
  Index start = 0;
  for (; start + block <= count; start += block) {
    std::uint64_t below = 0;
    unroll<block / lanes<Key>>([&](auto i) TREADLE_INLINED {
      const auto is_below = (load(keys + start + i * lanes<Key>) ^ flip) < bound;
      below |= std::uint64_t{lane_bits(as<Vi>(is_below))} << (i * lanes<float>);
    });
    for (std::uint64_t bits = ~below & first_bits; bits != 0; bits &= bits - 1)
      out[found++] = static_cast<std::uint32_t>(start + __builtin_ctzll(bits) / bits_of_key);
  }
  for (; start < count; ++start) {
    out[found] = static_cast<std::uint32_t>(start);
    found += (keys[start] ^ flip) >= bound;
  }
  return found;
}

void count_from(std::uint32_t* out, std::uint32_t first, Index count) {
  for (Index i = 0; i < count; ++i) out[i] = first++;
}

template <class Key>
constexpr KeyRanking<Key> table = {rank_rows<Key>, maxima<Key>, list_at_least<Key>};

}  // namespace

extern const RankingKernels ranking;
const RankingKernels ranking = {table<std::int32_t>, table<std::int64_t>, count_from};

}  // namespace treadle::kernels::TREADLE_ISA
