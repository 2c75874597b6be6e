// Depthwise convolution and pooling, with the channels in the lanes.

#include "kernels/isa/memory.h"
#include "kernels/windows.h"

namespace treadle::kernels {
TREADLE_DECLARE_WINDOW_KERNELS(TREADLE_ISA)
}

namespace treadle::kernels::TREADLE_ISA {
namespace {

// The outputs that are computed side by side, to hide latency and to share the loads of weights.
constexpr int abreast = 4;
// This many terms are summed apart, which keeps a long sum accurate.
constexpr Index summed_apart = 256;

template <class V>
TREADLE_INLINE auto holds_nan(V v) {
  return v != v;  // NOLINT(misc-redundant-expression)
}

// A fold starts at `identity`, takes in each value with `add`, and combines its parts with `join`.
template <class T>
struct WeightedSum {
  static constexpr int most_abreast = vector_registers == 32 ? 8 : abreast;
  static constexpr T identity = 0;
  const T* weights;
  Index stride;

  TREADLE_INLINE Vec<T> weight(Index tap, Index c) const {
    return load(weights + tap * stride + c);
  }
  static TREADLE_INLINE Vec<T> add(Vec<T> sum, Vec<T> x, Vec<T> w) { return fma(x, w, sum); }
  static TREADLE_INLINE Vec<T> join(Vec<T> a, Vec<T> b) { return a + b; }
  static TREADLE_INLINE Vec<T> finish(Vec<T> sum) { return sum; }
};

template <class T>
struct Average {
  static constexpr int most_abreast = abreast;
  static constexpr T identity = 0;
  T size;

  static TREADLE_INLINE int weight(Index /*tap*/, Index /*c*/) { return 0; }
  static TREADLE_INLINE Vec<T> add(Vec<T> sum, Vec<T> x, int /*w*/) { return sum + x; }
  static TREADLE_INLINE Vec<T> join(Vec<T> a, Vec<T> b) { return a + b; }
  TREADLE_INLINE Vec<T> finish(Vec<T> sum) const { return sum / size; }
};

template <class T>
struct Maximum {
  static constexpr int most_abreast = abreast;
  static constexpr T identity = -infinity<T>;

  static TREADLE_INLINE int weight(Index /*tap*/, Index /*c*/) { return 0; }
  static TREADLE_INLINE Vec<T> add(Vec<T> top, Vec<T> x, int /*w*/) { return join(top, x); }
  static TREADLE_INLINE Vec<T> join(Vec<T> a, Vec<T> b) { return holds_nan(b) ? b : max(b, a); }
  static TREADLE_INLINE Vec<T> finish(Vec<T> top) { return top; }
};

// Asks for the inputs some way beyond those of `count` outputs from `x` on, since the order in
// which windows are read hides from the processor that lines are streamed. Only the last lines are
// new.
template <class T>
TREADLE_INLINE void prefetch_ahead(const T* input, const LineWindows& windows, Index x,
                                   Index count) {
  constexpr Index ahead = 4096 / sizeof(T);
  constexpr Index cache_line = 64 / sizeof(T);
  const WindowAxis& axis = windows.axis;
  if (axis.stride > axis.taps || axis.stride > 4) return;
  const Index first = axis.input(x, axis.taps - axis.stride) * windows.channels + ahead;
  const Index length = count * axis.stride * windows.channels;
  for (Index line = max<Index>(0, windows.line_count - axis.stride); line < windows.line_count;
       ++line) {
    const T* from = input + (windows.lines[line].offset + first);
    for (Index i = 0; i < length; i += cache_line) __builtin_prefetch(from + i);
  }
}

// From one of the outputs abreast to the next, and how many values each has.
struct Spacing {
  Index input;
  Index result;
  Index values;
};

template <int Count, class T, class Fold>
void fold_windows(T* out, const T* input, const LineWindows& windows, Index x, Interval taps,
                  Spacing spacing, Fold fold) {
  const Index first = windows.axis.input(x, 0) * windows.channels;
  const Index tap_step = windows.axis.dilation * windows.channels;
  const SourceLine* const lines = windows.lines;
  const SourceLine* const lines_end = lines + windows.line_count;
  out += x * windows.result_stride;
  for_each_vector<T>(spacing.values, [&](Index c, auto step) TREADLE_INLINED {
    Vec<T> totals[Count];
    unroll<Count>([&](auto i) TREADLE_INLINED { totals[i] = splat(Fold::identity); });
    for (const SourceLine* line = lines; line < lines_end; ++line) {
      for (Index tap = taps.begin; tap < taps.end;) {
        Vec<T> parts[Count];
        unroll<Count>([&](auto i) TREADLE_INLINED { parts[i] = splat(Fold::identity); });
        const T* from = input + (line->offset + first + tap * tap_step + c);
        const Index end = min(taps.end, tap + summed_apart);
        do {
          const auto weight = fold.weight(line->tap + tap, c);
          unroll<Count>([&](auto i) TREADLE_INLINED {
            parts[i] = Fold::add(parts[i], step.load(from + i * spacing.input), weight);
          });
          from += tap_step;
        } while (++tap < end);
        unroll<Count>([&](auto i) TREADLE_INLINED { totals[i] = Fold::join(totals[i], parts[i]); });
      }
    }
    unroll<Count>([&](auto i) TREADLE_INLINED {
      step.store(out + i * spacing.result + c, fold.finish(totals[i]));
    });
  });
}

template <class T, class Fold>
void slide(T* out, const T* input, const LineWindows& windows, Fold fold) {
  const WindowAxis& axis = windows.axis;
  const Spacing by_pixel{axis.stride * windows.channels, windows.result_stride, windows.channels};
  // A single channel has neighbouring outputs in the lanes instead.
  const bool has_one_channel = by_pixel.input == 1 && by_pixel.result == 1;
  const Interval all{0, axis.taps};
  const Index whole_end = min(windows.outputs.end, axis.outputs_inside(axis.taps - 1).end);
  Index x = windows.outputs.begin;
  const auto fold_singly = [&](Index end) TREADLE_INLINED {
    for (; x < end; ++x)
      fold_windows<1>(out, input, windows, x, axis.taps_inside(x), by_pixel, fold);
  };
  // The last outputs abreast step back over some that are done.
  const auto fold_abreast = [&]<int Count>() TREADLE_INLINED {
    if (whole_end - x < Count) return;
    const Index each = has_one_channel ? min<Index>((whole_end - x) / Count, lanes<T>) : 1;
    const Spacing spacing = has_one_channel ? Spacing{each, each, each} : by_pixel;
    for (; x < whole_end; x += Count * each) {
      x = min(x, whole_end - Count * each);
      prefetch_ahead(input, windows, x, Count);
      fold_windows<Count>(out, input, windows, x, all, spacing, fold);
    }
  };
  const Interval first_tap = axis.outputs_inside(0);
  if (first_tap.begin < first_tap.end) {
    fold_singly(min(first_tap.begin, windows.outputs.end));
    if constexpr (Fold::most_abreast > abreast)
      fold_abreast.template operator()<Fold::most_abreast>();
    fold_abreast.template operator()<abreast>();
  }
  fold_singly(windows.outputs.end);
}

// For short dense windows, the outputs abreast share each input, which is loaded once.
template <int Taps, int Stride>
void convolve_sharing_inputs(float* out, const float* input, const LineWindows& windows,
                             const float* weights, Index weight_stride) {
  constexpr int count = 8;
  constexpr int span = (count - 1) * Stride + Taps;
  const Index channels = windows.channels;
  const Index result_stride = windows.result_stride;
  for (Index x = windows.outputs.begin; x < windows.outputs.end; x += count) {
    const Index outputs = min<Index>(count, windows.outputs.end - x);
    const Index first = windows.axis.input(x, 0);
    unsigned present = 0;
    for (Index j = max<Index>(0, -first); j < min<Index>(span, windows.axis.inputs - first); ++j)
      present |= 1U << j;
    // The inputs of the next outputs, of which only the last lines are new.
    const SourceLine* const new_lines = windows.lines + max<Index>(0, windows.line_count - Stride);
    const Index next = (first + span) * channels;
    for_each_vector<float>(channels, [&](Index c, auto step) TREADLE_INLINED {
      for (const SourceLine* line = new_lines; line < windows.lines + windows.line_count; ++line) {
        const float* ahead = input + (line->offset + next + c * count * Stride);
        unroll<count * Stride * vector_bytes / 64>(
            [&](auto i) TREADLE_INLINED { __builtin_prefetch(ahead + 16 * i); });
      }
      Vf sums[count] = {};
      for (const SourceLine* line = windows.lines; line < windows.lines + windows.line_count;
           ++line) {
        Vf factors[Taps];
        const float* weight = weights + line->tap * weight_stride + c;
        unroll<Taps>([&](auto tap)
                         TREADLE_INLINED { factors[tap] = load(weight + tap * weight_stride); });
        Index at = line->offset + first * channels + c;
        unroll<span>([&]<class J>(J) TREADLE_INLINED {
          if ((present >> J::value & 1) != 0) [[likely]] {
            const Vf value = step.load(input + at);
            unroll<count>([&]<class I>(I) TREADLE_INLINED {
              constexpr int tap = J::value - I::value * Stride;
              if constexpr (tap >= 0 && tap < Taps)
                sums[I::value] = fma(value, factors[tap], sums[I::value]);
            });
          }
          at += channels;
        });
      }
      float* to = out + x * result_stride + c;
      unroll<count>([&](auto i) TREADLE_INLINED {
        if (i < outputs) [[likely]]
          step.store(to + i * result_stride, sums[i]);
      });
    });
  }
}

template <class T>
void convolve(T* out, const T* input, const LineWindows& windows, const T* weights, Index stride) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr int most_taps = 7;
    const WindowAxis& axis = windows.axis;
    if (axis.taps > 1 && axis.taps <= most_taps && axis.stride <= 2 && axis.dilation == 1 &&
        axis.outputs >= abreast && windows.channels > 1 &&
        windows.line_count * axis.taps <= summed_apart) {
      return with_constant<most_taps - 1>(axis.taps - 1, [&]<class More>(More) {
        constexpr int taps = More::value + 1;
        (axis.stride == 1 ? convolve_sharing_inputs<taps, 1>
                          : convolve_sharing_inputs<taps, 2>)(out, input, windows, weights, stride);
      });
    }
  }
  slide(out, input, windows, WeightedSum<T>{weights, stride});
}
template <class T>
void maximum(T* out, const T* input, const LineWindows& windows) {
  slide(out, input, windows, Maximum<T>{});
}
template <class T>
void average(T* out, const T* input, const LineWindows& windows, T window_size) {
  slide(out, input, windows, Average<T>{window_size});
}

template <class T>
void weight_gradient(T* sums, Index weight_stride, const T* input, const LineWindows& windows,
                     const T* cotangent) {
  const WindowAxis& axis = windows.axis;
  const Index x_step = axis.stride * windows.channels;
  const Index g_step = windows.result_stride;
  for (Index tap = 0; tap < axis.taps; ++tap) {
    const Interval inside = axis.outputs_inside(tap);
    const Index begin = max(inside.begin, windows.outputs.begin);
    const Index count = min(inside.end, windows.outputs.end) - begin;
    for (Index line = 0; count > 0 && line < windows.line_count; ++line) {
      const T* x = input + (windows.lines[line].offset + axis.input(begin, tap) * windows.channels);
      const T* g = cotangent + begin * g_step;
      T* to = sums + (windows.lines[line].tap + tap) * weight_stride;
      for_each_vector<T>(windows.channels, [&](Index c, auto step) TREADLE_INLINED {
        Vec<T> chains[abreast] = {};
        const auto add = [&](Vec<T>& sum, Index i) TREADLE_INLINED {
          sum = fma(step.load(x + i * x_step + c), step.load(g + i * g_step + c), sum);
        };
        Index i = 0;
        for (; i + abreast <= count; i += abreast)
          unroll<abreast>([&](auto j) TREADLE_INLINED { add(chains[j], i + j); });
        for (; i < count; ++i) add(chains[0], i);
        store(to + c, load(to + c) + ((chains[0] + chains[1]) + (chains[2] + chains[3])));
      });
    }
  }
}

// Calls `f(at, step, visit)` for each vector of results. `visit(lines, g)` calls `g(offset)` for
// each input of its window that is in those lines. `streamed`, unless it is null, is prefetched.
template <class T, class F>
TREADLE_INLINE void for_each_window(const LineWindows windows, const T* streamed, F f) {
  const Index tap_step = windows.axis.dilation * windows.channels;
  for (Index x = windows.outputs.begin; x < windows.outputs.end; ++x) {
    if (streamed != nullptr) prefetch_ahead(streamed, windows, x, 1);
    const Interval taps = windows.axis.taps_inside(x);
    const Index first = windows.axis.input(x, taps.begin) * windows.channels;
    for_each_vector<T>(windows.channels, [&](Index c, auto step) TREADLE_INLINED {
      f(x * windows.result_stride + c, step, [&](Interval lines, auto g) TREADLE_INLINED {
        for (Index line = lines.begin; line < lines.end; ++line) {
          Index offset = windows.lines[line].offset + first + c;
          for (Index tap = taps.begin; tap < taps.end; ++tap, offset += tap_step) g(offset);
        }
      });
    });
  }
}

template <class T>
void maximum_gradient(T* gradient, Interval written, const LineWindows& windows, const T* cotangent,
                      const T* input, const T* result) {
  const Interval all{0, windows.line_count};
  for_each_window<T>(windows, input, [=](Index at, auto step, auto visit) TREADLE_INLINED {
    const Vec<T> top = step.load(result + at);
    const auto is_chosen = [&](Index offset) TREADLE_INLINED {
      const Vec<T> x = step.load(input + offset);
      return (x == top) | holds_nan(x);
    };
    decltype(top == top) ties{};
    visit(all, [&](Index offset) TREADLE_INLINED { ties = is_chosen(offset) ? ties + 1 : ties; });
    const Vec<T> share = step.load(cotangent + at) / convert<Vec<T>>(ties);
    visit(written, [&](Index offset) TREADLE_INLINED {
      const Vec<T> sum = step.load(gradient + offset);
      step.store(gradient + offset, is_chosen(offset) ? sum + share : sum);
    });
  });
}

template <class T>
void first_maximum_gradient(T* gradient, Interval written, const LineWindows& windows,
                            const T* cotangent, const T* input, const T* result) {
  for_each_window<T>(windows, input, [=](Index at, auto step, auto visit) TREADLE_INLINED {
    const Vec<T> top = step.load(result + at);
    Vec<T> unclaimed = step.load(cotangent + at);
    const auto claim = [&](Index offset) TREADLE_INLINED {
      const Vec<T> x = step.load(input + offset);
      const auto is_top = (x == top) | holds_nan(x);
      const Vec<T> share = is_top ? unclaimed : Vec<T>{};
      unclaimed = is_top ? Vec<T>{} : unclaimed;
      return share;
    };
    visit(Interval{0, written.begin}, claim);
    visit(written, [&](Index offset) TREADLE_INLINED {
      step.store(gradient + offset, step.load(gradient + offset) + claim(offset));
    });
  });
}

template <class T>
void average_gradient(T* gradient, Interval written, const LineWindows& windows, const T* cotangent,
                      T window_size) {
  for_each_window<T>(windows, nullptr, [=](Index at, auto step, auto visit) TREADLE_INLINED {
    const Vec<T> share = step.load(cotangent + at) / window_size;
    visit(written, [&](Index offset) TREADLE_INLINED {
      step.store(gradient + offset, step.load(gradient + offset) + share);
    });
  });
}

template <class T>
constexpr ChannelKernels<T> table = {
    convolve<T>,         weight_gradient<T>,        maximum<T>,         average<T>,
    maximum_gradient<T>, first_maximum_gradient<T>, average_gradient<T>};

}  // namespace

const Precisions<ChannelKernels> channelwise = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
