// Quicksort on vectors of integer keys. Each pass moves the keys between two buffers, and short
// runs end in a sorting network that stays in registers.

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <class Key>
constexpr Key highest = static_cast<Key>(~std::make_unsigned_t<Key>{0} >> 1);

// Keys: signed integers in the order of the values.

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

// Its own inverse.
template <class T>
TREADLE_INLINE KeyOf<T> reorder_bits(KeyOf<T> bits) {
  if constexpr (std::is_floating_point_v<T>) return bits < 0 ? bits ^ highest<KeyOf<T>> : bits;
  return std::is_signed_v<T> ? bits : bits ^ ~highest<KeyOf<T>>;
}

template <class T>
TREADLE_INLINE KeyOf<T> key_of(T x) {
  if constexpr (std::is_same_v<T, Complex64>) {
    if (x.re != x.re || x.im != x.im) return highest<std::int64_t>;
    return std::int64_t{key_of(x.re)} << 32 | (as<std::uint32_t>(key_of(x.im)) ^ 0x80000000U);
  } else {
    // Adding zero makes -0 into +0.
    // NOLINTNEXTLINE(misc-redundant-expression)
    return x != x ? highest<KeyOf<T>> : reorder_bits<T>(as<KeyOf<T>>(static_cast<T>(x + 0)));
  }
}

bool encode(void* out, Dtype dtype, const void* in, Index count) {
  return visit_lane(dtype, [=]<class T>(T) {
    auto* keys = static_cast<KeyOf<T>*>(out);
    KeyOf<T> lost = std::is_same_v<T, Complex64>;
    TREADLE_INDEPENDENT
    for (Index i = 0; i < count; ++i) {
      const T x = static_cast<const T*>(in)[i];
      const KeyOf<T> key = key_of(x);
      lost |= reorder_bits<T>(key) ^ as<KeyOf<T>>(x);
      keys[i] = key;
    }
    return lost == 0;
  });
}

void decode(void* out, Dtype dtype, const void* in, Index count) {
  visit_lane(dtype, [=]<class T>(T) {
    TREADLE_INDEPENDENT
    for (Index i = 0; i < count; ++i)
      static_cast<T*>(out)[i] = as<T>(reorder_bits<T>(static_cast<const KeyOf<T>*>(in)[i]));
  });
}

// Many values are sought in step and with no branch, so that their loads overlap.
void search(std::uint32_t* out, Dtype dtype, const void* sorted, Index length, const void* values,
            Index count, bool right) {
  visit_lane(dtype, [=]<class T>(T) {
    constexpr Index group = 64;
    const KeyOf<T> passes_equals = right ? 1 : 0;
    for (Index first = 0; first < count; first += group) {
      const Index sought = min(group, count - first);
      KeyOf<T> wanted[group];
      std::uint32_t passed[group] = {};
      T probes[group];
      for (Index i = 0; i < sought; ++i)
        wanted[i] = key_of(static_cast<const T*>(values)[first + i]);
      // Each answer is from `passed` to `passed + left`.
      for (Index left = length; left > 0; left /= 2) {
        const auto step = static_cast<std::uint32_t>(left - left / 2);
        const T* ahead = static_cast<const T*>(sorted) + step - 1;
        for (Index i = 0; i < sought; ++i) probes[i] = ahead[passed[i]];
        for (Index i = 0; i < sought; ++i) {
          const KeyOf<T> key = key_of(probes[i]);
          const KeyOf<T> is_before = (key < wanted[i]) | ((key == wanted[i]) & passes_equals);
          passed[i] += step & -static_cast<std::uint32_t>(is_before);
        }
      }
      for (Index i = 0; i < sought; ++i) out[first + i] = passed[i];
    }
  });
}

// The bitonic network. Key `i` is in lane `i / Count` of vector `i % Count`, so that most steps
// compare whole vectors and need no shuffle.

// Orders each key with the one whose number differs by the bits of `Mask`.
template <int Mask, class V, int Count>
TREADLE_INLINE void exchange(V (&v)[Count]) {
  constexpr int across = Mask % Count;
  V next[Count];
#pragma GCC unroll 16
  for (int i = 0; i < Count; ++i) {
    if constexpr (Mask < Count) {
      next[i] = i < (i ^ across) ? min(v[i], v[i ^ across]) : max(v[i ^ across], v[i]);
    } else {
      const V other =
          shuffle(v[i ^ across], v[i ^ across], [](int lane) { return lane ^ Mask / Count; });
      next[i] = shuffle(min(v[i], other), max(v[i], other), [](int lane) {
        return lane < (lane ^ Mask / Count) ? lane : lane + lanes_of<V>;
      });
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < Count; ++i) v[i] = next[i];
}

template <int Count, class Key>
__attribute__((noinline)) void sort_in_registers(Key* out, const Key* keys, Index count) {
  using V = Vec<Key>;
  constexpr Index width = lanes<Key>;
  V v[Count];
  unroll<Count>([&](auto i) TREADLE_INLINED {
    const Index left = min(max<Index>(count - i * width, 0), width);
    v[i] = iota<V>() < static_cast<Key>(left) ? load(keys + i * width, left) : splat(highest<Key>);
  });
  unroll<__builtin_ctz(Count * width)>([&]<class Stage>(Stage) TREADLE_INLINED {
    exchange<(2 << Stage::value) - 1>(v);
    unroll<Stage::value>([&]<class Step>(Step) TREADLE_INLINED {
      exchange<(1 << (Stage::value - 1 - Step::value))>(v);
    });
  });
  unroll<__builtin_ctz(Count)>([&](auto) TREADLE_INLINED {
    V mixed[Count];
    unroll<Count>([&](auto i) TREADLE_INLINED {
      mixed[i] = interleave<i % 2>(v[i / 2], v[i / 2 + Count / 2]);
    });
    unroll<Count>([&](auto i) TREADLE_INLINED { v[i] = mixed[i]; });
  });
  unroll<Count>([&](auto i) TREADLE_INLINED {
    store(out + i * width, v[i], min(max<Index>(count - i * width, 0), width));
  });
}

constexpr int most_vectors = vector_bytes == 64 ? 16 : vector_bytes == 32 ? 8 : 4;

template <class Key, int Count = 2>
TREADLE_INLINE void sort_few(Key* out, const Key* keys, Index count) {
  if constexpr (Count < most_vectors) {
    if (count > Count * lanes<Key>) return sort_few<Key, 2 * Count>(out, keys, count);
  }
  sort_in_registers<Count>(out, keys, count);
}

#if defined(__AVX2__) && !defined(__AVX512F__)
// For each set of lanes, the numbers of those and then of the others, four bits to each.
struct Orders {
  std::uint32_t packed[256];
};
constexpr Orders orders = [] {
  Orders all{};
  for (int set = 0; set < 256; ++set) {
    for (int turn = 15; turn >= 0; --turn) {
      if ((set >> turn % 8 & 1) == (turn < 8)) all.packed[set] = all.packed[set] << 4 | turn % 8;
    }
  }
  return all;
}();
#endif

// Writes the keys below `pivot` to the start of `out`, and the others to its end. Counts the
// former.
template <class Key>
Index partition(Key* out, const Key* keys, Index count, Key pivot) {
  constexpr Index width = lanes<Key>;
  Key* low = out;
  Key* high = out + count;
  // Whole vectors are stored at both ends, which is safe while the gap is a multiple of their
  // width.
  const Key* end = keys + count;
  for (const Key* singles = vector_bytes > 16 ? keys + count % width : end; keys < singles;
       ++keys) {
    *low = high[-1] = *keys;
    low += *keys < pivot;
    high -= *keys >= pivot;
  }
#if defined(__AVX2__)
  for (; keys < end; keys += width) {
    const Vec<Key> v = load(keys);
#if defined(__AVX512F__)
    const auto bits = as<__m512i>(v);
    const auto bound = as<__m512i>(splat(pivot));
    const unsigned below = sizeof(Key) == 4 ? _mm512_cmplt_epi32_mask(bits, bound)
                                            : _mm512_cmplt_epi64_mask(bits, bound);
    const auto compress = [&](unsigned chosen) TREADLE_INLINED {
      return as<Vec<Key>>(sizeof(Key) == 4 ? _mm512_mask_compress_epi32(bits, chosen, bits)
                                           : _mm512_mask_compress_epi64(bits, chosen, bits));
    };
    const Index lower = __builtin_popcount(below);
    store(low, compress(below));
    high -= width - lower;
    if constexpr (sizeof(Key) == 4) {
      _mm512_mask_storeu_epi32(high, 0xffffU >> lower, as<__m512i>(compress(~below)));
    } else {
      _mm512_mask_storeu_epi64(high, 0xffU >> lower, as<__m512i>(compress(~below)));
    }
#else
    const int below = _mm256_movemask_ps(as<Vf>(v < pivot));
    const Vf parted = permute(as<Vf>(v), as<Vi>(splat(orders.packed[below]) >> (4 * iota<Vu>())));
    const Index lower = __builtin_popcount(below) * width / 8;
    store_bits(low, parted);
    store_bits(high - width, parted);
    high -= width - lower;
#endif
    low += lower;
  }
#endif
  return low - out;
}

// The median of samples, one from each of some equal stretches.
template <class Key>
Key sampled_median(const Key* keys, Index count) {
  constexpr Index most = most_vectors * lanes<Key>;
  const Index samples = count > 256 * most ? most : 2 * lanes<Key>;
  const Index stretch = count / samples;
  Key drawn[most];
  std::uint64_t state = count;
  for (Index i = 0; i < samples; ++i) {
    state = state * 6364136223846793005ULL + 1;
    drawn[i] = keys[i * stretch + static_cast<Index>((state >> 32) * stretch >> 32)];
  }
  sort_few(drawn, drawn, samples);
  return drawn[samples / 2];
}

// Halfway between the least and the greatest key, rounded up.
template <class Key>
Key midrange(const Key* keys, Index count) {
  Key least = keys[0];
  Key greatest = keys[0];
  for (Index i = 0; i < count; ++i) {
    least = min(least, keys[i]);
    greatest = max(greatest, keys[i]);
  }
  return (least | greatest) - ((least ^ greatest) >> 1);
}

// After `patience` levels, pivots halve the range of the keys, which bounds the depth for any
// input.
template <class Key>
void sort_range(Key* out, Key* keys, Key* spare, Index count, Index kth, bool whole, int patience) {
  if (!whole && (kth < 0 || kth >= count)) {
    if (out != keys) __builtin_memcpy(out, keys, count * sizeof(Key));
    return;
  }
  if (count <= most_vectors * lanes<Key>) return sort_few(out, keys, count);
  const Key pivot = patience > 0 ? sampled_median(keys, count) : midrange(keys, count);
  Index lower = partition(spare, keys, count, pivot);
  if (lower > 0) {
    sort_range(out, spare, keys, lower, kth, whole, patience - 1);
  } else {  // The pivot is the least key, so its equals are in order already.
    lower =
        pivot == highest<Key> ? count : partition(spare, keys, count, static_cast<Key>(pivot + 1));
    for (Index i = 0; i < lower; ++i) out[i] = pivot;
  }
  sort_range(out + lower, spare + lower, keys + lower, count - lower, kth - lower, whole,
             patience - 1);
}

template <class Key>
void sort_keys(Key* out, Key* keys, Key* spare, Index count, Index kth) {
  sort_range(out, keys, spare, count, kth, kth < 0, 48);
}

template <class Key>
Index split(Key* spare, const Key* keys, Index count) {
  const bool is_short = count <= most_vectors * lanes<Key>;
  return partition(spare, keys, count, is_short ? Key{0} : sampled_median(keys, count));
}

template <class Key>
constexpr KeySort<Key> table = {sort_keys<Key>, split<Key>};

}  // namespace

const SortKernels sort = {table<std::int32_t>, table<std::int64_t>, encode, decode, search};

}  // namespace treadle::kernels::TREADLE_ISA
