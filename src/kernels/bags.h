#pragma once

#include "kernels/kernels.h"

namespace treadle::kernels {

/// Groups of rows of a table. Bag `i` has the entries from `bounds[i]` up to `bounds[i + 1]`.
template <class T>
struct Bags {
  const void* table;
  Dtype dtype;           ///< Of the table. It is computed in `T`.
  Index width;           ///< Of a row, whose elements are adjacent.
  const Index* offsets;  ///< For each entry, where its row starts in the table.
  Index entries;         ///< Of all bags, with those that follow these.
  const T* weights;      ///< For each entry. Null if all are one.
  const Index* bounds;
  Index count;
};

/// Each writes a row for each bag, `stride` apart.
template <class T>
struct BagKernels {
  /// The weighted sums, in the order of the entries. Long ones are kept in twice the precision.
  void (*sum)(T* out, Index stride, const Bags<T>& bags);
  /// The first entry with the largest value, or with NaN. An empty bag gives `none`.
  void (*argmax)(Index* out, Index stride, const Bags<T>& bags, Index none);
};

/// Those of the instruction set chosen for this process.
const Precisions<BagKernels>& bag_kernels();

}  // namespace treadle::kernels
