#include "storage.h"

#include "treadle/extension/sharing.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/layout.h"
#include "window.h"

namespace treadle::torch {
namespace {

// Held only while a handle is copied.
class SpinLock {
 public:
  explicit SpinLock(std::atomic_flag& flag) : flag_(flag) {
    while (flag_.test_and_set(std::memory_order_acquire)) {
    }
  }
  ~SpinLock() { flag_.clear(std::memory_order_release); }
  SpinLock(const SpinLock&) = delete;
  SpinLock& operator=(const SpinLock&) = delete;

 private:
  std::atomic_flag& flag_;
};

bool is_all_of(const Array& value, const Geometry& window, Dtype dtype) {
  return dtype == value.dtype() && window.sizes == value.shape() && window.is_contiguous();
}

// `Array::strides` evaluates, and unlike `eval` needs no vector.
Array evaluated(Array value) {
  value.strides();
  return value;
}

}  // namespace

Array Storage::value() const {
  const SpinLock lock(is_locked_);
  return value_;
}

void Storage::keep(Array value, bool is_row_major) {
  const SpinLock lock(is_locked_);
  std::swap(value_, value);
  is_plain_.store(is_row_major, std::memory_order_relaxed);
  is_row_major_.store(is_row_major, std::memory_order_release);
}

void Storage::settle() {
  if (is_plain()) return;
  const Array given = value();
  const Array current = compacted(given);
  if (current.id() != given.id()) keep(current, false);
  is_plain_.store(is_row_major(current.shape(), current.strides()), std::memory_order_relaxed);
}

bool Storage::is_whole(const Geometry& window, Dtype dtype) const {
  const SpinLock lock(is_locked_);
  return is_all_of(value_, window, dtype);
}

Index Storage::capacity(Dtype dtype) const {
  return static_cast<Index>(value().nbytes() / size_of(dtype));
}

Array Storage::flat_memory(Dtype dtype) {
  const bool was_row_major = is_row_major_.load(std::memory_order_acquire);
  Array memory = value();
  if (was_row_major && memory.dtype() == dtype) return memory;
  if (memory.dtype() != dtype) {  // Real numbers and complex ones share a storage.
    memory = flatten(memory);
    if (memory.nbytes() % size_of(dtype) != 0) memory = pad(memory, {{0, 1}});
    memory = view(memory, dtype);
  }
  memory = evaluated(contiguous(memory));
  keep(memory, true);
  return memory;
}

Array Storage::read(const Geometry& window, Dtype dtype) {
  Array whole = value();
  if (is_all_of(whole, window, dtype)) return whole;
  return read_window(flat_memory(dtype), window);
}

void Storage::write(const Geometry& window, Array values, bool cannot_fail) {
  const Dtype dtype = values.dtype();
  const bool replaces_all =
      window.is_contiguous() && window.count() == value_.size() && dtype == value_.dtype();
  if (!cannot_fail || !replaces_all) values.strides();
  if (window.count() > 0 || replaces_all) {
    if (!replaces_all) {
      values = write_window(flat_memory(dtype), window, values);
    } else if (values.shape() != value_.shape()) {
      values = reshape(values, value_.shape());
    }
    is_plain_.store(false, std::memory_order_relaxed);
    is_row_major_.store(false, std::memory_order_release);
    eval_into(value_, std::move(values));
  }
  ++writes;
  settle();
  if (mirror) mirror->update(value_);
}

void Storage::grow(Index count, Dtype dtype) {
  if (count <= capacity(dtype)) return;
  require(!mirror, "a tensor that shares its memory with a file cannot grow");
  const Array old = flatten(flat_memory(dtype));
  // Padding is free until it is read, since it is usually overwritten first.
  const Array padding = broadcast_to(constant(0, dtype), {count - old.size()});
  keep(evaluated(old.size() == 0 ? padding : concatenate({old, padding})), false);
}

void Storage::arrange(const Axes& order) {
  const Array current = value();
  if (Geometry{current.shape(), current.strides()}.permute(order).is_contiguous()) return;
  keep(evaluated(transpose(contiguous(transpose(current, order)), inverse_permutation(order))),
       false);
}

}  // namespace treadle::torch
