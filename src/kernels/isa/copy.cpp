#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <class F>
TREADLE_INLINE void visit_size(Index size, void* out, const void* in, F f) {
  const auto call = [&]<class T>(T)
                        TREADLE_INLINED { f(static_cast<T*>(out), static_cast<const T*>(in)); };
  switch (size) {
    case 1: return call(std::uint8_t{});
    case 2: return call(std::uint16_t{});
    case 4: return call(std::uint32_t{});
    default: return call(std::uint64_t{});
  }
}

void strided(void* out, Index out_stride, const void* in, Index in_stride, Index count,
             Index size) {
  if (out_stride == 1 && in_stride == 1) {
    __builtin_memmove(out, in, count * size);
    return;
  }
  visit_size(size, out, in, [=](auto* to, const auto* from) {
    if (out_stride == 1 && in_stride == 0) {
      const auto value = *from;
      for (Index i = 0; i < count; ++i) to[i] = value;
    } else {
      for (Index i = 0; i < count; ++i) to[i * out_stride] = from[i * in_stride];
    }
  });
}

void transposed(void* out, Index out_stride, const void* in, Index in_stride, Index rows,
                Index columns, Index size) {
  visit_size(size, out, in, [=]<class T>(T* to, const T* from) {
    constexpr Index strip =
        64;  // The input lines that stay in cache while all rows take from them.
    for (Index first = 0; first < columns; first += strip) {
      const Index width = min(strip, columns - first);
      const T* source = from + first * in_stride;
      if constexpr (sizeof(T) >= 4) {
        transpose_values(to + first, out_stride, source, in_stride, width, rows);
      } else {
        for (Index row = 0; row < rows; ++row) {
          for (Index i = 0; i < width; ++i)
            to[row * out_stride + first + i] = source[i * in_stride + row];
        }
      }
    }
  });
}

void gather(void* out, const void* in, const Index* offsets, Index count, Index size) {
  visit_size(size, out, in, [=](auto* to, const auto* from) {
    for (Index i = 0; i < count; ++i) to[i] = from[offsets[i]];
  });
}

void scatter(void* out, const void* in, const Index* offsets, Index count, Index size) {
  visit_size(size, out, in, [=](auto* to, const auto* from) {
    for (Index i = 0; i < count; ++i) to[offsets[i]] = from[i];
  });
}

}  // namespace

const CopyKernels copy = {strided, transposed, gather, scatter};

}  // namespace treadle::kernels::TREADLE_ISA
