#pragma once

#include "common.cuh"

namespace treadle::cuda {

/// A thread has one column at one position, in several heads. The first columns are the pairs, and
/// the others are the features that are only copied.
template <class T>
void rope(const RopeParameters& p) {
  using L = Lane<T>;
  Index batch = thread_number();
  if (batch >= p.total) return;
  const Index column = split_off(batch, p.columns);
  const Index first_head = split_off(batch, p.head_groups) * p.heads_per_thread;
  const Index row = split_off(batch, p.length);
  const bool is_pair = column < p.pairs;
  const Index a = !is_pair ? column + p.pairs : p.is_traditional != 0 ? 2 * column : column;
  const Index b = p.is_traditional != 0 ? a + 1 : a + p.pairs;

  L cosine = 1;
  L sine = 0;
  if (is_pair) {
    const Index offset = p.offsets != nullptr ? p.offsets[batch * p.offset_stride] : p.offset;
    const double frequency = p.periods != nullptr ? p.scale / p.periods[column]
                                                  : p.scale * ::exp2(column * p.log2_ratio);
    const double turns = (static_cast<double>(offset) + row) * frequency * 0.15915494309189535;
    const auto half_turns = static_cast<L>(2 * (turns - ::rint(turns)));
    cosine = ::cospi(half_turns);
    sine = ::sinpi(half_turns);
  }
  const Index end = lesser(p.head_count, first_head + p.heads_per_thread);
  for (Index head = first_head; head < end; ++head) {
    const T* x =
        as<T>(p.x) + batch * p.batch_stride + offset_of(p.heads, head) + row * p.row_stride;
    T* out = as<T>(p.out) + ((batch * p.head_count + head) * p.length.value + row) * p.width;
    if (is_pair) {
      const L first = widen(x[a]);
      const L second = widen(x[b]);
      out[a] = narrow<T>(first * cosine - second * sine);
      out[b] = narrow<T>(first * sine + second * cosine);
    } else {
      out[a] = x[a];
    }
  }
}

}  // namespace treadle::cuda
