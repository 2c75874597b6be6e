#pragma once

#include <vector>

#include "runtime/allocator.h"

namespace treadle::cpu {

/// The places that a scatter updates so often that a plain sum there would drift.
class Crowding {
 public:
  static constexpr Index none = -1;
  /// As many as `sum` adds one after the other.
  static constexpr std::uint32_t most_plain_terms = 256;

  Crowding() = default;
  /// `offsets` has the place of each update.
  Crowding(const Index* offsets, Index count, Scratch& scratch);

  /// Their offsets.
  const std::vector<Index>& places() const { return places_; }
  /// Which of them an update lands on, or `none`. There must be some.
  Index place_of(Index update) const { return numbers_[candidates_[update]]; }

 private:
  std::vector<Index> places_;
  std::vector<Index> numbers_;
  std::uint32_t* candidates_ = nullptr;
};

}  // namespace treadle::cpu
