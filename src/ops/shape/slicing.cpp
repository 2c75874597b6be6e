#include "ops/shape/slicing.h"

#include <algorithm>

#include "graph/trace.h"

namespace treadle {
namespace {

Region behind_batch(Region region, Index size) {
  region.start.insert_at(0, 0);
  region.steps.insert_at(0, 1);
  region.shape.insert_at(0, size);
  return region;
}

Region region_of(const char* op, const Array& a, const Shape& start, const Shape& stop,
                 const Shape& steps) {
  const std::size_t ndim = a.ndim();
  require(start.size() == ndim && stop.size() == ndim && (steps.empty() || steps.size() == ndim),
          op, "start {}, stop {} and steps {} must each have an entry for every axis of shape {}",
          start, stop, steps, a.shape());
  Region region(a.shape());
  for (int axis = 0; axis < a.ndim(); ++axis) {
    region.narrow(op, axis, {start[axis], stop[axis], steps.empty() ? 1 : steps[axis]});
  }
  return region;
}

Array update_region(const Array& a, const Array& update, Region region, Stream s) {
  require(broadcasts_to(update.shape(), region.shape), "slice_update",
          "an update of shape {} cannot be broadcast to a slice of shape {}", update.shape(),
          region.shape);
  return slice_update(a, astype(update, a.dtype(), s), std::move(region), s);
}

Region stored_region(const Ingredients& in) {
  const Shape& whole = in.input(0).shape();
  Region region(whole);
  region.start = in.shape(0);
  region.steps = in.shape(1);
  region.shape = in.shape(2);
  bool fits = region.start.size() == whole.size() && region.steps.size() == whole.size() &&
              region.shape.size() == whole.size();
  for (std::size_t i = 0; fits && i < whole.size(); ++i) {
    Index last = 0;
    const auto is_inside = [&](Index position) {
      return position >= 0 && position < std::max<Index>(whole[i], 1);
    };
    fits =
        region.shape[i] >= 0 && region.shape[i] <= whole[i] && region.steps[i] != 0 &&
        is_inside(region.start[i]) &&
        !__builtin_mul_overflow(std::max<Index>(region.shape[i] - 1, 0), region.steps[i], &last) &&
        last < whole[i] + 1 && is_inside(region.start[i] + last);
    if (region.shape[i] <= 1) region.steps[i] = 1;  // Any step fits, and its stride could overflow.
  }
  require(fits, "slice", "{} elements from {} by {} do not lie within shape {}", region.shape,
          region.start, region.steps, whole);
  return region;
}

const Builder slice_builder("slice", [](const Ingredients& in) -> Arrays {
  return {slice(in.input(0), stored_region(in))};
});

const Builder slice_update_builder("slice_update", [](const Ingredients& in) -> Arrays {
  return {update_region(in.input(0), in.input(1), stored_region(in), {})};
});

}  // namespace

void Region::narrow(const char* op, int axis, const Range& range) {
  require(range.step != 0, op, "the step of axis {} must not be zero", axis);
  const Index length = shape[axis];
  const Index step = std::clamp(range.step, -length - 1, length + 1);
  const Index lowest = step > 0 ? 0 : -1;
  const auto bound = [&](std::optional<Index> given, Index otherwise) {
    if (!given) return otherwise;
    return std::clamp(*given < 0 ? *given + length : *given, lowest, length + lowest);
  };
  const Index first = bound(range.start, step > 0 ? 0 : length - 1);
  const Index end = bound(range.stop, step > 0 ? length : -1);
  shape[axis] = ceil_div(std::max<Index>(step > 0 ? end - first : first - end, 0), std::abs(step));
  start[axis] = shape[axis] > 0 ? first : 0;
  steps[axis] = shape[axis] > 1 ? step : 1;
}

Index Region::offset_in(const Strides& strides) const {
  Index offset = 0;
  for (std::size_t axis = 0; axis < start.size(); ++axis) offset += start[axis] * strides[axis];
  return offset;
}

Strides Region::strides_in(const Strides& strides) const {
  Strides result = strides;
  for (std::size_t axis = 0; axis < steps.size(); ++axis) result[axis] *= steps[axis];
  return result;
}

const Region* sliced_region(const Primitive& primitive) {
  return typeid(primitive) == typeid(Slice) ? &static_cast<const Slice&>(primitive).region
                                            : nullptr;
}

bool Slice::evaluate_directly(const Call& call) const {
  if (is_better_copied(call.inputs[0], call.outputs[0].nbytes())) return false;
  view(call.out(), call.in());
  return true;
}

void Slice::view(Node& out, const Node& in) const {
  share(out, in, region.strides_in(in.strides), region.offset_in(in.strides));
}

OptionalArray Slice::pull_back(const Site& site, const Array& cotangent,
                               std::size_t /*input*/) const {
  return slice_update(zeros_like(site.inputs[0]), cotangent, region);
}

std::optional<Arrays> Slice::vmap(const Site& /*site*/, const Inputs& inputs,
                                  const Flags& /*batched*/) const {
  return Arrays{slice(inputs[0], behind_batch(region, inputs[0].shape(0)))};
}

OptionalArray SliceUpdate::pull_back(const Site& site, const Array& cotangent,
                                     std::size_t input) const {
  return input == 0 ? push_forward(site, cotangent, 0) : slice(cotangent, region);
}

OptionalArray SliceUpdate::push_forward(const Site& site, const Array& tangent,
                                        std::size_t input) const {
  if (input == 0) return slice_update(tangent, Array(0, tangent.dtype()), region);
  return slice_update(zeros_like(site.output), tangent, region);
}

std::optional<Arrays> SliceUpdate::vmap(const Site& site, const Inputs& inputs,
                                        const Flags& batched) const {
  const Index size = batch_size(inputs, batched);
  return Arrays{slice_update(with_batch(inputs[0], batched[0], size),
                             align_batch(inputs[1], batched[1], site.output.ndim()),
                             behind_batch(region, size))};
}

Array slice(const Array& a, Region region, Stream s) {
  Trace::fix_shapes();
  const auto is_one = [](Index step) { return step == 1; };
  if (region.shape == a.shape() && std::ranges::all_of(region.steps, is_one)) return a;
  Shape shape = region.shape;
  return make_array(std::move(shape), a.dtype(), primitive<Slice>(std::move(region)), {a}, s);
}

Array slice_update(const Array& a, const Array& update, Region region, Stream s) {
  return make_array(a.shape(), a.dtype(), primitive<SliceUpdate>(std::move(region)), {a, update},
                    s);
}

Array slice_axis(const Array& a, int axis, const Range& range, Stream s) {
  Region region(a.shape());
  region.narrow("slice", normalize_axis("slice", axis, a.ndim()), range);
  return slice(a, std::move(region), s);
}

Array slice(const Array& a, const Shape& start, const Shape& stop, const Shape& steps, Stream s) {
  return slice(a, region_of("slice", a, start, stop, steps), s);
}

Array slice_update(const Array& a, const Array& update, const Shape& start, const Shape& stop,
                   const Shape& steps, Stream s) {
  return update_region(a, update, region_of("slice_update", a, start, stop, steps), s);
}

Array flip(const Array& a, const AxisSet& axes, Stream s) {
  Region region(a.shape());
  for (const int axis : normalize_axes("flip", axes, a.ndim()))
    region.narrow("flip", axis, {.step = -1});
  return slice(a, std::move(region), s);
}

}  // namespace treadle
