#include "backends/cpu/product.h"

#include <bit>

#include "base/summation.h"
#include "base/system.h"
#include "ops/quantized.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

using kernels::Block;
using kernels::Lines;

// Up to this many rows, it is faster to stream `b` than to pack it.
constexpr Index streamed_rows = 8;
constexpr Index streamed_integer_rows = 5;

// Rows of the result that are one product: one matrix of `a`, or several that follow each other in
// memory and meet the same `b`.
struct Job {
  Lines a;
  Lines b;
  Index first_row;
  Index rows;
  // For the integer kernels, which first round `a` into tiles.
  const kernels::IntegerProduct* integer = nullptr;
  char* tiles = nullptr;
  unsigned* declined = nullptr;  // For each tile, a bit for each row that must stay in float.
};

struct Task {
  const Job* job;
  Block block;
};

// For each matrix of the result, the number of the factor's matrix.
const Index* matrix_numbers(const char* op, const Factor& factor, const Node* indices,
                            const Shape& batch, Scratch& scratch) {
  const Index count = element_count(batch);
  auto* numbers = scratch.take<Index>(count);
  std::fill_n(numbers, count, 0);
  if (indices != nullptr) {
    add_offsets(numbers, op, reader(*indices, batch), 0, count, 0, element_count(factor.batch()),
                1);
  } else if (count > 1) {
    const Layout layout(
        batch, broadcast_strides(factor.batch(), row_major_strides(factor.batch()), batch));
    for (Index i = 0; i < count; ++i) numbers[i] = layout.offset(i);
  }
  return numbers;
}

SmallVector<Job, 1> jobs_of(const Product& product, const Node& out) {
  const Shape batch = part(out.shape, 0, -2);
  const Index rows = out.shape[batch.size()];
  Scratch scratch;
  const Index* left = matrix_numbers(product.op, product.a, product.a_indices, batch, scratch);
  const Index* right = matrix_numbers(product.op, product.b, product.b_indices, batch, scratch);
  SmallVector<Job, 1> jobs;
  for (Index i = 0, count = element_count(batch); i < count; ++i) {
    const Lines a = product.a.matrix(left[i]);
    if (i > 0 && right[i] == right[i - 1] && a.along_depth) {
      Job& last = jobs.back();
      const Index gap = (static_cast<const char*>(a.data) - static_cast<const char*>(last.a.data)) /
                        item_size(out);
      if (last.rows == 1) last.a.stride = gap;
      if (gap == last.rows * last.a.stride) {
        last.rows += rows;
        continue;
      }
    }
    jobs.push_back({a, product.b.matrix(right[i]), i * rows, rows});
  }
  return jobs;
}

bool uses_integers(const Job& job) {
  static const bool exact = environment_flag("TREADLE_EXACT");
  const bool is_mxfp4 = job.b.coding == Coding::microscaled && job.b.bits == 4;
  return !exact && is_half(job.a.dtype) && job.a.along_depth && job.b.along_depth &&
         job.b.bits != 0 && (is_half(job.b.dtype) || is_mxfp4);
}

void round_activations(std::span<Job> jobs, Index depth, Scratch& scratch) {
  const kernels::IntegerMatmulKernels& kernels = *kernels::active().integer_matmul;
  struct Tile {
    Job* job;
    Index row;
    Index offset;
  };
  SmallVector<Tile, 8> tiles;
  Index bytes = 0;
  for (Job& job : jobs) {
    job.integer = job.rows <= streamed_integer_rows ? &kernels.streamed : &kernels.packed;
    for (Index row = 0; row < job.rows; row += job.integer->tile_rows) {
      tiles.push_back({&job, row, bytes});
      bytes += job.integer->tile_bytes(depth, job.b.group_size);
    }
  }
  auto* declined = scratch.take<unsigned>(std::ssize(tiles));
  char* memory = scratch.take(bytes);
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    if (tiles[i].row > 0) continue;
    tiles[i].job->tiles = memory + tiles[i].offset;
    tiles[i].job->declined = declined + i;
  }
  parallel_ranges(std::ssize(tiles), 3 * bytes / std::ssize(tiles), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const auto& [job, row, offset] = tiles[i];
      const Index rows = std::min(job->integer->tile_rows, job->rows - row);
      declined[i] = job->integer->pack(memory + offset, job->a, row, rows, depth, job->b);
    }
  });
}

// The rows that were declined are computed in float, always by the same kernel, so that no row's
// result depends on its neighbours.
void compute_rounded_block(float* out, Index stride, const Job& job, const Block& block,
                           float* space) {
  const kernels::IntegerProduct& integer = *job.integer;
  SmallVector<Index, streamed_rows> declined;
  for (Index first = 0, tile = block.row / integer.tile_rows; first < block.rows;
       first += integer.tile_rows) {
    for (unsigned bits = job.declined[tile++]; bits != 0; bits &= bits - 1)
      declined.push_back(first + std::countr_zero(bits));
  }
  if (std::ssize(declined) < block.rows) {
    const Index skipped =
        block.row / integer.tile_rows * integer.tile_bytes(block.depth, job.b.group_size);
    integer.multiply(out, stride, job.tiles + skipped, job.b, block, space);
  }
  const kernels::MatmulKernels<float>& kernels = kernels::active().matmul->single;
  for (Index first = 0; first < std::ssize(declined); first += streamed_rows) {
    const Index rows = std::min(streamed_rows, std::ssize(declined) - first);
    Scratch scratch;
    auto* a = scratch.take<float>(rows * block.depth);
    auto* sums = scratch.take<float>(rows * block.columns);
    for (Index i = 0; i < rows; ++i)
      kernels.read(a + i * block.depth, job.a, block.row + declined[first + i], 0, block.depth);
    kernels.streamed(sums, block.columns, a, job.b,
                     {0, rows, block.column, block.columns, block.depth}, space);
    for (Index i = 0; i < rows; ++i)
      std::copy_n(sums + i * block.columns, block.columns, out + declined[first + i] * stride);
  }
}

bool is_streamed(const Job& job) {
  return job.integer != nullptr ? job.integer->tile_rows == 1
                                : job.rows <= streamed_rows && job.a.along_depth;
}

// Blocks as large as the kernel likes them, but at least `wanted` of them if the shape allows.
void cut(SmallVector<Task, 32>& tasks, const Job& job, Index columns, Index depth, Index wanted) {
  constexpr Index row_step = 12;         // A multiple of every kernel's tile.
  constexpr Index integer_sums = 16384;  // They stay in cache until they are rounded.
  const Index widest = is_streamed(job) ? 8192
                       : job.integer != nullptr
                           ? round_up(ceil_div(integer_sums, job.rows), kernels::column_step)
                           : kernels::packed_columns;
  Index across = ceil_div(columns, widest);
  Index down = ceil_div(job.rows, 44 * row_step);
  while (across * down < wanted) {
    const bool can_narrow = across < ceil_div(columns, kernels::column_step);
    const Index height = job.rows / down;
    if (height < 2 * row_step && !can_narrow) break;
    (height >= 32 * row_step || !can_narrow ? down : across) *= 2;
  }
  const Index width = round_up(ceil_div(columns, across), kernels::column_step);
  const Index height = round_up(ceil_div(job.rows, down), row_step);
  for (Index row = 0; row < job.rows; row += height) {
    for (Index column = 0; column < columns; column += width) {
      tasks.push_back({&job,
                       {row, std::min(height, job.rows - row), column,
                        std::min(width, columns - column), depth}});
    }
  }
}

template <class T>
void compute_block(T* out, Index stride, const Job& job, const Block& block) {
  Scratch scratch;
  T* space = scratch.take<T>(kernels::product_scratch);
  const kernels::MatmulKernels<T>& kernels = kernels::active().matmul->of<T>();
  if constexpr (std::is_same_v<T, float>) {
    if (job.integer != nullptr) return compute_rounded_block(out, stride, job, block, space);
    const kernels::PackedBFloat16 native = kernels::active().packed_bfloat16;
    if (native != nullptr && job.a.dtype == Dtype::bfloat16 && job.b.bits == 0 && block.depth > 0 &&
        !is_streamed(job)) {
      return native(out, stride, job.a, job.b, block, space);
    }
  }
  if (block.depth == 0) {
    for (Index row = 0; row < block.rows; ++row) std::fill_n(out + row * stride, block.columns, 0);
  } else if (is_streamed(job)) {
    T* a = scratch.take<T>(job.rows * block.depth);
    for (Index row = 0; row < job.rows; ++row)
      kernels.read(a + row * block.depth, job.a, row, 0, block.depth);
    kernels.streamed(out, stride, a, job.b, block, space);
  } else {
    kernels.packed(out, stride, job.a, job.b, block, space);
  }
}

// The kernels add their runs of the depth one after the other, which over millions of terms drifts.
template <class T>
void compute_deep_block(T* out, Index stride, const Job& job, const Block& block) {
  constexpr Index stretch = 16384;
  if (block.depth <= stretch || job.b.bits != 0) return compute_block(out, stride, job, block);
  Scratch scratch;
  auto* totals = scratch.take<WideSum<T>>(block.rows * block.columns);
  for (Index k = 0; k < block.depth; k += stretch) {
    Job rest = job;
    for (Lines* lines : {&rest.a, &rest.b}) {
      const Index skipped = lines->along_depth ? k : k * lines->stride;
      lines->data = static_cast<const char*>(lines->data) +
                    skipped * static_cast<Index>(size_of(lines->dtype));
    }
    Block part = block;
    part.depth = std::min(stretch, block.depth - k);
    compute_block(out, stride, rest, part);
    for (Index row = 0; row < block.rows; ++row) {
      for (Index column = 0; column < block.columns; ++column) {
        WideSum<T>& total = totals[row * block.columns + column];
        T& value = out[row * stride + column];
        k == 0 ? total.start(value) : total.add(value);
        value = total.value();
      }
    }
  }
}

// Computes blocks, and takes each through the gains, the addend and the rounding while it is in
// cache.
template <class T>
class BlockRunner {
 public:
  BlockRunner(Node& out, const Product& product)
      : product_(product), columns_(out.shape.back()), out_(writer(out)) {
    const kernels::ElementwiseKernels& loops = *kernels::active().elementwise;
    if (product.addend == nullptr) return;
    addend_ = reader(*product.addend, out.shape);
    add_ = loops.function(Fn::add, out.dtype);
    multiply_ = loops.function(Fn::multiply, out.dtype);
  }

  void run(const Job& job, const Block& block) const {
    Scratch scratch;
    const Index start = (job.first_row + block.row) * columns_ + block.column;
    T* sums = out_.target<T>(start, nullptr);
    Index stride = columns_;
    if (sums == nullptr) {
      stride = round_up(block.columns, kernels::column_step);
      sums = scratch.take<T>(block.rows * stride);
    }
    compute_deep_block(sums, stride, job, block);

    const auto constant_row = [&](double gain) -> const T* {
      if (!addend_ || gain == 1) return nullptr;
      T* row = scratch.take<T>(block.columns);
      std::fill_n(row, block.columns, static_cast<T>(gain));
      return row;
    };
    const T* alpha = constant_row(product_.alpha);
    const T* beta = constant_row(product_.beta);
    T* buffer = scratch.take<T>(block.columns);
    for (Index row = 0; row < block.rows; ++row, sums += stride) {
      if (alpha != nullptr) multiply_(sums, sums, alpha, nullptr, block.columns);
      if (addend_ && product_.beta != 0) {
        const T* extra = addend_->lanes(start + row * columns_, block.columns, buffer);
        if (beta != nullptr) multiply_(buffer, extra, beta, nullptr, block.columns);
        add_(sums, sums, beta != nullptr ? buffer : extra, nullptr, block.columns);
      }
      out_.write(start + row * columns_, block.columns, sums);
    }
  }

 private:
  const Product& product_;
  Index columns_;
  Writer out_;
  std::optional<Reader> addend_;
  kernels::Loop add_ = nullptr;
  kernels::Loop multiply_ = nullptr;
};

}  // namespace

Factor::Factor(const Array& array, bool is_right) : batch_(part(array.shape(), 0, -2)) {
  const std::size_t depth_axis = batch_.size() + (is_right ? 0 : 1);
  const std::size_t free_axis = batch_.size() + (is_right ? 1 : 0);
  const auto is_adjacent = [&](const Array& x, std::size_t axis) {
    return x.shape()[axis] <= 1 || node(x).strides[axis] == 1;
  };
  // Few rows are streamed, which needs them along the depth.
  const bool may_lie_across = is_right || array.shape()[free_axis] > streamed_rows;
  const bool usable =
      is_adjacent(array, depth_axis) || (may_lie_across && is_adjacent(array, free_axis));
  hold(usable ? array : dense_copy(node(array), array.shape()));
  lines_.dtype = array.dtype();
  lines_.along_depth = is_adjacent(arrays_[0], depth_axis);
  lines_.stride = node(arrays_[0]).strides[lines_.along_depth ? free_axis : depth_axis];
}

Factor::Factor(std::span<const Array> parts, const Packing& packing, bool along_depth)
    : batch_(part(parts[0].shape(), 0, -2)) {
  const auto line_stride = [&](const Array& x) { return node(x).strides[batch_.size()]; };
  // Scales and biases must share their stride.
  const bool agree = node(parts[1]).strides == node(parts.back()).strides;
  hold(with_adjacent_rows(parts[0]));
  for (const Array& x : parts.subspan(1))
    hold(agree ? with_adjacent_rows(x) : dense_copy(node(x), x.shape()));
  lines_ = {.dtype = parts[1].dtype(),
            .stride = line_stride(arrays_[0]),
            .along_depth = along_depth,
            .bits = packing.bits,
            .group_size = packing.group_size,
            .scale_stride = line_stride(arrays_[1]),
            .coding = packing.coding};
}

void Factor::hold(Array array) {
  batch_layouts_.push_back({batch_, part(node(array).strides, 0, -2)});
  arrays_.push_back(std::move(array));
}

Lines Factor::matrix(Index number) const {
  const auto start = [&](std::size_t i) {
    return node(arrays_[i]).data + batch_layouts_[i].offset(number) * item_size(node(arrays_[i]));
  };
  Lines lines = lines_;
  lines.data = start(0);
  if (lines.bits == 0) return lines;
  lines.scales = start(1);
  lines.biases = arrays_.size() > 2 ? start(2) : nullptr;
  return lines;
}

void multiply(Node& out, const Product& product) {
  SmallVector<Job, 1> jobs = jobs_of(product, out);
  Scratch scratch;
  if (product.depth > 0 && uses_integers(jobs[0])) round_activations(jobs, product.depth, scratch);

  // An element of `b` costs about a unit to bring in, and a unit for each few rows that use it.
  const Index columns = out.shape.back();
  const Index job_count = std::ssize(jobs);
  const Index column_cost = product.depth * (8 + out.size / columns / job_count) / 8 + 16;
  const Index wanted = std::min<Index>(
      task_count(job_count * columns * jobs[0].rows, ceil_div(column_cost, jobs[0].rows)),
      Index{4} * thread_count());
  SmallVector<Task, 32> tasks;
  for (const Job& job : jobs) cut(tasks, job, columns, product.depth, ceil_div(wanted, job_count));

  visit_precision(out.dtype, [&]<class T>(T) {
    const BlockRunner<T> runner(out, product);
    parallel_each(std::ssize(tasks), job_count * columns * column_cost / std::ssize(tasks) + 1024,
                  [&](Index i) { runner.run(*tasks[i].job, tasks[i].block); });
  });
}

}  // namespace treadle::cpu
