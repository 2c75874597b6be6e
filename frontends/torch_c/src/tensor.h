#pragma once

#include "storage.h"

namespace treadle::torch {

class GradNode;
class Value;
class Tensor;
struct Operator;
struct TensorBody;

/// Where a tensor's gradient goes: to one output of a step of the autograd graph.
struct Edge {
  std::shared_ptr<GradNode> step;
  int output = 0;

  explicit operator bool() const { return step != nullptr; }
};

/// What a sparse or a quantized tensor has beyond a dense one. `Tensor::array` refuses such a
/// tensor, so that no dense kernel can misread it.
class Extension {
 public:
  virtual ~Extension() = default;
  /// Such as "sparse", for messages.
  virtual const char* kind() const = 0;
  /// The type that clients see, if it is not that of the storage.
  virtual std::optional<Type> type() const { return std::nullopt; }
  /// Whether the storage holds one element for each of the tensor's, so that views work and keep
  /// this extension.
  virtual bool is_strided() const { return false; }
  /// Is offered each call that has a tensor of this kind among its arguments, before the kernel.
  /// Returns true if it has set `result`, which the in-place and `_out` forms then store.
  virtual bool intercept(const Operator& op, const Value* arguments, Value& result) const = 0;

  // For a `self` that has this extension. By default they throw, but `assign` takes over a value
  // that has an extension too.

  /// The plain numbers that it stands for.
  virtual Array dense(const Tensor& self) const;
  /// `overwrite`, which may give it another extension.
  virtual void assign(const Tensor& self, const Tensor& value) const;
  virtual std::string describe(const Tensor& self, int line_size) const;
};

/// A counted reference to a mutable tensor, or an undefined one. Constness is that of a pointer.
class Tensor {
 public:
  Tensor() = default;
  /// A new contiguous tensor on the current device. The engine's uint32 positions become int64.
  explicit Tensor(Array value);
  /// It counts its changes in `version`, or else in a counter of its own.
  Tensor(std::shared_ptr<Storage> storage, Geometry geometry, Dtype dtype,
         std::shared_ptr<std::uint64_t> version = nullptr);
  /// A number as a 0-d tensor that takes the least part in promotion.
  static Tensor wrapping(const Scalar& number);

  bool is_defined() const { return body_ != nullptr; }
  bool is_same(const Tensor& other) const { return body_ == other.body_; }
  /// Throws if the tensor is undefined, as does all that follows.
  TensorBody& body() const;
  std::weak_ptr<TensorBody> weak() const { return body_; }

  const Geometry& geometry() const;
  const Shape& sizes() const { return geometry().sizes; }
  int dim() const { return geometry().rank(); }
  /// A negative `dimension` counts from the end.
  Index size(Index dimension) const;
  Index numel() const { return geometry().count(); }
  Dtype dtype() const;
  Type type() const;
  int device() const;
  bool is_wrapped() const;
  Storage& storage() const;

  /// The elements as they are now, outside autograd. Later writes do not change the array.
  Array array() const;
  /// `array`, but also of a sparse or a quantized tensor, as plain numbers.
  Array dense() const;
  /// The only element.
  Scalar item() const;
  /// The order of the dimensions in memory, from the outermost; nothing if it is the plain one.
  std::optional<Axes> memory_order() const;

  /// A view does whenever its base does.
  bool requires_grad() const;
  /// Its history, or else its accumulator. Empty unless it requires grad.
  const Edge& edge() const;

 private:
  std::shared_ptr<TensorBody> body_;
};

using Tensors = std::vector<Tensor>;

/// The cheap way to store a lazy result in `target`, from which it differs in few elements.
struct Patch {
  const TensorBody* target;
  /// All of the target's storage, with those elements changed.
  Array memory;
};

struct TensorBody {
  TensorBody(std::shared_ptr<Storage> cell, Geometry window, Dtype element,
             std::shared_ptr<std::uint64_t> counter)
      : storage(std::move(cell)),
        geometry(std::move(window)),
        dtype(element),
        version(counter ? std::move(counter) : std::make_shared<std::uint64_t>(0)) {}

  std::shared_ptr<Storage> storage;
  Geometry geometry;
  Dtype dtype;
  bool is_wrapped = false;
  std::shared_ptr<const Extension> extension;
  /// Counts the changes in place. Views and `detach` share it, and `data` does not.
  std::shared_ptr<std::uint64_t> version;
  /// Only while the tensor is lazy.
  std::optional<Patch> patch;

  /// The step that made it. A leaf has none.
  Edge edge;
  /// Whether a leaf adds its gradients to `grad`.
  bool collects_grad = false;
  /// Where the gradients of a leaf arrive. It is the same step in all graphs.
  Edge accumulator;
  Tensor grad;
  /// Of a floating or complex view: the tensor, itself no view, that writes go through.
  Tensor base;
  /// Of a view: the version at which `edge` was made. At another, it is out of date.
  std::uint64_t edge_version = 0;
};

inline TensorBody& Tensor::body() const {
  if (!body_) fail("the tensor is undefined");
  return *body_;
}
inline const Geometry& Tensor::geometry() const { return body().geometry; }
inline Dtype Tensor::dtype() const { return body().dtype; }
inline bool Tensor::is_wrapped() const { return body().is_wrapped; }
inline Storage& Tensor::storage() const { return *body().storage; }
inline int Tensor::device() const { return storage().device; }

/// A parameter that takes `{a, b}` or a vector of tensors. Never store one.
class TensorList {
 public:
  TensorList(const std::initializer_list<Tensor>& tensors)
      : TensorList(tensors.begin(), tensors.size()) {}
  TensorList(const Tensors& tensors) : TensorList(tensors.data(), tensors.size()) {}

  std::size_t size() const { return size_; }
  const Tensor* begin() const { return first_; }
  const Tensor* end() const { return first_ + size_; }
  const Tensor& operator[](std::size_t i) const { return first_[i]; }

 private:
  TensorList(const Tensor* first, std::size_t size) : first_(first), size_(size) {}

  const Tensor* first_;
  std::size_t size_;
};

/// The dtype of an op on the defined ones of `tensors`. One with dimensions outranks a 0-d one, and
/// that a wrapped number, unless the lesser is of a higher category.
Dtype result_type(TensorList tensors);

/// Gives `fresh`, which is contiguous and has no views, the strides of `like` if those are dense.
/// PyTorch does that for the results of elementwise ops, `clone` and the `_like` factories.
Tensor with_strides_like(Tensor fresh, const Tensor& like);

/// Computes a result that is still lazy.
void settle(const Tensor& tensor);
/// The same for several, in one pass.
void settle(const Tensors& tensors);

}  // namespace treadle::torch
