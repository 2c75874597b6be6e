// NumPy's indexing, as a slice, a reshape and a gather or scatter.

#include <algorithm>

#include "ops/shape/clamping.h"
#include "ops/shape/indexing.h"
#include "ops/shape/slicing.h"

namespace treadle {
namespace {

template <class Kind>
int count(const Subscripts& subscripts) {
  const auto is_kind = [](const Subscript& s) { return std::holds_alternative<Kind>(s); };
  return static_cast<int>(std::ranges::count_if(subscripts, is_kind));
}

int axes_consumed(const Subscripts& subscripts) {
  int consumed = count<Index>(subscripts) + count<Range>(subscripts);
  for (const Subscript& subscript : subscripts) {
    if (const auto* array = std::get_if<Array>(&subscript))
      consumed += array->dtype() == Dtype::bool_ ? array->ndim() : 1;
  }
  return consumed;
}

// `region` of the array, reshaped to `shape`, is what the index arrays then pick from.
struct Access {
  Region region;
  Shape shape;
  Selection selection;
  Arrays indices;
  bool is_clamped = false;  // An integer was out of bounds.

  Access(const char* op, const Array& a, const Subscripts& subscripts)
      : region(a.shape()), selection{op, {}} {
    const int ellipses = count<Ellipsis>(subscripts);
    const int consumed = axes_consumed(subscripts);
    require(ellipses <= 1, op, "an index may hold one ellipsis, got {}", ellipses);
    require(consumed <= a.ndim(), op, "{} indices are too many for shape {}", consumed, a.shape());

    int axis = 0;
    const auto keep_axes = [&](int kept) {
      for (; kept > 0; --kept) shape.push_back(region.shape[axis++]);
    };
    // Beside arrays, integers count as index arrays too. If all stand together, the picked entries
    // take their place, and otherwise they come first.
    int runs = 0;
    bool in_run = false;
    for (const Subscript& subscript : subscripts) {
      const bool picks =
          std::holds_alternative<Index>(subscript) || std::holds_alternative<Array>(subscript);
      if (picks && !in_run) selection.position = ++runs == 1 ? static_cast<int>(shape.size()) : 0;
      in_run = picks;
      if (const auto* index = std::get_if<Index>(&subscript)) {
        pick_one(op, axis++, *index);
      } else if (const auto* array = std::get_if<Array>(&subscript)) {
        if (array->dtype() == Dtype::bool_) {
          pick_masked(op, axis, *array);
          axis += array->ndim();
          continue;
        }
        selection.axes.push_back(static_cast<int>(shape.size()));
        indices.push_back(*array);
        keep_axes(1);
      } else if (const auto* range = std::get_if<Range>(&subscript)) {
        region.narrow(op, axis, *range);
        keep_axes(1);
      } else if (std::holds_alternative<NewAxis>(subscript)) {
        shape.push_back(1);
      } else {
        keep_axes(a.ndim() - consumed);
      }
    }
    keep_axes(a.ndim() - axis);
  }

  void pick_one(const char* op, int axis, Index index) {
    const Index length = region.shape[axis];
    if (index < -length || index >= length) {
      if (length == 0 || !clamps_indices()) fail_out_of_bounds(op, index, axis, length);
      index = std::clamp(index, -length, length - 1);
      is_clamped = true;
    }
    region.start[axis] = index < 0 ? index + length : index;
    region.shape[axis] = 1;
  }

  // A mask stands for the positions of its true elements. One with no axes picks from a new axis.
  void pick_masked(const char* op, int axis, const Array& mask) {
    const Shape covered = part(region.shape, axis, axis + mask.ndim());
    require(mask.shape() == covered, op,
            "a mask of shape {} does not match the lengths {} from axis {} on", mask.shape(),
            covered, axis);
    // Where it covers all, one position is cheaper than one for each axis.
    const bool is_flat = mask.ndim() == 0 || mask.size() == element_count(region.shape);
    const Array listed = is_flat ? flatten(mask) : mask;
    for (const Index length : listed.shape()) {
      selection.axes.push_back(static_cast<int>(shape.size()));
      shape.push_back(length);
    }
    for (Array& positions : nonzero(listed)) indices.push_back(std::move(positions));
  }

  Array sliced(const Array& a, Stream s) const { return reshape(slice(a, region, s), shape, s); }
};

Array combine(const Array& old, const Array& value, Update mode, Stream s) {
  switch (mode) {
    case Update::add: return add(old, value, s);
    case Update::multiply: return multiply(old, value, s);
    case Update::maximum: return maximum(old, value, s);
    default: return minimum(old, value, s);
  }
}

}  // namespace

Array subscript(const Array& a, const Subscripts& subscripts, Stream s) {
  const Access access("getitem", a, subscripts);
  const Array sliced = access.sliced(a, s);
  return access.indices.empty() ? sliced : gather(access.selection, sliced, access.indices, s);
}

Array subscript_update(const Array& a, const Subscripts& subscripts, Operand value, Update mode,
                       Stream s) {
  const char* op = mode == Update::assign ? "setitem" : "at";
  const Array* mask = subscripts.size() == 1 ? std::get_if<Array>(subscripts.data()) : nullptr;
  if (mask != nullptr && mask->dtype() == Dtype::bool_ && mode == Update::assign) {
    return masked_scatter(a, *mask, as_array(op, value, a.dtype(), s), s);
  }
  Access access(op, a, subscripts);
  const Shape picked = access.selection.picked_shape(access.shape, access.indices);
  Array update = as_array(op, value, a.dtype(), s);
  while (update.ndim() > std::ssize(picked) && update.shape(0) == 1) update = squeeze(update, 0, s);
  require(broadcasts_to(update.shape(), picked), op,
          "values of shape {} cannot be broadcast to the indexed shape {}", update.shape(), picked);

  if (access.is_clamped) return a;
  if (!access.indices.empty()) {
    update = scatter(access.selection, access.sliced(a, s), access.indices, update, mode, s);
  } else if (mode != Update::assign) {
    update = combine(access.sliced(a, s), update, mode, s);
  }
  const bool is_whole =
      access.region.shape == a.shape() && std::ranges::count(access.region.steps, 1) == a.ndim();
  if (is_whole && update.shape() == access.shape) return reshape(update, a.shape(), s);
  if (update.ndim() > 0)
    update = reshape(broadcast_to(update, access.shape, s), access.region.shape, s);
  return slice_update(a, update, std::move(access.region), s);
}

}  // namespace treadle
