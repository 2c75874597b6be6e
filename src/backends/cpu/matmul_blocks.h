#pragma once

// Computing one block of a matmul, by whichever kernel suits its operands.

#include "backends/cpu/panels.h"
#include "backends/cpu/product.h"

namespace treadle::cpu {

/// Up to this many rows, it is faster to stream `b` than to pack it.
inline constexpr Index streamed_rows = 8;

/// Rows of the result that are one product: one matrix of `a`, or several that follow each other in
/// memory and meet the same `b`.
struct Job {
  kernels::Lines a;
  kernels::Lines b;
  Index first_row;
  Index rows;
  /// For the integer kernels, which first round `a` into tiles.
  const kernels::IntegerProduct* integer = nullptr;
  char* tiles = nullptr;
  unsigned* declined = nullptr;  ///< For each tile, a bit for each row that must stay in float.
  /// All of `b` as panels, if that has been kept.
  Buffer panels = {};

  bool is_streamed() const {
    return integer != nullptr ? integer->tile_rows == 1 : rows <= streamed_rows && a.along_depth;
  }
};

bool uses_integers(const Job& job);
void round_activations(std::span<Job> jobs, Index depth, Scratch& scratch);
/// Whether `job` can take the rounded rows of `other`.
bool rounds_alike(const Job& job, const Job& other);
/// Gives `job` the panels of its `b`, which is all of `weight`, if they are worth keeping.
void find_panels(Job& job, const Node& weight, Index columns, Index depth);

/// Is told of `count` rows of a block, from `row` on, once their sums are complete.
using RowsDone = std::function<void(Index row, Index count)>;
/// `next_columns` is as for `PanelColumns`.
template <class T>
void compute_block(T* out, Index stride, const Job& job, const kernels::Block& block,
                   Index next_columns, const RowsDone& done);

}  // namespace treadle::cpu
