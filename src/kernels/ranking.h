#pragma once

#include "kernels/kernels.h"

namespace treadle::kernels {

inline constexpr Index longest_ranked_row = 32;
/// `maxima` takes its groups in multiples of this.
inline constexpr Index group_step = 16;

/// Ways around a whole sort, on the keys of `SortKernels`. `flip` is 0, or -1 to read each key
/// complemented, which reverses their order.
template <class Key>
struct KeyRanking {
  /// For each key of some rows, where among all it comes once each row is stably sorted.
  void (*rank_rows)(Index* places, const Key* keys, Index rows, Index length);
  /// The greatest key of each group. Key `i` is in group `i % groups`, and those that do not make
  /// a full round are left out.
  void (*maxima)(Key* out, Index groups, const Key* keys, Index count, Key flip);
  /// Lists the positions of the keys that reach `bound`, and counts them.
  Index (*list_at_least)(std::uint32_t* out, const Key* keys, Index count, Key bound, Key flip);
};

struct RankingKernels {
  KeyRanking<std::int32_t> narrow;
  KeyRanking<std::int64_t> wide;
  /// `out[i] = first + i`.
  void (*count_from)(std::uint32_t* out, std::uint32_t first, Index count);
};

/// The table of the active instruction set.
const RankingKernels& ranking_kernels();

}  // namespace treadle::kernels
