#pragma once

#include <functional>
#include <mutex>

#include "messages.h"
#include "treadle/graph/tensor.h"
#include "turns.h"
#include "value.h"

namespace treadle::graph {

/// Text that any thread may change without taking a turn.
class Label {
 public:
  std::string get() const;
  void set(std::string text);

 private:
  mutable std::mutex mutex_;
  std::string text_;
};

struct detail::TensorState {
  explicit TensorState(TensorDescriptor described);

  const Id id;
  const TensorDescriptor descriptor;
  Label label;
  bool is_result = false;

  // The rest needs a turn. The value is the first that one of these three gives.
  std::optional<Value> value;
  /// Computes what a run did not store.
  std::function<std::optional<Value>()> recall;
  std::optional<Data> borrowed;

  /// Whether the value came with a batch, and so must not be taken for that of the next.
  bool is_from_batch = false;
  bool is_updatable = true;
  std::vector<Value> optimizer_state;
  std::vector<Data> borrowed_optimizer_state;
  /// The kind of rule that the state belongs to, once one has used it, and what others have left.
  std::optional<std::size_t> optimizer_rule;
  std::map<std::size_t, std::vector<Value>> states_of_other_rules;
  std::optional<Device> device;
};

struct detail::Access {
  template <class Handle>
  static auto& pointer(Handle& handle) {
    return handle.state_;
  }
  template <class Handle, class State>
  static Handle adopt(std::shared_ptr<State> state) {
    Handle handle;
    handle.state_ = std::move(state);
    return handle;
  }

  /// Throws unless `data` has the elements of a `tensor` that is cut to `shape`.
  static void check(const Data& data, const Tensor& tensor, const Shape& shape, Dtype dtype);
  /// An evaluated copy of them.
  static Array copy(const Data& data, const Shape& shape, Dtype dtype);
  static const void* address(const Data& data) { return data.bytes_; }
  /// Null if it cannot be written.
  static void* writable(const Data& data) { return data.is_writable_ ? data.bytes_ : nullptr; }
  static bool declares_dtype(const Data& data, Dtype dtype) { return data.dtype_ == dtype; }
};
using detail::Access;

/// Throws for a `Tensor{}`.
detail::TensorState& state_of(const Tensor& tensor);
std::optional<Value> current_value(const Tensor& tensor);
/// `current_value`, which from now on no longer follows borrowed data.
std::optional<Value> settled_value(const Tensor& tensor);
/// Throws unless `out` can take `shape` elements of `tensor`.
void check_writable(const Data& out, const Tensor& tensor, const Shape& shape);

inline Dtype optimizer_state_dtype(const Tensor& tensor) {
  return promote_types(tensor.dtype(), Dtype::float32);
}

/// Scatters the bits of both.
std::uint64_t mix(std::uint64_t a, std::uint64_t b);
/// The next of the numbers that `set_seed` starts.
std::uint64_t next_seed();

}  // namespace treadle::graph
