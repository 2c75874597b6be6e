#pragma once

#include "base/element.h"
#include "base/shape.h"
#include "kernels/kernels.h"

namespace treadle::kernels {

/// Reads any strided array as runs of its row-major order.
class Reader {
 public:
  Reader(const void* data, Dtype dtype, const Shape& shape, const Strides& strides);

  Dtype dtype() const { return dtype_; }
  const Layout& layout() const { return layout_; }
  Index lane_size() const { return static_cast<Index>(size_of(lane_dtype(dtype_))); }

  /// `count` elements from `start` on: in place if they are adjacent, else copied to `buffer`.
  const void* elements(Index start, Index count, void* buffer) const;
  /// The same as lanes, which narrow dtypes always write to `buffer`.
  const void* lanes(Index start, Index count, void* buffer) const;
  template <class T>
  const T* lanes(Index start, Index count, T* buffer) const {
    return static_cast<const T*>(lanes(start, count, static_cast<void*>(buffer)));
  }

 private:
  const char* data_;
  Dtype dtype_;
  Layout layout_;
  Loop widen_;
};

/// Writes lanes as adjacent elements of one dtype.
class Writer {
 public:
  Writer(void* data, Dtype dtype);

  /// Where to compute the lanes for `start` on: in place if they need no narrowing, else `buffer`.
  template <class T>
  T* target(Index start, T* buffer) const {
    return narrow_ != nullptr ? buffer : static_cast<T*>(address(start));
  }
  /// Stores `lanes`, unless they are in place already.
  void write(Index start, Index count, const void* lanes) const;

 private:
  void* address(Index start) const { return data_ + start * size_; }

  char* data_;
  Index size_;
  Loop narrow_;
};

}  // namespace treadle::kernels
