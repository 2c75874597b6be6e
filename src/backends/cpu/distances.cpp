#include "kernels/distances.h"

#include "backends/cpu/images.h"
#include "ops/linalg/distance.h"

namespace treadle::cpu {
namespace {

template <class T>
auto kernel_for(double p) {
  const kernels::DistanceKernels<T>& loops = kernels::distance_kernels().of<T>();
  if (p == 1) return loops.manhattan;
  return p == 2 ? loops.euclidean : loops.chebyshev;
}

// Where each matrix of the result finds its own in a row-major copy of `x`.
Layout matrices_of(const Node& x, const Shape& batch) {
  return {batch,
          broadcast_strides(part(x.shape, 0, -2), part(row_major_strides(x.shape), 0, -2), batch)};
}

template <class T>
void distances_as(double p, const Call& call) {
  constexpr Index tile_rows = 32;
  constexpr Index tile_columns = 256;
  const Node& out = call.out();
  const Node& second = call.in(1);
  const Index rows = call.inputs[0].shape(-2);
  const Index columns = out.shape.back();
  const Index depth = second.shape.back();
  Scratch scratch;
  const T* a = row_major<T>(call.in(0), scratch);
  T* b = scratch.take<T>(second.size);
  copy_into(reinterpret_cast<char*>(b),
            join(part(row_major_strides(second.shape), 0, -2), {1, columns}), second.shape, second);

  const Shape batch = part(out.shape, 0, -2);
  const Layout a_matrices = matrices_of(call.in(0), batch);
  const Layout b_matrices = matrices_of(second, batch);
  const Index down = ceil_div(rows, tile_rows);
  const Index across = ceil_div(columns, tile_columns);
  const Index cost =
      std::min(rows, tile_rows) * (std::min(columns, tile_columns) + 8) * (depth / 2 + 4);
  const auto kernel = kernel_for<T>(p);
  parallel_each(element_count(batch) * across * down, cost, [&](Index i) {
    const Index row = i % down * tile_rows;
    const Index column = i / down % across * tile_columns;
    const Index matrix = i / down / across;
    kernel(reinterpret_cast<T*>(out.data) + (matrix * rows + row) * columns + column,
           {a + a_matrices.offset(matrix) + row * depth, b + b_matrices.offset(matrix) + column,
            std::min(tile_rows, rows - row), std::min(tile_columns, columns - column), depth,
            columns});
  });
}

void distances(const linalg::Distances& op, const Call& call) {
  allocate(call.out());
  visit_precision(call.out().dtype, [&]<class T>(T) { distances_as<T>(op.p, call); });
}

}  // namespace

void add_distances(Routines& routines) { routines.add<linalg::Distances, distances>(); }

}  // namespace treadle::cpu
