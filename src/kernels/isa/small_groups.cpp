#include "kernels/small_groups.h"

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// So many turns have their sums in registers at a time.
constexpr int most_turns = 4;

// Lane `i` is that of its partner. The lanes beyond the last whole group stay.
template <int Size, int Turn, class V>
TREADLE_INLINE V from_partners(V v) {
  return shuffle(v, v,
                 [](int i) { return i < lanes_of<V> / Size * Size ? partner(i, Turn, Size) : i; });
}
template <int Size, int Turn, class V>
TREADLE_INLINE V to_partners(V v) {
  return from_partners<Size, (Size & (Size - 1)) == 0 ? Turn : Size - Turn>(v);
}

// Calls `f(first, count)` with constants, for runs of turns.
template <int Size, class F>
TREADLE_INLINE void for_each_pass(F f) {
  unroll<(Size + most_turns - 1) / most_turns>([&]<class Pass>(Pass) TREADLE_INLINED {
    constexpr int first = Pass::value * most_turns;
    f(std::integral_constant<int, first>{},
      std::integral_constant<int, min(most_turns, Size - first)>{});
  });
}

// Calls `f(channel, weight_offset, step)` for each strip of channels.
template <int Size, class T, class F>
TREADLE_INLINE void for_each_strip(Index channels, Index taps, F f) {
  constexpr Index width = lanes<T> / Size * Size;
  for (Index c = 0, at = 0; c < channels; c += width, at += taps * Size * lanes<T>) {
    if (width == lanes<T> && c + width <= channels) {
      f(c, at, VectorStep<true>{width});
    } else {
      f(c, at, VectorStep<false>{min(width, channels - c)});
    }
  }
}

// `Count` outputs from `x` on, whose `taps` all miss the padding.
template <int Size, int Count, class T, class Step>
TREADLE_INLINE void convolve_pixels(T* out, const T* input, const LineWindows& windows,
                                    const T* weights, Index x, Interval taps, Step step) {
  const Index pixel_step = windows.axis.stride * windows.channels;
  const Index tap_step = windows.axis.dilation * windows.channels;
  const Index first_input = windows.axis.input(x, taps.begin) * windows.channels;
  Vec<T> totals[Count] = {};
  for_each_pass<Size>([&]<class First, class Turns>(First, Turns) TREADLE_INLINED {
    Vec<T> sums[Turns::value][Count] = {};
    for (const SourceLine* line = windows.lines; line < windows.lines + windows.line_count;
         ++line) {
      const T* from = input + (line->offset + first_input);
      const T* weight = weights + ((line->tap + taps.begin) * Size + First::value) * lanes<T>;
      for (Index left = taps.end - taps.begin; left > 0; --left) {
        Vec<T> values[Count];
        unroll<Count>([&](auto i) TREADLE_INLINED {
          values[i] = in_register(step.load(from + i * pixel_step));
        });
        unroll<Turns::value>([&](auto turn) TREADLE_INLINED {
          const Vec<T> factor = in_register(load(weight + turn * lanes<T>));
          unroll<Count>([&](auto i) TREADLE_INLINED {
            sums[turn][i] = fma(values[i], factor, sums[turn][i]);
          });
        });
        from += tap_step;
        weight += Size * lanes<T>;
      }
    }
    unroll<Turns::value>([&]<class Turn>(Turn turn) TREADLE_INLINED {
      unroll<Count>([&](auto i) TREADLE_INLINED {
        totals[i] += to_partners<Size, First::value + Turn::value>(sums[turn][i]);
      });
    });
  });
  unroll<Count>([&](auto i) TREADLE_INLINED {
    step.store(out + (x + i) * windows.result_stride, totals[i]);
  });
}

template <int Size, class T, class Step>
__attribute__((noinline)) void convolve_strip(T* out, const T* input, const LineWindows& given,
                                              const T* weights, Step step) {
  constexpr int abreast = vector_registers == 32 ? 5 : Size == 2 ? 4 : 3;
  const LineWindows windows = given;
  const WindowAxis& axis = windows.axis;
  const Interval first_tap = axis.outputs_inside(0);
  const Index whole_end =
      min(windows.outputs.end, min(first_tap.end, axis.outputs_inside(axis.taps - 1).end));
  const Index whole_begin = max(windows.outputs.begin, first_tap.begin);
  for (Index x = windows.outputs.begin; x < windows.outputs.end;) {
    if (x >= whole_begin && x < whole_end && whole_end - whole_begin >= abreast) {
      x = min(x,
              whole_end - abreast);  // The last outputs abreast step back over some that are done.
      convolve_pixels<Size, abreast>(out, input, windows, weights, x, {0, axis.taps}, step);
      x += abreast;
    } else {
      convolve_pixels<Size, 1>(out, input, windows, weights, x, axis.taps_inside(x), step);
      ++x;
    }
  }
}

// The strips go through a line in an order that hides from the processor that it is streamed. So
// each asks for its share of the line after the last.
template <class T>
TREADLE_INLINE void prefetch_share(const T* input, const LineWindows& windows, Index channel) {
  if (windows.line_count == 0) return;
  const Index pixels = windows.axis.inputs;
  const Index begin = windows.lines[windows.line_count - 1].offset + pixels * windows.channels;
  for (Index i = 0; i < pixels * lanes<T>; i += 64 / sizeof(T))
    __builtin_prefetch(input + (begin + channel * pixels + i), 0, 2);
}

template <class T, class F>
TREADLE_INLINE void with_size(int size, F f) {
  with_constant<min(largest_small_group, lanes<T>)>(size, [&]<class Size>(Size) TREADLE_INLINED {
    if constexpr (Size::value > 1) f(Size{});
  });
}

template <class T>
void convolve(T* out, const T* input, const LineWindows& windows, const T* weights, Index taps,
              int size) {
  with_size<T>(size, [&]<class Size>(Size) TREADLE_INLINED {
    for_each_strip<Size::value, T>(
        windows.channels, taps, [&](Index c, Index at, auto step) TREADLE_INLINED {
          prefetch_share(input, windows, c);
          convolve_strip<Size::value>(out + c, input + c, windows, weights + at, step);
        });
  });
}

template <int Size, class T, class Step>
__attribute__((noinline)) void strip_gradient(T* sums, const T* input, const LineWindows& given,
                                              const T* cotangent, Step step) {
  constexpr int most_lines = Size <= most_turns ? 3 : 1;  // They share each turn of the cotangent.
  const LineWindows windows = given;
  const WindowAxis& axis = windows.axis;
  const Index pixel_step = axis.stride * windows.channels;
  for (Index tap = 0; tap < axis.taps; ++tap) {
    const Interval inside = axis.outputs_inside(tap);
    const Index begin = max(inside.begin, windows.outputs.begin);
    const Index end = min(inside.end, windows.outputs.end);
    const auto add_lines = [&]<int Lines>(const SourceLine* lines) TREADLE_INLINED {
      Vec<T> parts[Lines][Size] = {};
      Index at = axis.input(begin, tap) * windows.channels;
      for (Index x = begin; x < end; ++x, at += pixel_step) {
        const Vec<T> g = step.load(cotangent + x * windows.result_stride);
        unroll<Size>([&]<class Turn>(Turn turn) TREADLE_INLINED {
          const Vec<T> turned = from_partners<Size, Turn::value>(g);
          unroll<Lines>([&](auto i) TREADLE_INLINED {
            parts[i][turn] = fma(step.load(input + (lines[i].offset + at)), turned, parts[i][turn]);
          });
        });
      }
      unroll<Lines * Size>([&](auto i) TREADLE_INLINED {
        T* to = sums + ((lines[i / Size].tap + tap) * Size + i % Size) * lanes<T>;
        store(to, load(to) + parts[i / Size][i % Size]);
      });
    };
    Index line = 0;
    for (; line + most_lines <= windows.line_count; line += most_lines)
      add_lines.template operator()<most_lines>(windows.lines + line);
    for (; line < windows.line_count; ++line)
      add_lines.template operator()<1>(windows.lines + line);
  }
}

template <class T>
void weight_gradient(T* sums, const T* input, const LineWindows& windows, const T* cotangent,
                     Index taps, int size) {
  with_size<T>(size, [&]<class Size>(Size) TREADLE_INLINED {
    for_each_strip<Size::value, T>(
        windows.channels, taps, [&](Index c, Index at, auto step) TREADLE_INLINED {
          prefetch_share(input, windows, c);
          strip_gradient<Size::value>(sums + at, input + c, windows, cotangent + c, step);
        });
  });
}

template <class T>
constexpr SmallGroupKernels<T> table = {lanes<T>, convolve<T>, weight_gradient<T>};

}  // namespace

extern const Precisions<SmallGroupKernels> small_groups;
const Precisions<SmallGroupKernels> small_groups = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
