#include "ops/shape/joining.h"

#include "graph/trace.h"
#include "ops/shape/indexing.h"
#include "ops/shape/slicing.h"

namespace treadle {
namespace {

Index checked_sum(const char* op, Index a, Index b) {
  Index total = 0;
  require(!__builtin_add_overflow(a, b, &total), op, "lengths {} and {} add up to too much", a, b);
  return total;
}

// Repeats `a` along a new axis at `position`, and merges that axis with `axis`.
Array repeat_merged(const char* op, const Array& a, int axis, int position, Index repeats) {
  require(repeats >= 0, op, "the number of repeats must not be negative, got {}", repeats);
  if (repeats == 1) return a;
  Shape shape = a.shape();
  shape.insert_at(position, repeats);
  checked_count(op, shape);
  return flatten(broadcast_to(expand_dims(a, position), shape), axis, axis + 1);
}

// For the positions from `start` to `stop` around an axis of `length`, the ones that they copy.
// The result has `trailing` more axes, of length one.
Array padding_sources(std::string_view mode, Index length, Index start, Index stop,
                      int trailing = 0) {
  const Index repeated_edge = mode == "symmetric" ? 1 : 0;
  const Index period = 2 * (length - 1 + repeated_edge);
  const bool is_clamped = mode == "edge" || length == 1;
  Array sources = make_uninitialized(join({stop - start}, Shape(trailing, 1)), Dtype::int64);
  auto* source = reinterpret_cast<Index*>(node(sources).data);
  for (Index i = start; i < stop; ++i, ++source) {
    *source = std::clamp<Index>(i, 0, length - 1);
    if (*source == i || is_clamped) continue;
    const Index phase = (i % period + period) % period;
    *source = std::min(phase, period - repeated_edge - phase);
  }
  return sources;
}

// `a` at `inside` of `shape`, and around it copies of its own elements. `axes` are those that grow.
Array extended(const Array& a, const Shape& shape, const Region& inside, const Axes& axes,
               std::string_view mode) {
  Trace::fix_shapes();
  // One gather makes one pass, but its indices must each serve many elements.
  const bool are_adjacent = axes.back() - axes.front() + 1 == std::ssize(axes);
  if (are_adjacent && a.size() / std::ranges::max(permuted(a.shape(), axes)) >= 16) {
    Arrays indices;
    for (const int axis : axes) {
      const Index before = inside.start[axis];
      indices.push_back(
          padding_sources(mode, a.shape(axis), -before, shape[axis] - before, axes.back() - axis));
    }
    return gather({"pad", axes, axes.front()}, a, indices);
  }
  Array padded = a;
  for (const int axis : axes) {
    const Index length = a.shape(axis);
    const Index before = inside.start[axis];
    const auto border = [&](Index start, Index stop) {
      return take(padded, padding_sources(mode, length, start, stop), axis);
    };
    constexpr Index shortest_copied = 256;
    padded =
        element_count(part(padded.shape(), axis)) < shortest_copied
            ? border(-before, shape[axis] - before)
            : concatenate({border(-before, 0), padded, border(length, shape[axis] - before)}, axis);
  }
  return padded;
}

const Builder concatenate_builder("concatenate", [](const Ingredients& in) -> Arrays {
  return {concatenate(in.inputs(), in.integer(0))};
});

}  // namespace

std::optional<Partials> Concatenate::vjp(const Site& site, const Partials& cotangents,
                                         const Flags& /*wanted*/) const {
  Partials partials;
  Index start = 0;
  for (const Array& input : site.inputs) {
    partials.push_back(slice_axis(only(cotangents), axis, {start, start + input.shape(axis)}));
    start += input.shape(axis);
  }
  return partials;
}

std::optional<Partials> Concatenate::jvp(const Site& site, const Partials& tangents) const {
  Inputs parts;
  for (std::size_t i = 0; i < tangents.size(); ++i)
    parts.push_back(tangents[i].value_or(zeros_like(site.inputs[i])));
  return Partials{site.reapply(std::move(parts))};
}

std::optional<Arrays> Concatenate::vmap(const Site& /*site*/, const Inputs& inputs,
                                        const Flags& batched) const {
  const Index size = batch_size(inputs, batched);
  Arrays parts;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    parts.push_back(with_batch(inputs[i], batched[i], size));
  return Arrays{concatenate(parts, axis + 1)};
}

Array concatenate(const Arrays& arrays, int axis, Stream s) {
  require(!arrays.empty(), "concatenate", "at least one array is needed");
  axis = normalize_axis("concatenate", axis, arrays[0].ndim());
  Shape shape = arrays[0].shape();
  Dtype dtype = arrays[0].dtype();
  Index length = 0;
  for (const Array& a : arrays) {
    if (a.ndim() == arrays[0].ndim()) shape[axis] = a.shape()[axis];
    require(a.shape() == shape, "concatenate",
            "shapes must match except along axis {}, got {} and {}", axis, arrays[0].shape(),
            a.shape());
    length = checked_sum("concatenate", length, shape[axis]);
    dtype = promote_types(dtype, a.dtype());
  }
  if (arrays.size() == 1) return arrays[0];
  shape[axis] = length;
  checked_count("concatenate", shape);
  Inputs inputs;
  for (const Array& a : arrays) inputs.push_back(astype(a, dtype, s));
  return make_array(std::move(shape), dtype, primitive<Concatenate>(axis), std::move(inputs), s);
}

Array stack(const Arrays& arrays, int axis, Stream s) {
  require(!arrays.empty(), "stack", "at least one array is needed");
  axis = normalize_axis("stack", axis, arrays[0].ndim() + 1);
  Arrays layers;
  for (const Array& a : arrays) {
    require(a.shape() == arrays[0].shape(), "stack", "shapes must match, got {} and {}",
            arrays[0].shape(), a.shape());
    layers.push_back(expand_dims(a, axis, s));
  }
  return concatenate(layers, axis, s);
}

Arrays split(const Array& a, Index sections, int axis, Stream s) {
  const Index length = a.shape(normalize_axis("split", axis, a.ndim()));
  require(sections > 0 && length % sections == 0, "split",
          "axis {} of shape {} cannot be cut into {} equal parts", axis, a.shape(), sections);
  std::vector<Index> cuts(sections - 1);
  for (Index i = 1; i < sections; ++i) cuts[i - 1] = i * (length / sections);
  return split_at(a, cuts, axis, s);
}

Arrays split_at(const Array& a, const std::vector<Index>& indices, int axis, Stream s) {
  axis = normalize_axis("split", axis, a.ndim());
  Arrays parts;
  Index start = 0;
  for (const Index cut : indices)
    parts.push_back(slice_axis(a, axis, {std::exchange(start, cut), cut}, s));
  parts.push_back(slice_axis(a, axis, {.start = start}, s));
  return parts;
}

Array repeat(const Array& a, Index repeats, std::optional<int> axis, Stream s) {
  const StreamScope scope(s);
  const int along = axis ? normalize_axis("repeat", *axis, a.ndim()) : 0;
  return repeat_merged("repeat", axis ? a : flatten(a), along, along + 1, repeats);
}

Array tile(const Array& a, const Shape& reps, Stream s) {
  const StreamScope scope(s);
  Shape shape = a.shape();
  while (shape.size() < reps.size()) shape.insert_at(0, 1);
  Array tiled = reshape(a, shape);
  int axis = static_cast<int>(shape.size() - reps.size());
  for (const Index repeats : reps) {
    tiled = repeat_merged("tile", tiled, axis, axis, repeats);
    ++axis;
  }
  return tiled;
}

Array roll(const Array& a, const Shape& shifts, const AxisSet& axes, Stream s) {
  const StreamScope scope(s);
  const std::optional<Axes>& listed = axes.listed();
  Trace::fix_shapes();
  if (!listed) return reshape(roll(flatten(a), shifts, Axes(shifts.size(), 0)), a.shape());
  if (listed->size() == 1 && shifts.size() > 1)
    return roll(a, shifts, Axes(shifts.size(), listed->front()));
  require(shifts.size() == 1 || shifts.size() == listed->size(), "roll",
          "there must be one shift, or one for each axis, got shifts {} and axes {}", shifts,
          *listed);
  Array rolled = a;
  for (std::size_t i = 0; i < listed->size(); ++i) {
    const int axis = normalize_axis("roll", (*listed)[i], a.ndim());
    const Index cut = -(shifts[shifts.size() == 1 ? 0 : i] % std::max<Index>(a.shape(axis), 1));
    if (cut == 0) continue;
    rolled = concatenate(
        {slice_axis(rolled, axis, {.start = cut}), slice_axis(rolled, axis, {.stop = cut})}, axis);
  }
  return rolled;
}

Array pad(const Array& a, const std::vector<std::pair<Index, Index>>& widths, std::string_view mode,
          Operand value, Stream s) {
  require(mode == "constant" || mode == "edge" || mode == "reflect" || mode == "symmetric", "pad",
          "the mode must be 'constant', 'edge', 'reflect' or 'symmetric', got '{}'", mode);
  require(widths.size() == 1 || std::ssize(widths) == a.ndim(), "pad",
          "there must be one pair of widths, or one for each axis of shape {}, got {}", a.shape(),
          widths.size());
  const StreamScope scope(s);
  Axes grown;
  Shape shape = a.shape();
  Region inside(a.shape());
  for (int axis = 0; axis < a.ndim(); ++axis) {
    const auto [before, after] = widths[widths.size() == 1 ? 0 : axis];
    require(before >= 0 && after >= 0, "pad", "widths must not be negative, got ({}, {})", before,
            after);
    inside.start[axis] = before;
    shape[axis] = checked_sum("pad", shape[axis], checked_sum("pad", before, after));
    checked_count("pad", shape);
    if (mode == "constant" || before + after == 0) continue;
    require(a.shape(axis) > 0, "pad", "mode '{}' cannot extend the empty axis {}", mode, axis);
    grown.push_back(axis);
  }
  if (shape == a.shape()) return a;
  if (mode != "constant") return extended(a, shape, inside, grown, mode);
  return slice_update(full(shape, as_array("pad", value, a.dtype())), a, std::move(inside));
}

Arrays unstack(const Array& a, int axis, Stream s) {
  axis = normalize_axis("unstack", axis, a.ndim());
  Arrays entries;
  for (Index i = 0; i < a.shape(axis); ++i)
    entries.push_back(squeeze(slice_axis(a, axis, {i, i + 1}, s), axis, s));
  return entries;
}

}  // namespace treadle
