#pragma once

#include "rows.cuh"

namespace treadle::cuda {

template <class L>
struct alignas(2 * sizeof(L)) Moments {
  L mean;
  L inverse_deviation;

  __forceinline__ L normalize(L x) const { return (x - mean) * inverse_deviation; }
};

template <int Width, class T>
__forceinline__ Moments<Lane<T>> moments_of(const T* x, const NormParameters& p) {
  using L = Lane<T>;
  L mean = 0;
  if (p.is_centered != 0) {
    for_each_pack<Width>(p.length, [&](Index i) {
      const auto values = load_lanes<Width>(x + i);
#pragma unroll
      for (int j = 0; j < Width; ++j) mean += values[j];
    });
    mean = sum_over_row(mean) / p.length;
  }
  L squares = 0;
  for_each_pack<Width>(p.length, [&](Index i) {
    const auto values = load_lanes<Width>(x + i);
#pragma unroll
    for (int j = 0; j < Width; ++j) squares = ::fma(values[j] - mean, values[j] - mean, squares);
  });
  return {mean, 1 / ::sqrt(sum_over_row(squares) / p.length + static_cast<L>(p.eps))};
}

template <class T, int Width, class L>
__forceinline__ void apply_weight(Pack<L, Width>& values, const void* weight, Index i) {
  if (weight == nullptr) return;
  const auto weights = load_lanes<Width>(as<T>(weight) + i);
#pragma unroll
  for (int j = 0; j < Width; ++j) values[j] *= weights[j];
}

// Every dtype that a norm takes has at least two bytes.
inline void prefetch(const NormParameters& p) {
  if (p.weight != nullptr && blockIdx.x + threadIdx.x + threadIdx.y == 0)
    prefetch_bytes(p.weight, 2 * lesser<Index>(p.length, 16384));
}

/// The weight and the bias are of type `Out`.
template <class In, class Out, int Width>
void normalize(const NormParameters& p) {
  const Index row = row_number();
  if (row >= p.rows) return;
  const In* x = row_of<In>(p.x, row);
  const auto moments = moments_of<Width>(x, p);
  for_each_pack<Width>(p.length, [&](Index i) {
    auto values = load_lanes<Width>(x + i);
#pragma unroll
    for (int j = 0; j < Width; ++j) values[j] = moments.normalize(values[j]);
    apply_weight<Out>(values, p.weight, i);
    if (p.bias != nullptr) {
      const auto biases = load_lanes<Width>(as<Out>(p.bias) + i);
#pragma unroll
      for (int j = 0; j < Width; ++j) values[j] += biases[j];
    }
    store_lanes(as<Out>(p.out) + row * p.length + i, values);
  });
}

/// The cotangent and the weight are of type `Out`.
template <class In, class Out, int Width>
void normalize_gradient(const NormParameters& p) {
  using L = Lane<In>;
  const Index row = row_number();
  if (row >= p.rows) return;
  const In* x = row_of<In>(p.x, row);
  const Out* cotangent = row_of<Out>(p.cotangent, row);
  const Moments<L> moments = moments_of<Width>(x, p);
  if (p.moments != nullptr && threadIdx.x == 0) as<Moments<L>>(p.moments)[row] = moments;
  const auto weighted = [&](Index i) {
    auto values = load_lanes<Width>(cotangent + i);
    apply_weight<Out>(values, p.weight, i);
    return values;
  };
  L mean = 0;
  L projection = 0;
  for_each_pack<Width>(p.length, [&](Index i) {
    const auto values = load_lanes<Width>(x + i);
    const auto gradients = weighted(i);
#pragma unroll
    for (int j = 0; j < Width; ++j) {
      mean += gradients[j];
      projection = ::fma(gradients[j], moments.normalize(values[j]), projection);
    }
  });
  mean = p.is_centered != 0 ? sum_over_row(mean) / p.length : L(0);
  projection = sum_over_row(projection) / p.length;
  for_each_pack<Width>(p.length, [&](Index i) {
    const auto values = load_lanes<Width>(x + i);
    auto gradients = weighted(i);
#pragma unroll
    for (int j = 0; j < Width; ++j) {
      gradients[j] = (gradients[j] - mean - moments.normalize(values[j]) * projection) *
                     moments.inverse_deviation;
    }
    store_lanes(as<In>(p.out) + row * p.length + i, gradients);
  });
}

/// A thread sums `Width` columns over one part of the rows, which must be evenly spaced.
template <class In, class Out, int Width>
void weight_gradient_parts(const NormParameters& p) {
  using L = Lane<In>;
  const Index column = thread_number() * Width;
  if (column >= p.length) return;
  Pack<L, Width> sums{};
  const Index end = lesser(p.rows, (blockIdx.y + 1) * p.part_rows);
#pragma unroll 4
  for (Index row = blockIdx.y * p.part_rows; row < end; ++row) {
    const Moments<L> moments = as<Moments<L>>(p.moments)[row];
    const auto values = load_lanes<Width>(as<In>(p.x.data) + row * p.x.starts.strides[0] + column);
    const auto gradients =
        load_lanes<Width>(as<Out>(p.cotangent.data) + row * p.cotangent.starts.strides[0] + column);
#pragma unroll
    for (int j = 0; j < Width; ++j)
      sums[j] = ::fma(gradients[j], moments.normalize(values[j]), sums[j]);
  }
  store(as<L>(p.out) + blockIdx.y * p.length + column, sums);
}

}  // namespace treadle::cuda
