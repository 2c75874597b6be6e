// What the code of `lanes/packs.h` calls. A pack is as many neighbouring lanes as fill a register.

namespace treadle::jit::lanes {

#if defined(__AVX512F__)
constexpr uint pack_width = 16;
#define TREADLE_EVERY_OTHER(i)                                                                   \
  i, i + 2, i + 4, i + 6, i + 8, i + 10, i + 12, i + 14, i + 16, i + 18, i + 20, i + 22, i + 24, \
      i + 26, i + 28, i + 30
#elif defined(__AVX2__)
constexpr uint pack_width = 8;
#else
constexpr uint pack_width = 4;
#define TREADLE_EVERY_OTHER(i) i, i + 2, i + 4, i + 6
#endif

typedef float Floats __attribute__((vector_size(4 * pack_width)));
typedef int Ints __attribute__((vector_size(4 * pack_width)));
typedef uint Uints __attribute__((vector_size(4 * pack_width)));
typedef ushort Shorts __attribute__((vector_size(2 * pack_width)));

template <class Pack, class T>
TREADLE_INLINE Pack splat(T x) {
  return std::decay_t<decltype(Pack{}[0])>(x) - Pack{};
}

template <class Pack>
TREADLE_INLINE Pack load_pack(const void* address) {
  Pack pack;
  __builtin_memcpy(&pack, address, sizeof pack);
  return pack;
}

template <class Pack>
TREADLE_INLINE void store_pack(void* address, Pack pack) {
  __builtin_memcpy(address, &pack, sizeof pack);
}

/// The two low bits of each element plus `Offset`, as floats.
template <int Offset>
TREADLE_INLINE Floats two_bits(Ints bits) {
#if defined(__AVX2__)
  Floats table{};
  TREADLE_UNROLL for (int i = 0; i < int(pack_width); ++i) table[i] = i % 4 + Offset;
  Floats found;
  asm("vpermilps %2, %1, %0" : "=v"(found) : "v"(table), "v"(bits));
  return found;
#else
  return __builtin_convertvector((bits & 3) + Offset, Floats);
#endif
}

TREADLE_INLINE Floats widen(Shorts halves) {
  Floats wide{};
#if defined(__AVX2__)
  asm("vcvtph2ps %1, %0" : "=v"(wide) : "v"(halves));
#else
  for (uint i = 0; i < pack_width; ++i) wide[i] = Float16Format::widen(halves[i]);
#endif
  return wide;
}

#if defined(TREADLE_EVERY_OTHER)

/// The even or the odd elements of `a` and then of `b`.
TREADLE_INLINE Floats every_other(Floats a, Floats b, bool is_odd) {
  return is_odd ? __builtin_shufflevector(a, b, TREADLE_EVERY_OTHER(1))
                : __builtin_shufflevector(a, b, TREADLE_EVERY_OTHER(0));
}

template <long>
TREADLE_INLINE Floats section(const uint* words) {
  return load_pack<Floats>(words);
}
template <long>
TREADLE_INLINE Floats section(const Float16* halves) {
  return widen(load_pack<Shorts>(halves));
}
constexpr long section_width = pack_width;

#else

// AVX2 shuffles cheaply only within the halves of a register. So each half is a section of its own,
// and the upper one is loaded from four runs of `Step` further on.
TREADLE_INLINE Floats every_other(Floats a, Floats b, bool is_odd) {
  return is_odd ? __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15)
                : __builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14);
}

template <long Step>
TREADLE_INLINE Floats section(const uint* words) {
  if constexpr (Step == 1) return load_pack<Floats>(words);
  typedef float Four __attribute__((vector_size(16)));
  return __builtin_shufflevector(load_pack<Four>(words), load_pack<Four>(words + 4 * Step), 0, 1, 2,
                                 3, 4, 5, 6, 7);
}
template <long Step>
TREADLE_INLINE Floats section(const Float16* halves) {
  typedef double Two __attribute__((vector_size(16)));
  return widen(Shorts(Two{load_pack<double>(halves), load_pack<double>(halves + 4 * Step)}));
}
constexpr long section_width = 4;

#endif

/// For each lane, the element at `which` in its run of `Step`. `Left` of that is still to be
/// undone.
template <long Step, long Left = Step, class T>
TREADLE_INLINE Floats strided(const T* runs, long which) {
  if constexpr (Left == 1) {
    return section<Step>(runs);
  } else {
    constexpr long half = Left / 2;
    return every_other(strided<Step, half>(runs, which % half),
                       strided<Step, half>(runs + half * section_width, which % half),
                       which >= half);
  }
}

/// `Step` is a power of two, and spans at least 32 bits. Each lane's whole run is read, which may
/// reach a little beyond an input. Above a short integer are the bits of its neighbours.
template <class Pack, class T, long Step>
TREADLE_INLINE Pack load_pack(const T* input, Ramp<Step> ramp) {
  const long which = ramp.turn & (Step - 1);
  const T* runs = input + ramp.start + (ramp.turn - which);
  if constexpr (std::is_same_v<T, Float16>) {
    return strided<Step>(runs, which);
  } else {
    constexpr long in_word = 4 / sizeof(T);
    constexpr uint bits = 8 * sizeof(T);
    const Uints words =
        Uints(strided<Step / in_word>(reinterpret_cast<const uint*>(runs), which / in_word));
    if constexpr (std::is_same_v<T, BFloat16>) {
      return Pack(which % 2 == 0 ? words << 16 : words & 0xffff0000);
    } else {
      return Pack(words >> uint(which % in_word * bits));
    }
  }
}

}  // namespace treadle::jit::lanes
