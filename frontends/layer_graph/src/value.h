#pragma once

#include <map>
#include <set>

#include "treadle/array.h"
#include "treadle/extension/strides.h"

namespace treadle::graph {

/// What a tensor holds. The array may be the channels-last form of any four axes that have the
/// tensor's elements in the same order, so images and filters are not rearranged between uses.
struct Value {
  /// In the array's own shape.
  Value(Array plain) : array(std::move(plain)), shape(array.shape()) {}
  Value(Array stored, Shape lengths, bool has_channels_last)
      : array(std::move(stored)), shape(std::move(lengths)), is_channels_last(has_channels_last) {}
  /// From (batch, height, width, channels).
  static Value of_image(Array channels_last);

  /// Row-major, in `shape`.
  Array plain() const;
  /// The four axes that the array holds channels-last, in their usual order, or none.
  Shape packing() const;
  /// Whether those are its own axes.
  bool is_image() const { return is_channels_last && packing() == shape; }
  /// The same elements with the given `packing`.
  Value packed_as(const Shape& wanted) const;
  /// Another array in this one's form.
  Value with(Array other) const { return {std::move(other), shape, is_channels_last}; }

  Array array;
  Shape shape;
  bool is_channels_last = false;
};

using Id = std::uint64_t;
using Ids = std::set<Id>;
using Values = std::map<Id, Value>;

}  // namespace treadle::graph
