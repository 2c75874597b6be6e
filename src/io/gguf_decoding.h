#pragma once

// What the decoders of GGUF's block types share.

#include "io/input.h"

namespace treadle::gguf {

// An element is its level times its group's scale, plus that group's bias.
struct DecodedBlock {
  static constexpr int most_elements = 256;
  static constexpr int most_groups = 16;

  std::int8_t levels[most_elements];
  float scales[most_groups];
  float biases[most_groups];
};

using Byte = std::uint8_t;

inline float half_at(const Byte* bytes) { return number_at<Float16>(bytes); }

// Nearly every type packs its fields alike: a stripe of `width` bytes holds `width` consecutive
// fields in its lowest bits, the next `width` fields above those, and so on.
template <int Bits, int Width>
void unpack(const Byte* bytes, int count, Byte* fields) {
  for (int first = 0; first < count; bytes += Width) {
    for (int shift = 0; shift < 8; shift += Bits, first += Width) {
      for (int i = 0; i < Width; ++i) fields[first + i] = bytes[i] >> shift & ((1 << Bits) - 1);
    }
  }
}

template <int Count, int Bits, int Width>
struct Fields {
  explicit Fields(const Byte* bytes) { unpack<Bits, Width>(bytes, Count, values); }
  int operator[](int i) const { return values[i]; }

  Byte values[Count];
};

template <int Size>
void write_group(DecodedBlock& out, int group, float scale, float bias, const auto& level) {
  out.scales[group] = scale;
  out.biases[group] = bias;
  for (int i = group * Size; i < (group + 1) * Size; ++i)
    out.levels[i] = static_cast<std::int8_t>(level(i));
}

// The types whose codes name points of a grid.
void decode_iq1_s(const Byte* block, DecodedBlock& out);
void decode_iq1_m(const Byte* block, DecodedBlock& out);
void decode_iq2_xxs(const Byte* block, DecodedBlock& out);
void decode_iq2_xs(const Byte* block, DecodedBlock& out);
void decode_iq2_s(const Byte* block, DecodedBlock& out);
void decode_iq3_xxs(const Byte* block, DecodedBlock& out);
void decode_iq3_s(const Byte* block, DecodedBlock& out);

}  // namespace treadle::gguf
