#pragma once

// What front ends need of `embedding_bag` beyond its values.

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

struct BagMaxima {
  Array values;
  /// The index that each value was looked up by; of equal values, the first. Zero in an empty bag.
  Array indices;
};

/// `embedding_bag` in the mode "max". Bag `i` has the `indices` from `bounds[i]` up to
/// `bounds[i + 1]`.
BagMaxima bag_maxima(const Array& indices, const Array& weight, const Array& bounds);

}  // namespace treadle
TREADLE_PUBLIC_END
