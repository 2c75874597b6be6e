#include "values.h"

#include <algorithm>

#include "treadle/extension/strides.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/layout.h"

namespace treadle::mlxc {
namespace {

template <class T>
const T& publish(std::atomic<const T*>& slot, T value) {
  auto made = std::make_unique<const T>(std::move(value));
  const T* earlier = nullptr;
  return slot.compare_exchange_strong(earlier, made.get()) ? *made.release() : *earlier;
}

// For slots that no other thread can see, where an atomic exchange would be wasted.
template <class T>
void swap_unshared(std::atomic<T>& a, std::atomic<T>& b) {
  const T first = a.load(std::memory_order_relaxed);
  a.store(b.load(std::memory_order_relaxed), std::memory_order_relaxed);
  b.store(first, std::memory_order_relaxed);
}

void require_data(const void* data, const Shape& shape) {
  if (data == nullptr && std::ranges::count(shape, 0) == 0) refuse_null("data");
}

// The strides of axes of one element say nothing.
bool lies_as(const Array& array, const Strides& strides) {
  for (int axis = 0; axis < array.ndim(); ++axis) {
    if (array.shape(axis) > 1 && array.strides()[axis] != strides[axis]) return false;
  }
  return true;
}

// Each axis advances by its step through row-major memory of `shape`.
Strides stepped_strides(const Shape& shape, const Shape& steps = {}) {
  Strides strides(shape.size(), 1);
  std::uint64_t count = 1;  // Wraps only for what no array can have.
  for (std::size_t axis = shape.size(); axis-- > 0; count *= shape[axis]) {
    strides[axis] = static_cast<Index>(count * (steps.empty() ? 1 : steps[axis]));
  }
  return strides;
}

}  // namespace

HeldArray::HeldArray(Array array, Strides allowed)
    : Array(std::move(array)), allowed_(std::make_shared<const Strides>(std::move(allowed))) {}

HeldArray::HeldArray(HeldArray&& other) noexcept
    : Array(static_cast<Array&&>(other)), allowed_(std::move(other.allowed_)) {
  swap_unshared(int_shape_, other.int_shape_);
  swap_unshared(exposed_, other.exposed_);
}

HeldArray& HeldArray::operator=(HeldArray&& other) noexcept {
  std::swap<Array>(*this, other);
  allowed_.swap(other.allowed_);
  swap_unshared(int_shape_, other.int_shape_);
  swap_unshared(exposed_, other.exposed_);
  return *this;
}

HeldArray::~HeldArray() {
  delete int_shape_.load();
  delete exposed_.load();
}

const int* HeldArray::int_shape() const {
  if (const Axes* known = int_shape_) return known->data();
  Axes lengths;
  for (const Index length : shape()) lengths.push_back(int_length(length));
  return publish(int_shape_, std::move(lengths)).data();
}

const Array& HeldArray::exposed() const {
  if (const Array* known = exposed_) return *known;
  if (is_row_major(*this) || (allowed_ && lies_as(*this, *allowed_))) return *this;
  return publish(exposed_, contiguous(*this));
}

OptionalArray if_present(mlx_array array) {
  if (array.ctx == nullptr) return std::nullopt;
  return checked(array, "");
}

Array copied_array(const void* data, const Shape& shape, Dtype dtype) {
  require_data(data, shape);
  return Array::copy_of(data, shape, dtype);
}

Array managed_array(const void* data, const Shape& shape, Dtype dtype, Owner owner) {
  require_data(data, shape);
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) != 0) {
    return Array::copy_of(data, shape, dtype);
  }
  return Array::view_of(data, shape, stepped_strides(shape), dtype, std::move(owner));
}

HeldArray slice_in_place(const Array& array, const Shape& start, const Shape& stop,
                         const Shape& steps, Stream s) {
  Array part = slice(array, start, stop, steps, s);
  if (std::ranges::any_of(steps, [](Index step) { return step < 0; })) return part;
  return {std::move(part), stepped_strides(array.shape(), steps)};
}

Array complex_array(float real, float imaginary) {
  const float parts[] = {real, imaginary};
  return Array::copy_of(parts, {}, Dtype::complex64);
}

int int_length(Index length) {
  if (length > INT32_MAX) refuse("an int cannot hold the length " + std::to_string(length));
  return static_cast<int>(length);
}

bool is_row_major(const Array& array) {
  return treadle::is_row_major(array.shape(), array.strides());
}

bool is_column_major(const Array& array) {
  Shape shape = array.shape();
  Strides strides = array.strides();
  std::ranges::reverse(shape);
  std::ranges::reverse(strides);
  return treadle::is_row_major(shape, strides);
}

void require_entry(std::size_t index, std::size_t size) {
  if (index < size) return;
  refuse("index " + std::to_string(index) + " is outside a vector of " + std::to_string(size));
}

}  // namespace treadle::mlxc
