#pragma once

#include <atomic>

#include "geometry.h"
#include "types.h"

namespace treadle::torch {

/// The cell that a tensor and its views share. Its elements are those of an immutable array in
/// row-major order, whatever the array's shape and its strides in memory. A write replaces the
/// array, and the engine reuses the buffer if nothing else holds it.
///
/// Several threads may read it at once. A write must not meet any other use.
class Storage {
 public:
  /// Is shown the elements after each write.
  struct Mirror {
    virtual ~Mirror() = default;
    virtual void update(const Array& elements) = 0;
  };

  explicit Storage(Array value) : value_(std::move(value)) {}

  /// The elements of a window, whose strides count in `dtype`. They may still be lazy.
  Array read(const Geometry& window, Dtype dtype);
  /// `values` have the window's sizes. If computing them can fail, that happens before anything
  /// changes. Otherwise, they may be computed into the memory that they replace.
  void write(const Geometry& window, Array values, bool cannot_fail);
  /// How many elements of `dtype` it holds.
  Index capacity(Dtype dtype) const;
  /// Adds zeros until it holds `count` elements.
  void grow(Index count, Dtype dtype);

  /// Computes the array, if it is still lazy. A small view of other memory becomes a copy, or it
  /// would keep that memory alive, and make the next write to it copy all of it.
  void settle();
  /// Whether the array is known to be computed, and to have its axes in the plain order in memory.
  bool is_plain() const { return is_plain_.load(std::memory_order_relaxed); }
  /// The array itself.
  Array value() const;
  /// Whether the window is the array itself, which can then be read in any layout.
  bool is_whole(const Geometry& window, Dtype dtype) const;
  /// Lays the array out in memory with its axes in `order`. No tensor can tell.
  void arrange(const Axes& order);

  const int device = current_device();
  std::uint64_t writes = 0;
  /// Set while the array is known to need no index check or other step that may fail.
  bool is_certain = false;
  std::shared_ptr<Mirror> mirror;

 private:
  /// The array in row-major memory, with elements of `dtype`.
  Array flat_memory(Dtype dtype);
  void keep(Array value, bool is_row_major);

  Array value_;
  std::atomic<bool> is_plain_ = false;
  /// Whether `flat_memory` made the array.
  std::atomic<bool> is_row_major_ = false;
  mutable std::atomic_flag is_locked_;
};

}  // namespace treadle::torch
