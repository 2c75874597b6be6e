#include "ops/shape/indexing.h"

#include <algorithm>

#include "graph/trace.h"
#include "ops/shape/clamping.h"
#include "ops/shape/slicing.h"

namespace treadle {
namespace {

Arrays from(const Inputs& inputs, std::size_t first) {
  return {inputs.begin() + first, inputs.end()};
}

// A selection over a batch: the batch is one more indexed axis, and leads the indices' shape.
struct BatchedSelection {
  Selection selection;
  Arrays indices;

  BatchedSelection(const Selection& each, const Site& site, const Inputs& inputs,
                   const Flags& batched, std::size_t first_index)
      : selection{each.op, past_batch(each.axes), each.position} {
    const int ndim = static_cast<int>(each.index_shape(from(site.inputs, first_index)).size());
    for (std::size_t i = first_index; i < inputs.size(); ++i)
      indices.push_back(align_batch(inputs[i], batched[i], ndim));
    selection.axes.push_back(0);
    indices.push_back(positions(batch_size(inputs, batched), 0, ndim + 1));
  }
};

void require_no_index(const Selection& selection, bool is_value) {
  require(is_value, selection.op, "indices have no gradient; wrap them in stop_gradient");
}

// The row-major number of each entry of the indices.
Array entry_numbers(const Selection& selection, const Arrays& indices) {
  const Shape shape = selection.index_shape(indices);
  return reshape(positions(element_count(shape), 0, 1), shape);
}

// For each entry of the indices, the number of the last that picks the same place.
Array last_entries(const Selection& selection, const Array& target, const Arrays& indices) {
  const Selection places{selection.op, other_axes({}, static_cast<int>(indices.size()))};
  const Array last = scatter(places, zeros(permuted(target.shape(), selection.axes), Dtype::int64),
                             indices, entry_numbers(selection, indices), Update::assign);
  return gather(places, last, indices);
}

// Whether each update is the last to land on its place.
Array lands_last(const Selection& selection, const Array& target, const Arrays& indices) {
  const Array is_last =
      last_entries(selection, target, indices) == entry_numbers(selection, indices);
  const int trailing = target.ndim() - static_cast<int>(indices.size()) - selection.position;
  return reshape(is_last, join(is_last.shape(), Shape(trailing, 1)));
}

// Whether a scatter that combines in a wider dtype should widen only the entries that it picks.
bool picks_few_rows(const Selection& selection, const Array& a, const Shape& picked) {
  if (a.size() < 1 << 18 || element_count(picked) > a.size() / 4) return false;
  const Shape rest = permuted(a.shape(), other_axes(selection.axes, a.ndim()));
  return element_count(part(rest, selection.position)) >= 16 && !Trace::is_shapeless() &&
         !Trace::rules_will_apply();
}

// Combines the updates in a copy of the picked entries, where the last to pick a place stands for
// it, and puts that back.
Array scatter_through_copy(const Selection& selection, const Array& a, const Arrays& indices,
                           const Array& updates, Update mode) {
  const Array last = last_entries(selection, a, indices);
  const int axis = selection.position;
  const Array picked = gather(selection, a, indices);
  const Shape listed = join(join(part(picked.shape(), 0, axis), {last.size()}),
                            part(picked.shape(), axis + last.ndim()));
  const Selection along{selection.op, {axis}, axis};
  const Array combined = scatter(along, reshape(picked, listed), {last}, updates, mode);
  return scatter(selection, a, indices, gather(along, combined, {last}), Update::assign);
}

Array scatter_as_given(const Selection& selection, const Array& a, const Arrays& indices,
                       const Array& updates, Update mode, const Shape& picked, Stream s) {
  const Dtype dtype = mode == Update::assign ? a.dtype() : lane_dtype(a.dtype());
  if (dtype != a.dtype() && picks_few_rows(selection, a, picked)) {
    const StreamScope scope(s);
    return scatter_through_copy(selection, a, indices, updates, mode);
  }
  Inputs inputs{astype(a, dtype, s), astype(astype(updates, a.dtype(), s), dtype, s)};
  inputs.append(indices.begin(), indices.end());
  return astype(
      make_array(a.shape(), dtype, primitive<Scatter>(selection, mode), std::move(inputs), s),
      a.dtype(), s);
}

// `t` times the derivative of a scatter's result by its target (`input` 0) or by each update.
Array scatter_slope(const Scatter& op, const Site& site, const Array& t, std::size_t input) {
  const Array& target = site.inputs[0];
  const Array& updates = site.inputs[1];
  const Arrays indices = from(site.inputs, 2);
  const auto picked = [&](const Array& x) { return gather(op.selection, x, indices); };
  const auto combined = [&](const Array& x, const Array& y, Update mode) {
    return scatter(op.selection, x, indices, y, mode);
  };
  if (op.mode == Update::add) return t;
  if (op.mode == Update::assign) {
    return input == 0 ? combined(t, Array(0), Update::assign)
                      : where(lands_last(op.selection, target, indices), t, false);
  }
  if (op.mode == Update::multiply) {
    if (input == 0) return combined(t, updates, Update::multiply);
    const Array is_zero = updates == 0;
    const Array nonzero = where(is_zero, 1, updates);
    const Array zero_count =
        picked(combined(zeros_like(target, Dtype::int32), is_zero, Update::add));
    return t * where(zero_count == is_zero,
                     picked(combined(target, nonzero, Update::multiply)) / nonzero, 0);
  }
  // Values that tie for the extreme share its derivative.
  const Array kept = astype(target == site.output, to_inexact(target.dtype()));
  const Array won = updates == picked(site.output);
  const Array ties = combined(kept, won, Update::add);
  return input == 0 ? t * (kept / ties) : t * (won / picked(ties));
}

Shape checked_picked_shape(const Selection& selection, const Array& a, const Arrays& indices) {
  Shape shape = selection.picked_shape(a.shape(), indices);
  const bool picks_any = element_count(selection.index_shape(indices)) > 0;
  checked_count(selection.op, shape);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    if (indices[i].size() > 0) require_indices(selection.op, indices[i]);
    require<std::out_of_range>(!picks_any || a.shape(selection.axes[i]) > 0, selection.op,
                               "cannot index the empty axis {} of shape {}", selection.axes[i],
                               a.shape());
  }
  return shape;
}

// Index arrays for every axis, so that the elements picked are those of `take_along_axis`.
struct AlongAxis {
  Selection selection;
  Arrays indices;

  AlongAxis(const char* op, const Array& a, const Array& along, int given_axis)
      : selection{op, {}} {
    const int axis = normalize_axis(op, given_axis, a.ndim());
    const Shape& shape = a.shape();
    require(along.ndim() == a.ndim(), op,
            "the indices must have as many axes as the array, got shapes {} and {}", along.shape(),
            a.shape());
    for (int i = 0; i < a.ndim(); ++i) {
      require(i == axis || shape[i] == along.shape(i) || shape[i] == 1 || along.shape(i) == 1, op,
              "indices of shape {} do not broadcast with shape {} outside axis {}", along.shape(),
              a.shape(), axis);
      selection.axes.push_back(i);
      indices.push_back(i == axis ? along : positions(shape[i], i, a.ndim()));
    }
  }
};

Selection stored_selection(const char* op, const Ingredients& in, std::size_t first_index) {
  const int ndim = in.input(0).ndim();
  const Selection selection{op, normalize_axes(op, in.axes(0), ndim), in.integer(1)};
  const std::size_t indices = in.inputs(first_index).size();
  require(selection.axes.size() == indices && selection.position >= 0 &&
              selection.position <= ndim - std::ssize(selection.axes),
          op, "axes {} and position {} do not suit {} index arrays", selection.axes,
          selection.position, indices);
  return selection;
}

const Builder gather_builder("gather", [](const Ingredients& in) -> Arrays {
  return {gather(stored_selection("gather", in, 1), in.input(0), in.inputs(1))};
});

const Builder scatter_builder("scatter", [](const Ingredients& in) -> Arrays {
  const Index mode = in.index(2);
  require(mode >= 0 && mode <= static_cast<Index>(Update::minimum), "scatter",
          "there is no mode {}", mode);
  return {scatter(stored_selection("scatter", in, 2), in.input(0), in.inputs(2), in.input(1),
                  static_cast<Update>(mode))};
});

}  // namespace

Fn function_of(Update mode) {
  if (mode == Update::add || mode == Update::multiply)
    return mode == Update::add ? Fn::add : Fn::multiply;
  return mode == Update::maximum ? Fn::maximum : Fn::minimum;
}

void Selection::check_known_values(const Inputs& inputs) const {
  const std::span<const Array> indices = std::span(inputs).last(axes.size());
  if (std::ranges::any_of(indices, [](const Array& index) { return index.size() == 0; })) return;
  for (std::size_t i = 0; i < axes.size(); ++i)
    check_known_indices(op, indices[i], axes[i], inputs[0].shape(axes[i]));
}

Shape Selection::index_shape(std::span<const Array> indices) const {
  Shape shape;
  for (const Array& index : indices) shape = broadcast_shapes(op, shape, index.shape());
  return shape;
}

Shape Selection::picked_shape(const Shape& source, std::span<const Array> indices) const {
  const Shape rest = permuted(source, other_axes(axes, static_cast<int>(source.size())));
  return join(join(part(rest, 0, position), index_shape(indices)), part(rest, position));
}

OptionalArray Gather::pull_back(const Site& site, const Array& cotangent, std::size_t input) const {
  require_no_index(selection, input < 1);
  const Array& source = site.inputs[0];
  return scatter(selection, zeros_like(source, lane_dtype(source.dtype())), from(site.inputs, 1),
                 cotangent, Update::add);
}

std::optional<Arrays> Gather::vmap(const Site& site, const Inputs& inputs,
                                   const Flags& batched) const {
  BatchedSelection all(selection, site, inputs, batched, 1);
  if (!batched[0]) {  // The batch shares the source, and so its gradient.
    all.selection = selection;
    all.indices.pop_back();
  }
  return Arrays{moveaxis(gather(all.selection, inputs[0], all.indices), selection.position, 0)};
}

OptionalArray Scatter::pull_back(const Site& site, const Array& cotangent,
                                 std::size_t input) const {
  require_no_index(selection, input < 2);
  const Array reaching =
      input == 0 ? cotangent : gather(selection, cotangent, from(site.inputs, 2));
  return conjugate(scatter_slope(*this, site, conjugate(reaching), input));
}

OptionalArray Scatter::push_forward(const Site& site, const Array& tangent,
                                    std::size_t input) const {
  if (input > 1) return std::nullopt;
  const Array change = scatter_slope(*this, site, tangent, input);
  return input == 0 ? change
                    : scatter(selection, zeros_like(site.output), from(site.inputs, 2), change,
                              Update::add);
}

std::optional<Arrays> Scatter::vmap(const Site& site, const Inputs& inputs,
                                    const Flags& batched) const {
  const BatchedSelection all(selection, site, inputs, batched, 2);
  const int ndim =
      static_cast<int>(selection.picked_shape(site.output.shape(), from(site.inputs, 2)).size());
  const Array updates = align_batch(with_batch(inputs[1], batched[1], 1), true, ndim);
  return Arrays{scatter(all.selection,
                        with_batch(inputs[0], batched[0], batch_size(inputs, batched)), all.indices,
                        moveaxis(updates, 0, selection.position), mode)};
}

Array gather(const Selection& selection, const Array& a, const Arrays& indices, Stream s) {
  Shape shape = checked_picked_shape(selection, a, indices);
  Inputs inputs{a};
  for (std::size_t i = 0; i < indices.size(); ++i)
    inputs.push_back(indices_to_read(indices[i], a.shape(selection.axes[i]), s));
  return make_array(std::move(shape), a.dtype(), primitive<Gather>(selection), std::move(inputs),
                    s);
}

Array scatter(const Selection& selection, const Array& a, const Arrays& indices,
              const Array& updates, Update mode, Stream s) {
  const Shape picked = checked_picked_shape(selection, a, indices);
  require(broadcasts_to(updates.shape(), picked), selection.op,
          "values of shape {} cannot be broadcast to the indexed shape {}", updates.shape(),
          picked);
  if (!clamps_indices()) return scatter_as_given(selection, a, indices, updates, mode, picked, s);
  const StreamScope scope(s);
  const Writes kept = drop_stray_writes(selection, a, {indices, updates}, mode);
  return scatter_as_given(selection, a, kept.indices, kept.updates, mode, picked, s);
}

Array scatter_along_axis(const char* op, const Array& a, const Array& indices, const Array& values,
                         int axis, Update mode) {
  const AlongAxis along(op, a, indices, axis);
  return scatter(along.selection, a, along.indices, values, mode);
}

Array take(const Array& a, const Array& indices, std::optional<int> axis, Stream s) {
  if (!axis) return take(flatten(a, 0, -1, s), indices, 0, s);
  const int along = normalize_axis("take", *axis, a.ndim());
  require(a.shape(along) > 0 || indices.size() == 0, "take",
          "there is nothing to take from the empty axis {} of shape {}", along, a.shape());
  return gather({"take", {along}, along}, a, {indices}, s);
}

Array take_along_axis(const Array& a, const Array& indices, std::optional<int> axis, Stream s) {
  const StreamScope scope(s);
  const Array source = axis ? a : flatten(a);
  const AlongAxis along("take_along_axis", source, indices, axis.value_or(0));
  return gather(along.selection, source, along.indices);
}

Array put_along_axis(const Array& a, const Array& indices, const Array& values,
                     std::optional<int> axis, Stream s) {
  const StreamScope scope(s);
  return reshape(scatter_along_axis("put_along_axis", axis ? a : flatten(a), indices, values,
                                    axis.value_or(0), Update::assign),
                 a.shape());
}

Array diagonal(const Array& a, Index offset, int axis1, int axis2, Stream s) {
  require(a.ndim() >= 2, "diagonal", "the input must have at least two axes, got shape {}",
          a.shape());
  const StreamScope scope(s);
  const Axes axes = normalize_axes("diagonal", {axis1, axis2}, a.ndim());
  offset = std::clamp(offset, -a.shape(axes[0]), a.shape(axes[1]));
  const Index row = std::max<Index>(-offset, 0);
  const Index column = std::max<Index>(offset, 0);
  const Array steps = positions(std::min(a.shape(axes[0]) - row, a.shape(axes[1]) - column), 0, 1);
  return gather({"diagonal", axes, a.ndim() - 2}, a, {steps + row, steps + column});
}

Array diag(const Array& a, Index k, Stream s) {
  require(a.ndim() == 1 || a.ndim() == 2, "diag",
          "the input must have one or two axes, got shape {}", a.shape());
  if (a.ndim() == 2) return diagonal(a, k, 0, 1, s);
  require(k > INT32_MIN && k < INT32_MAX, "diag", "diagonal {} is too far out", k);
  const StreamScope scope(s);
  const Index side = a.size() + std::abs(k);
  const Array steps = positions(a.size(), 0, 1);
  return scatter({"diag", {0, 1}}, zeros({side, side}, a.dtype()),
                 {steps + std::max<Index>(-k, 0), steps + std::max<Index>(k, 0)}, a,
                 Update::assign);
}

Array update_along_axis(const Array& a, const Array& indices, const Array& values, int axis,
                        Update mode, Stream s) {
  const StreamScope scope(s);
  return scatter_along_axis("update_along_axis", a, indices, values, axis, mode);
}

}  // namespace treadle
