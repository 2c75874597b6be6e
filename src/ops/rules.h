#pragma once

// What the op families share for writing their rules.

#include <functional>

#include "base/element.h"
#include "base/error.h"
#include "base/shape.h"
#include "graph/primitive.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/layout.h"

namespace treadle {

/// A primitive with one result, differentiated one input at a time. Nothing stands for zero.
struct Differentiable : Primitive {
  virtual OptionalArray pull_back(const Site& site, const Array& cotangent,
                                  std::size_t input) const = 0;
  /// By default, the primitive is linear in its first input, and the others are indices.
  virtual OptionalArray push_forward(const Site& site, const Array& tangent,
                                     std::size_t input) const;

  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override;
  std::optional<Partials> jvp(const Site& site, const Partials& tangents) const override;
};

/// Passes on its last input, which other ops have composed from the rest, and gives it derivatives
/// of its own.
struct Composed : Differentiable {
  bool evaluate_directly(const Call& call) const final;
};
/// `formula` of the `arguments`, under the `rules` of a `Composed` where a transform may need them.
Array compose(PrimitivePtr rules, Inputs arguments,
              const std::function<Array(const Inputs&)>& formula);

/// A primitive whose derivatives are all zero.
struct Constant : Primitive {
  bool is_differentiable() const final { return false; }
};

/// The only entry, which must be there.
const Array& only(const Partials& partials);
/// Sums `x` over the axes along which `shape` broadcasts to it.
Array sum_to(const Array& x, const Shape& shape);

Index batch_size(const Inputs& inputs, const Flags& batched);
/// `x` with a batch axis in front, repeated along it if it had none.
Array with_batch(const Array& x, bool is_batched, Index size);
/// `x`, ready to broadcast against a batch of arrays with `ndim` axes each.
Array align_batch(const Array& x, bool is_batched, int ndim);
/// The `vmap` rule of a primitive that treats the leading axes of its first input alike. Nothing if
/// another input is batched.
std::optional<Arrays> vmap_leading(const Site& site, const Inputs& inputs, const Flags& batched);
/// The site's primitive on `inputs`, with a batch axis of `size` in front of its result.
Arrays reapply_batched(const Site& site, Inputs inputs, Index size);
/// The axes, each one further on.
Axes past_batch(const Axes& axes);

/// `dtype` if it is floating or complex, else float32.
constexpr Dtype to_inexact(Dtype dtype) { return is_inexact(dtype) ? dtype : Dtype::float32; }
/// `x` in the dtype that it is computed in.
inline Array widened(const Array& x) { return astype(x, lane_dtype(x.dtype())); }
/// `value` as an array of `dtype`. Throws if it is an integer that does not fit.
Array as_array(const char* op, const Operand& value, Dtype dtype, Stream s = {});
/// Throws unless `indices` are integers.
void require_indices(const char* op, const Array& indices);
/// 0, 1, ... along axis `axis` of `ndim`, as int64.
Array positions(Index length, int axis, int ndim);

}  // namespace treadle
