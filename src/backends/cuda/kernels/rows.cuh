#pragma once

// The threads of a block's x share a row. Its y is 1, unless x is a single warp.

#include "common.cuh"

namespace treadle::cuda {

inline Index row_number() { return static_cast<Index>(blockIdx.x) * blockDim.y + threadIdx.y; }

template <class T>
__forceinline__ const T* row_of(const Rows& rows, Index row) {
  return as<T>(rows.data) + offset_of(rows.starts, row);
}

/// Over each run of `Lanes` lanes of a warp.
template <int Lanes, class T>
__forceinline__ T sum_over_lanes(T x) {
#pragma unroll
  for (int gap = Lanes / 2; gap > 0; gap /= 2) x += __shfl_xor_sync(~0U, x, gap);
  return x;
}
/// NaN is passed over.
template <int Lanes, class T>
__forceinline__ T top_over_lanes(T x) {
#pragma unroll
  for (int gap = Lanes / 2; gap > 0; gap /= 2) x = ::fmax(x, __shfl_xor_sync(~0U, x, gap));
  return x;
}

/// Gives lane `w` of each warp the value of warp `w`, or `absent`.
template <class T>
__forceinline__ T gather_warps(T x, T absent) {
  __shared__ T values[warp_size];
  const unsigned own = threadIdx.x % warp_size;
  __syncthreads();
  if (own == 0) values[threadIdx.x / warp_size] = x;
  __syncthreads();
  return own < blockDim.x / warp_size ? values[own] : absent;
}

template <class T>
__forceinline__ T sum_over_row(T x) {
  x = sum_over_lanes<warp_size>(x);
  if (blockDim.x > warp_size) x = sum_over_lanes<warp_size>(gather_warps(x, T(0)));
  return x;
}
template <class T>
__forceinline__ T top_over_row(T x) {
  x = top_over_lanes<warp_size>(x);
  if (blockDim.x > warp_size) x = top_over_lanes<warp_size>(gather_warps(x, lowest<T>()));
  return x;
}

/// Calls `f(i)` for the first element of each of this thread's packs.
template <int Width, class F>
__forceinline__ void for_each_pack(Index length, F f) {
#pragma unroll 2
  for (Index i = threadIdx.x * Width; i < length; i += blockDim.x * Width) f(i);
}

}  // namespace treadle::cuda
