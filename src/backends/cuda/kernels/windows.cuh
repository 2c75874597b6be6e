#pragma once

// Convolution's patches and pooling, on row-major images with their last `Rank` axes in use. A
// thread has `Width` adjacent channels.

#include "lanes.cuh"

namespace treadle::cuda {

/// The input at tap `tap` of output `output`, or a negative number for a zero.
__forceinline__ Index input_at(const WindowAxis& axis, Index output, Index tap) {
  Index at = output * axis.stride.value + axis.start + tap * axis.step;
  if (at < 0 || (axis.spread.value > 1 && split_off(at, axis.spread) != 0)) return -1;
  return at < axis.inputs.value ? at : -1;
}

template <class T, int Width, int Rank>
void gather_patches(const PatchParameters& p) {
  const Index at = thread_number() * Width;
  if (at >= p.total) return;
  Index rest = at;
  const Index channel = split_off(rest, p.group_channels);
  Index taps[3];
#pragma unroll
  for (int axis = 2; axis >= 3 - Rank; --axis)
    taps[axis] = split_off(rest, p.windows.axes[axis].taps);
  Index image = p.first_pixel + split_off(rest, p.pixels);
  Index offset = rest * p.group_channels.value + channel;
  Index stride = p.channels;
  bool is_inside = true;
#pragma unroll
  for (int axis = 2; axis >= 3 - Rank; --axis) {
    const WindowAxis& along = p.windows.axes[axis];
    const Index input = input_at(along, split_off(image, along.outputs), taps[axis]);
    is_inside &= input >= 0;
    offset += input * stride;
    stride *= along.inputs.value;
  }
  Pack<T, Width> values{};
  if (is_inside) values = load<Width>(as<T>(p.image) + image * stride + offset);
  store(as<T>(p.out) + at, values);
}

/// Calls `f(offset)` for each input in the window of the output at `at` or, with `Backwards`, for
/// each output whose window holds the input at `at`.
template <int Rank, bool Backwards, class F>
__forceinline__ void for_each_neighbour(const PoolParameters& p, Index at, F f) {
  const Index channel = split_off(at, p.channels);
  Index begin[3] = {0, 0, 0};
  Index end[3] = {1, 1, 1};
  Index lengths[3] = {1, 1, 1};
#pragma unroll
  for (int axis = 2; axis >= 3 - Rank; --axis) {
    const WindowAxis& along = p.windows.axes[axis];
    lengths[axis] = Backwards ? along.outputs.value : along.inputs.value;
    if constexpr (Backwards) {
      const Index padded = split_off(at, along.inputs) - along.start;
      begin[axis] = larger<Index>(0, padded - along.taps.value + along.stride.value);
      end[axis] = padded + along.stride.value;
      split_off(begin[axis], along.stride);
      split_off(end[axis], along.stride);
    } else {
      const Index first = split_off(at, along.outputs) * along.stride.value + along.start;
      begin[axis] = larger<Index>(0, first);
      end[axis] = first + along.taps.value;
    }
    end[axis] = lesser(end[axis], lengths[axis]);
  }
  for (Index z = begin[0]; z < end[0]; ++z) {
    for (Index y = begin[1]; y < end[1]; ++y) {
      const Index line = ((at * lengths[0] + z) * lengths[1] + y) * lengths[2];
      for (Index x = begin[2]; x < end[2]; ++x) f((line + x) * p.channels.value + channel);
    }
  }
}

template <class L>
__forceinline__ L window_size(const Windows& windows) {
  return static_cast<L>(windows.axes[0].taps.value * windows.axes[1].taps.value *
                        windows.axes[2].taps.value);
}

template <class T, int Width, int Rank, bool TakesMaximum>
void pool(const PoolParameters& p) {
  using L = Lane<T>;
  const Index at = thread_number() * Width;
  if (at >= p.total) return;
  Pack<L, Width> totals;
#pragma unroll
  for (int j = 0; j < Width; ++j) totals[j] = TakesMaximum ? lowest<L>() : 0;
  for_each_neighbour<Rank, false>(p, at, [&](Index offset) {
    const auto values = load_lanes<Width>(as<T>(p.image) + offset);
#pragma unroll
    for (int j = 0; j < Width; ++j)
      totals[j] = TakesMaximum ? lane::maximum(totals[j], values[j]) : totals[j] + values[j];
  });
#pragma unroll
  for (int j = 0; j < Width; ++j) totals[j] /= TakesMaximum ? 1 : window_size<L>(p.windows);
  store_lanes(as<T>(p.out) + at, totals);
}

template <class L>
__forceinline__ bool is_chosen(L x, L top) {
  return x == top || x != x;
}

/// Divides each window's cotangent among the inputs that tie for its maximum, as lanes.
template <class T, int Width, int Rank, bool TakesMaximum>
void share_among_ties(const PoolParameters& p) {
  static_assert(TakesMaximum);
  const Index at = thread_number() * Width;
  if (at >= p.total) return;
  const auto tops = load_lanes<Width>(as<T>(p.result) + at);
  Pack<int, Width> ties{};
  for_each_neighbour<Rank, false>(p, at, [&](Index offset) {
    const auto values = load_lanes<Width>(as<T>(p.image) + offset);
#pragma unroll
    for (int j = 0; j < Width; ++j) ties[j] += is_chosen(values[j], tops[j]);
  });
  auto shares = load_lanes<Width>(as<T>(p.cotangent) + at);
#pragma unroll
  for (int j = 0; j < Width; ++j) shares[j] /= ties[j];
  store(as<Lane<T>>(p.out) + at, shares);
}

/// For each window, where the pack lies that holds the first of its maxima.
template <class T, int Width, int Rank, bool TakesMaximum>
void find_first_maxima(const PoolParameters& p) {
  static_assert(TakesMaximum);
  const Index at = thread_number() * Width;
  if (at >= p.total) return;
  const auto tops = load_lanes<Width>(as<T>(p.result) + at);
  Pack<Index, Width> firsts;
#pragma unroll
  for (int j = 0; j < Width; ++j) firsts[j] = highest<Index>();
  for_each_neighbour<Rank, false>(p, at, [&](Index offset) {
    const auto values = load_lanes<Width>(as<T>(p.image) + offset);
#pragma unroll
    for (int j = 0; j < Width; ++j) {
      if (is_chosen(values[j], tops[j])) firsts[j] = lesser(firsts[j], offset);
    }
  });
  store(as<Index>(p.out) + at, firsts);
}

/// The result is that of `find_first_maxima`.
template <class T, int Width, int Rank, bool TakesMaximum>
void first_maximum_gradient(const PoolParameters& p) {
  static_assert(TakesMaximum);
  const Index at = thread_number() * Width;
  if (at >= p.total) return;
  Pack<Lane<T>, Width> totals{};
  for_each_neighbour<Rank, true>(p, at, [&](Index offset) {
    const auto firsts = load<Width>(as<Index>(p.result) + offset);
    const auto given = load_lanes<Width>(as<T>(p.cotangent) + offset);
#pragma unroll
    for (int j = 0; j < Width; ++j) totals[j] += firsts[j] == at ? given[j] : 0;
  });
  store_lanes(as<T>(p.out) + at, totals);
}

/// For a maximum, the cotangent is that of `share_among_ties`.
template <class T, int Width, int Rank, bool TakesMaximum>
void pool_gradient(const PoolParameters& p) {
  using L = Lane<T>;
  const Index at = thread_number() * Width;
  if (at >= p.total) return;
  Pack<L, Width> totals{};
  Pack<L, Width> own{};
  if (TakesMaximum) own = load_lanes<Width>(as<T>(p.image) + at);
  for_each_neighbour<Rank, true>(p, at, [&](Index offset) {
    if constexpr (TakesMaximum) {
      const auto tops = load_lanes<Width>(as<T>(p.result) + offset);
      const auto shares = load<Width>(as<L>(p.cotangent) + offset);
#pragma unroll
      for (int j = 0; j < Width; ++j) totals[j] += is_chosen(own[j], tops[j]) ? shares[j] : L(0);
    } else {
      const auto shares = load_lanes<Width>(as<T>(p.cotangent) + offset);
#pragma unroll
      for (int j = 0; j < Width; ++j) totals[j] += shares[j] / window_size<L>(p.windows);
    }
  });
  store_lanes(as<T>(p.out) + at, totals);
}

}  // namespace treadle::cuda
