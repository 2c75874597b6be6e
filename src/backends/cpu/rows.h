#pragma once

#include "backends/cpu/interpreter.h"

namespace treadle::cpu {

template <class T>
const kernels::RowKernels<T>& row_kernels() {
  return kernels::active().rows->of<T>();
}

/// Calls `f(row, count, values, buffer)` for each batch of rows along the last axis of `x`. Short
/// rows share the cost of a read. The buffer has room for the batch, and may be where the values
/// are. `cost` is for one element.
template <class T, class F>
void for_each_batch(const Node& x, const Source& in, Index cost, const F& f) {
  constexpr Index batch_lanes = 1024;
  const Index length = x.shape.back();
  const Index batch = std::max<Index>(1, batch_lanes / std::max<Index>(1, length));
  parallel_ranges(element_count(part(x.shape, 0, -1)), (cost + in.cost()) * length + 128,
                  [&](Index begin, Index end) {
                    Scratch scratch;
                    T* buffer = scratch.take<T>(batch * length);
                    for (Index row = begin; row < end; row += batch) {
                      const Index count = std::min(batch, end - row);
                      f(row, count, in.lanes(row * length, count * length, buffer), buffer);
                    }
                  });
}

/// Calls `f(row, values)` for each row.
template <class T, class F>
void for_each_row(const Node& x, Index cost, const F& f) {
  const Index length = x.shape.back();
  for_each_batch<T>(x, Source(reader(x)), cost,
                    [&](Index row, Index count, const T* values, T* /*buffer*/) {
                      for (Index i = 0; i < count; ++i) f(row + i, values + i * length);
                    });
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
  for_each_batch<T>(x, in, cost, [&](Index row, Index count, const T* values, T* buffer) {
    T* results = out.target(row * length, buffer);
    for (Index i = 0; i < count; ++i) f(row + i, values + i * length, results + i * length);
    out.write(row * length, count * length, results);
  });
}

/// All of a small array, as lanes.
template <class T>
const T* read_all(const Node& in, Scratch& scratch) {
  return reader(in).lanes(0, in.size, scratch.take<T>(in.size));
}

}  // namespace treadle::cpu
