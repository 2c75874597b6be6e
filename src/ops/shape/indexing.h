#pragma once

#include "ops/rules.h"
#include "ops/shape/known_indices.h"
#include "treadle/ops/indexing.h"

namespace treadle {

/// Which entries index arrays pick. There is one array for each of `axes`, and they broadcast
/// together. The picked entries have the other axes, with the indices' shape put in at `position`.
struct Selection {
  const char* op;  ///< For errors.
  Axes axes;
  int position = 0;

  Shape index_shape(std::span<const Array> indices) const;
  Shape picked_shape(const Shape& source, std::span<const Array> indices) const;
  /// For inputs that begin with the indexed array and end with the indices.
  void check_known_values(const Inputs& inputs) const;
};

Array gather(const Selection& selection, const Array& a, const Arrays& indices, Stream s = {});
/// `updates` broadcast to the picked entries.
Array scatter(const Selection& selection, const Array& a, const Arrays& indices,
              const Array& updates, Update mode, Stream s = {});
/// `a` with `values` combined into it where `take_along_axis` reads.
Array scatter_along_axis(const char* op, const Array& a, const Array& indices, const Array& values,
                         int axis, Update mode);

/// What combines an update with the old value. It must not be `assign`.
Fn function_of(Update mode);

/// Inputs: the source, then the indices.
struct Gather final : Differentiable {
  explicit Gather(Selection picked) : selection(std::move(picked)) {}
  const char* name() const override { return "Gather"; }
  Work work(const Call& call) const override { return {0, 2.0 * call.outputs[0].nbytes()}; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"gather", {attribute(selection.axes), selection.position}};
  }
  bool adapts_to_shapes() const override { return true; }
  void check_known_values(const Inputs& inputs) const override {
    selection.check_known_values(inputs);
  }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Selection selection;
};

/// Inputs: the target, the updates, then the indices. To combine, the dtype is that of a lane.
struct Scatter final : Differentiable {
  Scatter(Selection picked, Update how) : selection(std::move(picked)), mode(how) {}
  const char* name() const override { return "Scatter"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"scatter", {attribute(selection.axes), selection.position, static_cast<Index>(mode)}};
  }
  bool adapts_to_shapes() const override { return true; }
  void check_known_values(const Inputs& inputs) const override {
    selection.check_known_values(inputs);
  }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Selection selection;
  Update mode;
};

/// Where the first `count` true elements of a 1-d mask are; its length, for those that it lacks.
struct TruePositions final : Constant {
  explicit TruePositions(Index wanted) : count(wanted) {}
  const char* name() const override { return "TruePositions"; }
  Recipe recipe(const Site& /*site*/) const override { return {"true_positions", {count}}; }

  Index count;
};

}  // namespace treadle
