// The ops of the shape family that make one view.

#include <algorithm>

#include "compute.h"
#include "families/shape.h"
#include "mutation.h"
#include "window.h"

namespace treadle::torch {
namespace {

int real_dim(const Tensor& self, Index dim) {
  require(self.dim() > 0, "the tensor must have at least one dimension");
  return wrap_dim(dim, self.dim());
}

// The gradient of an op that makes a view, for a contiguous input.
Tensor view_backward(const Tensor& grad, const Shape& sizes,
                     FunctionRef<Tensor(const Tensor&)> view) {
  count_of(sizes);
  const Tensor input(broadcast_to(constant(0, grad.dtype()), sizes));
  const Geometry window = view(input).geometry();
  return compute(
      {grad}, [&](const Array& g) { return spread(broadcast_to(g, window.sizes), window, sizes); });
}

}  // namespace

Tensor ops::alias(const Tensor& self) {
  return make_view(self, [](Geometry&) {});
}

Tensor ops::as_strided(const Tensor& self, const Shape& size, const Shape& stride,
                       std::optional<Index> storage_offset) {
  const Index offset = storage_offset.value_or(self.geometry().offset);
  return strided_view(self, Geometry::checked(size, stride, offset), self.dtype());
}

Tensor ops::view(const Tensor& self, const Shape& size) {
  const Shape sizes = inferred(size, self.numel());
  return make_view(self, [&](Geometry& g) {
    std::optional<Geometry> reshaped = g.reshape(sizes);
    if (!reshaped) {
      fail("sizes {} with strides {} cannot be viewed as {}; use reshape", g.sizes, g.strides,
           sizes);
    }
    g = *std::move(reshaped);
  });
}

Tensor ops::reshape(const Tensor& self, const Shape& shape) {
  const Shape sizes = inferred(shape, self.numel());
  if (self.geometry().reshape(sizes)) return view(self, sizes);
  return compute({self}, [&](const Array& x) { return reshape(x, sizes); });
}

Tensor ops::view_as(const Tensor& self, const Tensor& other) { return view(self, other.sizes()); }
Tensor ops::reshape_as(const Tensor& self, const Tensor& other) {
  return reshape(self, other.sizes());
}

Tensor ops::_reshape_from_tensor(const Tensor& self, const Tensor& shape) {
  require(shape.dim() == 1 && shape.dtype() == Dtype::int64,
          "the shape must be a vector of int64, got {} with sizes {}", shape.dtype(),
          shape.sizes());
  const std::vector<Index> sizes = shape.array().to_vector<Index>();
  return reshape(self, {sizes.begin(), sizes.end()});
}

Tensor ops::_shape_as_tensor(const Tensor& self) {
  return Tensor(Array::copy_of(self.sizes().data(), {self.dim()}, Dtype::int64));
}

Tensor ops::flatten(const Tensor& self, Index start_dim, Index end_dim) {
  const int first = wrap_dim(start_dim, self.dim());
  const int last = wrap_dim(end_dim, self.dim());
  require(first <= last, "start_dim {} must not come after end_dim {}", start_dim, end_dim);
  if (self.dim() == 0) return reshape(self, {1});
  if (first == last) return self;
  Shape sizes = self.sizes();
  for (int dim = last; dim > first; --dim) {
    sizes[first] *= sizes[dim];
    sizes.erase_at(dim);
  }
  return reshape(self, sizes);
}

Tensor ops::unflatten(const Tensor& self, Index dim, const Shape& sizes) {
  require(!sizes.empty(), "the sizes must not be empty");
  int place = real_dim(self, dim);
  Shape result = self.sizes();
  result.erase_at(place);
  for (const Index size : inferred(sizes, self.size(dim))) result.insert_at(place++, size);
  return view(self, result);
}

Tensor ops::squeeze(const Tensor& self) {
  return make_view(self, [](Geometry& g) {
    for (int dim = g.rank(); dim-- > 0;) {
      if (g.sizes[dim] == 1) g.erase(dim);
    }
  });
}

Tensor ops::squeeze(const Tensor& self, Index dim) {
  const int axis = wrap_dim(dim, self.dim());
  return self.dim() > 0 && self.size(axis) == 1 ? select(self, axis, 0) : alias(self);
}

Tensor ops::unsqueeze(const Tensor& self, Index dim) {
  const int axis = wrap_dim(dim, self.dim() + 1);
  return make_view(self, [&](Geometry& g) {
    g.insert(axis, 1, axis < g.rank() ? g.sizes[axis] * g.strides[axis] : 1);
  });
}

Tensor ops::expand(const Tensor& self, const Shape& size, bool /*implicit*/) {
  const int added = static_cast<int>(size.size()) - self.dim();
  require(added >= 0, "sizes {} cannot be expanded to the fewer sizes {}", self.sizes(), size);
  return make_view(self, [&](Geometry& g) {
    for (int dim = 0; dim < added; ++dim) g.insert(dim, size[dim], 0);
    for (int dim = added; dim < g.rank(); ++dim) {
      if (size[dim] == -1 || size[dim] == g.sizes[dim]) continue;
      require(g.sizes[dim] == 1, "sizes {} cannot be expanded to {}", self.sizes(), size);
      g.sizes[dim] = size[dim];
      g.strides[dim] = 0;
    }
  });
}

Tensor ops::expand_as(const Tensor& self, const Tensor& other) {
  return expand(self, other.sizes(), false);
}

Tensor ops::permute(const Tensor& self, const Shape& dims) {
  require(std::ssize(dims) == self.dim(), "the order {} does not match the sizes {}", dims,
          self.sizes());
  const Axes order = wrap_dims(dims, self.dim());
  return make_view(self, [&](Geometry& g) { g = g.permute(order); });
}

Tensor ops::transpose(const Tensor& self, Index dim0, Index dim1) {
  const int a = wrap_dim(dim0, self.dim());
  const int b = wrap_dim(dim1, self.dim());
  return make_view(self, [&](Geometry& g) {
    if (a == b) return;
    std::swap(g.sizes[a], g.sizes[b]);
    std::swap(g.strides[a], g.strides[b]);
  });
}

Tensor ops::t(const Tensor& self) {
  require(self.dim() <= 2, "the tensor must have at most 2 dimensions, got sizes {}", self.sizes());
  return transpose(self, 0, -1);
}

Tensor ops::numpy_t(const Tensor& self) {
  return make_view(self, [](Geometry& g) {
    std::ranges::reverse(g.sizes);
    std::ranges::reverse(g.strides);
  });
}

Tensor ops::movedim(const Tensor& self, const Shape& source, const Shape& destination) {
  require(source.size() == destination.size(), "source {} and destination {} differ in length",
          source, destination);
  const Axes from = wrap_dims(source, self.dim());
  const Axes to = wrap_dims(destination, self.dim());
  Shape order;
  for (int place = 0, kept = 0; place < self.dim(); ++place) {
    while (std::ranges::count(from, kept) > 0) ++kept;
    const int* moved = std::ranges::find(to, place);
    order.push_back(moved != to.end() ? from[moved - to.begin()] : kept++);
  }
  return permute(self, order);
}

Tensor ops::movedim(const Tensor& self, Index source, Index destination) {
  return movedim(self, Shape{source}, Shape{destination});
}

Tensor ops::select(const Tensor& self, Index dim, Index index) {
  const int axis = real_dim(self, dim);
  const Index size = self.size(axis);
  require(index >= -size && index < size, "index {} is out of range for dimension {} of sizes {}",
          index, axis, self.sizes());
  return make_view(self, [&](Geometry& g) {
    g.offset += (index < 0 ? index + size : index) * g.strides[axis];
    g.erase(axis);
  });
}

Tensor ops::slice(const Tensor& self, Index dim, Index start, Index end, Index step) {
  require(step > 0, "the step must be positive, got {}", step);
  const int axis = real_dim(self, dim);
  const Index size = self.size(axis);
  const Index first = std::clamp<Index>(start < 0 ? start + size : start, 0, size);
  const Index length = std::clamp<Index>(end < 0 ? end + size : end, first, size) - first;
  return make_view(self, [&](Geometry& g) {
    g.offset += first * g.strides[axis];
    g.sizes[axis] = length == 0 ? 0 : (length - 1) / step + 1;
    if (step < length) g.strides[axis] *= step;
  });
}

Tensor ops::narrow(const Tensor& self, Index dim, Index start, Index length) {
  const Index size = self.size(dim);
  const Index first = start < 0 ? start + size : start;
  require(first >= 0 && length >= 0 && length <= size - first,
          "{} elements from {} do not lie within dimension {} of sizes {}", length, start, dim,
          self.sizes());
  return slice(self, dim, first, first + length, 1);
}

Tensor ops::narrow(const Tensor& self, Index dim, const Tensor& start, Index length) {
  require(start.dim() == 0 && is_integer(start.dtype()), "start must be a 0-d integer tensor");
  return narrow(self, dim, start.array().item<Index>(), length);
}

Tensor ops::narrow_copy(const Tensor& self, Index dim, Index start, Index length) {
  return compute({narrow(self, dim, start, length)}, [](const Array& x) { return contiguous(x); });
}

Tensor ops::diagonal(const Tensor& self, Index offset, Index dim1, Index dim2) {
  const int a = real_dim(self, dim1);
  const int b = real_dim(self, dim2);
  require(a != b, "the two dimensions must differ, got {} and {}", dim1, dim2);
  const Index shift = std::clamp(offset, -self.size(a), self.size(b));
  const Index row = std::max<Index>(-shift, 0);
  const Index column = std::max<Index>(shift, 0);
  const Index length = std::min(self.size(a) - row, self.size(b) - column);
  return make_view(self, [&](Geometry& g) {
    if (length > 0) g.offset += row * g.strides[a] + column * g.strides[b];
    g.insert(g.rank(), length, g.strides[a] + g.strides[b]);
    g.erase(std::max(a, b));
    g.erase(std::min(a, b));
  });
}

Tensor ops::unfold(const Tensor& self, Index dimension, Index size, Index step) {
  const int axis = wrap_dim(dimension, self.dim());
  const Index length = self.dim() == 0 ? 1 : self.size(axis);
  require(size >= 0 && size <= length, "the size must be in [0, {}], got {}", length, size);
  require(step > 0, "the step must be positive, got {}", step);
  return make_view(self, [&](Geometry& g) {
    if (g.rank() == 0) return g.insert(0, size, 1);
    g.insert(g.rank(), size, g.strides[axis]);
    g.sizes[axis] = (length - size) / step + 1;
    if (g.sizes[axis] > 1) g.strides[axis] *= step;
  });
}

Tensor ops::view_as_real(const Tensor& self) {
  require(is_complex(self.dtype()), "the tensor must be complex, got {}", self.dtype());
  return strided_view(self, self.geometry().of_parts(), Dtype::float32);
}

Tensor ops::view_as_complex(const Tensor& self) {
  require(self.dtype() == Dtype::float32, "the only complex type is made of float32, got {}",
          self.dtype());
  Geometry window = self.geometry();
  require(self.dim() > 0 && window.sizes.back() == 2 && window.strides.back() == 1,
          "the last dimension must have size 2 and stride 1, got sizes {} and strides {}",
          window.sizes, window.strides);
  window.erase(window.rank() - 1);
  const auto halve = [&](Index& step) {
    require(step % 2 == 0, "the offset {} and all strides but the last of {} must be even",
            self.geometry().offset, self.geometry().strides);
    step /= 2;
  };
  std::ranges::for_each(window.strides, halve);
  halve(window.offset);
  return strided_view(self, window, Dtype::complex64);
}

Tensor ops::real(const Tensor& self) { return select(view_as_real(self), -1, 0); }
Tensor ops::imag(const Tensor& self) { return select(view_as_real(self), -1, 1); }

Tensor ops::atleast_1d(const Tensor& self) { return self.dim() > 0 ? self : unsqueeze(self, 0); }
Tensor ops::atleast_2d(const Tensor& self) {
  return self.dim() > 1 ? self : unsqueeze(atleast_1d(self), 0);
}
Tensor ops::atleast_3d(const Tensor& self) {
  return self.dim() > 2 ? self : unsqueeze(atleast_2d(self), -1);
}

// The ABI cannot name a dimension, and only named ones can be aligned.
Tensor ops::align_as(const Tensor& self, const Tensor& other) {
  require(self.dim() == other.dim(),
          "tensors without names must have the same number of dimensions, got sizes {} and {}",
          self.sizes(), other.sizes());
  return alias(self);
}

// The forms that change a tensor's own geometry.

void ops::as_strided_(const Tensor& self, const Shape& size, const Shape& stride,
                      std::optional<Index> storage_offset) {
  become(self, as_strided(self, size, stride, storage_offset));
}
void ops::squeeze_(const Tensor& self) { become(self, squeeze(self)); }
void ops::squeeze_(const Tensor& self, Index dim) { become(self, squeeze(self, dim)); }
void ops::unsqueeze_(const Tensor& self, Index dim) { become(self, unsqueeze(self, dim)); }
void ops::t_(const Tensor& self) { become(self, t(self)); }
void ops::transpose_(const Tensor& self, Index dim0, Index dim1) {
  become(self, transpose(self, dim0, dim1));
}
void ops::resize_(const Tensor& self, const Shape& size) { resize(self, size); }
void ops::resize_as_(const Tensor& self, const Tensor& the_template) {
  resize(self, the_template.sizes());
}
void ops::set_(const Tensor& self) { rebind(self, Tensor(zeros({0}, self.dtype()))); }
void ops::set_(const Tensor& self, const Tensor& source) { rebind(self, source); }

// The explicit gradients.

Tensor ops::select_backward(const Tensor& grad, const Shape& input_sizes, Index dim, Index index) {
  return view_backward(grad, input_sizes, [&](const Tensor& x) { return select(x, dim, index); });
}

Tensor ops::slice_backward(const Tensor& grad, const Shape& input_sizes, Index dim, Index start,
                           Index end, Index step) {
  return view_backward(grad, input_sizes,
                       [&](const Tensor& x) { return slice(x, dim, start, end, step); });
}

Tensor ops::diagonal_backward(const Tensor& grad, const Shape& input_sizes, Index offset,
                              Index dim1, Index dim2) {
  return view_backward(grad, input_sizes,
                       [&](const Tensor& x) { return diagonal(x, offset, dim1, dim2); });
}

Tensor ops::unfold_backward(const Tensor& grad_in, const Shape& input_sizes, Index dim, Index size,
                            Index step) {
  return view_backward(grad_in, input_sizes,
                       [&](const Tensor& x) { return unfold(x, dim, size, step); });
}

}  // namespace treadle::torch
