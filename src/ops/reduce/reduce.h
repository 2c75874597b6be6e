#pragma once

#include "ops/rules.h"
#include "treadle/ops/reduce.h"

namespace treadle {

/// Folds sorted, non-empty `axes` to length one by add, multiply, maximum or minimum. The result's
/// dtype may be any with the lane size of the input's.
struct Reduce final : Differentiable {
  Reduce(Fn combine, Axes reduced) : fn(combine), axes(std::move(reduced)) {}
  const char* name() const override;
  Recipe recipe(const Site& site) const override {
    return {std::string("reduce_") + info(fn).op,
            {attribute(axes), attribute(site.output.dtype())}};
  }
  bool adapts_to_shapes() const override { return true; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Fn fn;
  Axes axes;
};

/// The position of the maximum or minimum along the last axis, which it drops.
struct ArgReduce final : Constant {
  explicit ArgReduce(Fn extreme) : fn(extreme) {}
  const char* name() const override { return "ArgReduce"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {fn == Fn::maximum ? "argmax" : "argmin", {}};
  }
  bool adapts_to_shapes() const override { return true; }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }

  Fn fn;
};

/// An array with some axes moved to the end and merged, for ops that work on the last axis.
class AsRows {
 public:
  AsRows(const Array& a, const Axes& axes);
  const Array& rows() const { return rows_; }
  /// Gives a result shaped like `rows()` the original axes back.
  Array restore(const Array& result) const;

 private:
  Axes order_;
  Shape merged_;
  Array rows_;
};

/// `shape` after a reduction over `axes`.
Shape reduced_shape(const Shape& shape, const Axes& axes, bool keepdims);
/// Throws unless uint32 can number `length` elements.
void require_numberable(const char* op, Index length);

}  // namespace treadle
