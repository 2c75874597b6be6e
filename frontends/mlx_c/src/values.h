#pragma once

// Arrays, strings, vectors and maps.

#include <map>
#include <variant>

#include "boundary.h"
#include "treadle/io.h"

namespace treadle::mlxc {

/// An array, with the memory that C reads through the pointers that it is given.
class HeldArray : public Array {
 public:
  HeldArray(Array array) noexcept : Array(std::move(array)) {}
  /// One that is exposed with no copy if it turns out to have the strides `allowed`.
  HeldArray(Array array, Strides allowed);
  HeldArray(const HeldArray& other) noexcept : Array(other), allowed_(other.allowed_) {}
  HeldArray(HeldArray&& other) noexcept;
  HeldArray& operator=(HeldArray&& other) noexcept;
  ~HeldArray();

  const int* int_shape() const;
  /// The evaluated array in row-major memory, or with its allowed strides. Clients read many
  /// results as row-major without asking, since MLX lays them out so where Treadle gives a view.
  const Array& exposed() const;

 private:
  std::shared_ptr<const Strides> allowed_;
  // Each is made on first use, by whichever thread comes first.
  mutable std::atomic<const Axes*> int_shape_ = nullptr;
  mutable std::atomic<const Array*> exposed_ = nullptr;
};

using Strings = std::vector<std::string>;

TREADLE_HANDLE(mlx_array, HeldArray);
TREADLE_HANDLE(mlx_string, std::string);
TREADLE_HANDLE(mlx_vector_array, Arrays);
TREADLE_HANDLE(mlx_vector_vector_array, std::vector<Arrays>);
TREADLE_HANDLE(mlx_vector_int, std::vector<int>);
TREADLE_HANDLE(mlx_vector_string, Strings);
TREADLE_HANDLE(mlx_map_string_to_array, NamedArrays);
TREADLE_HANDLE(mlx_map_string_to_string, Metadata);

OptionalArray if_present(mlx_array array);

Array copied_array(const void* data, const Shape& shape, Dtype dtype);
/// Uses `data` in place, unless it is misaligned.
Array managed_array(const void* data, const Shape& shape, Dtype dtype, Owner owner);
/// A slice that is exposed as MLX does it, in place, if it runs forward through a row-major source.
HeldArray slice_in_place(const Array& array, const Shape& start, const Shape& stop,
                         const Shape& steps, Stream s);
Array complex_array(float real, float imaginary);
int int_length(Index length);
bool is_row_major(const Array& array);
bool is_column_major(const Array& array);

/// The only element, converted to `dtype`, which is stored as `T`.
template <class T>
T item_as(const Array& array, Dtype dtype) {
  T value{};
  array.scalar().store(dtype, &value);
  return value;
}

template <class T, class Item>
std::vector<T> vector_of(std::span<Item> items) {
  std::vector<T> values;
  values.reserve(items.size());
  for (const auto& item : items) {
    if constexpr (std::same_as<T, int>) {
      values.push_back(item);
    } else {
      values.push_back(checked(item, "each item"));
    }
  }
  return values;
}

template <class T, class Item>
void append(std::vector<T>& values, std::span<Item> items) {
  for (T& value : vector_of<T>(items)) values.push_back(std::move(value));
}

void require_entry(std::size_t index, std::size_t size);

template <class T>
T& entry(std::vector<T>& values, std::size_t index) {
  require_entry(index, values.size());
  return values[index];
}

template <class T>
Found<T> look_up(const std::map<std::string, T>& map, const std::string& key) {
  const auto found = map.find(key);
  return {found != map.end() ? &found->second : nullptr};
}

/// Finds the value only if it is a `T`.
template <class T, class... Kinds>
Found<T> look_up_as(const std::map<std::string, std::variant<Kinds...>>& map,
                    const std::string& key) {
  return {std::get_if<T>(look_up(map, key).value)};
}

template <class T>
Strings keys_of(const std::map<std::string, T>& map) {
  Strings keys;
  for (const auto& [key, value] : map) keys.push_back(key);
  return keys;
}

/// An iterator's `ctx` is the last key that it gave, so that the map may change between steps.
using LastKey = std::optional<std::string>;

template <class Iterator, class Map>
Iterator iterate(Map& map) {
  return {new LastKey, &map};
}

/// Steps an iterator, and gives the status.
template <class Map>
int next_entry(auto iterator, const char** key, auto* value) {
  auto& last = *static_cast<LastKey*>(checked(iterator.ctx, "it"));
  const auto& map = *static_cast<const Map*>(checked(iterator.map_ctx, "it"));
  const auto next = last ? map.upper_bound(*last) : map.begin();
  if (next == map.end()) return not_found;
  last = next->first;
  *key = next->first.c_str();
  return store(value, Found<typename Map::mapped_type>{&next->second});
}

template <class Iterator>
void end_iteration(Iterator iterator) {
  delete static_cast<LastKey*>(iterator.ctx);
}

}  // namespace treadle::mlxc
