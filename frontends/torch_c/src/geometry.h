#pragma once

// Sizes, strides and dimension numbers.

#include <optional>

#include "check.h"
#include "treadle/extension/strides.h"

namespace treadle::torch {

/// The number of elements. Throws for a negative size, too many dimensions or an overflow.
Index count_of(const Shape& sizes);
/// `sizes` with its -1, if any, chosen to make `count` elements.
Shape inferred(Shape sizes, Index count);

/// `dim` as a number below `rank`. A 0-d tensor has the dimensions 0 and -1, as in PyTorch.
int wrap_dim(Index dim, int rank);
/// The same for several, which must differ.
Axes wrap_dims(const Shape& dims, int rank);

/// Where the elements of a tensor lie in its storage. No stride is negative.
struct Geometry {
  Shape sizes;
  Strides strides;
  Index offset = 0;

  static Geometry contiguous(const Shape& sizes, Index offset = 0);
  /// With no gaps, and with the dimensions in `order` from the outermost.
  static Geometry dense(const Shape& sizes, const Axes& order);
  /// Throws unless these describe a tensor.
  static Geometry checked(const Shape& sizes, const Strides& strides, Index offset);

  int rank() const { return static_cast<int>(sizes.size()); }
  Index count() const { return element_count(sizes); }
  /// One past the last element that it reaches, or zero if it has none.
  Index end() const;
  bool is_contiguous() const { return is_row_major(sizes, strides); }
  /// Whether some order of the dimensions is contiguous.
  bool is_dense() const;
  /// Whether a dimension of several elements has stride zero.
  bool is_expanded() const;
  /// The dimensions by falling stride. Those of size one keep their places.
  Axes order() const;

  Geometry permute(const Axes& order) const;
  /// The same elements in row-major order with other sizes, if strides can express that.
  std::optional<Geometry> reshape(const Shape& new_sizes) const;
  /// Of complex numbers: where their real and imaginary parts lie, along a new last dimension.
  Geometry of_parts() const;
  void insert(int dim, Index size, Index stride);
  void erase(int dim);
};

}  // namespace treadle::torch
