#pragma once

// Loads and stores. Half precision becomes float on the way in, and is rounded on the way out.

#include "kernels/isa/simd.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <class V>
TREADLE_INLINE V load_bits(const void* p) {
  V v;
  __builtin_memcpy(&v, p, sizeof v);
  return v;
}
template <class V>
TREADLE_INLINE void store_bits(void* p, V v) {
  __builtin_memcpy(p, &v, sizeof v);
}

/// The first `count` lanes, and zeros. No memory beyond them is touched.
template <class V>
TREADLE_INLINE V load_bits(const void* p, Index count) {
  const Index bytes = count * sizeof(ElementOf<V>);
#if defined(__AVX512F__)
  const std::uint64_t mask = bytes >= 64 ? ~0ULL : (1ULL << bytes) - 1;
  if constexpr (sizeof(V) == 64) {
    return as<V>(_mm512_maskz_loadu_epi8(mask, p));
  } else {
    return as<V>(_mm256_maskz_loadu_epi8(mask, p));
  }
#elif defined(__AVX2__)
  const auto words = static_cast<int>(bytes / 4);
  if constexpr (sizeof(V) == 32) {
    return as<V>(_mm256_maskload_ps(static_cast<const float*>(p), as<__m256i>(iota<Vi>() < words)));
  } else {
    const auto mask = as<__m128i>(iota<Vec<int, 4>>() < words);
    const V pairs = as<V>(_mm_maskload_ps(static_cast<const float*>(p), mask));
    if (count % 2 == 0) return pairs;
    const auto last = static_cast<std::uint16_t>(count - 1);
    return iota<V>() == last ? V{} + static_cast<const std::uint16_t*>(p)[last] : pairs;
  }
#else
  V v{};
  __builtin_memcpy(&v, p, min<std::size_t>(bytes, sizeof v));
  return v;
#endif
}

template <class V>
TREADLE_INLINE void store_bits(void* p, V v, Index count) {
  const Index bytes = count * sizeof(ElementOf<V>);
#if defined(__AVX512F__)
  const std::uint64_t mask = bytes >= 64 ? ~0ULL : (1ULL << bytes) - 1;
  if constexpr (sizeof(V) == 64) {
    _mm512_mask_storeu_epi8(p, mask, as<__m512i>(v));
  } else {
    _mm256_mask_storeu_epi8(p, mask, as<__m256i>(v));
  }
#else
  if (bytes >= Index{sizeof v}) return store_bits(p, v);
  __builtin_memcpy(p, &v, bytes);
#endif
}

TREADLE_INLINE Vu zero_extend(Vh bits) {
#if defined(__AVX512F__)
  return as<Vu>(_mm512_cvtepu16_epi32(as<__m256i>(bits)));
#elif defined(__AVX2__)
  return as<Vu>(_mm256_cvtepu16_epi32(as<__m128i>(bits)));
#else
  return convert<Vu>(bits);
#endif
}

/// `x` rounded to bfloat16, in the top half of each lane; the bottom half is left over.
TREADLE_INLINE Vu round_to_bfloat16(Vf x) {
  const Vu word = as<Vu>(x);
  return x != x ? word | 0x400000 : word + 0x7fff + ((word >> 16) & 1);
}

template <class Half>
TREADLE_INLINE Vf decode(Vh bits) {
  if constexpr (std::is_same_v<Half, BFloat16>) {
    return as<Vf>(zero_extend(bits) << 16);
  } else {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(as<__m256i>(bits));
#elif defined(__AVX2__)
    return _mm256_cvtph_ps(as<__m128i>(bits));
#elif defined(__aarch64__)
    return vcvt_f32_f16(as<float16x4_t>(bits));
#else
    const Vu word = zero_extend(bits);
    const Vu body = (word & 0x7fff) << 13;
    const Vu size = body >= 0x0f800000 ? body | 0x7f800000 : as<Vu>(as<Vf>(body) * 0x1p112F);
    return as<Vf>(size | (word & 0x8000) << 16);
#endif
  }
}

template <class Half>
TREADLE_INLINE Vh encode(Vf x) {
  if constexpr (std::is_same_v<Half, BFloat16>) {
    const Vu top = round_to_bfloat16(x) >> 16;
#if defined(__AVX512F__)
    return as<Vh>(_mm512_cvtepi32_epi16(as<__m512i>(top)));
#else
    return convert<Vh>(top);
#endif
  } else {
#if defined(__AVX512F__)
    return as<Vh>(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
    return as<Vh>(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    return as<Vh>(vcvt_f16_f32(x));
#else
    return generate<Vh>([&](int i) { return Float16(x[i]).bits; });
#endif
  }
}

/// The type that elements stored as `S` are computed in.
template <class S>
using Computed = std::conditional_t<is_half_type<S>, float, S>;

/// With a `count`, only the first lanes are loaded and the rest are zero.
template <class S, class... Count>
TREADLE_INLINE Vec<Computed<S>> load(const S* p, Count... count) {
  if constexpr (is_half_type<S>) {
    return decode<S>(load_bits<Vh>(p, count...));
  } else {
    return load_bits<Vec<S>>(p, count...);
  }
}
template <class S, class... Count>
TREADLE_INLINE void store(S* p, Vec<Computed<S>> v, Count... count) {
  if constexpr (is_half_type<S>) {
    store_bits(p, encode<S>(v), count...);
  } else {
    store_bits(p, v, count...);
  }
}

/// The lanes that one step of `for_each_vector` covers: all, or the first `count`.
template <bool Whole>
struct VectorStep {
  Index count;

  template <class S>
  TREADLE_INLINE auto load(const S* p) const {
    return Whole ? TREADLE_ISA::load(p) : TREADLE_ISA::load(p, count);
  }
  template <class S, class V>
  TREADLE_INLINE void store(S* p, V v) const {
    Whole ? TREADLE_ISA::store(p, v) : TREADLE_ISA::store(p, v, count);
  }
  /// `v`, with `filler` in the lanes that are not covered.
  template <class V>
  TREADLE_INLINE V keep(V v, ElementOf<V> filler) const {
    return Whole ? v : iota<V>() < static_cast<ElementOf<V>>(count) ? v : splat(filler);
  }
};

/// Calls `f(i, step)` for each vector of `T` among `count` values; the last step may be partial.
template <class T, class F>
TREADLE_INLINE void for_each_vector(Index count, F f) {
  Index i = 0;
  for (; i + lanes<T> <= count; i += lanes<T>) f(i, VectorStep<true>{lanes<T>});
  if (i < count) f(i, VectorStep<false>{count - i});
}

/// Combines, by `combine`, the vectors `term(i, step)` over `count` values. Blocks are combined
/// apart, which keeps a long sum accurate, and on four chains, which hides latency.
template <class T, class Term, class Combine>
TREADLE_INLINE Vec<T> fold_to_vector(Index count, T identity, Term term, Combine combine) {
  constexpr Index stride = 4 * lanes<T>;
  Vec<T> total = splat(identity);
  Index i = 0;
  while (i + stride <= count) {
    Vec<T> chains[4] = {splat(identity), splat(identity), splat(identity), splat(identity)};
    for (const Index end = min(count, i + 32 * stride); i + stride <= end; i += stride) {
      unroll<4>([&](auto j) TREADLE_INLINED {
        chains[j] = combine(chains[j], term(i + j * lanes<T>, VectorStep<true>{lanes<T>}));
      });
    }
    total = combine(total, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
  }
  for_each_vector<T>(count - i, [&](Index j, auto step) TREADLE_INLINED {
    total = combine(total, step.keep(term(i + j, step), identity));
  });
  return total;
}
template <class T, class Term, class Combine>
TREADLE_INLINE T fold_vectors(Index count, T identity, Term term, Combine combine) {
  return fold_lanes(fold_to_vector<T>(count, identity, term, combine), combine);
}

template <class T, class Term>
TREADLE_INLINE T sum_vectors(Index count, Term term) {
  return fold_vectors<T>(count, 0, term, [](Vec<T> a, Vec<T> b) TREADLE_INLINED { return a + b; });
}

template <class Out, class In>
TREADLE_INLINE void copy_values(Out* out, const In* in, Index count) {
  for_each_vector<Computed<In>>(
      count, [=](Index i, auto step) TREADLE_INLINED { step.store(out + i, step.load(in + i)); });
}

/// Calls `f(S{})` with the storage type of `dtype`, which is one that is computed in `T`.
template <class T, class F>
TREADLE_INLINE void visit_storage(Dtype dtype, F f) {
  if constexpr (std::is_same_v<T, float>) {
    if (dtype == Dtype::bfloat16) return f(BFloat16{});
    if (dtype == Dtype::float16) return f(Float16{});
  }
  f(T{});
}

/// `out[column * out_stride + row] = in[row * in_stride + column]`.
template <class T>
void transpose_values(T* out, Index out_stride, const T* in, Index in_stride, Index rows,
                      Index columns) {
  constexpr int side = lanes<T>;
  for (Index row = 0; row < rows; row += side) {
    for (Index column = 0; column < columns; column += side) {
      const T* from = in + row * in_stride + column;
      T* to = out + column * out_stride + row;
      const Index height = min<Index>(side, rows - row);
      const Index width = min<Index>(side, columns - column);
      Vec<T> square[side];
      if (height == side && width == side) {
        unroll<side>([&](auto i) TREADLE_INLINED { square[i] = load(from + i * in_stride); });
        transpose(square);
        unroll<side>([&](auto i) TREADLE_INLINED { store(to + i * out_stride, square[i]); });
      } else {
        for (int i = 0; i < side; ++i) {
          square[i] = i < height ? load(from + i * in_stride, width) : Vec<T>{};
        }
        transpose(square);
        for (int i = 0; i < width; ++i) store(to + i * out_stride, square[i], height);
      }
    }
  }
}

/// Calls `f(out, in)` with pointers to integers of `size` bytes.
template <class F>
TREADLE_INLINE void visit_words(Index size, void* out, const void* in, F f) {
  const auto call = [&]<class T>(T)
                        TREADLE_INLINED { f(static_cast<T*>(out), static_cast<const T*>(in)); };
  switch (size) {
    case 1: return call(std::uint8_t{});
    case 2: return call(std::uint16_t{});
    case 4: return call(std::uint32_t{});
    default: return call(std::uint64_t{});
  }
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
