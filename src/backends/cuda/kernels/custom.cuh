#pragma once

// What `fast.cuda_kernel`'s source may use without including it, as in jit/prelude.

#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cuda/std/cfloat>
#include <cuda/std/climits>
#include <cuda/std/cmath>
#include <cuda/std/complex>
#include <cuda/std/cstdint>
#include <cuda/std/limits>
#include <cuda/std/type_traits>

namespace cg = cooperative_groups;

using cuda::std::int16_t, cuda::std::int32_t, cuda::std::int64_t, cuda::std::int8_t;
using cuda::std::uint16_t, cuda::std::uint32_t, cuda::std::uint64_t, cuda::std::uint8_t;
using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;
using float16_t = __half;
using bfloat16_t = __nv_bfloat16;
using complex64_t = cuda::std::complex<float>;

#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#ifndef NAN
#define NAN __int_as_float(0x7fc00000)
#endif
#define M_PI 3.14159265358979323846
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_LOG2E 1.4426950408889634074
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define M_2_SQRTPI 1.12837916709551257390

inline constexpr int WARP_SIZE = 32;

template <class A, class B>
constexpr A ceildiv(A a, B b) {
  return (a + b - 1) / b;
}

/// Where the element at row-major `position` lies.
template <class Offset = int64_t, class Position>
Offset elem_to_loc(Position position, const int* shape, const int64_t* strides, int ndim) {
  Offset offset = 0;
  for (int axis = ndim - 1; axis >= 0 && position > 0; --axis) {
    offset += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return offset;
}
