#pragma once

// The routines for calls that the planner has joined. Each returns false, with nothing changed, if
// their lengths do not suit it.

#include "backends/cpu/interpreter.h"

namespace treadle::cpu {

/// Any that the planner joins.
bool run_joined(std::span<const Call> calls);

/// Programs, and the reductions, reshapes and broadcasts between them. Outputs that have no memory
/// yet are given it. A single program may run this way too.
bool run_by_slices(std::span<const Call> calls);
/// Matmuls, and programs that read some of their results.
bool multiply_together(std::span<const Call> calls);
void convolve_with_epilogue(const Call& convolution, const Call& epilogue);
/// `is_reshaped` if the op reads the prologue's output in another shape.
bool reduce_with_prologue(const Call& call, const Prologue& prologue, bool is_reshaped);
void normalize_with_prologue(const Call& call, const Prologue& prologue);
void softmax_with_prologue(const Call& call, const Prologue& prologue);

}  // namespace treadle::cpu
