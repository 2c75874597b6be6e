#pragma once

#include "lanes.cuh"

namespace treadle::cuda {

template <class T, class Computed>
void arange(const ArangeParameters& p) {
  const Index i = thread_number();
  if (i >= p.count) return;
  const Computed advance = lane::multiply(static_cast<Computed>(i), bits_as<Computed>(p.step));
  as<T>(p.out)[i] = narrow<T>(lane::add(bits_as<Computed>(p.first), advance));
}

/// Threefry-2x32 with 20 rounds, as in kernels/isa/random.cpp.
inline void random_bits(const RandomParameters& p) {
  Index stream = thread_number();
  const Index i = split_off(stream, p.pairs);
  if (stream >= p.streams) return;
  const unsigned* key = p.keys + 2 * stream;
  const unsigned schedule[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
  const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const Index partner = i + p.pairs.value;
  unsigned a = static_cast<unsigned>(i) + schedule[0];
  unsigned b = static_cast<unsigned>(partner < p.length ? partner : 0) + schedule[1];
#pragma unroll
  for (unsigned turn = 0; turn < 20; ++turn) {
    a += b;
    b = (b << rotations[turn % 8] | b >> (32 - rotations[turn % 8])) ^ a;
    if (turn % 4 == 3) {
      const unsigned injection = turn / 4 + 1;
      a += schedule[injection % 3];
      b += schedule[(injection + 1) % 3] + injection;
    }
  }
  p.out[stream * p.length + i] = a;
  if (partner < p.length) p.out[stream * p.length + partner] = b;
}

}  // namespace treadle::cuda
