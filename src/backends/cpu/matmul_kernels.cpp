#include "backends/cpu/matmul_kernels.h"

#include <bit>
#include <limits>

#include "base/summation.h"
#include "runtime/system.h"
#include "runtime/topology.h"

namespace treadle::cpu {
namespace {

using kernels::Block;
using kernels::Lines;

// The kernels add their runs of the depth one after the other, which over millions of terms drifts.
constexpr Index deepest_plain_sum = 16384;

template <class T>
const kernels::MatmulKernels<T>& float_kernels() {
  return kernels::active().matmul->of<T>();
}

// The rows that were declined are computed in float, always by the same kernel, so that no row's
// result depends on its neighbours.
void multiply_integers(const BlockTask<float>& task) {
  const auto& [out, stride, job, block, next_columns, done] = task;
  const kernels::IntegerKernel& integer = job.kernel->integer_kernel();
  SmallVector<Index, streamed_rows> declined;
  const Index first_tile = block.row / integer.tile_rows;
  for (Index first = 0, tile = first_tile; first < block.rows; first += integer.tile_rows) {
    for (unsigned bits = job.declined[tile++]; bits != 0; bits &= bits - 1)
      declined.push_back(first + std::countr_zero(bits));
  }
  Scratch shared;
  auto* space = shared.take<float>(kernels::product_scratch);
  if (std::ssize(declined) < block.rows) {
    const Index skipped = first_tile > 0 ? first_tile * integer.tile_bytes(block.depth, job.b) : 0;
    integer.multiply(out, stride, job.tiles + skipped, job.b, block, space);
  }
  for (Index first = 0; first < std::ssize(declined); first += streamed_rows) {
    const Index rows = std::min(streamed_rows, std::ssize(declined) - first);
    Scratch scratch;
    auto* a = scratch.take<float>(rows * block.depth);
    auto* sums = scratch.take<float>(rows * block.columns);
    for (Index i = 0; i < rows; ++i) {
      float_kernels<float>().read(a + i * block.depth, job.a, block.row + declined[first + i], 0,
                                  block.depth);
    }
    float_kernels<float>().streamed(sums, block.columns, a, job.b,
                                    {0, rows, block.column, block.columns, block.depth}, space);
    for (Index i = 0; i < rows; ++i)
      std::copy_n(sums + i * block.columns, block.columns, out + declined[first + i] * stride);
  }
  done(0, block.rows);
}

template <class T>
void multiply_streamed(const BlockTask<T>& task) {
  const auto& [out, stride, job, block, next_columns, done] = task;
  Scratch scratch;
  T* space = scratch.take<T>(kernels::product_scratch);
  const T* a = static_cast<const T*>(job.a.data);
  // A copy is aligned, which pays if many columns read it.
  if (job.rows > 1 || block.columns > 4 || is_half(job.a.dtype) || job.b.bits != 0) {
    T* copy = scratch.take<T>(job.rows * block.depth);
    for (Index row = 0; row < job.rows; ++row)
      float_kernels<T>().read(copy + row * block.depth, job.a, row, 0, block.depth);
    a = copy;
  }
  // The kernel asks for the lines that follow. After a lone one, its own rest should come instead.
  constexpr Index lone_stride = 64;
  Lines b = job.b;
  if (b.along_depth && b.bits == 0 && block.column + block.columns == 1) b.stride = lone_stride;
  float_kernels<T>().streamed(out, stride, a, b, block, space);
  done(0, block.rows);
}

template <class T>
void multiply_packed(const BlockTask<T>& task) {
  Scratch scratch;
  float_kernels<T>().packed(task.out, task.stride, task.job.a, task.job.b, task.block,
                            scratch.take<T>(kernels::product_scratch));
  task.done(0, task.block.rows);
}

bool has_bfloat16() { return kernels::active().packed_bfloat16 != nullptr; }

void multiply_bfloat16(const BlockTask<float>& task) {
  Scratch scratch;
  kernels::active().packed_bfloat16(task.out, task.stride, task.job.a, task.job.b, task.block,
                                    scratch.take<float>(kernels::product_scratch));
  task.done(0, task.block.rows);
}

// The same sums as `packed` gives. A few rows at a time are done, while they are in the first
// cache.
template <class T>
void multiply_panels(const BlockTask<T>& task) {
  constexpr Index height = 24;
  const auto& [out, stride, job, block, next_columns, done] = task;
  const PanelColumns<T> panels{
      reinterpret_cast<const T*>(job.panels.data()) + block.column * block.depth, block.columns,
      patch_kernels<T>().panel_columns, block.depth, next_columns};
  const T* a = static_cast<const T*>(job.a.data) + block.row * job.a.stride;
  for (Index k = 0; k < block.depth; k += kernels::depth_block) {
    const Index terms = std::min(kernels::depth_block, block.depth - k);
    for (Index row = 0, count = 0; row < block.rows; row += count) {
      count = next_rows(block.rows - row, height);
      patch_kernels<T>().multiply(panels.product(out + row * stride, stride,
                                                 a + row * job.a.stride + k, job.a.stride, row,
                                                 count, block.rows, k, terms));
      if (k + terms == block.depth) done(row, count);
    }
  }
}

using BlockSize = MatmulKernel::BlockSize;
constexpr Index tallest_block = 44 * row_step;

BlockSize streamed_block(Index /*rows*/) { return {tallest_block, 8192}; }
// Its sums stay in cache until they are rounded.
BlockSize integer_block(Index rows) {
  constexpr Index most_sums = 16384;
  return {tallest_block, round_up(ceil_div(most_sums, rows), kernels::column_step)};
}
BlockSize packed_block(Index /*rows*/) {
  return {tallest_block, std::max<Index>(cached_columns(), 192)};
}
// With its sums, it stays in the second-level cache.
BlockSize panel_block(Index /*rows*/) {
  return {std::clamp<Index>(thread_cache_bytes() / 4096, 96, 264), cached_columns()};
}

using enum MatmulKernel::Format;
using Along = MatmulKernel::Along;
using Packing = MatmulKernel::Packing;
constexpr unsigned any_format = wide | float16 | bfloat16 | quantized | integer;
constexpr Index any_rows = std::numeric_limits<Index>::max();
constexpr Index few_lines = 16;

constexpr MatmulKernel table[] = {
    {.formats = integer,
     .most_rows = 1,
     .along = Along::both,
     .packing = Packing::in_place,
     .integer_kernel = kernels::integer_gemv,
     .column_step = few_lines,
     .largest_block = streamed_block,
     .compute_float = multiply_integers},
    {.formats = integer,
     .most_rows = any_rows,
     .along = Along::both,
     .packing = Packing::each_block,
     .integer_kernel = kernels::integer_gemm,
     .column_step = kernels::column_step,
     .largest_block = integer_block,
     .compute_float = multiply_integers},
    {.formats = any_format,
     .most_rows = streamed_rows,
     .along = Along::both,
     .packing = Packing::in_place,
     .column_step = few_lines,
     .largest_block = streamed_block,
     .compute_float = multiply_streamed<float>,
     .compute_double = multiply_streamed<double>},
    {.formats = any_format,
     .most_rows = streamed_rows,
     .along = Along::a,
     .packing = Packing::in_place,
     .column_step = kernels::column_step,
     .largest_block = streamed_block,
     .compute_float = multiply_streamed<float>,
     .compute_double = multiply_streamed<double>},
    // Half precision is left out, since its panels would be twice its size.
    {.formats = wide,
     .most_rows = any_rows,
     .along = Along::a,
     .packing = Packing::kept,
     .column_step = kernels::column_step,
     .largest_block = panel_block,
     .compute_float = multiply_panels<float>,
     .compute_double = multiply_panels<double>},
    {.formats = bfloat16,
     .most_rows = any_rows,
     .along = Along::either,
     .is_supported = has_bfloat16,
     .packing = Packing::each_block,
     .column_step = kernels::column_step,
     .largest_block = packed_block,
     .compute_float = multiply_bfloat16},
    {.formats = any_format,
     .most_rows = any_rows,
     .along = Along::either,
     .packing = Packing::each_block,
     .column_step = kernels::column_step,
     .largest_block = packed_block,
     .compute_float = multiply_packed<float>,
     .compute_double = multiply_packed<double>},
};

MatmulKernel::Format format_of(const Job& job, Index depth) {
  static const bool exact = environment_flag("TREADLE_EXACT");
  const Lines& b = job.b;
  if (b.bits == 0) return b.dtype == Dtype::bfloat16 ? bfloat16 : is_half(b.dtype) ? float16 : wide;
  // E4M3 codes span 18 bits.
  const bool fits_bytes = b.coding == kernels::Coding::affine ? is_half(b.dtype) : b.bits == 4;
  const bool is_whole_spans = depth > 0 && depth % 32 == 0;
  return !exact && is_half(job.a.dtype) && fits_bytes && is_whole_spans ? integer : quantized;
}

bool takes_layout(const MatmulKernel& kernel, const Job& job) {
  if (kernel.along == Along::either) return true;
  return job.a.along_depth && (kernel.along == Along::a || job.b.along_depth);
}

// Empty unless they are worth keeping.
Buffer kept_panels(const Lines& b, const Node& weight, Index columns, Index depth) {
  Buffer kept;
  if (depth == 0 || depth > deepest_plain_sum) return kept;
  visit_precision(b.dtype, [&]<class T>(T) {
    constexpr Index step = kernels::column_step;
    const Index count = round_up(columns, patch_kernels<T>().panel_columns) * depth;
    const Index offset = static_cast<const char*>(b.data) - weight.data;
    kept = kept_packing<T>(weight, PackingKind::matmul, {offset}, count, [&](T* panels) {
      parallel_each(ceil_div(columns, step), 4 * step * depth, [&](Index i) {
        Scratch scratch;
        float_kernels<T>().pack(panels + i * step * depth, b,
                                {0, 0, i * step, std::min(step, columns - i * step), depth},
                                scratch.take<T>(kernels::product_scratch));
      });
    });
  });
  return kept;
}

void run_kernel(const BlockTask<float>& task) { task.job.kernel->compute_float(task); }
void run_kernel(const BlockTask<double>& task) { task.job.kernel->compute_double(task); }

// The dense `job`, without the first `terms` of its depth.
Job skipping_terms(Job job, Index terms) {
  for (Lines* lines : {&job.a, &job.b}) {
    const Index skipped = lines->along_depth ? terms : terms * lines->stride;
    lines->data =
        static_cast<const char*>(lines->data) + skipped * static_cast<Index>(size_of(lines->dtype));
  }
  return job;
}

template <class T>
void add_up_parts(const BlockTask<T>& task) {
  const auto& [out, stride, job, block, next_columns, done] = task;
  Scratch scratch;
  auto* totals = scratch.take<WideSum<T>>(block.columns);
  for (Index row = 0; row < block.rows; ++row) {
    const T* terms = static_cast<const T*>(job.partial_products) + (block.row + row) * job.columns +
                     block.column;
    for (Index j = 0; j < block.columns; ++j) totals[j].start(terms[j]);
    for (Index part = 1; part < job.parts; ++part) {
      terms += job.rows * job.columns;
      for (Index j = 0; j < block.columns; ++j) totals[j].add(terms[j]);
    }
    for (Index j = 0; j < block.columns; ++j) out[row * stride + j] = totals[j].value();
  }
  done(0, block.rows);
}

template <class T>
void compute_deep_block(const BlockTask<T>& task) {
  const auto& [out, stride, job, block, next_columns, done] = task;
  const RowsDone not_yet = [](Index /*row*/, Index /*count*/) {};
  Scratch scratch;
  auto* totals = scratch.take<WideSum<T>>(block.rows * block.columns);
  for (Index k = 0; k < block.depth; k += deepest_plain_sum) {
    const Job rest = skipping_terms(job, k);
    Block part = block;
    part.depth = std::min(deepest_plain_sum, block.depth - k);
    run_kernel(BlockTask<T>{out, stride, rest, part, 0, not_yet});
    for (Index row = 0; row < block.rows; ++row) {
      for (Index column = 0; column < block.columns; ++column) {
        WideSum<T>& total = totals[row * block.columns + column];
        T& value = out[row * stride + column];
        k == 0 ? total.start(value) : total.add(value);
        value = total.value();
      }
    }
  }
  done(0, block.rows);
}

}  // namespace

void choose_kernel(Job& job, const Node* weight, Index columns, Index depth) {
  const MatmulKernel::Format format = format_of(job, depth);
  job.kernel = std::ranges::find_if(table, [&](const MatmulKernel& kernel) {
    if ((kernel.formats & format) == 0 || job.rows > kernel.most_rows || !takes_layout(kernel, job))
      return false;
    if (kernel.packing != Packing::kept)
      return kernel.is_supported == nullptr || kernel.is_supported();
    if (weight != nullptr) job.panels = kept_panels(job.b, *weight, columns, depth);
    return static_cast<bool>(job.panels);
  });
}

void round_activations(std::span<Job> jobs, Index depth, Scratch& scratch) {
  struct Tile {
    Job* job;
    Index row;
    Index offset;
  };
  SmallVector<Tile, 8> tiles;
  Index bytes = 0;
  for (Job& job : jobs) {
    if (job.kernel->integer_kernel == nullptr) continue;
    const kernels::IntegerKernel& kernel = job.kernel->integer_kernel();
    const Index tile_bytes = kernel.tile_bytes(depth, job.b);
    for (Index row = 0; row < job.rows; row += kernel.tile_rows, bytes += tile_bytes)
      tiles.push_back({&job, row, bytes});
  }
  if (tiles.empty()) return;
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
      const kernels::IntegerKernel& kernel = job->kernel->integer_kernel();
      const Index rows = std::min(kernel.tile_rows, job->rows - row);
      declined[i] = kernel.pack(memory + offset, job->a, row, rows, depth, job->b);
    }
  });
}

bool rounds_alike(const Job& job, const Job& other) {
  return job.kernel == other.kernel && job.a.data == other.a.data &&
         job.a.stride == other.a.stride && job.a.dtype == other.a.dtype && job.rows == other.rows &&
         job.b.bits == other.b.bits && job.b.group_size == other.b.group_size;
}

Index depth_parts(std::span<const Job> jobs, Index columns, Index depth) {
  constexpr Index longest_side = 128;
  constexpr Index least_depth = 4 * kernels::depth_block;
  constexpr Index least_elements = 32768;  // That a part reads.
  constexpr Index wanted_tasks = 32;
  if (jobs[0].b.bits != 0 || columns > longest_side || depth < 4 * least_depth) return 1;
  const Index rows = std::ranges::max_element(jobs, {}, &Job::rows)->rows;
  if (rows > longest_side) return 1;
  const Index most = std::min(depth / least_depth, depth * (rows + columns) / least_elements);
  const Index parts = std::min(most, wanted_tasks / std::ssize(jobs));
  return parts < 4 ? 1 : static_cast<Index>(std::bit_floor(static_cast<std::size_t>(parts)));
}

void multiply_parts(std::span<Job> jobs, Index parts, Index columns, Index depth,
                    Scratch& scratch) {
  const Cut terms{depth, kernels::widest_vector, parts};
  const RowsDone not_yet = [](Index /*row*/, Index /*count*/) {};
  visit_precision(jobs[0].a.dtype, [&]<class T>(T) {
    T* products = scratch.take<T>((jobs.back().first_row + jobs.back().rows) * columns * parts);
    const auto products_of = [&](const Job& job) {
      return products + job.first_row * columns * parts;
    };
    parallel_for(std::ssize(jobs) * parts, [&](Index i) {
      const Index part = i % parts;
      const Job job = skipping_terms(jobs[i / parts], terms.start(part));
      compute_block<T>({products_of(job) + part * job.rows * columns,
                        columns,
                        job,
                        {0, job.rows, 0, columns, terms.size(part)},
                        0,
                        not_yet});
    });
    for (Job& job : jobs) {
      job.partial_products = products_of(job);
      job.parts = parts;
      job.columns = columns;
    }
  });
}

template <class T>
void compute_block(const BlockTask<T>& task) {
  const Block& block = task.block;
  if (task.job.parts > 0) return add_up_parts(task);
  if (block.depth > deepest_plain_sum && task.job.b.bits == 0) return compute_deep_block(task);
  if (block.depth > 0) return run_kernel(task);
  for (Index row = 0; row < block.rows; ++row)
    std::fill_n(task.out + row * task.stride, block.columns, 0);
  task.done(0, block.rows);
}

template void compute_block(const BlockTask<float>&);
template void compute_block(const BlockTask<double>&);

}  // namespace treadle::cpu
