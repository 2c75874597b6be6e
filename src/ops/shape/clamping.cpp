#include "ops/shape/clamping.h"

#include "graph/trace.h"
#include "runtime/system.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

bool may_stray(const Array& indices, Index length) {
  return length > 0 && !are_known_within(indices, length);
}

// As int64. A negative index still counts from the end.
Array clamped(const Array& indices, Index length) {
  Trace::fix_shapes();
  if (indices.dtype() == Dtype::uint64) return astype(minimum(indices, length - 1), Dtype::int64);
  return clip(astype(indices, Dtype::int64), -length, length - 1);
}

// `each`, which has the indices' shape, ready to broadcast against the picked entries.
Array for_picked(const Selection& selection, const Array& a, const Array& each) {
  const int trailing = a.ndim() - static_cast<int>(selection.axes.size()) - selection.position;
  return reshape(each, join(each.shape(), Shape(trailing, 1)));
}

// Each stray assignment repeats the last one that is within. If none is, all keep the old values.
Writes repeat_last_within(const Selection& selection, const Array& a, const Writes& writes,
                          const Array& is_within) {
  const Array numbers = reshape(positions(is_within.size(), 0, 1), is_within.shape());
  const Array sources = where(is_within, numbers, max(numbers * is_within));
  Arrays indices;
  for (const Array& index : writes.indices)
    indices.push_back(take(broadcast_to(index, sources.shape()), sources));

  const int axis = selection.position;
  const Shape picked = selection.picked_shape(a.shape(), indices);
  const Shape listed =
      join(join(part(picked, 0, axis), {sources.size()}), part(picked, axis + sources.ndim()));
  const Array updates = take(reshape(broadcast_to(writes.updates, picked), listed), sources, axis);
  return {indices, where(any(is_within), updates, gather(selection, a, indices))};
}

}  // namespace

bool clamps_indices() {
  static const std::string policy = environment("TREADLE_INDICES");
  static const bool is_known = policy.empty() || policy == "check" || policy == "clamp";
  static const bool clamps = policy == "clamp";
  require(is_known, "indices", "TREADLE_INDICES must be 'check' or 'clamp', got '{}'", policy);
  return clamps;
}

Array indices_to_read(const Array& indices, Index length, Stream s) {
  if (!clamps_indices() || !may_stray(indices, length)) return indices;
  const StreamScope scope(s);
  return clamped(indices, length);
}

Writes drop_stray_writes(const Selection& selection, const Array& a, Writes given, Update mode) {
  const Shape shape = selection.index_shape(given.indices);
  if (element_count(shape) == 0) return given;
  OptionalArray is_within;
  for (std::size_t i = 0; i < given.indices.size(); ++i) {
    Array& index = given.indices[i];
    const Index length = a.shape(selection.axes[i]);
    if (!may_stray(index, length)) continue;
    const Array nearest = clamped(index, length);
    const Array is_same =
        astype(nearest, is_unsigned(index.dtype()) ? Dtype::uint64 : Dtype::int64) == index;
    is_within = is_within ? *is_within & is_same : is_same;
    index = nearest;
  }
  if (!is_within) return given;

  given.updates = astype(given.updates, a.dtype());
  const Array mask = broadcast_to(*is_within, shape);
  if (mode == Update::assign) return repeat_last_within(selection, a, given, mask);
  const Array harmless = mode == Update::add        ? Array(-0.0, a.dtype())
                         : mode == Update::multiply ? Array(1, a.dtype())
                                                    : gather(selection, a, given.indices);
  return {given.indices, where(for_picked(selection, a, mask), given.updates, harmless)};
}

}  // namespace treadle
