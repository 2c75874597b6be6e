#include "matmul_reference.h"

namespace treadle::test {
namespace {

Shape batch_of(const Dense& a) { return {a.shape.begin(), a.shape.end() - 2}; }
Index rows_of(const Dense& a) { return a.shape[a.shape.size() - 2]; }

Shape with_matrix(Shape batch, Index rows, Index columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

}  // namespace

Dense matmul_f64(const Dense& a, const Dense& b) {
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  const Index rows = rows_of(a);
  const Index depth = rows_of(b);
  const Index columns = b.shape.back();
  const Dense left = broadcast(a, with_matrix(batch, rows, depth));
  const Dense right = broadcast(b, with_matrix(batch, depth, columns));
  Dense result(with_matrix(batch, rows, columns));
  for (Index row = 0; row < size_of(batch) * rows; ++row) {
    double* sums = result.values.data() + row * columns;
    for (Index k = 0; k < depth; ++k) {
      const double factor = left[row * depth + k];
      const double* terms = right.values.data() + (row / rows * depth + k) * columns;
      for (Index j = 0; j < columns; ++j) sums[j] += factor * terms[j];
    }
  }
  return result;
}

Dense magnitudes(const Dense& a) {
  Dense result = a;
  for (double& value : result.values) value = std::abs(value);
  return result;
}

Dense transposed(const Dense& a) {
  Strides strides = row_major_strides(a.shape);
  std::swap(strides[strides.size() - 2], strides.back());
  return strided(a, with_matrix(batch_of(a), a.shape.back(), rows_of(a)), strides);
}

Dense picked(const Dense& a, const Dense& indices) {
  const Index area = rows_of(a) * a.shape.back();
  Dense result(with_matrix(indices.shape, rows_of(a), a.shape.back()));
  for (Index i = 0; i < result.size(); ++i) {
    result[i] = a[static_cast<Index>(indices[i / area]) * area + i % area];
  }
  return result;
}

}  // namespace treadle::test
