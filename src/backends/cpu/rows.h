#pragma once

#include "backends/cpu/interpreter.h"

namespace treadle::cpu {

template <class T>
const kernels::RowKernels<T>& row_kernels() {
  return kernels::active().rows->of<T>();
}

/// Calls `f(row, values, buffer)` for each row along the last axis of `x`. The buffer has room for
/// a row, and may be where the values are. `cost` is for one element.
template <class T, class F>
void for_each_row(const Node& x, const Source& in, Index cost, const F& f) {
  const Index length = x.shape.back();
  parallel_ranges(element_count(part(x.shape, 0, -1)), (cost + in.cost()) * length + 128,
                  [&](Index begin, Index end) {
                    Scratch scratch;
                    T* buffer = scratch.take<T>(length);
                    for (Index row = begin; row < end; ++row)
                      f(row, in.lanes(row * length, length, buffer), buffer);
                  });
}

template <class T, class F>
void for_each_row(const Node& x, Index cost, const F& f) {
  for_each_row<T>(x, Source(reader(x)), cost, f);
}

/// The same for `f(row, values, results)`, which makes each row of the call's output from that of
/// its first input, or of its `prologue`. The output takes their memory where it can.
template <class T, class F>
void map_rows(const Call& call, Index cost, const F& f, const Prologue* prologue = nullptr) {
  const Node& x = call.in();
  Node& result = call.out();
  Scratch scratch;
  const Source in(x, prologue, {}, scratch);
  if (prologue == nullptr && x.dtype == result.dtype && is_row_major(x.shape, x.strides) &&
      is_donatable(call.inputs[0])) {
    share(result, x, x.strides);
  } else if (!in.donate(result)) {
    allocate(result);
  }
  const Writer out(result.data, result.dtype);
  const Index length = x.shape.back();
  for_each_row<T>(x, in, cost, [&](Index row, const T* values, T* buffer) {
    T* results = out.target(row * length, buffer);
    f(row, values, results);
    out.write(row * length, length, results);
  });
}

/// All of a small array, as lanes.
template <class T>
const T* read_all(const Node& in, Scratch& scratch) {
  return reader(in).lanes(0, in.size, scratch.take<T>(in.size));
}

}  // namespace treadle::cpu
