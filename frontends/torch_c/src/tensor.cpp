#include "tensor.h"

#include <algorithm>

#include "treadle/ops/elementwise.h"
#include "treadle/ops/layout.h"

namespace treadle::torch {
namespace {

Dtype promoted(std::optional<Dtype> so_far, Dtype dtype) {
  return so_far && *so_far != dtype ? promote_types(*so_far, dtype) : dtype;
}

std::optional<Dtype> outranking(std::optional<Dtype> higher, std::optional<Dtype> lower) {
  if (!higher || !lower) return higher ? higher : lower;
  return category_of(*lower) > category_of(*higher) ? lower : higher;
}

}  // namespace

Array Extension::dense(const Tensor& self) const { return self.array(); }

std::string Extension::describe(const Tensor& /*self*/, int /*line_size*/) const {
  fail("a {} tensor cannot be printed", kind());
}

Tensor::Tensor(Array value) {
  if (is_unsigned(value.dtype()) && value.dtype() != Dtype::uint8)
    value = astype(value, Dtype::int64);
  Geometry geometry = Geometry::contiguous(value.shape());
  const Dtype dtype = value.dtype();
  body_ = std::make_shared<TensorBody>(std::make_shared<Storage>(std::move(value)),
                                       std::move(geometry), dtype, nullptr);
}

Tensor::Tensor(std::shared_ptr<Storage> storage, Geometry geometry, Dtype dtype,
               std::shared_ptr<std::uint64_t> version)
    : body_(std::make_shared<TensorBody>(std::move(storage), std::move(geometry), dtype,
                                         std::move(version))) {}

Tensor Tensor::wrapping(const Scalar& number) {
  constexpr Dtype widest[] = {Dtype::bool_, Dtype::int64, Dtype::float64, Dtype::complex64};
  Tensor wrapped(Array(number, widest[static_cast<int>(number.kind())]));
  wrapped.body_->is_wrapped = true;
  return wrapped;
}

Index Tensor::size(Index dimension) const {
  require(dim() > 0, "a 0-d tensor has no dimension {}", dimension);
  return sizes()[wrap_dim(dimension, dim())];
}

Type Tensor::type() const {
  const Type stored = to_type(dtype());
  return body_->extension ? body_->extension->type().value_or(stored) : stored;
}

Array Tensor::array() const {
  const TensorBody& self = body();
  if (self.extension) fail("this op does not take a {} tensor", self.extension->kind());
  return self.storage->read(self.geometry, self.dtype);
}

Array Tensor::dense() const { return body().extension ? body_->extension->dense(*this) : array(); }

Scalar Tensor::item() const {
  require(numel() == 1, "only a tensor of one element is a number, got sizes {}", sizes());
  return dense().scalar();
}

std::optional<Axes> Tensor::memory_order() const {
  if (dim() < 2 || (storage().is_plain() && geometry().is_contiguous())) return std::nullopt;
  const auto order_of = [](const Geometry& actual) -> std::optional<Axes> {
    if (actual.is_contiguous() || actual.is_expanded()) return std::nullopt;
    Axes order = actual.order();
    return std::ranges::is_sorted(order) ? std::nullopt : std::optional(std::move(order));
  };
  if (!storage().is_whole(geometry(), dtype())) return order_of(geometry());
  return order_of({sizes(), storage().value().strides()});
}

Dtype result_type(TensorList tensors) {
  const auto is_like_first = [&](const Tensor& tensor) {
    return tensor.is_defined() && !tensor.is_wrapped() && tensor.dtype() == tensors[0].dtype();
  };
  if (tensors.size() > 0 && std::ranges::all_of(tensors, is_like_first)) return tensors[0].dtype();
  std::optional<Dtype> dimensioned;
  std::optional<Dtype> zero_dim;
  std::optional<Dtype> wrapped;
  for (const Tensor& tensor : tensors) {
    if (!tensor.is_defined()) continue;
    if (tensor.is_wrapped()) {
      wrapped = promoted(wrapped, is_floating(tensor.dtype()) ? Dtype::float32 : tensor.dtype());
    } else {
      std::optional<Dtype>& group = tensor.dim() > 0 ? dimensioned : zero_dim;
      group = promoted(group, tensor.dtype());
    }
  }
  const std::optional<Dtype> result = outranking(dimensioned, outranking(zero_dim, wrapped));
  if (!result) fail("the tensor is undefined");
  return *result;
}

Tensor with_strides_like(Tensor fresh, const Tensor& like) {
  const Geometry& model = like.geometry();
  if (model.is_contiguous() || !(model.sizes == fresh.sizes()) || !model.is_dense()) return fresh;
  const Axes order = model.order();
  TensorBody& body = fresh.body();
  body.storage = std::make_shared<Storage>(transpose(body.storage->value(), order));
  body.geometry = Geometry::dense(model.sizes, order);
  return fresh;
}

void settle(const Tensor& tensor) {
  if (!tensor.is_defined()) return;
  if (tensor.body().patch) tensor.body().patch.reset();
  tensor.storage().settle();
}

void settle(const Tensors& tensors) {
  Arrays lazy;
  for (const Tensor& tensor : tensors) {
    if (!tensor.is_defined() || tensor.storage().is_plain()) continue;
    Array value = tensor.storage().value();
    if (!value.is_evaluated()) lazy.push_back(std::move(value));
  }
  if (!lazy.empty()) eval(lazy);
  for (const Tensor& tensor : tensors) settle(tensor);
}

}  // namespace treadle::torch
