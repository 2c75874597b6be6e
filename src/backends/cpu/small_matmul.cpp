#include "backends/cpu/small_matmul.h"

#include "kernels/small_matmul.h"
#include "kernels/windows.h"
#include "ops/linalg/matmul.h"

namespace treadle::cpu {
namespace {

kernels::MatmulShape shape_of(const Call& call) {
  return {call.inputs[0].shape(-2), call.inputs[1].shape(-1), call.inputs[0].shape(-1)};
}

// Then the result's rows are too short for a register tile, and each is an item of the batch.
bool is_by_rows(const Call& call) {
  const auto [rows, columns, depth] = shape_of(call);
  return call.in(1).size == depth * columns && depth <= 32 && columns < 16 &&
         call.out().size >= 256 * columns;
}

// The matrices of `x` for each of those of `out`, in row-major order.
Reader matrices_of(const Node& x, const Node& out, bool is_transposed) {
  Shape shape = join(part(out.shape, 0, -2), part(x.shape, x.shape.size() - 2));
  Strides strides = broadcast_strides(x.shape, x.strides, shape);
  if (is_transposed) {
    std::swap(shape[shape.size() - 2], shape.back());
    std::swap(strides[strides.size() - 2], strides.back());
  }
  return {x.data, x.dtype, shape, strides};
}

// `sums = alpha * sums + beta * addend`. A `beta` of zero cancels even NaN.
template <class T>
void scale_and_add(T* sums, const T* addend, const Matmul& op, Index count) {
  const auto alpha = static_cast<T>(op.alpha);
  const auto beta = static_cast<T>(op.beta);
  for (Index i = 0; i < count; ++i)
    sums[i] = op.beta == 0 ? alpha * sums[i] : alpha * sums[i] + beta * addend[i];
}

template <class T>
void multiply_as(const Matmul& op, const Call& call) {
  constexpr Index run_elements = 4096;  // Of all three operands, which stay in L1.
  const bool by_rows = is_by_rows(call);
  kernels::MatmulShape shape = shape_of(call);
  if (by_rows) shape.rows = 1;
  const Index a_size = shape.rows * shape.depth;
  const Index b_size = shape.depth * shape.columns;
  const Index size = shape.rows * shape.columns;
  const Index run = ceil_div(run_elements, a_size + (by_rows ? 0 : b_size) + size);
  // A single row meets each element of `b` once, which does not repay putting those in order.
  const bool by_dots = !by_rows && (shape.rows == 1 || (shape.columns <= 2 && shape.depth > 8));
  const auto& loops = kernels::small_matmul_kernels().of<T>();
  const auto multiply = by_dots ? loops.multiply_transposed : loops.multiply;

  const Writer out = writer(call.out());
  const Reader a = matrices_of(call.in(0), call.out(), false);
  const Reader b = matrices_of(call.in(1), call.out(), by_dots);
  std::optional<Reader> addend;
  if (op.has_addend) addend = reader(call.in(2), call.out().shape);
  const Index cost = a_size + b_size + size + size * shape.depth / 4 + 16;
  parallel_ranges(call.out().size / size, cost, [&](Index begin, Index end) {
    Scratch scratch;
    T* a_buffer = scratch.take<T>(run * a_size);
    T* b_buffer = scratch.take<T>((by_rows ? 1 : run) * b_size);
    T* addend_buffer = scratch.take<T>(run * size);
    T* buffer = scratch.take<T>(run * size + kernels::widest_vector);
    for (Index first = begin; first < end; first += run) {
      const Index count = std::min(run, end - first);
      // What the kernel spills must not reach the matrices of another thread.
      const bool has_room = (end - first - count) * size >= kernels::widest_vector;
      T* sums = has_room ? out.target(first * size, buffer) : buffer;
      const T* left = a.lanes(first * a_size, count * a_size, a_buffer);
      if (by_rows) {
        multiply(sums, left, b.lanes(0, b_size, b_buffer), {count, shape.columns, shape.depth}, 1);
      } else {
        multiply(sums, left, b.lanes(first * b_size, count * b_size, b_buffer), shape, count);
      }
      if (addend)
        scale_and_add(sums, addend->lanes(first * size, count * size, addend_buffer), op,
                      count * size);
      out.write(first * size, count * size, sums);
    }
  });
}

}  // namespace

bool is_small_batch(const Call& call) {
  constexpr Index fewest_matrices = 16;
  constexpr Index largest_operand = 1024;
  constexpr Index most_terms = 8192;
  if (typeid(call.primitive) != typeid(Matmul) || !is_floating(call.out().dtype)) return false;
  const auto [rows, columns, depth] = shape_of(call);
  if (depth == 0) return false;
  if (is_by_rows(call)) return true;
  return depth * columns <= largest_operand && rows * depth <= largest_operand &&
         rows * columns * depth <= most_terms &&
         call.in(1).size >= fewest_matrices * depth * columns;
}

void multiply_small_batch(const Call& call) {
  visit_precision(call.out().dtype, [&]<class T>(T) {
    multiply_as<T>(static_cast<const Matmul&>(call.primitive), call);
  });
}

}  // namespace treadle::cpu
