#include "treadle/ops/sparse.h"

#include <algorithm>
#include <cmath>

#include "ops/shape/indexing.h"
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

Array ids_between(const char* op, const std::vector<Index>& bounds, Index length) {
  require(!bounds.empty() && bounds.front() == 0 && bounds.back() == length &&
              std::ranges::is_sorted(bounds),
          op, "the offsets must ascend from 0 to the number of entries, which is {}", length);
  const Array passed = searchsorted(Array::from(bounds), positions(length, 0, 1), "right");
  return astype(passed, Dtype::int64) - 1;
}

Array bag_ids(const char* op, const Array& indices, const OptionalArray& offsets) {
  require(indices.ndim() == (offsets ? 1 : 2), op,
          "the indices must be a matrix, or a vector with offsets, got shape {}", indices.shape());
  if (!offsets) return repeat(positions(indices.shape(0), 0, 1), indices.shape(1));
  std::vector<Index> bounds = listed_offsets(op, *offsets);
  bounds.push_back(indices.size());
  return ids_between(op, bounds, indices.size());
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
  return ids_between("segment_ids", listed_offsets("segment_ids", bounds), length);
}

Array embedding_bag(const Array& indices, const Array& weight, const OptionalArray& offsets,
                    std::string_view mode, const OptionalArray& sample_weights, Stream s) {
  const char* op = "embedding_bag";
  require(!sample_weights || sample_weights->shape() == indices.shape(), op,
          "the sample weights must have the shape {} of the indices", indices.shape());
  const StreamScope scope(s);
  const Array ids = bag_ids(op, indices, offsets);
  const Index count = offsets ? offsets->size() : indices.shape(0);
  const Array rows = weighted_rows(op, weight, flatten(indices), sample_weights);
  return Segments(op, rows, ids, count).reduce(rows, mode);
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
