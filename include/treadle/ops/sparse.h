#pragma once

// Ops on entries that are listed with the segment, bag or row that each belongs to. As with any
// index, a negative one counts from the end, and one out of bounds throws std::out_of_range.

#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// For each of `count` segments, the "sum", "mean" or "max" of the entries of `data`, along its
/// first axis, that `ids` give to it. One with no entry gives zeros.
Array segment_reduce(const Array& data, const Array& ids, Index count,
                     std::string_view mode = "sum", Stream s = {});
/// The int64 position of each segment's first maximum or NaN, or with no entry, one past all.
Array segment_argmax(const Array& data, const Array& ids, Index count, Stream s = {});
/// The int64 segment of each of `length` entries, where segment `i` goes from `bounds[i]` up to
/// `bounds[i + 1]`, as the rows of a CSR matrix do. It evaluates `bounds`.
Array segment_ids(const Array& bounds, Index length, Stream s = {});

/// `segment_reduce` of the rows of `weight` that `indices` name, each times its sample weight. A
/// bag is a row of a matrix of indices, or begins at one of `offsets`, which are evaluated, in a
/// vector of them.
Array embedding_bag(const Array& indices, const Array& weight, const OptionalArray& offsets = {},
                    std::string_view mode = "mean", const OptionalArray& sample_weights = {},
                    Stream s = {});

/// The product with `dense` of the matrix of `height` rows that has `values` at `rows` and
/// `columns`. Values at one place add up.
Array sparse_matmul(const Array& values, const Array& rows, const Array& columns, Index height,
                    const Array& dense, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
