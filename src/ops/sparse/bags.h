#pragma once

// Combining groups of a table's rows where they lie. Only the CPU has routines for this.

#include "ops/rules.h"

namespace treadle {

/// Bag `i` has the entries from `bounds[i]` up to `bounds[i + 1]`. These are int64, and ascend from
/// zero to the number of entries.
struct Bags {
  Array rows;  ///< For each entry, an index into the table.
  Array bounds;
  OptionalArray weights = std::nullopt;  ///< For each entry.
};

/// Whether the two functions below suit `table`, on the current stream.
bool can_read_bags(const Array& table);
/// `table` with each bag's weighted sum along `axis`, in the dtype that it is computed in.
Array bag_sums(const char* op, const Array& table, int axis, const Bags& bags);
/// Along the first axis, each bag's first entry with the largest value or with NaN. An empty bag
/// gives the number of entries.
Array bag_argmax(const char* op, const Array& table, const Bags& bags);

/// Inputs: tables of shape (count, rows, width), and the arrays of `Bags`.
struct BagSum final : Differentiable {
  explicit BagSum(const char* op_name) : op(op_name) {}
  const char* name() const override { return "BagSum"; }
  Recipe recipe(const Site& /*site*/) const override { return {"bag_sums", {}}; }
  Work work(const Call& call) const override;
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  const char* op;
};

/// The same inputs, without weights.
struct BagArgmax final : Constant {
  explicit BagArgmax(const char* op_name) : op(op_name) {}
  const char* name() const override { return "BagArgmax"; }
  Recipe recipe(const Site& /*site*/) const override { return {"bag_argmax", {}}; }

  const char* op;
};

}  // namespace treadle
