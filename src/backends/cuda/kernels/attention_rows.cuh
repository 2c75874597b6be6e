#pragma once

// Attention for few queries, as in decoding. A block takes one query of `Shared` heads that have
// the same keys, and one part of the keys. Its x covers a key's features, and its y the keys.

#include "sight.cuh"

namespace treadle::cuda {

struct AttendPlace {
  int batch, head, query;
  Span keys;

  __forceinline__ AttendPlace(const AttendParameters& p) {
    const Sight& sight = p.sight;
    const int first_head = blockIdx.x / sight.queries * p.shared_heads;
    batch = first_head / sight.heads;
    head = first_head % sight.heads;
    query = blockIdx.x % sight.queries;
    keys = keys_seen(sight, query, 1);
    keys.begin += blockIdx.y * p.part_length;
    keys.end = lesser(keys.end, keys.begin + p.part_length);
  }
};

inline void prefetch(const AttendParameters& p) {
  const AttendPlace at(p);
  const int count = lesser(at.keys.end - at.keys.begin, 1024);
  if (threadIdx.y > 0 || threadIdx.x > 1 || at.head % p.sight.sharing > 0 || count <= 0) return;
  const Heads& cache = threadIdx.x == 0 ? p.k : p.v;
  if (cache.row_stride != (threadIdx.x == 0 ? p.key_width : p.value_width)) return;
  const Index first = at.batch * cache.batch_stride +
                      at.head / p.sight.sharing * cache.head_stride +
                      at.keys.begin * cache.row_stride;
  prefetch_bytes(as<char>(cache.data) + first * p.item_size,
                 count * cache.row_stride * p.item_size);
}

template <class T, class Mask, int Width, int Lanes, int Packs, int Shared, int Threads>
void attend_rows(const AttendParameters& p) {
  using L = Lane<T>;
  constexpr int groups = Threads / Lanes;
  constexpr int at_once = Packs >= 4 ? 1 : 4 / Packs;
  const Sight& sight = p.sight;
  const AttendPlace at(p);
  const int group = threadIdx.y;
  const auto feature_of = [](int pack) { return (pack * Lanes + threadIdx.x) * Width; };
  const auto fetch = [&](const T* row, int pack, int width, bool is_present) {
    Pack<T, Width> values{};
    if (is_present && feature_of(pack) < width) values = load<Width>(row + feature_of(pack));
    return values;
  };

  Pack<L, Width> queries[Shared][Packs];
  Pack<L, Width> mixed[Shared][Packs] = {};
  L tops[Shared];
  L sums[Shared];
  const bool has_sink = sight.sinks != nullptr && group + blockIdx.y == 0;
#pragma unroll
  for (int h = 0; h < Shared; ++h) {
    const T* q = row_of<T>(p.q, at.batch, at.head + h, at.query);
#pragma unroll
    for (int c = 0; c < Packs; ++c) queries[h][c] = widen(fetch(q, c, p.key_width, true));
    tops[h] = has_sink ? widen(as<T>(sight.sinks)[at.head + h]) : lowest<L>();
    sums[h] = tops[h] == lowest<L>() ? 0 : 1;
  }

  const T* keys = row_of<T>(p.k, at.batch, at.head / sight.sharing);
  const T* values = row_of<T>(p.v, at.batch, at.head / sight.sharing);
  for (int first = at.keys.begin; first < at.keys.end; first += at_once * groups) {
    Pack<T, Width> k[at_once][Packs];
    Pack<T, Width> v[at_once][Packs];
#pragma unroll
    for (int u = 0; u < at_once; ++u) {
      const int key = first + u * groups + group;
#pragma unroll
      for (int c = 0; c < Packs; ++c) {
        k[u][c] = fetch(keys + key * p.k.row_stride, c, p.key_width, key < at.keys.end);
        v[u][c] = fetch(values + key * p.v.row_stride, c, p.value_width, key < at.keys.end);
      }
    }
#pragma unroll
    for (int h = 0; h < Shared; ++h) {
      L scores[at_once];
      L top = tops[h];
#pragma unroll
      for (int u = 0; u < at_once; ++u) {
        L product = 0;
#pragma unroll
        for (int j = 0; j < Packs * Width; ++j) {
          product =
              ::fma(queries[h][j / Width][j % Width], widen(k[u][j / Width][j % Width]), product);
        }
        product = sum_over_lanes<Lanes>(product);
        const int key = first + u * groups + group;
        scores[u] = key < at.keys.end
                        ? score_of<Mask>(sight, product, at.batch, at.head + h, at.query, key)
                        : lowest<L>();
        top = ::fmax(top, scores[u]);
      }
      const L fading = exp_for<T>(tops[h] - shift_for(top));
      tops[h] = top;
      sums[h] *= fading;
#pragma unroll
      for (int j = 0; j < Packs * Width; ++j) mixed[h][j / Width][j % Width] *= fading;
#pragma unroll
      for (int u = 0; u < at_once; ++u) {
        const L weight = exp_for<T>(scores[u] - shift_for(top));
        sums[h] += weight;
#pragma unroll
        for (int j = 0; j < Packs * Width; ++j) {
          L& total = mixed[h][j / Width][j % Width];
          total = ::fma(weight, widen(v[u][j / Width][j % Width]), total);
        }
      }
    }
  }

  alignas(16) __shared__ L all_mixed[groups][Packs * Lanes * Width];
  __shared__ L all_tops[groups];
  __shared__ L all_sums[groups];
#pragma unroll
  for (int h = 0; h < Shared; ++h) {
    if (threadIdx.x == 0) all_tops[group] = tops[h];
    __syncthreads();
    L top = lowest<L>();
    for (int i = threadIdx.x; i < groups; i += Lanes) top = ::fmax(top, all_tops[i]);
    top = top_over_lanes<Lanes>(top);
    const L fading = exp_for<T>(tops[h] - shift_for(top));
#pragma unroll
    for (int c = 0; c < Packs; ++c) {
#pragma unroll
      for (int j = 0; j < Width; ++j) mixed[h][c][j] *= fading;
      store(&all_mixed[group][feature_of(c)], mixed[h][c]);
    }
    if (threadIdx.x == 0) all_sums[group] = sums[h] * fading;
    __syncthreads();
    for (int feature = group * Lanes + threadIdx.x; feature < p.value_width; feature += Threads) {
      L total = 0;
      L sum = 0;
#pragma unroll
      for (int i = 0; i < groups; ++i) {
        total += all_mixed[i][feature];
        sum += all_sums[i];
      }
      if (p.parts == 1) {
        row_of<T>(p.out, at.batch, at.head + h, at.query)[feature] =
            narrow<T>(total * inverse_of(sum));
        continue;
      }
      const Index row = (Index{at.batch} * sight.heads + at.head + h) * sight.queries + at.query;
      L* partial = as<L>(p.partials) + (row * p.parts + blockIdx.y) * (p.value_width + 2);
      partial[feature] = total;
      if (feature > 0) continue;
      partial[p.value_width] = top;
      partial[p.value_width + 1] = sum;
    }
  }
}

/// A block for each row, with a thread for each feature.
template <class T>
void merge_parts(const MergeParameters& parameters) {
  using L = Lane<T>;
  const AttendParameters& p = parameters.attention;
  const int pitch = p.value_width + 2;
  const L* partials = as<L>(p.partials) + Index{blockIdx.x} * p.parts * pitch;
  L top = lowest<L>();
#pragma unroll 4
  for (int i = 0; i < p.parts; ++i) top = ::fmax(top, partials[i * pitch + p.value_width]);
  L total = 0;
  L sum = 0;
#pragma unroll 4
  for (int i = 0; i < p.parts; ++i) {
    const L* partial = partials + i * pitch;
    const L fading = exp_for<T>(partial[p.value_width] - shift_for(top));
    total = ::fma(partial[threadIdx.x], fading, total);
    sum = ::fma(partial[p.value_width + 1], fading, sum);
  }
  const int head = blockIdx.x / p.sight.queries;
  row_of<T>(p.out, head / p.sight.heads, head % p.sight.heads,
            blockIdx.x % p.sight.queries)[threadIdx.x] = narrow<T>(total * inverse_of(sum));
}

}  // namespace treadle::cuda
