#include "mutation.h"

#include <algorithm>
#include <mutex>

#include "compute.h"
#include "saved.h"
#include "window.h"

namespace treadle::torch {
namespace {

// The gradient of a view of a contiguous tensor.
class ViewGradNode final : public GradNode {
 public:
  ViewGradNode(Edge parent, Shape parent_sizes, Geometry view)
      : GradNode({std::move(parent)}),
        parent_sizes_(std::move(parent_sizes)),
        view_(std::move(view)) {}

  Tensors pull(const Tensors& gradients) override {
    return {
        compute({gradients[0]}, [&](const Array& g) { return spread(g, view_, parent_sizes_); })};
  }

 private:
  Shape parent_sizes_;
  Geometry view_;
};

// A tensor's place in its storage, counted in real numbers so that any two can be compared.
struct Place {
  explicit Place(const Tensor& tensor)
      : window(tensor.geometry()), holds_complex(is_complex(tensor.dtype())) {
    if (holds_complex) window = window.of_parts();
  }

  Array read(const Array& memory) const {
    const Array values = read_window(memory, window);
    return holds_complex ? as_complex(values) : values;
  }
  Array spread(const Array& values, const Place& other) const {
    return torch::spread(holds_complex ? as_real(values) : values, window,
                         {std::max(window.end(), other.window.end())});
  }

  Geometry window;
  bool holds_complex;
};

// The gradient of a view that is known only by its place in the storage.
class StridedGradNode final : public GradNode {
 public:
  StridedGradNode(const Tensor& parent, const Tensor& view)
      : GradNode({parent.edge()}), parent_(parent), view_(view) {}

  Tensors pull(const Tensors& gradients) override {
    return {compute({gradients[0]}, [&](const Array& g) {
      const Array memory = view_.spread(g, parent_);
      if (parent_.window.is_dense()) return parent_.read(memory);
      // Elements of the parent that lie in one place share its gradient.
      const Array uses =
          spread(ones(parent_.window.sizes, memory.dtype()), parent_.window, memory.shape());
      return parent_.read(memory / maximum(uses, 1));
    })};
  }

 private:
  Place parent_;
  Place view_;
};

// A copy, or a write through a view. Its inputs are the base as it was, and the values that were
// written.
class WriteGradNode final : public GradNode {
 public:
  WriteGradNode(const Tensor& base, const Tensor& view, Edge values)
      : GradNode({base.edge(), std::move(values)}), base_(base), view_(view) {}

  Tensors pull(const Tensors& gradients) override {
    return compute_all({gradients[0]}, [&](const Array& g) {
      const Array memory = base_.spread(g, view_);
      const Array hole = broadcast_to(constant(0, memory.dtype()), view_.window.sizes);
      return Arrays{base_.read(write_window(memory, view_.window, hole)), view_.read(memory)};
    });
  }

 private:
  Place base_;
  Place view_;
};

// Undefined unless `tensor` is a view that autograd follows.
const Tensor& base_of(const Tensor& tensor) {
  TensorBody& body = tensor.body();
  if (body.base.is_defined() && body.base.body().storage != body.storage) body.base = {};
  return body.base;
}

Tensor sharing(const Tensor& self, Geometry window, Dtype dtype) {
  const TensorBody& body = self.body();
  if (body.extension && !body.extension->is_strided())
    fail("a {} tensor has no views", body.extension->kind());
  Tensor view(body.storage, std::move(window), dtype, body.version);
  view.body().extension = body.extension;
  if (is_inexact(dtype)) {
    view.body().base = base_of(self).is_defined() ? body.base : self;
    view.body().edge_version = *body.version;
  }
  return view;
}

// As in PyTorch 1.7.1, a write through a view of a leaf is refused only by the backward pass.
void require_changeable(const Tensor& self) {
  require(!is_grad_enabled() || !self.requires_grad() || !is_leaf(self),
          "a leaf that requires grad cannot be changed in place; turn grad off first");
}

Tensor fitted(const Tensor& value, const Tensor& self) {
  require(broadcast_shapes(value.sizes(), self.sizes()) == self.sizes(),
          "values of sizes {} cannot be written to a tensor of sizes {}", value.sizes(),
          self.sizes());
  const auto same = [](const Array& x) { return x; };
  const auto filled = [&](const Array& x) { return full(self.sizes(), x, self.dtype()); };
  RecordedOp recorded;
  Tensor result = value.sizes() == self.sizes() ? pointwise({value}, self.dtype(), same)
                                                : compute({value}, filled);
  recorded.save_nothing();
  return result;
}

// Whether the history of `value` can stand for that of `self`, once it is written there. It must be
// no other tensor's, and give a gradient to what `self` was.
bool continues(const Tensor& self, const Tensor& value) {
  if (value.weak().use_count() > 1 || base_of(self).is_defined() || !value.requires_grad())
    return false;
  const auto is_old_self = [&](const Edge& input) { return input.step == self.edge().step; };
  return !self.requires_grad() || std::ranges::any_of(value.edge().step->inputs, is_old_self);
}

// The history of `self`, or of its base, after `value` is written to it.
Edge history_after_write(const Tensor& self, const Tensor& root, const Tensor& value) {
  if (!is_grad_enabled() || !(root.requires_grad() || value.requires_grad()))
    return root.body().edge;
  if (continues(self, value)) return value.edge();
  return {std::make_shared<WriteGradNode>(root, self, value.edge())};
}

// `value` has the sizes and the dtype of `self`.
void store(const Tensor& self, Tensor value) {
  TensorBody& body = self.body();
  if (std::optional<Patch>& patch = value.body().patch; patch && patch->target == &body) {
    Array memory = std::move(patch->memory);
    const Geometry all = Geometry::contiguous(memory.shape());
    value = {};
    return body.storage->write(all, std::move(memory), true);
  }
  Array values = value.array();
  // A view of the same buffer would make the engine copy all the rest of it.
  if (value.body().storage == body.storage) values = full(self.sizes(), values);
  const bool cannot_fail = value.storage().is_certain;
  value = {};
  body.storage->write(body.geometry, std::move(values), cannot_fail);
}

}  // namespace

// As in PyTorch, a view learns of its base's history only when one of them is written. One that was
// made with grad off, or before the base required it, is until then a leaf that collects nothing.
const Edge& Tensor::edge() const {
  TensorBody& self = body();
  const Tensor& base = base_of(*this);
  if (!base.is_defined()) return self.edge || !self.collects_grad ? self.edge : self.accumulator;
  static std::mutex mutex;  // Several threads may read one view.
  const std::lock_guard lock(mutex);
  if (self.edge_version != *self.version && (self.edge || base.requires_grad())) {
    const DeviceScope scope(device());
    self.edge = {std::make_shared<StridedGradNode>(base, *this)};
    self.edge_version = *self.version;
  }
  return self.edge || !requires_grad() ? self.edge : accumulator_of(*this);
}

bool Tensor::requires_grad() const {
  const auto has_own = [](const TensorBody& body) { return body.collects_grad || body.edge; };
  const Tensor& base = base_of(*this);
  return (base.is_defined() && has_own(base.body())) || has_own(body());
}

Tensor make_view(const Tensor& self, FunctionRef<void(Geometry&)> change) {
  Geometry window = self.geometry();
  change(window);
  count_of(window.sizes);
  Tensor view = sharing(self, std::move(window), self.dtype());
  if (self.requires_grad() && is_grad_enabled()) {
    Geometry relative = Geometry::contiguous(self.sizes());
    change(relative);
    view.body().edge = {
        std::make_shared<ViewGradNode>(self.edge(), self.sizes(), std::move(relative))};
  }
  return view;
}

Tensor strided_view(const Tensor& self, const Geometry& window, Dtype dtype) {
  const Index capacity = self.storage().capacity(dtype);
  require(window.end() <= capacity,
          "sizes {} with strides {} from offset {} reach outside a storage of {} elements",
          window.sizes, window.strides, window.offset, capacity);
  Tensor view = sharing(self, window, dtype);
  if (self.requires_grad() && is_grad_enabled())
    view.body().edge = {std::make_shared<StridedGradNode>(self, view)};
  return view;
}

Tensor detached(const Tensor& self) {
  Tensor result(self.body().storage, self.geometry(), self.dtype(), self.body().version);
  result.body().extension = self.body().extension;
  return result;
}

Tensor unversioned(const Tensor& self) {
  Tensor result = detached(self);
  result.body().version = std::make_shared<std::uint64_t>(0);
  return result;
}

void become(const Tensor& self, const Tensor& view) {
  require_changeable(self);
  TensorBody& body = self.body();
  if (view.body().edge) body.edge = view.body().edge;
  body.geometry = view.geometry();
  ++*body.version;
}

void Extension::assign(const Tensor& self, const Tensor& value) const {
  require(value.body().extension != nullptr, "dense values cannot be written to a {} tensor",
          kind());
  rebind(self, detached(value));
}

void overwrite(const Tensor& self, Tensor value) {
  if (value.is_same(self)) return;
  require_changeable(self);
  TensorBody& body = self.body();
  if (body.extension) return body.extension->assign(self, value);
  require(!body.geometry.is_expanded(),
          "several elements of the tensor lie in one place; clone it before writing to it");
  if (!(value.sizes() == self.sizes()) || value.dtype() != self.dtype())
    value = fitted(value, self);
  const Tensor& root = base_of(self).is_defined() ? body.base : self;
  Edge history = history_after_write(self, root, value);
  store(self, std::move(value));
  ++*body.version;
  root.body().edge = std::move(history);
}

void resize(const Tensor& self, const Shape& sizes) {
  if (sizes == self.sizes()) return;
  require(!self.requires_grad(), "a tensor that requires grad cannot be resized");
  TensorBody& body = self.body();
  if (body.extension && !body.extension->is_strided())
    fail("this op does not resize a {} tensor", body.extension->kind());
  count_of(sizes);
  Geometry window = Geometry::contiguous(sizes, body.geometry.offset);
  body.storage->grow(window.end(), body.dtype);
  body.geometry = std::move(window);
}

void rebind(const Tensor& self, const Tensor& source) {
  require(source.dtype() == self.dtype(), "the source must have the dtype {}, got {}", self.dtype(),
          source.dtype());
  require(!is_grad_enabled() || (!self.requires_grad() && !source.requires_grad()),
          "a change of storage has no derivative; turn grad off first");
  TensorBody& body = self.body();
  ++*body.version;
  body.storage = source.body().storage;
  body.geometry = source.geometry();
  body.extension = source.body().extension;
  body.base = {};
}

}  // namespace treadle::torch
