#include "ops/shape/places.h"

#include "treadle/extension/strides.h"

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

// Whether all of the int64 `index` is from `lowest` to below `length`.
bool are_within(const Array& index, Index lowest, Index length) {
  Shape distinct = index.shape();
  for (int axis = 0; axis < index.ndim(); ++axis) {
    if (index.strides()[axis] == 0) distinct[axis] = std::min<Index>(distinct[axis], 1);
  }
  const bool is_dense = is_row_major(distinct, index.strides());
  const Array dense = is_dense ? index : contiguous(index);
  const Index count = is_dense ? element_count(distinct) : index.size();
  const auto* positions = static_cast<const std::uint64_t*>(dense.data());
  // The top bit is set outside. Blocks of a fixed length are vectorised.
  const auto outside = [=](Index i) {
    return (positions[i] - lowest) | (length - 1 - positions[i]);
  };
  constexpr Index block = 64;
  std::uint64_t bits = 0;
  for (Index start = 0; start + block <= count; start += block) {
    for (Index i = 0; i < block; ++i) bits |= outside(start + i);
  }
  for (Index i = count - count % block; i < count; ++i) bits |= outside(i);
  return bits >> 63 == 0;
}

// Where `index` points along one axis, with no check.
Places places_at(const Array& index, int along) {
  Places places;
  for (int axis = 0; axis < index.ndim(); ++axis) {
    places.axes.push_back(axis);
    places.positions.push_back(axis == along ? index
                                             : steps_along(index.shape(axis), axis, index.ndim()));
  }
  return places;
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
  if (are_within(index, lowest, length)) return index;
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
  return places_at(checked_positions(index, x.shape(along)), along);
}

Array gathered(const Array& x, int axis, const Array& index) {
  require_int64(index);
  if (index.size() == 0) return zeros(index.shape(), x.dtype());
  const Array source = atleast_1d(x);
  const Array listed = atleast_1d(index);
  require_covers(source, listed, axis);
  // The engine checks computed indices on all threads, and as uint64 it refuses negative ones too.
  const Array positions = view(listed, Dtype::uint64);
  eval({positions});
  try {
    return reshape(places_at(positions, axis).read(source), index.shape());
  } catch (const std::out_of_range&) {
    checked_positions(listed, source.shape(axis));
    throw;
  }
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
