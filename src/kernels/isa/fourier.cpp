#include "kernels/fourier.h"

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int width = lanes<float>;

// A complex number in each lane.
struct Vc {
  Vf re;
  Vf im;
};

TREADLE_INLINE Vc operator+(Vc a, Vc b) { return {a.re + b.re, a.im + b.im}; }
TREADLE_INLINE Vc operator-(Vc a, Vc b) { return {a.re - b.re, a.im - b.im}; }
TREADLE_INLINE Vc operator*(Vc a, float gain) { return {a.re * gain, a.im * gain}; }
TREADLE_INLINE Vc operator*(Vc a, Vc b) {
  return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}
TREADLE_INLINE Vc operator*(Vc a, Complex64 b) { return a * Vc{splat(b.re), splat(b.im)}; }
TREADLE_INLINE Vc conjugate(Vc a) { return {a.re, -a.im}; }
TREADLE_INLINE Vc times_minus_i(Vc a) { return {a.im, -a.re}; }
TREADLE_INLINE Vc add_scaled(Vc sum, Vc a, float gain) {
  return {fma(a.re, splat(gain), sum.re), fma(a.im, splat(gain), sum.im)};
}

TREADLE_INLINE Vc element(const float* bundle, Index j) {
  return {load(bundle + 2 * j * width), load(bundle + (2 * j + 1) * width)};
}
TREADLE_INLINE void set_element(float* bundle, Index j, Vc value) {
  store(bundle + 2 * j * width, value.re);
  store(bundle + (2 * j + 1) * width, value.im);
}

// `count` complex numbers that follow each other in memory.
TREADLE_INLINE Vc load_pairs(const float* p, Index count) {
  const bool whole = count == width;
  const Vf low = whole ? load(p) : load(p, min<Index>(2 * count, width));
  const Vf high = whole ? load(p + width) : load(p + width, max<Index>(2 * count - width, 0));
  return {evens(low, high), odds(low, high)};
}
TREADLE_INLINE void store_pairs(float* p, Vc value, Index count) {
  const Vf low = interleave<0>(value.re, value.im);
  const Vf high = interleave<1>(value.re, value.im);
  if (count == width) {
    store(p, low);
    store(p + width, high);
  } else {
    store(p, low, min<Index>(2 * count, width));
    store(p + width, high, max<Index>(2 * count - width, 0));
  }
}

// Columns lie too far apart for the processor to fetch ahead by itself.
constexpr Index columns_ahead = 8;

__attribute__((noinline)) void transpose_edge(Vf (&square)[width]) { transpose(square); }

// Rows go through squares. The last square overlaps the one before it, if the row is long enough.
void load_rows(float* bundle, const float* in, const BundleLines lines) {
  const Index side = min<Index>(width, lines.floats);
  for (Index next = 0; next < lines.floats; next += width) {
    const Index f = min(next, lines.floats - side);
    if (side == width && lines.count == width) {
      Vf square[width];
      unroll<width>([&](auto i) TREADLE_INLINED { square[i] = load(in + i * lines.stride + f); });
      transpose(square);
      unroll<width>([&](auto i)
                        TREADLE_INLINED { store(bundle + lines.slots[f + i] * width, square[i]); });
    } else {
      Vf square[width] = {};
      for (Index i = 0; i < lines.count; ++i) square[i] = load(in + i * lines.stride + f, side);
      transpose_edge(square);
      for (Index i = 0; i < side; ++i) store(bundle + lines.slots[f + i] * width, square[i]);
    }
  }
}

void store_rows(float* out, const float* bundle, const BundleLines lines, float scale) {
  const Index side = min<Index>(width, lines.floats);
  for (Index next = 0; next < lines.floats; next += width) {
    const Index f = min(next, lines.floats - side);
    const auto slot = [&](Index i) TREADLE_INLINED {
      return load(bundle + lines.slots[f + i] * width) * scale;
    };
    if (side == width && lines.count == width) {
      Vf square[width];
      unroll<width>([&](auto i) TREADLE_INLINED { square[i] = slot(i); });
      transpose(square);
      unroll<width>([&](auto i) TREADLE_INLINED { store(out + i * lines.stride + f, square[i]); });
    } else {
      Vf square[width] = {};
      for (Index i = 0; i < side; ++i) square[i] = slot(i);
      transpose_edge(square);
      for (Index i = 0; i < lines.count; ++i) store(out + i * lines.stride + f, square[i], side);
    }
  }
}

void load_lines(float* bundle, const float* in, const BundleLines& given) {
  const BundleLines lines = given;
  if (lines.column_width == 0) return load_rows(bundle, in, lines);
  for (Index f = 0; f < lines.floats; f += lines.column_width, in += lines.stride) {
    __builtin_prefetch(in + columns_ahead * lines.stride);
    if (lines.column_width == 1) {
      store(bundle + lines.slots[f] * width,
            lines.count == width ? load(in) : load(in, lines.count));
    } else {
      __builtin_prefetch(in + columns_ahead * lines.stride + width);
      const Vc value = load_pairs(in, lines.count);
      store(bundle + lines.slots[f] * width, value.re);
      store(bundle + lines.slots[f + 1] * width, value.im);
    }
  }
}

void store_lines(float* out, const float* bundle, const BundleLines& given, float scale) {
  const BundleLines lines = given;
  if (lines.column_width == 0) return store_rows(out, bundle, lines, scale);
  const auto slot = [&](Index f)
                        TREADLE_INLINED { return load(bundle + lines.slots[f] * width) * scale; };
  for (Index f = 0; f < lines.floats; f += lines.column_width, out += lines.stride) {
    __builtin_prefetch(out + columns_ahead * lines.stride, 1);
    if (lines.column_width == 1) {
      lines.count == width ? store(out, slot(f)) : store(out, slot(f), lines.count);
    } else {
      __builtin_prefetch(out + columns_ahead * lines.stride + width, 1);
      store_pairs(out, {slot(f), slot(f + 1)}, lines.count);
    }
  }
}

// The transform of 1, 2, 4 or 8 elements that lie `Step` apart.
template <int Radix, int Step = 1>
TREADLE_INLINE void even_butterfly(Vc* y, const Vc* x) {
  if constexpr (Radix == 1) {
    y[0] = x[0];
  } else {
    constexpr int half = Radix / 2;
    constexpr float diagonal = 0.70710678118654752F;
    Vc even[half];
    Vc odd[half];
    even_butterfly<half, 2 * Step>(even, x);
    even_butterfly<half, 2 * Step>(odd, x + Step);
    unroll<half>([&](auto k) TREADLE_INLINED {
      constexpr int eighths = 8 * decltype(k)::value / Radix;
      const Vc turned = eighths >= 2 ? times_minus_i(odd[k]) : odd[k];
      if constexpr (eighths % 2 == 0) {
        y[k] = even[k] + turned;
        y[k + half] = even[k] - turned;
      } else {
        const Vc stretched = turned + times_minus_i(turned);
        y[k] = add_scaled(even[k], stretched, diagonal);
        y[k + half] = add_scaled(even[k], stretched, -diagonal);
      }
    });
  }
}

// Elements `j` and `radix - j` meet the same cosines and opposite sines. It overwrites `x`.
template <class Emit>
TREADLE_INLINE void odd_butterfly(Vc* x, int radix, const Complex64* roots, Emit emit) {
  Vc total = x[0];
#pragma GCC unroll 3
  for (int j = 1; j <= radix / 2; ++j) {
    const Vc sum = x[j] + x[radix - j];
    x[radix - j] = x[j] - x[radix - j];
    x[j] = sum;
    total = total + sum;
  }
  emit(0, total);
#pragma GCC unroll 3
  for (int k = 1; k <= radix / 2; ++k) {
    Vc cosines = add_scaled(x[0], x[1], roots[k].re);
    Vc sines = x[radix - 1] * roots[k].im;
    int turn = k;
#pragma GCC unroll 2
    for (int j = 2; j <= radix / 2; ++j) {
      turn += turn + k < radix ? k : k - radix;
      cosines = add_scaled(cosines, x[j], roots[turn].re);
      sines = add_scaled(sines, x[radix - j], roots[turn].im);
    }
    emit(k, cosines - times_minus_i(sines));
    emit(radix - k, cosines + times_minus_i(sines));
  }
}

// A `Radix` of zero stands for any odd one.
template <int Radix>
void pass_of(float* bundle, Index length, const FourierPass pass) {
  const int radix = Radix > 0 ? Radix : pass.radix;
  const auto from = [&](int first, auto f) TREADLE_INLINED {
    if constexpr (Radix > 0) {
      unroll<Radix>([&](auto q) TREADLE_INLINED { q >= first ? f(q) : void(); });
    } else {
      for (int q = first; q < radix; ++q) f(q);
    }
  };
  for (Index block = 0; block < length; block += radix * pass.span) {
    for (Index k = 0; k < pass.span; ++k) {
      float* first = bundle + 2 * (block + k) * width;
      const auto emit = [&](int q, Vc y) TREADLE_INLINED { set_element(first, q * pass.span, y); };
      Vc x[Radix > 0 ? Radix : largest_radix];
      from(0, [&](int q) TREADLE_INLINED { x[q] = element(first, q * pass.span); });
      if (k > 0) {
        const Complex64* twiddles = pass.twiddles + k * (radix - 1);
        from(1, [&](int q) TREADLE_INLINED { x[q] = x[q] * twiddles[q - 1]; });
      }
      if constexpr (Radix > 0 && Radix % 2 == 0) {
        Vc y[Radix];
        even_butterfly<Radix>(y, x);
        from(0, [&](int q) TREADLE_INLINED { emit(q, y[q]); });
      } else {
        odd_butterfly(x, radix, pass.roots, emit);
      }
    }
  }
}

void run_pass(float* bundle, Index length, const FourierPass& pass) {
  switch (pass.radix) {
    case 2: return pass_of<2>(bundle, length, pass);
    case 3: return pass_of<3>(bundle, length, pass);
    case 4: return pass_of<4>(bundle, length, pass);
    case 5: return pass_of<5>(bundle, length, pass);
    case 7: return pass_of<7>(bundle, length, pass);
    case 8: return pass_of<8>(bundle, length, pass);
    default: return pass_of<0>(bundle, length, pass);
  }
}

void modulate(float* out, const Index* places, const float* in, const Complex64* factors,
              Index count) {
  for (Index j = 0; j < count; ++j) set_element(out, places[j], element(in, j) * factors[j]);
}

void twist(float* bundle, const Complex64* coarse, const float* fine, Index count) {
  for (Index j = 0; j < count; ++j) {
    set_element(bundle, j, element(bundle, j) * (element(fine, j) * coarse[j]));
  }
}

void unpair(float* out, const Index* places, const float* in, const Complex64* turns, Index half) {
  for (Index k = 0; 2 * k <= half; ++k) {
    const Vc a = element(in, k);
    const Vc b = conjugate(element(in, half - k));
    const Vc turned = (a - b) * turns[k];
    set_element(out, places[half - k], conjugate(a + b - turned));
    set_element(out, places[k], a + b + turned);
  }
}

void unpair_row(Complex64* out, const Complex64* in, const Complex64* coarse, const Complex64* fine,
                Index half, Index begin, Index end, float scale) {
  const Vc turns = load_pairs(&fine->re, width);
  for (Index k = begin; k < end; k += width) {
    const Index count = min<Index>(width, end - k);
    const Vc a = load_pairs(&in[k].re, count);
    const Vc mirrored = load_pairs(&in[half - k - count + 1].re, count);
    const Vi backwards = (static_cast<int>(count) - 1 - iota<Vi>()) & (width - 1);
    const Vc b{permute(mirrored.re, backwards), -permute(mirrored.im, backwards)};
    store_pairs(&out[k].re, (a + b + (a - b) * (turns * coarse[k / width])) * scale, count);
  }
}

}  // namespace

extern const FourierKernels fourier;
const FourierKernels fourier = {width,    load_lines, store_lines, run_pass,
                                modulate, twist,      unpair,      unpair_row};

}  // namespace treadle::kernels::TREADLE_ISA
