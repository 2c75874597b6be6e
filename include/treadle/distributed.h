#pragma once

#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::distributed {

/// The processes that take part in a collective. Treadle runs on one, so each group is the calling
/// process alone, and each collective gives back its input.
class Group {
 public:
  int rank() const { return rank_; }
  int size() const { return size_; }
  /// The processes of this group that give the same `color`, ordered by `key`.
  Group split(int color, int key = -1) const;

 private:
  int rank_ = 0;
  int size_ = 1;
};

/// Whether a back end that joins several processes is present.
bool is_available(std::string_view backend = "any");
/// The group of all processes. With `strict`, throws if no back end is available.
Group init(bool strict = false, std::string_view backend = "any");

Array all_sum(const Array& x, const std::optional<Group>& group = {}, Stream s = {});
Array all_max(const Array& x, const std::optional<Group>& group = {}, Stream s = {});
Array all_min(const Array& x, const std::optional<Group>& group = {}, Stream s = {});
/// The arrays of all processes, joined along the first axis.
Array all_gather(const Array& x, const std::optional<Group>& group = {}, Stream s = {});

}  // namespace treadle::distributed
TREADLE_PUBLIC_END
