// Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011).

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};

void threefry(std::uint32_t* out, const std::uint32_t* key, Index total, Index begin, Index end) {
  const std::uint32_t schedule[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
  const Index half = (total + 1) / 2;
  for_each_vector<std::uint32_t>(end - begin, [&](Index done, auto step) TREADLE_INLINED {
    const Index i = begin + done;
    // In a stream of odd length, the last counter has no partner and is paired with zero.
    const Index paired = min(step.count, total - half - i);
    const Vu counter = iota<Vu>() + static_cast<std::uint32_t>(i);
    Vu a = counter + schedule[0];
    Vu b =
        VectorStep<false>{paired}.keep(counter + static_cast<std::uint32_t>(half), 0) + schedule[1];
    unroll<20>([&](auto round) TREADLE_INLINED {
      const int rotation = rotations[round % 8];
      a += b;
      b = (b << rotation | b >> (32 - rotation)) ^ a;
      if (round % 4 == 3) {
        const unsigned injection = round / 4 + 1;
        a += schedule[injection % 3];
        b += schedule[(injection + 1) % 3] + injection;
      }
    });
    step.store(out + i, a);
    paired == lanes<float> ? store(out + half + i, b) : store(out + half + i, b, paired);
  });
}

}  // namespace

const RandomKernels random = {threefry};

}  // namespace treadle::kernels::TREADLE_ISA
