#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "treadle/export.h"
#include "treadle/small_vector.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

using Index = std::int64_t;
using Shape = SmallVector<Index, 5>;
/// Steps between neighbours along each axis, in elements. They may be zero or negative.
using Strides = SmallVector<Index, 5>;
/// Axis numbers. Ops count a negative one from the end.
using Axes = SmallVector<int, 6>;

/// The most axes that an array may have.
inline constexpr int max_rank = 64;

/// One axis, a list of axes, or, by default, all of them.
class AxisSet {
 public:
  AxisSet() = default;
  AxisSet(std::same_as<int> auto axis) : axes_(Axes{axis}) {}
  AxisSet(std::initializer_list<int> axes) : axes_(Axes(axes)) {}
  AxisSet(Axes axes) : axes_(std::move(axes)) {}

  /// The axes as given; nothing stands for all.
  const std::optional<Axes>& listed() const { return axes_; }

 private:
  std::optional<Axes> axes_;
};

/// The shape that `a` and `b` broadcast to, by NumPy's rule.
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace treadle
TREADLE_PUBLIC_END
