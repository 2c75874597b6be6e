// Ops whose positions come from the values of an array.

#include <algorithm>

#include "ops/reduce/reduce.h"
#include "ops/shape/indexing.h"
#include "ops/shape/slicing.h"
#include "treadle/ops/sort.h"

namespace treadle {
namespace {

// For each true element of a 1-d mask, how many there are up to and with it.
Array running_count(const Array& mask) { return cumsum(astype(mask, Dtype::int64)); }

// `TruePositions`, or the same from ops that a GPU has.
Array true_positions(const Array& mask, Index count) {
  if (Stream().device().type == DeviceType::cpu)
    return make_array({count}, Dtype::int64, primitive<TruePositions>(count), {mask}, {});
  return astype(searchsorted(running_count(mask), positions(count, 0, 1), "right"), Dtype::int64);
}

const Builder true_positions_builder("true_positions", [](const Ingredients& in) -> Arrays {
  const char* op = "true_positions";
  const Array& mask = in.input(0);
  require(mask.dtype() == Dtype::bool_ && mask.ndim() == 1, op,
          "the mask must be a bool vector, got {} of shape {}", mask.dtype(), mask.shape());
  return {true_positions(mask, checked_count(op, {in.index(0)}))};
});

Index count_now(const Array& mask) {
  return sum(astype(mask, mask.size() <= INT32_MAX ? Dtype::int32 : Dtype::int64)).item<Index>();
}

// `a` with the axes that `mask` covers merged into the first.
Array masked_entries(const char* op, const Array& a, const Array& mask) {
  require(mask.dtype() == Dtype::bool_, op, "the mask must be bool, got {}", mask.dtype());
  require(part(a.shape(), 0, mask.ndim()) == mask.shape(), op,
          "a mask of shape {} does not match the leading axes of shape {}", mask.shape(),
          a.shape());
  return reshape(a, join({mask.size()}, part(a.shape(), mask.ndim())));
}

// Subscripts for a block that starts at values of an array. Its leading axes all get index arrays,
// so that they stay in order.
Subscripts dynamic_block(const char* op, const Array& a, const Array& start, const Axes& given,
                         const Shape& sizes) {
  require_indices(op, start);
  const Axes axes = normalize_axes(op, given, a.ndim());
  require(start.ndim() <= 1 && start.size() == std::ssize(axes), op,
          "there must be one start for each of axes {}, got shape {}", axes, start.shape());
  const auto fits = [](Index size, Index length) { return size >= 0 && size <= length; };
  require(std::ranges::equal(sizes, a.shape(), fits), op,
          "a block of shape {} does not fit in shape {}", sizes, a.shape());
  const int indexed = axes.empty() ? 0 : std::ranges::max(axes) + 1;
  Subscripts subscripts;
  for (int axis = 0; axis < a.ndim(); ++axis) {
    if (axis >= indexed) {
      subscripts.emplace_back(Range{.stop = sizes[axis]});
      continue;
    }
    const Array steps = positions(sizes[axis], axis, indexed);
    if (!contains(axes, axis)) {
      subscripts.emplace_back(steps);
      continue;
    }
    // Counted from the front, or a block that runs past the end would wrap around to it.
    const Index which = std::ranges::find(axes, axis) - axes.begin();
    const Array first = astype(subscript(flatten(start), {which}), Dtype::int64);
    const Index length = a.shape(axis);
    subscripts.emplace_back(steps + where((first < 0) & (first >= -length), first + length, first));
  }
  return subscripts;
}

}  // namespace

Array slice_dynamic(const Array& a, const Array& start, const Axes& axes, const Shape& sizes,
                    Stream s) {
  const StreamScope scope(s);
  return subscript(a, dynamic_block("slice", a, start, axes, sizes));
}

Array slice_update_dynamic(const Array& a, const Array& update, const Array& start,
                           const Axes& axes, Stream s) {
  const StreamScope scope(s);
  const Shape sizes =
      join(part(a.shape(), 0, std::max(a.ndim() - update.ndim(), 0)), update.shape());
  return subscript_update(a, dynamic_block("slice_update", a, start, axes, sizes), update);
}

Array masked_scatter(const Array& a, const Array& mask, const Array& values, Stream s) {
  const char* op = "masked_scatter";
  const StreamScope scope(s);
  const Array entries = masked_entries(op, a, mask);
  const Shape entry = part(entries.shape(), 1);
  const bool is_list = values.ndim() > std::ssize(entry);
  require(broadcasts_to(part(values.shape(), is_list ? 1 : 0), entry), op,
          "values of shape {} do not fit the masked entries of shape {}", values.shape(), entry);
  if (a.size() == 0) return a;

  const Array flat_mask = flatten(mask);
  Array chosen = astype(values, a.dtype());
  if (is_list && values.shape(0) != 1) {
    // Entry 0 stands in where the mask is false, so the values may be empty.
    const Array listed =
        concatenate({zeros(join({1}, part(values.shape(), 1)), a.dtype()), chosen});
    chosen = gather({op, {0}}, listed, {where(flat_mask, running_count(flat_mask), 0)});
  }
  return reshape(
      where(reshape(flat_mask, join({mask.size()}, Shape(entry.size(), 1))), chosen, entries),
      a.shape());
}

Array masked_select(const Array& a, const Array& mask, Stream s) {
  const StreamScope scope(s);
  const Array entries = masked_entries("masked_select", a, mask);
  return take(entries, true_positions(flatten(mask), count_now(mask)), 0);
}

Arrays nonzero(const Array& a, Stream s) {
  require(a.ndim() > 0, "nonzero", "the input must have at least one axis");
  const StreamScope scope(s);
  const Array mask = flatten(astype(a, Dtype::bool_));
  Arrays coordinates(a.ndim(), true_positions(mask, count_now(mask)));
  for (int axis = a.ndim() - 1; axis > 0; --axis) {
    const Array flat = coordinates[0];
    coordinates[0] = floor_divide(flat, a.shape(axis));
    coordinates[axis] = flat - coordinates[0] * a.shape(axis);
  }
  return coordinates;
}

Unique unique(const Array& a, std::optional<Index> size, std::optional<Operand> fill, Stream s) {
  const char* op = "unique";
  require(size.value_or(0) >= 0, op, "the size must not be negative, got {}", size.value_or(0));
  const StreamScope scope(s);
  const Index length = a.size();
  const Array order = argsort(flatten(a));
  const Array sorted = sort(flatten(a));
  const Array is_first =
      concatenate({ones({std::min<Index>(length, 1)}, Dtype::bool_),
                   slice_axis(sorted, 0, {.start = 1}) != slice_axis(sorted, 0, {.stop = -1})});
  const Index count = size ? *size : count_now(is_first);
  const Array bounds = true_positions(is_first, count + 1);
  const Array starts = slice_axis(bounds, 0, {.stop = -1});
  // A missing value starts at `length`, where `filler` is put.
  const auto at_starts = [&](const Array& x, const Array& filler) {
    return take(concatenate({x, broadcast_to(filler, {1})}), starts);
  };
  const auto first_of = [&](const Array& x) {
    return length > 0 ? subscript(x, {0}) : Array(0, x.dtype());
  };
  const Array ranks =
      astype(clip(running_count(is_first) - 1, 0, std::max<Index>(count - 1, 0)), Dtype::uint32);
  return {at_starts(sorted, fill ? as_array(op, *fill, a.dtype()) : first_of(sorted)),
          at_starts(order, first_of(order)),
          reshape(put_along_axis(zeros_like(ranks), order, ranks, 0), a.shape()),
          astype(diff(bounds), Dtype::int32)};
}

}  // namespace treadle
