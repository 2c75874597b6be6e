#include "kernels/fourier.h"

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// A complex number in each lane.
template <class T>
struct Vc {
  Vec<T> re;
  Vec<T> im;

  TREADLE_INLINE Vc operator+(Vc b) const { return {re + b.re, im + b.im}; }
  TREADLE_INLINE Vc operator-(Vc b) const { return {re - b.re, im - b.im}; }
  TREADLE_INLINE Vc operator*(T multiplier) const { return {re * multiplier, im * multiplier}; }
  TREADLE_INLINE Vc operator*(Vc b) const {
    return {fma(re, b.re, -(im * b.im)), fma(re, b.im, im * b.re)};
  }
  TREADLE_INLINE Vc operator*(ComplexOf<T> b) const { return *this * Vc{splat(b.re), splat(b.im)}; }
  TREADLE_INLINE Vc conjugate() const { return {re, -im}; }
  TREADLE_INLINE Vc times_minus_i() const { return {im, -re}; }
  TREADLE_INLINE Vc plus_scaled(Vc a, T multiplier) const {
    return {fma(a.re, splat(multiplier), re), fma(a.im, splat(multiplier), im)};
  }
};

template <class T>
TREADLE_INLINE Vc<T> element(const T* bundle, Index j) {
  return {load(bundle + 2 * j * lanes<T>), load(bundle + (2 * j + 1) * lanes<T>)};
}
template <class T>
TREADLE_INLINE void set_element(T* bundle, Index j, Vc<T> value) {
  store(bundle + 2 * j * lanes<T>, value.re);
  store(bundle + (2 * j + 1) * lanes<T>, value.im);
}

// `count` complex numbers that follow each other in memory.
template <class T>
TREADLE_INLINE Vc<T> load_pairs(const T* p, Index count) {
  const bool whole = count == lanes<T>;
  const Vec<T> low = whole ? load(p) : load(p, min<Index>(2 * count, lanes<T>));
  const Vec<T> high =
      whole ? load(p + lanes<T>) : load(p + lanes<T>, max<Index>(2 * count - lanes<T>, 0));
  return {evens(low, high), odds(low, high)};
}
template <class T>
TREADLE_INLINE void store_pairs(T* p, Vc<T> value, Index count) {
  const Vec<T> low = interleave<0>(value.re, value.im);
  const Vec<T> high = interleave<1>(value.re, value.im);
  if (count == lanes<T>) {
    store(p, low);
    store(p + lanes<T>, high);
  } else {
    const Index reals = max<Index>(2 * count, 0);
    store(p, low, min<Index>(reals, lanes<T>));
    store(p + lanes<T>, high, max<Index>(reals - lanes<T>, 0));
  }
}

// Columns lie too far apart for the processor to fetch ahead by itself.
constexpr Index columns_ahead = 8;

template <class T>
__attribute__((noinline)) void transpose_edge(Vec<T> (&square)[lanes<T>]) {
  transpose(square);
}

// Rows go through squares. The last square overlaps the one before it, if the row is long enough.
template <class T>
void load_rows(T* bundle, const T* in, const BundleLines lines) {
  const Index side = min<Index>(lanes<T>, lines.reals);
  for (Index next = 0; next < lines.reals; next += lanes<T>) {
    const Index f = min(next, lines.reals - side);
    if (side == lanes<T> && lines.count == lanes<T>) {
      Vec<T> square[lanes<T>];
      unroll<lanes<T>>([&](auto i)
                           TREADLE_INLINED { square[i] = load(in + i * lines.stride + f); });
      transpose(square);
      unroll<lanes<T>>([&](auto i) TREADLE_INLINED {
        store(bundle + lines.slots[f + i] * lanes<T>, square[i]);
      });
    } else {
      Vec<T> square[lanes<T>] = {};
      for (Index i = 0; i < lines.count; ++i) square[i] = load(in + i * lines.stride + f, side);
      transpose_edge<T>(square);
      for (Index i = 0; i < side; ++i) store(bundle + lines.slots[f + i] * lanes<T>, square[i]);
    }
  }
}

template <class T>
void store_rows(T* out, const T* bundle, const BundleLines lines, T scale) {
  const Index side = min<Index>(lanes<T>, lines.reals);
  for (Index next = 0; next < lines.reals; next += lanes<T>) {
    const Index f = min(next, lines.reals - side);
    const auto slot = [&](Index i) TREADLE_INLINED {
      return load(bundle + lines.slots[f + i] * lanes<T>) * scale;
    };
    if (side == lanes<T> && lines.count == lanes<T>) {
      Vec<T> square[lanes<T>];
      unroll<lanes<T>>([&](auto i) TREADLE_INLINED { square[i] = slot(i); });
      transpose(square);
      unroll<lanes<T>>([&](auto i)
                           TREADLE_INLINED { store(out + i * lines.stride + f, square[i]); });
    } else {
      Vec<T> square[lanes<T>] = {};
      for (Index i = 0; i < side; ++i) square[i] = slot(i);
      transpose_edge<T>(square);
      for (Index i = 0; i < lines.count; ++i) store(out + i * lines.stride + f, square[i], side);
    }
  }
}

template <class T>
void load_lines(T* bundle, const T* in, const BundleLines& given) {
  const BundleLines lines = given;
  if (lines.column_width == 0) return load_rows(bundle, in, lines);
  for (Index f = 0; f < lines.reals; f += lines.column_width, in += lines.stride) {
    __builtin_prefetch(in + columns_ahead * lines.stride);
    if (lines.column_width == 1) {
      store(bundle + lines.slots[f] * lanes<T>,
            lines.count == lanes<T> ? load(in) : load(in, lines.count));
    } else {
      __builtin_prefetch(in + columns_ahead * lines.stride + lanes<T>);
      const Vc<T> value = load_pairs(in, lines.count);
      store(bundle + lines.slots[f] * lanes<T>, value.re);
      store(bundle + lines.slots[f + 1] * lanes<T>, value.im);
    }
  }
}

template <class T>
void store_lines(T* out, const T* bundle, const BundleLines& given, T scale) {
  const BundleLines lines = given;
  if (lines.column_width == 0) return store_rows(out, bundle, lines, scale);
  const auto slot = [&](Index f) TREADLE_INLINED {
    return load(bundle + lines.slots[f] * lanes<T>) * scale;
  };
  for (Index f = 0; f < lines.reals; f += lines.column_width, out += lines.stride) {
    __builtin_prefetch(out + columns_ahead * lines.stride, 1);
    if (lines.column_width == 1) {
      lines.count == lanes<T> ? store(out, slot(f)) : store(out, slot(f), lines.count);
    } else {
      __builtin_prefetch(out + columns_ahead * lines.stride + lanes<T>, 1);
      store_pairs(out, {slot(f), slot(f + 1)}, lines.count);
    }
  }
}

// The transform of 1, 2, 4 or 8 elements that lie `Step` apart.
template <int Radix, int Step = 1, class T>
TREADLE_INLINE void even_butterfly(Vc<T>* y, const Vc<T>* x) {
  if constexpr (Radix == 1) {
    y[0] = x[0];
  } else {
    constexpr int half = Radix / 2;
    constexpr T diagonal = 0.70710678118654752;
    Vc<T> even[half];
    Vc<T> odd[half];
    even_butterfly<half, 2 * Step>(even, x);
    even_butterfly<half, 2 * Step>(odd, x + Step);
    unroll<half>([&](auto k) TREADLE_INLINED {
      constexpr int eighths = 8 * decltype(k)::value / Radix;
      const Vc<T> turned = eighths >= 2 ? odd[k].times_minus_i() : odd[k];
      if constexpr (eighths % 2 == 0) {
        y[k] = even[k] + turned;
        y[k + half] = even[k] - turned;
      } else {
        const Vc<T> stretched = turned + turned.times_minus_i();
        y[k] = even[k].plus_scaled(stretched, diagonal);
        y[k + half] = even[k].plus_scaled(stretched, -diagonal);
      }
    });
  }
}

// Elements `j` and `radix - j` meet the same cosines and opposite sines. It overwrites `x`.
template <class T, class Emit>
TREADLE_INLINE void odd_butterfly(Vc<T>* x, int radix, const ComplexOf<T>* roots, Emit emit) {
  Vc<T> total = x[0];
#pragma GCC unroll 3
  for (int j = 1; j <= radix / 2; ++j) {
    const Vc<T> sum = x[j] + x[radix - j];
    x[radix - j] = x[j] - x[radix - j];
    x[j] = sum;
    total = total + sum;
  }
  emit(0, total);
#pragma GCC unroll 3
  for (int k = 1; k <= radix / 2; ++k) {
    Vc<T> cosines = x[0].plus_scaled(x[1], roots[k].re);
    Vc<T> sines = x[radix - 1] * roots[k].im;
    int turn = k;
#pragma GCC unroll 2
    for (int j = 2; j <= radix / 2; ++j) {
      turn += turn + k < radix ? k : k - radix;
      cosines = cosines.plus_scaled(x[j], roots[turn].re);
      sines = sines.plus_scaled(x[radix - j], roots[turn].im);
    }
    emit(k, cosines - sines.times_minus_i());
    emit(radix - k, cosines + sines.times_minus_i());
  }
}

// A `Radix` of zero stands for any odd one.
template <int Radix, class T>
void pass_of(T* bundle, Index length, const FourierPass<T> pass) {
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
      T* first = bundle + 2 * (block + k) * lanes<T>;
      const auto emit = [&](int q, Vc<T> y)
                            TREADLE_INLINED { set_element(first, q * pass.span, y); };
      Vc<T> x[Radix > 0 ? Radix : largest_radix];
      from(0, [&](int q) TREADLE_INLINED { x[q] = element(first, q * pass.span); });
      if (k > 0) {
        const ComplexOf<T>* twiddles = pass.twiddles + k * (radix - 1);
        from(1, [&](int q) TREADLE_INLINED { x[q] = x[q] * twiddles[q - 1]; });
      }
      if constexpr (Radix > 0 && Radix % 2 == 0) {
        Vc<T> y[Radix];
        even_butterfly<Radix>(y, x);
        from(0, [&](int q) TREADLE_INLINED { emit(q, y[q]); });
      } else {
        odd_butterfly(x, radix, pass.roots, emit);
      }
    }
  }
}

template <class T>
void run_pass(T* bundle, Index length, const FourierPass<T>& pass) {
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

template <class T>
void modulate(T* out, const Index* places, const T* in, const ComplexOf<T>* factors, Index count) {
  for (Index j = 0; j < count; ++j) set_element(out, places[j], element(in, j) * factors[j]);
}

template <class T>
void modulate_row(T* out, const T* in, const ComplexOf<T>* factors, Index count) {
  for (Index j = 0; j < count; j += lanes<T>) {
    const Index some = min<Index>(lanes<T>, count - j);
    store_pairs(out + 2 * j, load_pairs(in + 2 * j, some) * load_pairs(&factors[j].re, some), some);
  }
}

template <class T>
void twist(T* bundle, const ComplexOf<T>* coarse, const T* fine, Index count) {
  for (Index j = 0; j < count; ++j) {
    set_element(bundle, j, element(bundle, j) * (element(fine, j) * coarse[j]));
  }
}

template <class T>
void unpair(T* out, const Index* places, const T* in, const ComplexOf<T>* turns, Index half) {
  for (Index k = 0; 2 * k <= half; ++k) {
    const Vc<T> a = element(in, k);
    const Vc<T> b = element(in, half - k).conjugate();
    const Vc<T> turned = (a - b) * turns[k];
    set_element(out, places[half - k], (a + b - turned).conjugate());
    set_element(out, places[k], a + b + turned);
  }
}

// The first `count` lanes in reverse order.
template <class T>
TREADLE_INLINE Vec<T> reversed(Vec<T> v, Index count) {
  constexpr int words = lanes<float> / lanes<T>;  // In each lane.
  const Vi lane = static_cast<int>(count) - 1 - iota<Vi>() / words;
  return as<Vec<T>>(permute(as<Vf>(v), (lane * words + iota<Vi>() % words) & (lanes<float> - 1)));
}

template <class T>
void unpair_row(T* out, const T* in, const ComplexOf<T>* coarse, const ComplexOf<T>* fine,
                Index half, Index begin, Index end, T scale) {
  const Vc<T> turns = load_pairs(&fine->re, lanes<T>);
  for (Index k = begin; k < end; k += lanes<T>) {
    const Index count = min<Index>(lanes<T>, end - k);
    const Vc<T> a = load_pairs(in + 2 * k, count);
    const Vc<T> mirrored = load_pairs(in + 2 * (half - k - count + 1), count);
    const Vc<T> b{reversed<T>(mirrored.re, count), -reversed<T>(mirrored.im, count)};
    store_pairs(out + 2 * k, (a + b + (a - b) * (turns * coarse[k / lanes<T>])) * scale, count);
  }
}

template <class T>
constexpr FourierKernels<T> table = {lanes<T>,    load_lines<T>, store_lines<T>,
                                     run_pass<T>, modulate<T>,   modulate_row<T>,
                                     twist<T>,    unpair<T>,     unpair_row<T>};

}  // namespace

extern const Precisions<FourierKernels> fourier;
const Precisions<FourierKernels> fourier = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
