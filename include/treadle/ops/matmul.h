#pragma once

#include <string>
#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// NumPy's `matmul` for inexact dtypes: leading axes broadcast, and a vector gains an axis.
Array matmul(const Array& a, const Array& b, Stream s = {});
/// `alpha * matmul(a, b) + beta * c`, rounded once.
Array addmm(const Array& c, const Array& a, const Array& b, double alpha = 1, double beta = 1,
            Stream s = {});
/// Multiplies the matrices of `a` and `b` that the indices pick, counting over all leading axes.
/// The indices broadcast against each other, and default to every matrix in order.
Array gather_mm(const Array& a, const Array& b, const OptionalArray& lhs_indices = {},
                const OptionalArray& rhs_indices = {}, Stream s = {});
/// Every product of an element of `a` and one of `b`, as a matrix.
Array outer(const Array& a, const Array& b, Stream s = {});
/// Sums products over the last axes of `a` and `b`.
Array inner(const Array& a, const Array& b, Stream s = {});

/// Multiplies each row along the last axis by `scale` times a Hadamard matrix. The length must be a
/// power of two times 1, 12, 20 or 28. The default scale keeps each row's norm.
Array hadamard_transform(const Array& a, std::optional<double> scale = {}, Stream s = {});

// Matmuls of real floating matrices that skip the terms which they leave out.

/// `matmul`, with the square blocks of the result, of `a` and of `b` each scaled by an entry of its
/// mask. A block whose entry is false or zero counts as zeros, whatever it holds. `block_size` is
/// 32 or 64, and the masks broadcast.
Array block_masked_mm(const Array& a, const Array& b, Index block_size = 64,
                      const OptionalArray& mask_out = {}, const OptionalArray& mask_lhs = {},
                      const OptionalArray& mask_rhs = {}, Stream s = {});

/// `matmul(a[:, start:stop], b[start:stop])` for each (start, stop) along the last axis of
/// `segments`. A bound outside the shared axis throws std::out_of_range when evaluated.
Array segmented_mm(const Array& a, const Array& b, const Array& segments, Stream s = {});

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
