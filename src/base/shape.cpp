#include "base/shape.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "treadle/error.h"

namespace treadle {

Index checked_count(const char* op, const Shape& shape) {
  require(shape.size() <= max_rank, op, "an array may have {} axes, got {}", max_rank,
          shape.size());
  constexpr Index most = Index{1} << 59;  // Leaves room to count bytes.
  Index product = 1;
  bool empty = false;
  for (const Index length : shape) {
    require(length >= 0, op, "lengths must not be negative, got shape {}", shape);
    empty = empty || length == 0;
    const bool overflows = __builtin_mul_overflow(product, std::max<Index>(length, 1), &product);
    require(!overflows && product <= most, op, "shape {} has too many elements", shape);
  }
  return empty ? 0 : product;
}

Shape part(const Shape& shape, int first, int last) {
  const int ndim = static_cast<int>(shape.size());
  first = std::clamp(first < 0 ? first + ndim : first, 0, ndim);
  last = std::clamp(last < 0 ? last + ndim : last, first, ndim);
  return {shape.begin() + first, shape.begin() + last};
}

Shape join(const Shape& front, const Shape& back) {
  Shape joined = front;
  joined.append(back.begin(), back.end());
  return joined;
}

bool is_overlap_free(const Shape& shape, const Strides& strides) {
  // Each axis must step past all that the axes with smaller steps can reach.
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Index reach = 0;
    for (std::size_t other = 0; other < shape.size(); ++other) {
      if (other != axis && std::abs(strides[other]) <= std::abs(strides[axis])) {
        reach += std::abs(strides[other]) * (shape[other] - 1);
      }
    }
    if (shape[axis] > 1 && std::abs(strides[axis]) <= reach) return false;
  }
  return true;
}

Reach reach_of(const Shape& shape, const Strides& strides) {
  Reach reach;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    (strides[axis] < 0 ? reach.lowest : reach.highest) += (shape[axis] - 1) * strides[axis];
  return reach;
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  Index* length = result.end() - shorter.size();
  for (const Index other : shorter) {
    require(*length == other || *length == 1 || other == 1, op,
            "shapes {} and {} cannot be broadcast together, by the rule of broadcast_shapes", a, b);
    if (other != 1) *length = other;
    ++length;
  }
  return result;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  return broadcast_shapes("broadcast_shapes", a, b);
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](Index length, Index target) { return length == target || length == 1; });
}

Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  Strides result(target.size() - shape.size(), 0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    result.push_back(shape[axis] == 1 ? 0 : strides[axis]);
  }
  return result;
}

int normalize_axis(const char* op, int axis, int ndim) {
  require<AxisError>(axis >= -ndim && axis < ndim, op,
                     "axis {} is out of bounds for an array with {} dimensions", axis, ndim);
  return axis < 0 ? axis + ndim : axis;
}

Axes normalize_axes(const char* op, const AxisSet& axes, int ndim) {
  const std::optional<Axes>& listed = axes.listed();
  if (!listed) return other_axes({}, ndim);
  Axes result;
  for (const int given : *listed) {
    const int axis = normalize_axis(op, given, ndim);
    require(!contains(result, axis), op, "axis {} is repeated in {}", axis, *listed);
    result.push_back(axis);
  }
  return result;
}

bool contains(const Axes& axes, int axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

Axes other_axes(const Axes& axes, int ndim) {
  Axes others;
  for (int axis = 0; axis < ndim; ++axis) {
    if (!contains(axes, axis)) others.push_back(axis);
  }
  return others;
}

Layout::Layout(const Shape& full_shape, const Strides& full_strides) {
  for (std::size_t axis = 0; axis < full_shape.size(); ++axis) {
    if (full_shape[axis] == 1) continue;
    if (!shape.empty() && strides.back() == full_strides[axis] * full_shape[axis]) {
      shape.back() *= full_shape[axis];
      strides.back() = full_strides[axis];
    } else {
      shape.push_back(full_shape[axis]);
      strides.push_back(full_strides[axis]);
    }
  }
  if (shape.empty() || element_count(shape) == 0) {
    shape = {element_count(shape)};
    strides = {1};
  }
}

}  // namespace treadle
