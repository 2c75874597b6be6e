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

/// One call that has given tensors their data.
struct Delivery {
  /// The graph that was called, if one was.
  std::optional<Id> graph;
  Ids tensors;
  /// Whether the data is for all runs to come, and not for one.
  bool is_bound = false;
};

struct detail::TensorState {
  explicit TensorState(TensorDescriptor described);

  bool borrows(const void* address) const;
  /// Makes `given` its own value, and ends that of any batch.
  void overwrite(Value given, std::shared_ptr<const Delivery> delivery);

  const Id id;
  const TensorDescriptor descriptor;
  Label label;
  bool is_result = false;

  // The rest needs a turn. Its own value is the first that one of these three gives.
  std::optional<Value> value;
  /// Computes what a run did not store.
  std::function<std::optional<Value>()> recall;
  std::optional<Data> borrowed;

  /// The call that has written `value`, if one has.
  std::shared_ptr<const Delivery> written_with;
  /// Whether training has made `value`.
  bool is_learned = false;
  /// What the last run brought for it. That is kept apart, since other graphs may need its own
  /// value, and since it must not be taken for the next batch.
  std::optional<Value> fed;
  std::shared_ptr<const Delivery> fed_with;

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
  static std::size_t size(const Data& data) { return data.size_; }
  static const void* address(const Data& data) { return data.bytes_; }
  /// Null if it cannot be written.
  static void* writable(const Data& data) { return data.is_writable_ ? data.bytes_ : nullptr; }
  static bool declares_dtype(const Data& data, Dtype dtype) { return data.dtype_ == dtype; }
};
using detail::Access;

/// Throws for a `Tensor{}`.
detail::TensorState& state_of(const Tensor& tensor);
std::optional<Value> own_value(const Tensor& tensor);
/// `own_value`, which from now on no longer follows borrowed data.
std::optional<Value> settled_value(const Tensor& tensor);
/// What a reader sees: the last batch, unless training has made the tensor's own value.
std::optional<Value> current_value(const Tensor& tensor);
/// How many elements of `tensor` there are in `data`.
inline Index elements_in(const Data& data, const Tensor& tensor) {
  return static_cast<Index>(Access::size(data) / size_of(tensor.dtype()));
}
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
