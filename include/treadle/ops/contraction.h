#pragma once

#include <string>
#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

// Sums of products. Half precision is rounded once, at the end. Integers are summed as `sum` does.

/// NumPy's `einsum`, for up to 1024 operands, contracted in the order of `einsum_path`. Axes under
/// an ellipsis that the output leaves out are summed.
Array einsum(std::string_view subscripts, const Arrays& operands, Stream s = {});

struct EinsumPath {
  /// Each step takes the operands at these positions out of the list, and appends their product.
  std::vector<std::vector<int>> steps;
  /// The cost with and without the plan, for people to read.
  std::string summary;
};
/// Plans greedily: each step contracts the pair that frees the most memory.
EinsumPath einsum_path(std::string_view subscripts, const Arrays& operands);

/// Sums products over the last `axes` axes of `a` and the first of `b`.
Array tensordot(const Array& a, const Array& b, int axes = 2, Stream s = {});
/// Sums products over each of `a_axes`, paired with the same entry of `b_axes`.
Array tensordot(const Array& a, const Array& b, const Axes& a_axes, const Axes& b_axes,
                Stream s = {});
/// Sums `conjugate(a) * b` along `axis` of each. The other axes broadcast.
Array vecdot(const Array& a, const Array& b, int axis = -1, Stream s = {});
/// The Kronecker product: a copy of `b` for each element of `a`, times that element.
Array kron(const Array& a, const Array& b, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
