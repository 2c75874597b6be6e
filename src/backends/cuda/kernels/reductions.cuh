#pragma once

#include "folds.cuh"

namespace treadle::cuda {

/// `In` or `Out` is `void` for the fold's own totals. If `Across`, the block's x runs over outputs,
/// `Width` to a thread, and its y along the folded axis; otherwise the reverse.
template <class Fold, class In, class Out, int Width, bool Across>
void fold_axis(const FoldParameters& p) {
  using Total = typename Fold::Total;
  constexpr int count = Across ? Width : 1;
  constexpr int step = Across ? 1 : Width;
  const int lanes = Across ? blockDim.y : blockDim.x;
  const int own = Across ? threadIdx.y : threadIdx.x;
  const Index output =
      Across ? thread_number() * Width : static_cast<Index>(blockIdx.x) * blockDim.y + threadIdx.y;
  Total totals[count];
#pragma unroll
  for (int j = 0; j < count; ++j) totals[j] = Fold::identity();
  if (output < p.outputs) {
    const auto* in = as<Either<is_same<In, void>, Total, In>>(p.in) + offset_of(p.kept, output);
    const Index end = lesser(p.length, (blockIdx.y + 1) * p.part_length);
#pragma unroll 4
    for (Index i = blockIdx.y * p.part_length + own * step; i < end; i += lanes * step) {
      const auto pack = load<Width>(in + i * p.stride);
#pragma unroll
      for (int j = 0; j < Width; ++j) {
        Total& total = totals[Across ? j : 0];
        if constexpr (is_same<In, void>) {
          total = Fold::combine(total, pack[j]);
        } else {
          total = Fold::combine(total, Fold::lift(widen(pack[j]), Across ? i : i + j));
        }
      }
    }
  }

  __shared__ Total waiting[count][usual_threads];
  const int slot = threadIdx.y * blockDim.x + threadIdx.x;
  for (int gap = lanes / 2; gap > 0; gap /= 2) {
    if (own >= gap && own < 2 * gap) {
#pragma unroll
      for (int j = 0; j < count; ++j) waiting[j][slot] = totals[j];
    }
    __syncthreads();
    if (own < gap) {
#pragma unroll
      for (int j = 0; j < count; ++j)
        totals[j] = Fold::combine(totals[j], waiting[j][slot + gap * (Across ? blockDim.x : 1)]);
    }
  }
  if (own > 0 || output >= p.outputs) return;
#pragma unroll
  for (int j = 0; j < count; ++j) {
    const Index at = blockIdx.y * p.outputs + output + j;
    if constexpr (is_same<Out, void>) {
      as<Total>(p.out)[at] = totals[j];
    } else {
      as<Out>(p.out)[at] = narrow<Out>(Fold::result(totals[j]));
    }
  }
}

/// A thread for each line.
template <class Fold, class In, class Out>
void scan_lines(const ScanParameters& p) {
  const Index line = thread_number();
  if (line >= p.lines) return;
  const In* in = as<In>(p.in) + offset_of(p.in_lines, line);
  Out* out = as<Out>(p.out) + offset_of(p.out_lines, line);
  auto total = Fold::identity();
  for (Index first = 0; first < p.length; first += 8) {
    Pack<In, 8> values;
#pragma unroll
    for (int j = 0; j < 8; ++j) values[j] = in[lesser(first + j, p.length - 1) * p.in_stride];
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      total = Fold::combine(total, widen(values[j]));
      if (first + j < p.length) out[(first + j) * p.out_stride] = narrow<Out>(total);
    }
  }
}

/// A block for each chunk of a line.
template <class Fold, class In, class Out>
void scan_chunks(const ScanParameters& p) {
  using L = typename Fold::Total;
  constexpr int each = scan_chunk / usual_threads;
  Index line = blockIdx.x;
  const Index chunk = split_off(line, p.chunks);
  const Index first = chunk * scan_chunk + threadIdx.x * each;
  const In* in = as<In>(p.in) + offset_of(p.in_lines, line);
  L values[each];
#pragma unroll
  for (int j = 0; j < each; ++j) {
    values[j] = first + j < p.length ? widen(in[(first + j) * p.in_stride]) : Fold::identity();
    if (j > 0) values[j] = Fold::combine(values[j - 1], values[j]);
  }

  __shared__ L running[2][usual_threads];
  const int own = threadIdx.x;
  L total = values[each - 1];
  int side = 0;
  for (int gap = 1; gap <= usual_threads; gap *= 2) {
    side ^= 1;
    running[side][own] = total;
    __syncthreads();
    if (own >= gap) total = Fold::combine(running[side][own - gap], total);
  }
  if (p.totals != nullptr && own == usual_threads - 1) as<L>(p.totals)[blockIdx.x] = total;
  if (p.out == nullptr) return;

  L before = own > 0 ? running[side][own - 1] : Fold::identity();
  if (chunk > 0) before = Fold::combine(as<L>(p.carries)[blockIdx.x - 1], before);
  Out* out = as<Out>(p.out) + offset_of(p.out_lines, line);
#pragma unroll
  for (int j = 0; j < each; ++j) {
    if (first + j < p.length)
      out[(first + j) * p.out_stride] = narrow<Out>(Fold::combine(before, values[j]));
  }
}

}  // namespace treadle::cuda
