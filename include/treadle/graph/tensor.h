#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "treadle/array.h"

namespace treadle::graph::detail {
struct Access;
struct TensorState;
}  // namespace treadle::graph::detail

TREADLE_PUBLIC_BEGIN
namespace treadle::graph {

/// Row-major elements that the caller owns: raw bytes, a vector or an `Array`. They may be more
/// than a tensor needs. Where their dtype is known, it must be the tensor's.
class Data {
 public:
  /// `owner` is released, on any thread, when nothing needs the bytes any more.
  Data(const void* bytes, std::size_t size, std::optional<Dtype> dtype = {},
       std::shared_ptr<const void> owner = {});
  Data(void* bytes, std::size_t size, std::optional<Dtype> dtype = {},
       std::shared_ptr<const void> owner = {});
  template <class T>
  Data(const std::vector<T>& values)
      : Data(values.data(), values.size() * sizeof(T), dtype_of<T>()) {}
  template <class T>
  Data(std::vector<T>& values) : Data(values.data(), values.size() * sizeof(T), dtype_of<T>()) {}
  Data(Array array);

 private:
  friend struct detail::Access;
  void* bytes_ = nullptr;
  std::size_t size_;
  bool is_writable_ = false;
  std::optional<Dtype> dtype_;
  std::shared_ptr<const void> owner_;
  OptionalArray array_;
};

/// Images are (batch, channels, height, width), and sequences are (batch, steps, features).
struct TensorDescriptor {
  TensorDescriptor(std::initializer_list<Index> lengths) : shape(lengths) {}
  TensorDescriptor(Shape lengths, Dtype type = Dtype::float32)
      : shape(std::move(lengths)), dtype(type) {}
  /// Throws unless a tensor can be like this.
  void validate() const;

  /// One to `max_tensor_rank` axes, none of them empty.
  Shape shape;
  Dtype dtype = Dtype::float32;
  /// If given, how many steps of each sequence count. The rest is padding.
  Shape sequence_lengths;
  /// Says that the longest sequence comes first.
  bool sorted_sequences = false;
};
inline constexpr int max_tensor_rank = 8;

/// With fans of `size / shape[0]` and `size / shape[1]`, the last two have the variance
/// `2 / (sum of the fans)`.
enum class Initializer : std::uint8_t {
  uniform = 1,  ///< On [0, 1).
  glorot_uniform,
  xavier,  ///< Normal.
};
/// Makes the initializers, and the dropout inside LSTM and attention layers, repeatable.
void set_seed(std::uint64_t seed);

/// An input, a weight or a layer's result. Whatever reads or writes its value first waits for the
/// runs that are queued.
class Tensor {
 public:
  /// No tensor, such as the biases of a layer that has none.
  Tensor() = default;
  /// A tensor with no value yet.
  static Tensor placeholder(const TensorDescriptor& descriptor);
  static Tensor of(const Array& value);
  static Tensor filled(const TensorDescriptor& descriptor, const Scalar& value);
  static Tensor random(const TensorDescriptor& descriptor,
                       Initializer initializer = Initializer::glorot_uniform);
  /// `data` is read when a graph that uses the tensor is compiled, and `synchronize` writes to it.
  /// It must outlive the tensor.
  static Tensor borrowing(const TensorDescriptor& descriptor, const Data& data);
  /// A new tensor with the same descriptor, value and label.
  Tensor clone() const;

  explicit operator bool() const { return state_ != nullptr; }
  friend bool operator==(const Tensor& a, const Tensor& b) { return a.state_ == b.state_; }
  /// Unique in the process.
  std::uint64_t id() const;
  const TensorDescriptor& descriptor() const;
  const Shape& shape() const { return descriptor().shape; }
  Dtype dtype() const { return descriptor().dtype; }
  std::string label() const;
  void set_label(std::string label) const;
  /// That of the last graph that was compiled with it.
  std::optional<Device> device() const;

  /// A result has a value from its graph's last run, in that run's batch size.
  OptionalArray value_if_any() const;
  /// Throws if there is none.
  Array value() const;
  /// Writes the value to the start of `out`.
  void read(const Data& out) const;
  /// Copies `data` now.
  void write(const Data& data) const;
  /// `write`, after which the tensor borrows `data`.
  void bind(const Data& data) const;
  /// Brings the value and the optimizer's state back to the writable data that they borrow.
  void synchronize() const;

  /// Whether an optimizer may change it. At first it may.
  bool is_updatable() const;
  void set_updatable(bool is_updatable) const;
  /// What the optimizer remembers, in the order that its rule gives, and in at least float32.
  Arrays optimizer_state() const;
  /// Copies `state` now. `synchronize` writes to it, so bytes and vectors must outlive the tensor.
  void bind_optimizer_state(const std::vector<Data>& state) const;

  /// `round(x / scale) + zero_point` with ties to even, saturated to int8, uint8 or int32. Each of
  /// the two has one element, or one for each entry along `axis`.
  Tensor quantized(Dtype dtype, const Tensor& scale, const Tensor& zero_point, int axis = 0) const;
  /// `(q - zero_point) * scale`, in float32.
  Tensor dequantized(const Tensor& scale, const Tensor& zero_point, int axis = 0) const;

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::TensorState> state_;
};

using Tensors = std::vector<Tensor>;

}  // namespace treadle::graph
TREADLE_PUBLIC_END
