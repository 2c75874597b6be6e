#pragma once

// A stable sort: a bitonic network within tiles, and then merges by rank. Each entry carries its
// position, so no two are equal.

#include "common.cuh"

namespace treadle::cuda {

/// Orders as NumPy does: -0 with +0, and NaN last.
template <class L>
__forceinline__ Unsigned<L> key_of(L x) {
  using Key = Unsigned<L>;
  constexpr Key top = Key{1} << (8 * sizeof(L) - 1);
  if constexpr (is_real<L>) {
    const Key bits = x == 0 ? 0 : bits_as<Key>(x);
    return x != x ? ~Key{0} : bits >= top ? ~bits : bits | top;
  } else {
    return static_cast<Key>(x) ^ (is_signed<L> ? top : 0);
  }
}

template <class Key>
struct alignas(2 * sizeof(Key)) Entry {
  Key key;
  unsigned position;

  __forceinline__ bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && position < other.position);
  }
};

/// Writes an entry, its position or its value at place `at` of `row`.
template <class T, bool GivesEntries, bool GivesPositions, class E>
__forceinline__ void put(const SortParameters& p, Index row, Index at, const E& entry) {
  at += row * p.length.value;
  if constexpr (GivesEntries) {
    as<E>(p.out)[at] = entry;
  } else if constexpr (GivesPositions) {
    as<unsigned>(p.out)[at] = entry.position;
  } else {
    as<T>(p.out)[at] = as<T>(p.values)[offset_of(p.starts, row) + entry.position * p.stride];
  }
}

/// A thread holds two entries, and a block one or more runs.
template <class T, bool GivesEntries, bool GivesPositions>
void sort_runs(const SortParameters& p) {
  using E = Entry<Unsigned<Lane<T>>>;
  __shared__ E entries[sort_tile];
  const int run = static_cast<int>(p.run);
  const int held = 2 * blockDim.x;
  const auto place_of = [&](int i, Index& row) {
    row = static_cast<Index>(blockIdx.x) * (held / run) + i / run;
    const Index at = split_off(row, p.runs) * run + i % run;
    return row < p.rows && at < p.length.value ? at : -1;
  };
  for (int i = threadIdx.x; i < held; i += blockDim.x) {
    Index row = 0;
    const Index at = place_of(i, row);
    entries[i] = {~Unsigned<Lane<T>>{0}, ~0U};
    if (at < 0) continue;
    const T value = as<T>(p.values)[offset_of(p.starts, row) + at * p.stride];
    entries[i] = {key_of(widen(value)), static_cast<unsigned>(at)};
  }
  for (int size = 2; size <= run; size *= 2) {
    for (int gap = size / 2; gap > 0; gap /= 2) {
      __syncthreads();
      const int low = 2 * threadIdx.x - (threadIdx.x & (gap - 1));
      const int high = low ^ (2 * gap == size ? size - 1 : gap);
      const E a = entries[low];
      const E b = entries[high];
      if (b < a) {
        entries[low] = b;
        entries[high] = a;
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < held; i += blockDim.x) {
    Index row = 0;
    const Index at = place_of(i, row);
    if (at >= 0) put<T, GivesEntries, GivesPositions>(p, row, at, entries[i]);
  }
}

/// A thread for each entry, which finds its rank in the neighbouring run.
template <class T, bool GivesEntries, bool GivesPositions>
void merge_runs(const SortParameters& p) {
  using E = Entry<Unsigned<Lane<T>>>;
  Index row = thread_number();
  const Index at = split_off(row, p.length);
  if (row >= p.rows) return;
  const E* entries = as<E>(p.in) + row * p.length.value;
  const E own = entries[at];
  const Index other = (at ^ p.run) & -p.run;
  Index low = other;
  for (Index high = lesser(other + p.run, p.length.value); low < high;) {
    const Index middle = (low + high) >> 1;
    const E met = entries[middle];
    if (met < own) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  put<T, GivesEntries, GivesPositions>(p, row, (at & ~p.run) + low - other, own);
}

template <class T>
void search_sorted(const SearchParameters& p) {
  const Index i = thread_number();
  if (i >= p.count) return;
  const auto wanted = key_of(widen(as<T>(p.values)[i]));
  Index low = 0;
  for (Index high = p.length; low < high;) {
    const Index middle = (low + high) >> 1;
    const auto key = key_of(widen(as<T>(p.sorted)[middle]));
    if (p.takes_right != 0 ? key <= wanted : key < wanted) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  p.out[i] = static_cast<unsigned>(low);
}

}  // namespace treadle::cuda
