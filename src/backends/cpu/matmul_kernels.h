#pragma once

// The table of matmul kernels, and computing one block of a matmul with a row of it.

#include "backends/cpu/matmul_operands.h"
#include "backends/cpu/panels.h"
#include "kernels/integer_matmul.h"

namespace treadle::cpu {

/// Up to this many rows, it is faster to stream a float `b` than to pack it.
inline constexpr Index streamed_rows = 8;

struct MatmulKernel;

/// Rows of the result that are one matmul: one matrix of `a`, or several that follow each other in
/// memory and meet the same `b`.
struct Job {
  kernels::Lines a;
  kernels::Lines b;
  Index first_row;
  Index rows;
  const MatmulKernel* kernel = nullptr;
  /// For the integer kernels: `a` rounded to tiles, and for each tile a bit for each row that must
  /// stay in float.
  char* tiles = nullptr;
  unsigned* declined = nullptr;
  /// All of `b` as panels, if that has been kept.
  Buffer panels = {};
  /// If the depth was cut into `parts`: the results of each, row-major and one after the other.
  const void* partial_products = nullptr;
  Index parts = 0;
  Index columns = 0;
};

/// Is told of `count` rows of a block, from `row` on, once their sums are complete.
using RowsDone = std::function<void(Index row, Index count)>;

/// What a kernel is to compute. `next_columns` is as for `PanelColumns`.
template <class T>
struct BlockTask {
  T* out;
  Index stride;
  const Job& job;
  kernels::Block block;
  Index next_columns;
  const RowsDone& done;
};

struct MatmulKernel {
  /// What the operands are stored as. Each kernel takes a set of these.
  enum Format : std::uint8_t {
    wide = 1,  ///< float32 or float64.
    float16 = 2,
    bfloat16 = 4,
    quantized = 8,
    /// Quantized, in a way that integers can multiply, with an `a` that may be rounded for that.
    integer = 16,
  };
  /// The operands whose lines must run along the depth.
  enum class Along : std::uint8_t { either, a, both };
  /// How `b` gets to the registers.
  enum class Packing : std::uint8_t { in_place, each_block, kept };
  struct BlockSize {
    Index rows;
    Index columns;
  };

  unsigned formats;
  Index most_rows;
  Along along;
  /// Whether the instruction set has it. Null if all do.
  bool (*is_supported)() = nullptr;

  Packing packing;
  /// Rounds `a` beforehand, and multiplies. Null for the float kernels.
  const kernels::IntegerKernel& (*integer_kernel)() = nullptr;
  /// Blocks start at multiples of this, and of `row_step`.
  Index column_step;
  /// For a job of so many rows.
  BlockSize (*largest_block)(Index rows);
  void (*compute_float)(const BlockTask<float>&);
  void (*compute_double)(const BlockTask<double>&) = nullptr;
};

/// Gives `job` the first kernel of the table that takes it. If `weight` is not null, it is all of
/// the job's `b`, and may be packed for good.
void choose_kernel(Job& job, const Node* weight, Index columns, Index depth);
/// For the jobs that have integer kernels.
void round_activations(std::span<Job> jobs, Index depth, Scratch& scratch);
/// Whether `job` can take the rounded rows of `other`.
bool rounds_alike(const Job& job, const Job& other);

/// A deep matmul with a small result has too few blocks for the threads, and so its depth is cut.
/// This gives the number of parts, which depends on the shapes alone.
Index depth_parts(std::span<const Job> jobs, Index columns, Index depth);
/// Multiplies each part, and leaves their sum to `compute_block`.
void multiply_parts(std::span<Job> jobs, Index parts, Index columns, Index depth, Scratch& scratch);

template <class T>
void compute_block(const BlockTask<T>& task);

}  // namespace treadle::cpu
