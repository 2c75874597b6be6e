#include "values.h"

#include <algorithm>

#include "treadle/extension/strides.h"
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

template <class Map, class Value, class Iterator>
int step(const char* function, const char** key, Value* value, Iterator iterator) try {
  checked(key, "key");
  checked(value, "value");
  auto& last = *static_cast<LastKey*>(checked(iterator.ctx, "it"));
  const auto& map = *static_cast<const Map*>(checked(iterator.map_ctx, "it"));
  const auto next = last ? map.upper_bound(*last) : map.begin();
  if (next == map.end()) return not_found;
  last = next->first;
  *key = next->first.c_str();
  return store(value, Found<typename Map::mapped_type>{&next->second});
} catch (...) {
  report_exception(function);
  return 1;
}

}  // namespace

HeldArray::HeldArray(HeldArray&& other) noexcept : Array(static_cast<Array&&>(other)) {
  swap_unshared(int_shape_, other.int_shape_);
  swap_unshared(exposed_, other.exposed_);
}

HeldArray& HeldArray::operator=(HeldArray&& other) noexcept {
  std::swap<Array>(*this, other);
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
  if (is_row_major(*this)) return *this;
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
  Strides strides(shape.size(), 1);
  std::uint64_t count = 1;  // Wraps for a shape that `view_of` refuses.
  for (std::size_t axis = shape.size(); axis-- > 0; count *= shape[axis]) {
    strides[axis] = static_cast<Index>(count);
  }
  return Array::view_of(data, shape, strides, dtype, std::move(owner));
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

TREADLE_EXPORT_C int mlx_map_string_to_array_iterator_next(const char** key, mlx_array* value,
                                                           mlx_map_string_to_array_iterator it) {
  return step<NamedArrays>(__func__, key, value, it);
}

TREADLE_EXPORT_C int mlx_map_string_to_string_iterator_next(const char** key, const char** value,
                                                            mlx_map_string_to_string_iterator it) {
  return step<Metadata>(__func__, key, value, it);
}

}  // namespace treadle::mlxc
