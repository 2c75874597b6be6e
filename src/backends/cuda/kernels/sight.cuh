#pragma once

// What all the attention kernels share.

#include "rows.cuh"

namespace treadle::cuda {

template <class T>
__forceinline__ T* row_of(const Heads& heads, Index batch, Index head, Index row = 0) {
  return as<T>(heads.data) + batch * heads.batch_stride + head * heads.head_stride +
         row * heads.row_stride;
}

struct Span {
  int begin;
  int end;
};

/// The keys that the position of any of `count` queries from `first` lets it see.
__forceinline__ Span keys_seen(const Sight& sight, int first, int count) {
  const int own = first + sight.keys - sight.queries;
  return {larger(0, own - sight.behind), lesser(sight.keys, own + count + sight.ahead)};
}

/// The score of a product, or minus infinity if the key is not seen. `Mask` is `void` for none.
template <class Mask, class L>
__forceinline__ L score_of(const Sight& sight, L product, int batch, int head, int query, int key) {
  const int distance = key - query - (sight.keys - sight.queries);
  if (query >= sight.queries || key >= sight.keys || distance < -sight.behind ||
      distance > sight.ahead)
    return lowest<L>();
  const L score = product * static_cast<L>(sight.scale);
  if constexpr (is_same<Mask, void>) {
    return score;
  } else {
    const Index* strides = sight.mask_strides;
    const auto entry = widen(as<Mask>(sight.mask)[batch * strides[0] + head * strides[1] +
                                                  query * strides[2] + key * strides[3]]);
    if constexpr (is_same<Mask, Bool8>) {
      return entry != 0 ? score : lowest<L>();
    } else {
      return entry == lowest<L>() ? entry : score + entry;
    }
  }
}

/// What to subtract from scores whose top is `top`, which may be that of none.
template <class L>
__forceinline__ L shift_for(L top) {
  return top == lowest<L>() ? L(0) : top;
}

/// A query that sees nothing gives zeros.
template <class L>
__forceinline__ L inverse_of(L sum) {
  return sum == 0 ? L(0) : 1 / sum;
}

}  // namespace treadle::cuda
