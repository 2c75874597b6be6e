#pragma once

// Matmuls of 16-bit tiles in shared memory. Each warp of a block has 16 rows of a result.

#include "common.cuh"
#include "tensor_cores.cuh"

namespace treadle::cuda {

/// Its rows are padded, so that eight of them fall into different banks.
template <class T, int Height, int Columns>
struct alignas(16) Tile {
  T rows[Height][Columns + 8];

  /// Starts to copy rows of `matrix` from `first` on. Those from `end` on become zeros.
  __forceinline__ void start_loading(const T* matrix, Index stride, int first, int end) {
    constexpr int pieces = Columns / 8;
#pragma unroll
    for (int done = 0; done < Height * pieces; done += attention_threads) {
      const int i = done + threadIdx.x;
      const int row = i / pieces;
      if (Height * pieces % attention_threads != 0 && row >= Height) break;
      const bool is_present = first + row < end;
      start_copy(&rows[row][i % pieces * 8],
                 matrix + (is_present ? (first + row) * stride + i % pieces * 8 : 0), is_present);
    }
  }
};

/// A warp's 16 rows of a result, in registers.
template <int Columns>
struct Strip {
  float blocks[Columns / 8][4] = {};

  /// Of the block's tile, for the upper or the lower `side` of the strip.
  static __forceinline__ int row(int side) {
    return threadIdx.x / warp_size * 16 + threadIdx.x % warp_size / 4 + 8 * side;
  }
  static __forceinline__ int column(int block) { return 8 * block + threadIdx.x % 4 * 2; }

  /// Calls `f(value, side, column)` for each of this thread's elements.
  template <class F>
  __forceinline__ void for_each(F f) {
#pragma unroll
    for (int i = 0; i < Columns / 2; ++i) f(blocks[i / 4][i % 4], i % 4 / 2, column(i / 4) + i % 2);
  }

  /// Adds `a` times the transpose of `b`.
  template <class T, int Height, int Depth>
  __forceinline__ void add_product(const Tile<T, Height, Depth>& a,
                                   const Tile<T, Columns, Depth>& b) {
    const int own = threadIdx.x % warp_size;
#pragma unroll
    for (int k = 0; k < Depth; k += 16) {
      unsigned left[4];
      load_blocks<false>(left, &a.rows[threadIdx.x / warp_size * 16 + own % 16][k + own / 16 * 8]);
#pragma unroll
      for (int n = 0; n < Columns; n += 16) {
        unsigned right[4];
        load_blocks<false>(right, &b.rows[n + own % 8 + own / 16 * 8][k + own / 8 % 2 * 8]);
        multiply_blocks<is_same<T, BFloat16>>(blocks[n / 8], left, right[0], right[1]);
        multiply_blocks<is_same<T, BFloat16>>(blocks[n / 8 + 1], left, right[2], right[3]);
      }
    }
  }

  /// Adds `a`, rounded to `T`, times `b`.
  template <class T, int Depth>
  __forceinline__ void add_product(const Strip<Depth>& a, const Tile<T, Depth, Columns>& b) {
    const int own = threadIdx.x % warp_size;
#pragma unroll
    for (int k = 0; k < Depth; k += 16) {
      unsigned left[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = &a.blocks[k / 8 + i / 2][i % 2 * 2];
        left[i] = to_pair<T>(pair[0], pair[1]);
      }
#pragma unroll
      for (int n = 0; n < Columns; n += 16) {
        unsigned right[4];
        load_blocks<true>(right, &b.rows[k + own % 16][n + own / 16 * 8]);
        multiply_blocks<is_same<T, BFloat16>>(blocks[n / 8], left, right[0], right[1]);
        multiply_blocks<is_same<T, BFloat16>>(blocks[n / 8 + 1], left, right[2], right[3]);
      }
    }
  }

  /// Writes this thread's elements of one row, times `multiplier`.
  template <class T>
  __forceinline__ void store_row(T* out, int side, float multiplier) const {
#pragma unroll
    for (int i = 0; i < Columns / 8; ++i) {
      *reinterpret_cast<unsigned*>(out + column(i)) =
          to_pair<T>(blocks[i][2 * side] * multiplier, blocks[i][2 * side + 1] * multiplier);
    }
  }
};

}  // namespace treadle::cuda
