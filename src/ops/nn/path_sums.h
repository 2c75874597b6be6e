#pragma once

// The recurrence of connectionist temporal classification, as `kernels/path_sums.h` describes it.

#include "kernels/path_sums.h"
#include "ops/rules.h"

namespace treadle {

using kernels::impossible;

/// Each row moved on by `places`, or back if that is negative.
Array shifted_rows(const Array& rows, Index places, Operand filler);

/// The logarithm of the sum over all paths that are in each place, before the first step and after
/// each. Paths start in the first place. `emissions` are (steps, examples, places), in float32 or
/// float64, and `may_skip` is one such step. An example's sums stay as they are after the number of
/// steps that the column `durations` gives.
Array path_sums(const Array& emissions, const Array& may_skip, const Array& durations);

/// Inputs: those of `path_sums`, with `may_skip` in the dtype of the emissions.
struct PathSums final : Primitive {
  const char* name() const override { return "PathSums"; }
  Recipe recipe(const Site& /*site*/) const override { return {"path_sums", {}}; }
  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override;
  Arrays decompose(const Inputs& inputs) const override;
};

/// Inputs: the sums, `may_skip`, `durations` and the sums' cotangent.
struct PathSumsGradient final : Primitive {
  const char* name() const override { return "PathSumsGradient"; }
  Recipe recipe(const Site& /*site*/) const override { return {"path_sums_gradient", {}}; }
  Arrays decompose(const Inputs& inputs) const override;
};

}  // namespace treadle
