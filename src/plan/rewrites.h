#pragma once

// Each rewrite is tried on every step, in the order of this table. It looks at the form alone. What
// also depends on lengths is left to the back end, which may run joined steps one by one.

#include "plan/draft.h"

namespace treadle::plan {

/// A slice or a transpose runs as soon as its source is there.
void take_views_early(Draft& draft, int step);
/// A program is the epilogue of the matmul or convolution that it reads.
void join_epilogue(Draft& draft, int step);
/// Matmuls with one left operand run as one, with their epilogues.
void join_shared_input(Draft& draft, int step);
/// A program feeds the reduction, norm or softmax that reads it, without a pass over memory.
void join_prologue(Draft& draft, int step);

using Rewrite = void (*)(Draft& draft, int step);
inline constexpr Rewrite rewrites[] = {take_views_early, join_epilogue, join_shared_input,
                                       join_prologue};

// These follow, on the whole plan. They keep together what the table has joined, for a back end
// that declines a chain.

/// A reduction that is the last to read a large value runs right after that is computed.
void take_reductions_early(const Form& form, Plan& plan);
/// Programs and reductions that feed each other run slice by slice, in cache.
void chain_slices(const Form& form, Plan& plan);

/// The most places by which a rewrite delays a step, whose inputs stay alive meanwhile.
inline constexpr int longest_delay = 16;

}  // namespace treadle::plan
