#pragma once

#include "ops/rules.h"

namespace treadle {

/// Further than any array is long.
inline constexpr Index unlimited = Index{1} << 60;

struct AttentionKind {
  double scale;
  /// A query sees the keys up to this far before and after its own position.
  Index behind;
  Index ahead;
  bool has_mask;
  bool has_sinks;

  /// The arithmetic of the two matmuls, on the keys that each query's position lets it see.
  double operations(const Call& call) const;
};

/// Inputs: `q`, `k`, `v`, then the mask and the sinks if there are any. All have one dtype, though
/// the mask may be bool.
struct Attention final : Primitive {
  explicit Attention(AttentionKind form) : kind(form) {}
  const char* name() const override { return "ScaledDotProductAttention"; }
  Work work(const Call& call) const override {
    return {kind.operations(call), Primitive::work(call).bytes};
  }
  Recipe recipe(const Site& /*site*/) const override {
    return {"attention",
            {kind.scale, Index{kind.ahead < kind.behind},
             kind.behind == unlimited ? -1 : kind.behind + 1, Index{kind.has_mask}}};
  }
  bool adapts_to_shapes() const override { return true; }
  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override;
  Arrays decompose(const Inputs& inputs) const override;

  AttentionKind kind;
};

/// Inputs: those of `Attention`, then the cotangent. Results: the gradients for `q`, `k` and `v`.
struct AttentionGradient final : Primitive {
  explicit AttentionGradient(AttentionKind form) : kind(form) {}
  const char* name() const override { return "ScaledDotProductAttentionVJP"; }
  Work work(const Call& call) const override {
    return {2.5 * kind.operations(call), Primitive::work(call).bytes};  // Five matmuls.
  }

  AttentionKind kind;
};

}  // namespace treadle
