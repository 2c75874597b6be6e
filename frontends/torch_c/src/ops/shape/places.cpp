#include "ops/shape/places.h"

namespace treadle::torch {
namespace {

Subscripts subscripts_of(const Places& places) {
  Subscripts subscripts(places.axes.back() + 1, Range{});
  for (std::size_t i = 0; i < places.axes.size(); ++i)
    subscripts[places.axes[i]] = places.positions[i];
  return subscripts;
}

// Both have an axis.
void require_covers(const Array& x, const Array& index, int free_axis) {
  require(x.ndim() == index.ndim(),
          "the index must have as many dimensions as the tensor, got sizes {} and {}",
          index.shape(), x.shape());
  for (int axis = 0; axis < x.ndim(); ++axis) {
    require(axis == free_axis || index.shape(axis) <= x.shape(axis),
            "an index of sizes {} exceeds the sizes {} in dimension {}", index.shape(), x.shape(),
            axis);
  }
}

}  // namespace

bool expands_to(const Shape& sizes, const Shape& target) {
  if (sizes.size() > target.size()) return false;
  const std::size_t leading = target.size() - sizes.size();
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] != 1 && sizes[i] != target[leading + i]) return false;
  }
  return true;
}

Array steps_along(Index length, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = length;
  return reshape(arange(0, length, 1, Dtype::int64), shape);
}

Array sliced_along(const Array& x, int axis, const Range& range) {
  Subscripts subscripts(axis + 1, Range{});
  subscripts.back() = range;
  return subscript(x, subscripts);
}

void require_int64(const Array& index) {
  require(index.dtype() == Dtype::int64, "indices must be int64, got {}", index.dtype());
}

Array checked_positions(const Array& index, Index length, bool wraps) {
  require_int64(index);
  const Index lowest = wraps ? -length : 0;
  for (const Index position : index.to_vector<Index>()) {
    require(position >= lowest && position < length,
            "index {} is out of bounds for a dimension of size {}", position, length);
  }
  return index;
}

Array Places::read(const Array& x) const { return subscript(x, subscripts_of(*this)); }

Array Places::write(const Array& x, const Array& values, Update mode) const {
  Array written = subscript_update(x, subscripts_of(*this), values, mode);
  if (mode != Update::assign || !is_recording()) return written;
  Arrays arguments{x, values};
  arguments.insert(arguments.end(), positions.begin(), positions.end());
  return with_gradient(
      written, arguments, [indexed = axes](const Array& g, const Arrays& in, const Array&) {
        const Places places{indexed, {in.begin() + 2, in.end()}};
        Arrays gradients{subscript_update(g, subscripts_of(places), 0), places.read(g)};
        for (const Array& index : places.positions) gradients.push_back(zeros_like(index));
        return gradients;
      });
}

Places places_along(const Array& x, int along, const Array& index) {
  require_covers(x, index, along);
  Places places;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    places.axes.push_back(axis);
    places.positions.push_back(axis == along ? checked_positions(index, x.shape(axis))
                                             : steps_along(index.shape(axis), axis, x.ndim()));
  }
  return places;
}

Array gathered(const Array& x, int axis, const Array& index) {
  require_int64(index);
  if (index.size() == 0) return zeros(index.shape(), x.dtype());
  const Array source = atleast_1d(x);
  return reshape(places_along(source, axis, atleast_1d(index)).read(source), index.shape());
}

Array scattered(const Array& x, int axis, const Array& index, const Array& source, Update mode,
                bool is_number) {
  require_same_dtype(x, source);
  require_int64(index);
  if (index.size() == 0) return x;
  const Array target = atleast_1d(x);
  const Array listed = atleast_1d(index);
  const Places places = places_along(target, axis, listed);
  if (is_number) return reshape(places.write(target, source, mode), x.shape());
  require_covers(atleast_1d(source), listed, -1);
  const Array values = slice(atleast_1d(source), Shape(listed.ndim(), 0), listed.shape());
  return reshape(places.write(target, values, mode), x.shape());
}

}  // namespace treadle::torch
