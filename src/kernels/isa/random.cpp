// Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011).

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};

template <int Bits>
TREADLE_INLINE Vu rotate_left(Vu x) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (Bits % 8 == 0) {
    const auto bytes = as<Vec<std::uint8_t>>(x);
    return as<Vu>(shuffle(bytes, bytes, [](int i) { return i / 4 * 4 + (i + 4 - Bits / 8) % 4; }));
  }
#endif
  return x << Bits | x >> (32 - Bits);
}

/// Turns `Count` pairs of counters into random words. A round waits for the one before, so only
/// several vectors at once keep a core busy.
template <int Count>
TREADLE_INLINE void encrypt(Vu (&a)[Count], Vu (&b)[Count], const std::uint32_t (&schedule)[3]) {
  const auto inject = [&](unsigned number) TREADLE_INLINED {
    unroll<Count>([&](auto i) TREADLE_INLINED {
      a[i] += schedule[number % 3];
      b[i] += schedule[(number + 1) % 3] + number;
    });
  };
  inject(0);
  unroll<20>([&]<class Round>(Round) TREADLE_INLINED {
    unroll<Count>([&](auto i) TREADLE_INLINED {
      // The compiler would otherwise take each vector through all rounds before the next.
      a[i] = in_register(a[i] + b[i]);
      b[i] = rotate_left<rotations[Round::value % 8]>(b[i]) ^ a[i];
    });
    if (Round::value % 4 == 3) inject(Round::value / 4 + 1);
  });
}

void threefry(std::uint32_t* out, const std::uint32_t* key, Index total, Index begin, Index end) {
  const std::uint32_t schedule[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
  const Index half = (total + 1) / 2;
  const auto counters = [](Index first) { return iota<Vu>() + static_cast<std::uint32_t>(first); };
  constexpr int together = 4;
  constexpr Index width = lanes<std::uint32_t>;
  for (; begin + together * width <= min(end, total - half); begin += together * width) {
    Vu a[together];
    Vu b[together];
    unroll<together>([&](auto i) TREADLE_INLINED {
      a[i] = counters(begin + i * width);
      b[i] = counters(half + begin + i * width);
    });
    encrypt(a, b, schedule);
    unroll<together>([&](auto i) TREADLE_INLINED {
      store(out + begin + i * width, a[i]);
      store(out + half + begin + i * width, b[i]);
    });
  }
  for_each_vector<std::uint32_t>(end - begin, [&](Index done, auto step) TREADLE_INLINED {
    const Index i = begin + done;
    // In a stream of odd length, the last counter has no partner and is paired with zero.
    const Index paired = min(step.count, total - half - i);
    Vu a[] = {counters(i)};
    Vu b[] = {VectorStep<false>{paired}.keep(counters(half + i), 0)};
    encrypt(a, b, schedule);
    step.store(out + i, a[0]);
    paired == width ? store(out + half + i, b[0]) : store(out + half + i, b[0], paired);
  });
}

}  // namespace

const RandomKernels random = {threefry};

}  // namespace treadle::kernels::TREADLE_ISA
