#pragma once

#include "graph/node.h"
#include "kernels/reader.h"

namespace treadle {

/// Throws if one of `indices` is outside an axis of `length`, provided that they are computed, or
/// follow cheaply from arrays that are. An error that comes only with the evaluation would come
/// after an optimizer, or an assignment, has replaced good arrays by ones that cannot be computed.
void check_known_indices(const char* op, const Array& indices, int axis, Index length);

/// Whether all of `indices` are sure to be within an axis of `length`, with nothing computed.
bool are_known_within(const Array& indices, Index length);

/// Throws for the first of `count` indices from `start` that is outside an axis of `length`.
void check_indices(const char* op, const kernels::Reader& indices, Index start, Index count,
                   int axis, Index length);

[[noreturn]] void fail_out_of_bounds(const char* op, const Scalar& index, int axis, Index length);

}  // namespace treadle
