#pragma once

// A few rows times the transpose of a quantized matrix, which is read once.

#include "codes.cuh"
#include "rows.cuh"
#include "tensor_cores.cuh"

namespace treadle::cuda {

/// A block's share: `Rows` rows of one batch entry, and `Columns` lines of its matrix.
template <class F, class T, int Rows, int Columns>
struct ProductPlace {
  const T* x;
  Codes w;
  T* out;
  int rows, columns;

  __forceinline__ explicit ProductPlace(const QuantizedProductParameters& p) {
    Index entry = blockIdx.x;
    const Index row = split_off(entry, p.row_groups) * Rows;
    const Index column = split_off(entry, p.column_groups) * Columns;
    const Index line = (p.w_numbers != nullptr ? p.w_numbers[entry] : 0) * p.columns + column;
    x = as<T>(p.x) + ((p.x_numbers != nullptr ? p.x_numbers[entry] : 0) * p.rows + row) * p.depth;
    w = {as<char>(p.w.words) + line * p.code_bytes, as<char>(p.w.scales) + line * p.scale_bytes,
         as<char>(p.w.biases) + (F::is_affine ? line * p.scale_bytes : 0)};
    out = as<T>(p.out) + (entry * p.rows + row) * p.columns + column;
    rows = static_cast<int>(lesser<Index>(Rows, p.rows - row));
    columns = static_cast<int>(lesser<Index>(Columns, p.columns - column));
  }
};

inline void prefetch(const QuantizedProductParameters& p) {
  if (p.w_numbers != nullptr || p.row_groups.value > 1 || threadIdx.y > 0 || threadIdx.x > 2)
    return;
  const void* part = threadIdx.x == 0 ? p.w.words : threadIdx.x == 1 ? p.w.scales : p.w.biases;
  const Index bytes = threadIdx.x == 0 ? p.code_bytes : p.scale_bytes;
  const Index first = Index{blockIdx.x} * quantized_lines;
  if (part == nullptr) return;
  prefetch_bytes(as<char>(part) + first * bytes,
                 lesser<Index>(quantized_lines, p.columns - first) * bytes);
}

/// For any format. A warp has one line.
template <class F, class T, int Rows>
void multiply_codes(const QuantizedProductParameters& p) {
  using L = Lane<T>;
  const ProductPlace<F, T, Rows, quantized_lines> at(p);
  const int line = threadIdx.y;
  if (line >= at.columns) return;
  const Index octets = p.depth / 8;
  L sums[Rows] = {};
#pragma unroll 4
  for (Index octet = threadIdx.x; octet < octets; octet += warp_size) {
    const Pack<L, 8> weights = F::template decode<L>(at.w, line * octets + octet);
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const auto values = load_lanes<8>(at.x + lesser(row, at.rows - 1) * p.depth + 8 * octet);
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[row] = ::fma(weights[i], values[i], sums[row]);
    }
  }
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    const L sum = sum_over_lanes<warp_size>(sums[row]);
    if (threadIdx.x == 0 && row < at.rows) at.out[row * p.columns + line] = narrow<T>(sum);
  }
}

/// For affine codes of 4 or 8 bits and 16-bit floats, on the tensor cores. The block's warps share
/// out the depth of 16 lines.
///
/// A nibble set into a float's mantissa gives `offset + nibble`, exactly, and these are the left
/// operand. In a step, four lanes load adjacent `Run`s of a line, so each half of the step lies in
/// one group. The right operand's eight columns keep the halves, rows and steps apart: a column
/// holds the `x` of one of each, and zeros elsewhere. Its sums then meet their scale in one lane.
template <class F, class T, int Rows, int Run>
void multiply_codes_in_blocks(const QuantizedProductParameters& p) {
  constexpr bool is_bfloat = is_same<T, BFloat16>;
  constexpr int words = Run * F::bits / 32;
  constexpr int step_length = 4 * Run;
  constexpr int steps_per_set = 4 / Rows;
  constexpr unsigned offsets = is_bfloat ? 0x43004300 : 0x64006400;
  constexpr unsigned ones[4] = {
      is_bfloat ? 0x3f803f80 : 0x3c003c00, is_bfloat ? 0x3f803f80 : 0x3c003c00,
      is_bfloat ? 0x3f803f80 : 0x3c003c00, is_bfloat ? 0x3f803f80 : 0x3c003c00};
  constexpr float offset = (is_bfloat ? 128 : 1024) * (F::bits == 8 ? 17 : 1);
  const ProductPlace<F, T, Rows, quantized_lines> at(p);
  const unsigned g = threadIdx.x / 4;
  const unsigned t = threadIdx.x % 4;
  const auto depth = static_cast<unsigned>(p.depth);
  const unsigned lines[2] = {lesser<unsigned>(g, at.columns - 1),
                             lesser<unsigned>(g + 8, at.columns - 1)};
  const T* x = at.x + lesser<unsigned>(g / 2 % Rows, at.rows - 1) * depth;
  // Past the end of a line, its last run is read again and meets zeros.
  const auto place = [=](unsigned side, unsigned k) {
    return lines[side] * depth + lesser(k, depth - Run);
  };

  float totals[2] = {};
  for (unsigned first = threadIdx.y * 4 * step_length; first < depth;
       first += blockDim.y * 4 * step_length) {
    Pack<unsigned, words> codes[4][2];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const unsigned k = place(i % 2, first + i / 2 * step_length + t * Run);
      codes[i / 2][i % 2] = load<words>(as<unsigned>(at.w.words) + k / (32 / F::bits));
    }
#pragma unroll
    for (int set = 0; set < Rows; ++set) {
      const unsigned start = first + set * steps_per_set * step_length;
      float scales[4];
      float biases[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const unsigned group =
            place(i / 2, start + t / Rows * step_length + i % 2 * 2 * Run) / F::group_size;
        scales[i] = widen(as<typename F::ScaleType>(at.w.scales)[group]);
        biases[i] = widen(as<typename F::ScaleType>(at.w.biases)[group]);
      }

      const unsigned k = start + g / 2 / Rows * step_length + t * Run;
      Pack<unsigned, Run / 2> pairs{};
      if (t / 2 == g % 2 && k < depth)
        pairs = load<Run / 2>(reinterpret_cast<const unsigned*>(x + k));
      __syncwarp();  // Keeps the compiler from putting off any load.
      // Pairs of values in the order of the nibbles that a mask takes from a word.
      unsigned right[Run / 2];
      constexpr int apart = 8 / F::bits;
#pragma unroll
      for (int i = 0; i < Run / 2; ++i) {
        const int source = i / (2 * apart) * 2 * apart + i % (2 * apart) / 2;
        right[i] = __byte_perm(pairs[source], pairs[source + apart], i % 2 == 0 ? 0x5410 : 0x7632);
      }
      float x_sums[4] = {};
#pragma unroll
      for (int i = 0; i < Run / 2; i += 2)
        multiply_blocks<is_bfloat>(x_sums, ones, right[i], right[i + 1]);

      float kept[4] = {};
#pragma unroll
      for (int step = 0; step < steps_per_set; ++step) {
        const auto& held = codes[set * steps_per_set + step];
        float sums[2][4] = {};
#pragma unroll
        for (int i = 0; i < 2 * words; ++i) {
          // With 8 bits, the two products of a word are those of its low and its high nibbles.
          const int shift = F::bits == 4 ? i % 2 * 8 : i % 2 * 4;
          const int pair = F::bits == 4 ? 2 * i : i / 2 * 2;
          unsigned left[4];
#pragma unroll
          for (int j = 0; j < 4; ++j)
            left[j] = masked_or(held[j % 2][i / 2] >> (shift + j / 2 * F::bits), 0xf000f, offsets);
          multiply_blocks<is_bfloat>(sums[i % 2], left, right[pair], right[pair + 1]);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (t / Rows == step) kept[i] = fmaf(sums[1][i], F::bits == 8 ? 16 : 1, sums[0][i]);
        }
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float coded = fmaf(x_sums[i], -offset, kept[i]);
        totals[i / 2] = fmaf(coded, scales[i], fmaf(x_sums[i], biases[i], totals[i / 2]));
      }
    }
  }

  __shared__ float parts[most_quantized_warps][Rows][quantized_lines];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
#pragma unroll
    for (int gap = 2; gap >= Rows; gap /= 2)
      totals[side] += __shfl_xor_sync(~0U, totals[side], gap);
    if (t < Rows) parts[threadIdx.y][t][g + 8 * side] = totals[side];
  }
  __syncthreads();
  const unsigned line = threadIdx.x;
#pragma unroll 1
  for (unsigned row = threadIdx.y; row < at.rows && line < at.columns; row += blockDim.y) {
    float total = 0;
#pragma unroll
    for (unsigned warp = 0; warp < most_quantized_warps; ++warp)
      total += warp < blockDim.y ? parts[warp][row][line] : 0;
    at.out[row * p.columns + line] = narrow<T>(total);
  }
}

}  // namespace treadle::cuda
