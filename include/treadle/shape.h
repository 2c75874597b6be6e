#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <new>
#include <optional>
#include <utility>

#include "treadle/extension/visibility.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// A vector that holds its first `Inline` elements without allocating.
template <class T, std::size_t Inline>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default): leaves the storage untouched.
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  SmallVector(std::size_t count, const T& value) { resize(count, value); }
  template <class Iterator>
    requires requires(Iterator it) { *it; }
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { reset(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      reset();
      take(other);
    }
    return *this;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void push_back(T value) {
    if (size_ == capacity_) reserve(2 * std::size_t{capacity_});
    new (data_ + size_++) T(std::move(value));
  }
  void pop_back() { data_[--size_].~T(); }
  void clear() {
    while (!empty()) pop_back();
  }
  void resize(std::size_t count, const T& value) {
    while (size_ > count) pop_back();
    while (size_ < count) push_back(value);
  }
  template <class Iterator>
  void append(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }
  void insert_at(std::size_t position, T value) {
    push_back(std::move(value));
    for (std::size_t i = size_ - 1; i > position; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase_at(std::size_t position) {
    for (std::size_t i = position; i + 1 < size_; ++i) data_[i] = std::move(data_[i + 1]);
    pop_back();
  }
  void reserve(std::size_t capacity) {
    if (capacity <= capacity_) return;
    T* moved = static_cast<T*>(::operator new(capacity * sizeof(Slot)));
    relocate(data_, moved, size_);
    if (!is_inline()) ::operator delete(static_cast<void*>(data_));
    data_ = moved;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (std::size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  struct Slot {
    T item;
  };

  static void relocate(T* from, T* to, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      new (to + i) T(std::move(from[i]));
      from[i].~T();
    }
  }
  T* inline_data() { return reinterpret_cast<T*>(storage_); }
  bool is_inline() const { return capacity_ == Inline; }
  void reset() {
    clear();
    if (!is_inline()) ::operator delete(static_cast<void*>(data_));
    data_ = inline_data();
    capacity_ = Inline;
  }
  void take(SmallVector& other) {
    if (other.is_inline()) {
      relocate(other.data_, data_, other.size_);
    } else {
      data_ = std::exchange(other.data_, other.inline_data());
      capacity_ = std::exchange(other.capacity_, Inline);
    }
    size_ = std::exchange(other.size_, 0);
  }

  alignas(T) unsigned char storage_[Inline * sizeof(Slot)];
  T* data_ = inline_data();
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = Inline;
};

using Index = std::int64_t;
using Shape = SmallVector<Index, 5>;
/// Steps between neighbours along each axis, in elements. They may be zero or negative.
using Strides = SmallVector<Index, 5>;
/// Axis numbers. Ops count a negative one from the end.
using Axes = SmallVector<int, 6>;

/// The most axes that an array may have.
inline constexpr int max_rank = 64;

/// One axis, a list of axes, or, by default, all of them.
class AxisSet {
 public:
  AxisSet() = default;
  AxisSet(std::same_as<int> auto axis) : axes_(Axes{axis}) {}
  AxisSet(std::initializer_list<int> axes) : axes_(Axes(axes)) {}
  AxisSet(Axes axes) : axes_(std::move(axes)) {}

  /// The axes as given; nothing stands for all.
  const std::optional<Axes>& listed() const { return axes_; }

 private:
  std::optional<Axes> axes_;
};

/// The shape that `a` and `b` broadcast to, by NumPy's rule.
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace treadle
TREADLE_PUBLIC_END
