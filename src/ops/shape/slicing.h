#pragma once

#include "ops/rules.h"
#include "treadle/ops/indexing.h"

namespace treadle {

/// Evenly spaced positions along each axis, all within bounds.
struct Region {
  Shape start;
  Shape steps;
  Shape shape;

  /// All of an array of shape `whole`.
  explicit Region(const Shape& whole)
      : start(whole.size(), 0), steps(whole.size(), 1), shape(whole) {}
  /// Narrows an axis that is still whole, by Python's rules.
  void narrow(const char* op, int axis, const Range& range);

  /// Where the region starts, and its strides, within an array that has `strides`.
  Index offset_in(const Strides& strides) const;
  Strides strides_in(const Strides& strides) const;
};

Array slice(const Array& a, Region region, Stream s = {});
/// `update` must have the dtype of `a`, and broadcast to the region.
Array slice_update(const Array& a, const Array& update, Region region, Stream s = {});
/// `range` of one axis.
Array slice_axis(const Array& a, int axis, const Range& range, Stream s = {});

/// What `primitive` takes from its input, if it is a slice; else null.
const Region* sliced_region(const Primitive& primitive);

/// A view, unless that would keep far more memory alive than it shows. The back end then copies.
struct Slice final : Differentiable {
  explicit Slice(Region source) : region(std::move(source)) {}
  const char* name() const override { return "Slice"; }
  Work work(const Call& call) const override { return {0, 2.0 * call.outputs[0].nbytes()}; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"slice", {region.start, region.steps, region.shape}};
  }
  bool evaluate_directly(const Call& call) const override;
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
  void view(Node& out, const Node& in) const;

  Region region;
};

struct SliceUpdate final : Differentiable {
  explicit SliceUpdate(Region target) : region(std::move(target)) {}
  const char* name() const override { return "SliceUpdate"; }
  Work work(const Call& call) const override {
    const bool in_place = call.out().data == call.in().data;
    return {0, 2.0 * (in_place ? element_count(region.shape) : call.out().size) *
                   size_of(call.out().dtype)};
  }
  Recipe recipe(const Site& /*site*/) const override {
    return {"slice_update", {region.start, region.steps, region.shape}};
  }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Region region;
};

}  // namespace treadle
