#include "treadle/ops/sparse.h"

#include <algorithm>
#include <cmath>

#include "ops/shape/indexing.h"
#include "ops/sparse/bags.h"
#include "treadle/extension/bags.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/reduce.h"
#include "treadle/ops/sort.h"

namespace treadle {
namespace {

// One number for each entry of `data`, to broadcast against it.
Array along_first(const Array& numbers, const Array& data) {
  return reshape(numbers, join({data.shape(0)}, Shape(data.ndim() - 1, 1)));
}

class Segments {
 public:
  Segments(const char* op, const Array& data, const Array& ids, Index count) : op_(op), ids_(ids) {
    require(data.ndim() > 0 && ids.shape() == Shape{data.shape(0)}, op,
            "each entry of the first axis must have one id, got shapes {} and {}", data.shape(),
            ids.shape());
    shape_ = join({count}, part(data.shape(), 1));
    checked_count(op, shape_);
  }

  Array reduce(const Array& data, std::string_view mode) const {
    if (mode == "sum") return combined(data, Array(0, data.dtype()), Update::add);
    if (mode == "max") {
      const Array blank = zeros(join({1}, part(shape_, 1)), data.dtype());
      return take_along_axis(concatenate({data, blank}), argmax(data), 0);
    }
    require(mode == "mean", op_, "the mode must be 'sum', 'mean' or 'max', got '{}'", mode);
    const Dtype dtype = to_inexact(data.dtype());
    const Array totals = reduce(astype(data, lane_dtype(dtype)), "sum");
    const Array sizes = maximum(statistics::bincount(ids_, shape_[0]), 1);
    return astype(totals / along_first(astype(sizes, totals.dtype()), totals), dtype);
  }

  Array argmax(const Array& data) const {
    const Dtype dtype = data.dtype();
    require(is_floating(dtype) || is_integer(dtype), op_, "a maximum needs real numbers, got {}",
            dtype);
    const Array x = stop_gradient(data);
    const Array lowest(is_floating(dtype) ? Scalar(-HUGE_VAL) : Scalar(iinfo(dtype).min), dtype);
    const Array largest = take(combined(x, lowest, Update::maximum), ids_, 0);
    const Array past(x.shape(0), Dtype::int64);
    const Array places = positions(x.shape(0), 0, x.ndim());
    return combined(where((x == largest) | isnan(x), places, past), past, Update::minimum);
  }

 private:
  Array combined(const Array& data, const Array& initial, Update mode) const {
    return scatter({op_, {0}}, broadcast_to(initial, shape_), {ids_}, data, mode);
  }

  const char* op_;
  Array ids_;
  Shape shape_;
};

std::vector<Index> listed_offsets(const char* op, const Array& offsets) {
  require(offsets.ndim() == 1 && is_integer(offsets.dtype()), op,
          "the offsets must be a vector of integers, got {} of shape {}", offsets.dtype(),
          offsets.shape());
  return offsets.to_vector<Index>();
}

void require_bounds(const char* op, const std::vector<Index>& bounds, Index length) {
  require(!bounds.empty() && bounds.front() == 0 && bounds.back() == length &&
              std::ranges::is_sorted(bounds),
          op, "the offsets must ascend from 0 to the number of entries, which is {}", length);
}

Array ids_between(const std::vector<Index>& bounds) {
  Array ids = make_uninitialized({bounds.back()}, Dtype::int64);
  auto* values = reinterpret_cast<Index*>(node(ids).data);
  for (std::size_t i = 0; i + 1 < bounds.size(); ++i)
    std::fill(values + bounds[i], values + bounds[i + 1], i);
  return ids;
}

std::vector<Index> bag_bounds(const char* op, const Array& indices, const OptionalArray& offsets) {
  require(indices.ndim() == (offsets ? 1 : 2), op,
          "the indices must be a matrix, or a vector with offsets, got shape {}", indices.shape());
  std::vector<Index> bounds;
  if (offsets) bounds = listed_offsets(op, *offsets);
  for (Index i = 0; !offsets && i < indices.shape(0); ++i) bounds.push_back(i * indices.shape(1));
  bounds.push_back(indices.size());
  require_bounds(op, bounds, indices.size());
  return bounds;
}

Array bag_sizes(const Array& bounds, const Array& like) {
  const Array sizes =
      subscript(bounds, {Range{.start = 1}}) - subscript(bounds, {Range{.stop = -1}});
  return along_first(sizes, like);
}

// The entries of `table` at the vector `indices`, each times its weight if there are any.
Array weighted_rows(const char* op, const Array& table, const Array& indices,
                    const OptionalArray& weights) {
  require(table.ndim() > 0, op, "the dense array must have at least one axis");
  Array rows = gather({op, {0}}, table, {indices});
  if (!weights) return rows;
  return rows * along_first(*weights, rows);
}

}  // namespace

Array segment_reduce(const Array& data, const Array& ids, Index count, std::string_view mode,
                     Stream s) {
  const StreamScope scope(s);
  return Segments("segment_reduce", data, ids, count).reduce(data, mode);
}

Array segment_argmax(const Array& data, const Array& ids, Index count, Stream s) {
  const StreamScope scope(s);
  return Segments("segment_argmax", data, ids, count).argmax(data);
}

Array segment_ids(const Array& bounds, Index length, Stream s) {
  const StreamScope scope(s);
  const std::vector<Index> listed = listed_offsets("segment_ids", bounds);
  require_bounds("segment_ids", listed, length);
  return ids_between(listed);
}

BagMaxima bag_maxima(const Array& indices, const Array& weight, const Array& bounds) {
  const char* op = "embedding_bag";
  const Index entries = indices.size();
  const Array winners = can_read_bags(weight)
                            ? bag_argmax(op, stop_gradient(weight), {indices, bounds})
                            : segment_argmax(weighted_rows(op, weight, indices, {}),
                                             segment_ids(bounds, entries), bounds.size() - 1);
  const Array rows = take(concatenate({indices, zeros({1}, indices.dtype())}), winners, 0);
  if (entries == 0) return {zeros(winners.shape(), weight.dtype()), rows};
  return {where(bag_sizes(bounds, winners) > 0, take_along_axis(weight, rows, 0), 0), rows};
}

Array embedding_bag(const Array& indices, const Array& weight, const OptionalArray& offsets,
                    std::string_view mode, const OptionalArray& sample_weights, Stream s) {
  const char* op = "embedding_bag";
  require(!sample_weights || sample_weights->shape() == indices.shape(), op,
          "the sample weights must have the shape {} of the indices", indices.shape());
  const StreamScope scope(s);
  const std::vector<Index> listed = bag_bounds(op, indices, offsets);
  const Bags bags{flatten(indices), Array::from(listed),
                  sample_weights ? OptionalArray(flatten(*sample_weights)) : std::nullopt};
  const Dtype dtype =
      sample_weights ? promote_types(weight.dtype(), sample_weights->dtype()) : weight.dtype();
  if (can_read_bags(weight) && is_floating(dtype) &&
      lane_dtype(dtype) == lane_dtype(weight.dtype())) {
    if (mode == "sum") return astype(bag_sums(op, weight, 0, bags), dtype);
    if (mode == "max" && !sample_weights) return bag_maxima(bags.rows, weight, bags.bounds).values;
    if (mode == "mean") {
      const Array sums = bag_sums(op, weight, 0, bags);
      return astype(sums / astype(maximum(bag_sizes(bags.bounds, sums), 1), sums.dtype()), dtype);
    }
  }
  const Array rows = weighted_rows(op, weight, bags.rows, bags.weights);
  return Segments(op, rows, ids_between(listed), std::ssize(listed) - 1).reduce(rows, mode);
}

Array sparse_matmul(const Array& values, const Array& rows, const Array& columns, Index height,
                    const Array& dense, Stream s) {
  const char* op = "sparse_matmul";
  require(values.ndim() == 1 && rows.shape() == values.shape() && columns.shape() == values.shape(),
          op, "the values, rows and columns must be equally long vectors, got shapes {}, {} and {}",
          values.shape(), rows.shape(), columns.shape());
  const StreamScope scope(s);
  const Array terms = weighted_rows(op, dense, columns, values);
  return Segments(op, terms, rows, height).reduce(terms, "sum");
}

}  // namespace treadle
