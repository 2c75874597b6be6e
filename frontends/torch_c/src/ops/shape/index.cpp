#include "families/index.h"

#include "ops/shape/places.h"
#include "ops/sparse/sparse_gradient.h"

namespace treadle::torch {
namespace {

// A number must fit the dtype, and a 0-d tensor is converted.
Array filler(const Tensor& value, const Array& array, Dtype dtype) {
  require(value.dim() == 0, "the value must be 0-d, got sizes {}", value.sizes());
  return value.is_wrapped() ? checked_constant(value.item(), dtype) : astype(array, dtype);
}

void require_mask(const Tensor& mask) {
  require(mask.dtype() == Dtype::bool_ || mask.dtype() == Dtype::uint8,
          "the mask must be bool or uint8, got {}", mask.dtype());
}

Array flat_mask(const Tensor& mask, const Shape& sizes) {
  require_mask(mask);
  return flatten(broadcast_to(astype(mask.array(), Dtype::bool_), sizes));
}

// `x`, broadcast with the mask, with the first elements of `source` where that is true.
Array mask_filled_from(const Array& x, const Tensor& mask, const Array& source) {
  require_same_dtype(x, source);
  const Shape sizes = broadcast_shapes(x.shape(), mask.sizes());
  const Array chosen = flat_mask(mask, sizes);
  const auto count = sum(astype(chosen, Dtype::int64)).item<Index>();
  require(count <= source.size(), "the mask picks {} elements, but the source has only {}", count,
          source.size());
  return reshape(masked_scatter(flatten(broadcast_to(x, sizes)), chosen, flatten(source)), sizes);
}

// The entries of `x`, which has an axis, that a vector of indices names.
Places entries(const Array& x, int axis, const Tensor& index) {
  require(index.dim() <= 1, "the index must be a vector, got sizes {}", index.sizes());
  return {{axis}, {checked_positions(atleast_1d(index.array()), x.shape(axis))}};
}

IndexedWrite to_entries(const Array& x, Index dim, const Tensor& index, const Array& source,
                        Update mode) {
  require_same_dtype(x, source);
  const int axis = wrap_dim(dim, x.ndim());
  const Array target = atleast_1d(x);
  const Array values = atleast_1d(source);
  Places places = entries(target, axis, index);
  Shape expected = target.shape();
  expected[axis] = index.numel();
  require(values.shape() == expected, "the source must have sizes {}, got {}", expected,
          source.shape());
  return {target.shape(), std::move(places), values, mode};
}

IndexedWrite to_elements(const Array& x, const Tensor& index, const Array& source, Update mode) {
  require_same_dtype(x, source);
  require(index.numel() == source.size(), "there are {} indices for {} values", index.numel(),
          source.size());
  Places places{{0}, {flatten(checked_positions(index.array(), x.size(), true))}};
  return {{x.size()}, std::move(places), flatten(source), mode};
}

// An undefined index keeps its dimension whole, and a mask covers as many as it has.
Places advanced_places(const Tensor& self, const Tensors& indices) {
  Places places;
  int axis = 0;
  for (const Tensor& index : indices) {
    const bool is_mask =
        index.is_defined() && (index.dtype() == Dtype::bool_ || index.dtype() == Dtype::uint8);
    require(axis + (is_mask ? index.dim() : 1) <= self.dim(),
            "there are too many indices for the sizes {}", self.sizes());
    if (!index.is_defined()) {
      ++axis;
    } else if (is_mask) {
      require(index.dim() > 0, "a mask must have a dimension");
      const Arrays found = nonzero(index.array());
      for (int i = 0; i < index.dim(); ++i, ++axis) {
        require(index.size(i) == self.size(axis),
                "a mask of sizes {} does not match dimension {} of the sizes {}", index.sizes(),
                axis, self.sizes());
        places.axes.push_back(axis);
        places.positions.push_back(found[i]);
      }
    } else {
      places.positions.push_back(checked_positions(index.array(), self.size(axis), true));
      places.axes.push_back(axis++);
    }
  }
  require(!places.axes.empty(), "at least one index must be given");
  return places;
}

Update adding_if(bool accumulate) { return accumulate ? Update::add : Update::assign; }

Tensor scatter_with(const Tensor& self, Index dim, const Tensor& index, const Tensor& src,
                    Update mode) {
  const int axis = wrap_dim(dim, self.dim());
  return written(self, src, [&](const Array& x, const Array& source) {
    return scattering(x, axis, index.array(),
                      src.is_wrapped() ? filler(src, source, x.dtype()) : source, mode,
                      src.is_wrapped());
  });
}

}  // namespace

Tensor ops::gather(const Tensor& self, Index dim, const Tensor& index, bool sparse_grad) {
  const int axis = wrap_dim(dim, self.dim());
  const Array positions = index.array();
  Tensor result = compute({self}, [&](const Array& x) { return gathered(x, axis, positions); });
  if (!sparse_grad) return result;
  use_sparse_gradient(result, self, [sizes = self.sizes(), dim, positions](const Tensor& g) {
    return gather_backward(g, Tensor(zeros(sizes)), dim, Tensor(positions), true);
  });
  return result;
}

Tensor ops::scatter(const Tensor& self, Index dim, const Tensor& index, const Tensor& src) {
  return scatter_with(self, dim, index, src, Update::assign);
}
Tensor ops::scatter_add(const Tensor& self, Index dim, const Tensor& index, const Tensor& src) {
  return scatter_with(self, dim, index, src, Update::add);
}
Tensor ops::scatter(const Tensor& self, Index dim, const Tensor& index, const Tensor& src,
                    const std::string& reduce) {
  require(reduce == "add" || reduce == "multiply", "reduce must be 'add' or 'multiply', got '{}'",
          reduce);
  require(is_inexact(self.dtype()), "the input must be floating or complex, got {}", self.dtype());
  return scatter_with(self, dim, index, src, reduce == "add" ? Update::add : Update::multiply);
}

Tensor ops::index(const Tensor& self, const Tensors& indices) {
  const Places places = advanced_places(self, indices);
  return compute({self}, [&](const Array& x) { return places.read(x); });
}

Tensor ops::index_put(const Tensor& self, const Tensors& indices, const Tensor& values,
                      bool accumulate) {
  const Places places = advanced_places(self, indices);
  const Shape picked = places.picked_sizes(self.sizes());
  require(expands_to(values.sizes(), picked), "values of sizes {} do not expand to the sizes {}",
          values.sizes(), picked);
  return written(self, values, [&](const Array& x, const Array& source) {
    require_same_dtype(x, source);
    return IndexedWrite{x.shape(), places, source, adding_if(accumulate)};
  });
}
Tensor ops::_index_put_impl(const Tensor& self, const Tensors& indices, const Tensor& values,
                            bool accumulate, bool /*unsafe*/) {
  return index_put(self, indices, values, accumulate);
}

Tensor ops::index_select(const Tensor& self, Index dim, const Tensor& index) {
  const int axis = wrap_dim(dim, self.dim());
  require(self.dim() > 0 || index.numel() == 1, "a 0-d tensor takes one index, got {}",
          index.numel());
  return compute({self}, [&](const Array& x) {
    const Array source = atleast_1d(x);
    const Array picked = take(source, entries(source, axis, index).positions[0], axis);
    return x.ndim() == 0 ? squeeze(picked) : picked;
  });
}

Tensor ops::index_select_backward(const Tensor& grad, const Shape& self_sizes, Index dim,
                                  const Tensor& index) {
  return compute({grad}, [&](const Array& g) {
    const Array origin = zeros(self_sizes, g.dtype());
    return to_entries(origin, dim, index, g, Update::add).applied_to(origin);
  });
}

Tensor ops::index_add(const Tensor& self, Index dim, const Tensor& index, const Tensor& source) {
  return written(self, source, [&](const Array& x, const Array& values) {
    return to_entries(x, dim, index, values, Update::add);
  });
}

Tensor ops::index_copy(const Tensor& self, Index dim, const Tensor& index, const Tensor& source) {
  return written(self, source, [&](const Array& x, const Array& values) {
    return to_entries(x, dim, index, values, Update::assign);
  });
}

Tensor ops::index_fill(const Tensor& self, Index dim, const Tensor& index, const Tensor& value) {
  const int axis = wrap_dim(dim, self.dim());
  return written(self, value, [&](const Array& x, const Array& v) {
    const Array target = atleast_1d(x);
    return IndexedWrite{target.shape(), entries(target, axis, index), filler(value, v, x.dtype()),
                        Update::assign};
  });
}

Tensor ops::masked_fill(const Tensor& self, const Tensor& mask, const Tensor& value) {
  require_mask(mask);
  return pointwise({self, mask, value}, Promote::none,
                   [&](const Array& x, const Array& chosen, const Array& v) {
                     return where(chosen, filler(value, v, x.dtype()), x);
                   });
}

Tensor ops::masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  return compute({self, source}, [&](const Array& x, const Array& values) {
    return mask_filled_from(x, mask, values);
  });
}

Tensor ops::masked_select(const Tensor& self, const Tensor& mask) {
  const Shape sizes = broadcast_shapes(self.sizes(), mask.sizes());
  return compute({self}, [&](const Array& x) {
    return masked_select(flatten(broadcast_to(x, sizes)), flat_mask(mask, sizes));
  });
}

Tensor ops::masked_select_backward(const Tensor& grad, const Tensor& input, const Tensor& mask) {
  return compute({grad}, [&](const Array& g) {
    return mask_filled_from(zeros(input.sizes(), input.dtype()), mask, g);
  });
}

Tensor ops::take(const Tensor& self, const Tensor& index) {
  const Array positions = checked_positions(index.array(), self.numel(), true);
  return compute({self}, [&](const Array& x) { return take(x, positions); });
}

Tensor ops::take_backward(const Tensor& grad, const Tensor& input, const Tensor& index) {
  return compute({grad}, [&](const Array& g) {
    const Array origin = zeros(input.sizes(), input.dtype());
    return to_elements(origin, index, g, Update::add).applied_to(origin);
  });
}

Tensor ops::put(const Tensor& self, const Tensor& index, const Tensor& source, bool accumulate) {
  return written(self, source, [&](const Array& x, const Array& values) {
    return to_elements(x, index, values, adding_if(accumulate));
  });
}

Tensor ops::nonzero(const Tensor& self) {
  const Arrays found = nonzero(atleast_1d(self.array()));
  return Tensor(self.dim() == 0 ? zeros({found[0].size(), 0}, Dtype::int64) : stack(found, 1));
}

Tensors ops::nonzero_numpy(const Tensor& self) {
  Tensors results;
  for (const Array& positions : nonzero(atleast_1d(self.array()))) results.emplace_back(positions);
  return results;
}

Tensor ops::one_hot(const Tensor& self, Index num_classes) {
  const Array classes = self.array();
  require_int64(classes);
  require(classes.size() > 0 || num_classes > 0,
          "the number of classes must be given for an empty tensor");
  if (num_classes == -1) {
    const auto highest = max(classes).item<Index>();
    require(highest < INT64_MAX, "class {} is too large", highest);
    num_classes = highest + 1;
  }
  const Array column = expand_dims(checked_positions(classes, num_classes), -1);
  return Tensor(astype(column == steps_along(num_classes), Dtype::int64));
}

}  // namespace treadle::torch
