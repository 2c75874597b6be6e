#pragma once

#include "folds.cuh"

namespace treadle::cuda {

/// An index that is out of bounds is reported, and then stands for zero.
template <class T>
void find_offsets(const OffsetsParameters& p) {
  const Index i = thread_number();
  if (i >= p.count) return;
  const auto given = static_cast<Index>(as<T>(p.indices)[offset_of(p.walk, i)]);
  Index index = given < 0 && is_signed<T> ? given + p.length : given;
  if (index < 0 || index >= p.length) {
    *p.fault = given;
    index = 0;
  }
  p.offsets[i] = (p.accumulates != 0 ? p.offsets[i] : 0) + index * p.stride;
}

/// A thread copies `Width` adjacent elements.
template <class T, int Width>
void gather(const PickParameters& p) {
  const Index at = thread_number() * Width;
  if (at >= p.total) return;
  Index outer = at;
  const Index inner = split_off(outer, p.inner_count);
  const Index i = split_off(outer, p.count);
  const Index offset = offset_of(p.outer, outer) + p.offsets[i] + offset_of(p.inner, inner);
  store(as<T>(p.picked) + at, load<Width>(as<T>(p.array) + offset));
}

/// The first of the threads that have one place makes all its updates, in order. `Fold` is `void`
/// to assign.
template <class T, class Fold>
void scatter(const PickParameters& p) {
  Index outer = thread_number();
  if (outer >= p.total) return;
  const Index inner = split_off(outer, p.inner_count);
  const Index first = split_off(outer, p.count);
  const auto number = [&](Index rank) { return p.order != nullptr ? Index{p.order[rank]} : rank; };
  const Index offset = p.offsets[number(first)];
  if (first > 0 && p.offsets[number(first - 1)] == offset) return;
  Index end = first + 1;
  for (Index step = 1; step > 0;) {  // Gallops to the end of the run.
    const bool is_within =
        end + step <= p.count.value && p.offsets[number(end + step - 1)] == offset;
    end += is_within ? step : 0;
    step = is_within ? 2 * step : step / 2;
  }
  const auto update = [&](Index rank) {
    const Index entry = (outer * p.count.value + number(rank)) * p.inner_count.value + inner;
    return as<T>(p.picked)[offset_of(p.updates, entry)];
  };
  T& target = as<T>(p.array)[offset_of(p.outer, outer) + offset + offset_of(p.inner, inner)];
  if constexpr (is_same<Fold, void>) {
    target = update(end - 1);
  } else if constexpr (is_same<Fold, fold::add<float>>) {
    double total = target;  // A float would drift over many updates.
    for (Index rank = first; rank < end; ++rank) total += update(rank);
    target = static_cast<float>(total);
  } else {
    T total = target;
#pragma unroll 4
    for (Index rank = first; rank < end; ++rank) total = Fold::combine(total, update(rank));
    target = total;
  }
}

}  // namespace treadle::cuda
