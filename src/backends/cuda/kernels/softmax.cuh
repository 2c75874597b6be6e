#pragma once

#include "rows.cuh"

namespace treadle::cuda {

template <class L>
struct Exponentials {
  L shift;
  L sum;
};

/// In one pass over the row. An infinite top shifts nothing.
template <int Width, class T>
__forceinline__ Exponentials<Lane<T>> sum_exponentials(const T* x, Index length) {
  using L = Lane<T>;
  const auto shift_for = [](L top) { return ::fabs(top) == highest<L>() ? L(0) : top; };
  const auto rescaled = [&](L sum, L from, L to) {
    return from == lowest<L>() ? sum : sum * exp_for<T>(shift_for(from) - shift_for(to));
  };
  L top = lowest<L>();
  L sum = 0;
  for_each_pack<Width>(length, [&](Index i) {
    const auto values = load_lanes<Width>(x + i);
    const L before = top;
#pragma unroll
    for (int j = 0; j < Width; ++j) top = ::fmax(top, values[j]);
    if (top != before) sum = rescaled(sum, before, top);
#pragma unroll
    for (int j = 0; j < Width; ++j) sum += exp_for<T>(values[j] - shift_for(top));
  });
  const L overall = top_over_row(top);
  return {shift_for(overall), sum_over_row(rescaled(sum, top, overall))};
}

/// With targets, the gradient of the cross-entropy.
template <class T, int Width>
void softmax(const SoftmaxParameters& p) {
  using L = Lane<T>;
  const Index row = row_number();
  if (row >= p.rows) return;
  const T* x = row_of<T>(p.x, row);
  const Exponentials<L> all = sum_exponentials<Width>(x, p.length);
  const Index target = p.targets != nullptr ? p.targets[row] : -Width;
  const L cotangent = p.targets != nullptr ? as<L>(p.cotangents)[row] : L(1);
  const L factor = all.sum == highest<L>() ? L(not_a_number()) : cotangent / all.sum;
  for_each_pack<Width>(p.length, [&](Index i) {
    auto values = load_lanes<Width>(x + i);
    const int hit = static_cast<Word>(target - i) < Width ? static_cast<int>(target - i) : -1;
#pragma unroll
    for (int j = 0; j < Width; ++j) {
      values[j] = exp_for<T>(values[j] - all.shift) * factor;
      if (j == hit) values[j] -= cotangent;
    }
    store_lanes(as<T>(p.out) + row * p.length + i, values);
  });
}

template <class T, int Width>
void cross_entropy(const SoftmaxParameters& p) {
  const Index row = row_number();
  if (row >= p.rows) return;
  const T* x = row_of<T>(p.x, row);
  const auto all = sum_exponentials<Width>(x, p.length);
  if (threadIdx.x == 0)
    as<Lane<T>>(p.out)[row] = (all.shift - widen(x[p.targets[row]])) + ::log(all.sum);
}

}  // namespace treadle::cuda
