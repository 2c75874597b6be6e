#pragma once

#include "ops/rules.h"

namespace treadle {

/// Inputs: `a`, `b`, and the masks of the result, of `a` and of `b`. The masks are lanes, with an
/// entry for every block. The leading axes of all five broadcast.
struct BlockMaskedMatmul final : Differentiable {
  explicit BlockMaskedMatmul(Index side) : block_size(side) {}
  const char* name() const override { return "BlockMaskedMM"; }
  Recipe recipe(const Site& /*site*/) const override { return {"block_masked_mm", {block_size}}; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override {
    return site.with(input, tangent);
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Index block_size;
};

/// A matmul of its first two inputs, over the segments in its third.
struct OverSegments : Differentiable {
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const final {
    return input < 2 ? OptionalArray(site.with(input, tangent)) : std::nullopt;
  }
};

/// `out[s] = a[:, segment s] @ b[segment s]`.
struct SegmentedMatmul final : OverSegments {
  const char* name() const override { return "SegmentedMM"; }
  Recipe recipe(const Site& /*site*/) const override { return {"segmented_mm", {}}; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
};

/// `out[:, segment s] += a[s] @ b[:, segment s]`, for each `s` in order.
struct SegmentedMatmulGradient final : OverSegments {
  const char* name() const override { return "SegmentedMMVJP"; }
  Recipe recipe(const Site& /*site*/) const override { return {"segmented_mm_gradient", {}}; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
};

}  // namespace treadle
