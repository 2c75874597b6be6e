#include "backends/cpu/matmul_blocks.h"

#include <bit>

#include "base/summation.h"
#include "runtime/system.h"

namespace treadle::cpu {
namespace {

using kernels::Block;
using kernels::Lines;

constexpr Index streamed_integer_rows = 5;
// The kernels add their runs of the depth one after the other, which over millions of terms drifts.
constexpr Index deepest_plain_sum = 16384;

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

template <class T>
void compute_plain_block(T* out, Index stride, const Job& job, const Block& block) {
  Scratch scratch;
  T* space = scratch.take<T>(kernels::product_scratch);
  const kernels::MatmulKernels<T>& kernels = kernels::active().matmul->of<T>();
  if constexpr (std::is_same_v<T, float>) {
    if (job.integer != nullptr) return compute_rounded_block(out, stride, job, block, space);
    const kernels::PackedBFloat16 native = kernels::active().packed_bfloat16;
    if (native != nullptr && job.a.dtype == Dtype::bfloat16 && job.b.bits == 0 && block.depth > 0 &&
        !job.is_streamed()) {
      return native(out, stride, job.a, job.b, block, space);
    }
  }
  if (block.depth == 0) {
    for (Index row = 0; row < block.rows; ++row) std::fill_n(out + row * stride, block.columns, 0);
  } else if (job.is_streamed()) {
    T* a = scratch.take<T>(job.rows * block.depth);
    for (Index row = 0; row < job.rows; ++row)
      kernels.read(a + row * block.depth, job.a, row, 0, block.depth);
    kernels.streamed(out, stride, a, job.b, block, space);
  } else {
    kernels.packed(out, stride, job.a, job.b, block, space);
  }
}

template <class T>
void compute_deep_block(T* out, Index stride, const Job& job, const Block& block) {
  Scratch scratch;
  auto* totals = scratch.take<WideSum<T>>(block.rows * block.columns);
  for (Index k = 0; k < block.depth; k += deepest_plain_sum) {
    Job rest = job;
    for (Lines* lines : {&rest.a, &rest.b}) {
      const Index skipped = lines->along_depth ? k : k * lines->stride;
      lines->data = static_cast<const char*>(lines->data) +
                    skipped * static_cast<Index>(size_of(lines->dtype));
    }
    Block part = block;
    part.depth = std::min(deepest_plain_sum, block.depth - k);
    compute_plain_block(out, stride, rest, part);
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

// The same sums as `packed` gives. A few rows at a time are done, while they are in the first
// cache.
template <class T>
void compute_from_panels(T* out, Index stride, const Job& job, const Block& block,
                         Index next_columns, const RowsDone& done) {
  constexpr Index height = 24;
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

}  // namespace

bool uses_integers(const Job& job) {
  static const bool exact = environment_flag("TREADLE_EXACT");
  const bool is_mxfp4 = job.b.coding == kernels::Coding::microscaled && job.b.bits == 4;
  return !exact && is_half(job.a.dtype) && job.a.along_depth && job.b.along_depth &&
         job.b.group_size >= 32 && (is_half(job.b.dtype) || is_mxfp4);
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

bool rounds_alike(const Job& job, const Job& other) {
  return other.integer != nullptr && job.a.data == other.a.data && job.a.stride == other.a.stride &&
         job.a.dtype == other.a.dtype && job.rows == other.rows && job.b.bits == other.b.bits &&
         job.b.group_size == other.b.group_size;
}

// Half precision is left out, since its panels would be twice its size.
void find_panels(Job& job, const Node& weight, Index columns, Index depth) {
  if (job.is_streamed() || job.b.bits != 0 || is_half(job.b.dtype) || !job.a.along_depth ||
      depth == 0 || depth > deepest_plain_sum)
    return;
  visit_precision(job.b.dtype, [&]<class T>(T) {
    constexpr Index step = kernels::column_step;
    const Index count = round_up(columns, patch_kernels<T>().panel_columns) * depth;
    const Index offset = static_cast<const char*>(job.b.data) - weight.data;
    job.panels = kept_packing<T>(weight, PackingKind::matmul, {offset}, count, [&](T* panels) {
      parallel_each(ceil_div(columns, step), 4 * step * depth, [&](Index i) {
        Scratch scratch;
        kernels::active().matmul->of<T>().pack(
            panels + i * step * depth, job.b,
            {0, 0, i * step, std::min(step, columns - i * step), depth},
            scratch.take<T>(kernels::product_scratch));
      });
    });
  });
}

template <class T>
void compute_block(T* out, Index stride, const Job& job, const Block& block, Index next_columns,
                   const RowsDone& done) {
  if (job.panels) return compute_from_panels(out, stride, job, block, next_columns, done);
  const bool is_deep = block.depth > deepest_plain_sum && job.b.bits == 0;
  (is_deep ? compute_deep_block<T> : compute_plain_block<T>)(out, stride, job, block);
  done(0, block.rows);
}

template void compute_block(float*, Index, const Job&, const Block&, Index, const RowsDone&);
template void compute_block(double*, Index, const Job&, const Block&, Index, const RowsDone&);

}  // namespace treadle::cpu
