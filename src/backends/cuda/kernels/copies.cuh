#pragma once

#include "common.cuh"

namespace treadle::cuda {

/// A thread for each word.
inline void upload(const UploadParameters& p) { p.out[threadIdx.x] = p.words[threadIdx.x]; }

/// A block of 32 x 8 threads turns a tile of 32 x 32.
template <class T>
void transpose(const TransposeParameters& p) {
  __shared__ T tile[32][33];
  Index batch = blockIdx.x;
  const Index first_column = split_off(batch, p.column_tiles) * 32;
  const Index first_row = split_off(batch, p.row_tiles) * 32;
  const T* in = as<T>(p.in) + offset_of(p.in_batch, batch);
  T* out = as<T>(p.out) + offset_of(p.out_batch, batch);
  const int x = threadIdx.x;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int y = threadIdx.y + 8 * i;
    if (first_row + x < p.rows && first_column + y < p.columns)
      tile[y][x] = in[(first_column + y) * p.in_stride + first_row + x];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int y = threadIdx.y + 8 * i;
    if (first_row + y < p.rows && first_column + x < p.columns)
      out[(first_row + y) * p.out_stride + first_column + x] = tile[x][y];
  }
}

}  // namespace treadle::cuda
