#pragma once

#include <atomic>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include "treadle/extension/visibility.h"

#include "treadle/dtype.h"
#include "treadle/scalar.h"
#include "treadle/shape.h"
#include "treadle/stream.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

namespace detail {
/// The part of a graph node that `Array` reads inline. Not for use by programs.
struct ArrayHeader {
  std::atomic<std::uint32_t> references{1};
  Dtype dtype{};
  Index size = 0;
  Shape shape;
};
void destroy(ArrayHeader* header) noexcept;
struct ArrayAccess;
}  // namespace detail

/// An immutable n-dimensional value, computed when it is first needed. Copies are cheap and share
/// the value, and may be used from any thread.
class Array {
 public:
  /// A 0-d array. Throws if `value` is an integer that `dtype` cannot hold.
  explicit Array(const Scalar& value, std::optional<Dtype> dtype = {});

  /// Copies row-major `values`; with no shape, the result is 1-d.
  template <class T>
  static Array from(const std::vector<T>& values, const std::optional<Shape>& shape = {}) {
    const auto count = static_cast<Index>(values.size());
    if constexpr (std::same_as<T, bool>) {
      const std::vector<std::uint8_t> bytes(values.begin(), values.end());
      return from_counted(bytes.data(), count, shape, Dtype::bool_);
    } else {
      return from_counted(values.data(), count, shape, dtype_of<T>());
    }
  }
  /// Copies row-major elements from `data`.
  static Array copy_of(const void* data, const Shape& shape, Dtype dtype);
  /// Views `data` without a copy and never writes to it. `owner` is released, on any thread, when
  /// no array needs the memory any more.
  static Array view_of(const void* data, const Shape& shape, const Strides& strides, Dtype dtype,
                       std::shared_ptr<const void> owner);

  Array(const Array& other) noexcept : header_(other.header_) {
    header_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Array(Array&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Array& operator=(Array other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Array() {
    if (header_ != nullptr && header_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      detail::destroy(header_);
    }
  }

  Dtype dtype() const { return header_->dtype; }
  const Shape& shape() const { return header_->shape; }
  /// The length of one axis; a negative `axis` counts from the end.
  Index shape(int axis) const;
  Index shape(std::same_as<bool> auto axis) const = delete;
  int ndim() const { return static_cast<int>(header_->shape.size()); }
  Index size() const { return header_->size; }
  std::size_t itemsize() const { return size_of(dtype()); }
  std::size_t nbytes() const { return static_cast<std::size_t>(size()) * itemsize(); }
  /// The same for all copies of one array, for as long as one of them lives.
  std::uintptr_t id() const { return reinterpret_cast<std::uintptr_t>(header_); }
  bool is_evaluated() const;

  // Each of the following evaluates the array first.

  /// The element at index zero; `strides()` leads to the others.
  const void* data() const;
  const Strides& strides() const;
  /// The only element.
  Scalar scalar() const;
  /// The only element, converted to `T`.
  template <class T>
  T item() const {
    T value{};
    scalar().store(dtype_of<T>(), &value);
    return value;
  }
  /// Writes the elements to `out` in row-major order, converted to `dtype`.
  void copy_to(void* out, Dtype dtype) const;
  /// The elements in row-major order, converted to `T`.
  template <class T>
  std::vector<T> to_vector() const {
    using Stored = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
    std::vector<Stored> values(static_cast<std::size_t>(size()));
    copy_to(values.data(), dtype_of<T>());
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

 private:
  friend struct detail::ArrayAccess;
  explicit Array(detail::ArrayHeader& adopted) noexcept : header_(&adopted) {}
  static Array from_counted(const void* data, Index count, const std::optional<Shape>& shape,
                            Dtype dtype);

  detail::ArrayHeader* header_;
};

using Arrays = std::vector<Array>;
using OptionalArray = std::optional<Array>;

/// A parameter that takes an array or a number. It refers to the array, so never store one.
class Operand {
 public:
  Operand(const Array& array) : array_(&array) {}
  template <std::convertible_to<Scalar> T>
  Operand(const T& number) : number_(number) {}

  /// The array, or null if this is a number.
  const Array* array() const { return array_; }
  const Scalar& number() const { return number_; }
  /// The array, or the number as a 0-d array of its default dtype.
  Array to_array() const { return array_ != nullptr ? *array_ : Array(number_); }

 private:
  const Array* array_ = nullptr;
  Scalar number_ = false;
};

/// Computes the arrays. If one fails, the others are still computed and its error is thrown, now
/// and whenever it or a result of it is needed. A lack of memory ends the evaluation instead, and
/// what is left can be computed later.
void eval(const Arrays& arrays);
/// Starts computing the arrays in the background. An error is thrown when its array is needed.
void async_eval(const Arrays& arrays);

/// Such as "array([1, 2], dtype=int32)". Long axes are abridged.
std::string to_string(const Array& array);
std::ostream& operator<<(std::ostream& out, const Array& array);

/// How `to_string` shows an array.
struct PrintOptions {
  /// Digits after the point, up to 1074; if negative, six significant digits with no zeros after.
  int precision = -1;
};

/// The options are the same for all threads.
PrintOptions get_printoptions();
void set_printoptions(PrintOptions options);

}  // namespace treadle
TREADLE_PUBLIC_END
