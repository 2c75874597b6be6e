#pragma once

// Views and writes, and how gradients pass through them.

#include "function_ref.h"
#include "tensor.h"

namespace treadle::torch {

/// The view that `change` makes of the geometry of `self`. For the gradient, `change` is applied to
/// a contiguous geometry too.
Tensor make_view(const Tensor& self, FunctionRef<void(Geometry&)> change);
/// A view of any part of the storage, which may take complex numbers for real ones or the reverse.
Tensor strided_view(const Tensor& self, const Geometry& window, Dtype dtype);
/// The same elements with no history.
Tensor detached(const Tensor& self);
/// The same, but a write to it is no new version of `self`: PyTorch's `data`.
Tensor unversioned(const Tensor& self);
/// Gives `self` the geometry and the history of `view`, which is a view of it.
void become(const Tensor& self, const Tensor& view);

/// Writes `value` into `self`, converted and broadcast, and through it into all that share its
/// storage. Pass the only reference to a lazy `value`, and it is computed in place.
void overwrite(const Tensor& self, Tensor value);
/// Makes `self` contiguous with these sizes, unless it has them already. The storage grows to fit.
void resize(const Tensor& self, const Shape& sizes);
/// Points `self` at the storage of `source`, with its geometry. Older views keep the old storage.
void rebind(const Tensor& self, const Tensor& source);

}  // namespace treadle::torch
