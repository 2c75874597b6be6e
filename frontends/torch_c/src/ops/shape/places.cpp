#include "ops/shape/places.h"

#include <algorithm>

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

// How many of the picked dimensions come before those of the index arrays.
int leading_count(const Axes& axes) {
  const bool are_neighbours = axes.back() - axes.front() + 1 == std::ssize(axes);
  return are_neighbours ? axes.front() : 0;
}

Shape common_shape(const Arrays& arrays) {
  Shape shape;
  for (const Array& array : arrays) shape = broadcast_shapes(shape, array.shape());
  return shape;
}

// The same elements by a position on each axis, given their row-major positions.
Places unravelled(const Array& flat, const Shape& sizes) {
  const Strides strides = row_major_strides(sizes);
  Places places;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    places.axes.push_back(axis);
    places.positions.push_back(remainder(floor_divide(flat, strides[axis]), sizes[axis]));
  }
  return places;
}

// All of the storage of `self` after `write`, unless going through all of `self` is cheaper.
OptionalArray patched_storage(const Tensor& self, const IndexedWrite& write, bool is_whole) {
  if (write.places.axes.empty()) return std::nullopt;
  if (is_whole) return write.applied_to(self.array());
  constexpr Index cost_of_an_offset = 8;
  const Shape picked = write.places.picked_sizes(write.sizes);
  if (element_count(picked) * cost_of_an_offset > self.numel()) return std::nullopt;
  const std::optional<Geometry> window = self.geometry().reshape(write.sizes);
  const Array offsets =
      window ? write.places.offsets_in(*window)
             : unravelled(write.places.positions[0], self.sizes()).offsets_in(self.geometry());
  const Geometry all = Geometry::contiguous({self.storage().capacity(self.dtype())});
  return subscript_update(self.storage().read(all, self.dtype()), {broadcast_to(offsets, picked)},
                          write.values, write.mode);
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

Shape Places::picked_sizes(const Shape& sizes) const {
  Shape picked;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    if (std::ranges::count(axes, axis) == 0) picked.push_back(sizes[axis]);
  }
  int place = leading_count(axes);
  for (const Index length : common_shape(positions)) picked.insert_at(place++, length);
  return picked;
}

Array Places::offsets_in(const Geometry& window) const {
  const int leading = leading_count(axes);
  const int index_rank = static_cast<int>(common_shape(positions).size());
  const int kept_count = window.rank() - static_cast<int>(axes.size());
  Array offsets(window.offset, Dtype::int64);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Array from_start = remainder(astype(positions[i], Dtype::int64), window.sizes[axes[i]]);
    offsets = offsets + from_start * window.strides[axes[i]];
  }
  for (int kept = leading; kept < kept_count; ++kept) offsets = expand_dims(offsets, -1);
  for (int axis = 0, kept = 0; axis < window.rank(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) continue;
    const int place = kept < leading ? kept : kept + index_rank;
    const Array steps = steps_along(window.sizes[axis], place, kept_count + index_rank);
    offsets = offsets + steps * window.strides[axis];
    ++kept;
  }
  return offsets;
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

Array IndexedWrite::applied_to(const Array& x) const {
  if (places.axes.empty()) return x;
  if (sizes == x.shape()) return places.write(x, values, mode);
  return reshape(places.write(reshape(x, sizes), values, mode), x.shape());
}

Tensor written(const Tensor& self, const Tensor& source,
               FunctionRef<IndexedWrite(const Array&, const Array&)> describe) {
  // A view of the same buffer would make the engine copy all the rest of it.
  const bool is_aliased = source.body().storage == self.body().storage;
  const auto write_of = [&](const Array& x, const Array& values) {
    return describe(x, is_aliased ? full(values.shape(), values) : values);
  };
  Tensor result = compute({self, source}, [&](const Array& x, const Array& values) {
    return write_of(x, values).applied_to(x);
  });
  result.storage().is_certain = true;  // The positions have been checked.

  // The result itself can take over the storage, unless it is part of it or has been traced.
  constexpr Index fewest_patched = 4096;
  if (self.numel() < fewest_patched) return result;
  const bool is_whole =
      self.geometry().is_contiguous() && self.numel() == self.storage().capacity(self.dtype());
  if (is_whole && !result.requires_grad()) return result;
  const IndexedWrite write = write_of(self.array(), source.array());
  if (OptionalArray memory = patched_storage(self, write, is_whole))
    result.body().patch = Patch{&self.body(), *std::move(memory)};
  return result;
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

IndexedWrite scattering(const Array& x, int axis, const Array& index, const Array& source,
                        Update mode, bool is_number) {
  require_same_dtype(x, source);
  require_int64(index);
  if (index.size() == 0) return {x.shape(), {}, source, mode};
  const Array target = atleast_1d(x);
  const Array listed = atleast_1d(index);
  Places places = places_along(target, axis, listed);
  if (is_number) return {target.shape(), std::move(places), source, mode};
  require_covers(atleast_1d(source), listed, -1);
  const Array values = slice(atleast_1d(source), Shape(listed.ndim(), 0), listed.shape());
  return {target.shape(), std::move(places), values, mode};
}

Array scattered(const Array& x, int axis, const Array& index, const Array& source, Update mode) {
  return scattering(x, axis, index, source, mode).applied_to(x);
}

}  // namespace treadle::torch
