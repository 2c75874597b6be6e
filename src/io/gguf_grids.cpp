// The IQ1, IQ2 and IQ3 types. A block has 256 elements, and each run of 8 or 4 is a point of the
// type's grid. IQ2 and IQ3 add a sign to each element, and IQ1 shifts a whole run by an eighth.

#include <array>
#include <bit>
#include <vector>

#include "io/gguf_decoding.h"
#include "io/gguf_grid_points.h"

namespace treadle::gguf {
namespace {

using U16 = std::uint16_t;
using U32 = std::uint32_t;

template <int Width>
using Grid = std::vector<std::array<std::int8_t, Width>>;

constexpr std::int8_t iq1_levels[] = {-8, 0, 8};  // In eighths.
constexpr std::int8_t iq2_levels[] = {8, 25, 43};
constexpr std::int8_t iq3_xxs_levels[] = {4, 12, 20, 28, 36, 44, 52, 62};
constexpr std::int8_t iq3_s_levels[] = {1, 3, 5, 7, 9, 11, 13, 15};

template <int Width>
Grid<Width> grid_of(std::string_view points, std::span<const std::int8_t> levels) {
  Grid<Width> grid;
  for (std::size_t number = 0; number < 4 * points.size(); ++number) {
    const std::size_t flags = std::string_view("0123456789abcdef").find(points[number / 4]);
    if ((flags >> number % 4 & 1) == 0) continue;
    std::size_t digits = number;
    for (std::int8_t& coordinate : grid.emplace_back()) {
      coordinate = levels[digits % levels.size()];
      digits /= levels.size();
    }
  }
  return grid;
}

const Grid<8>& iq1_grid() {
  static const Grid<8> grid = grid_of<8>(iq1_points, iq1_levels);
  return grid;
}

int field(U32 word, int first_bit, int bits) {
  return static_cast<int>(word >> first_bit & ((1U << bits) - 1));
}

// The eighth sign is not stored. It makes the number of negative elements even.
int with_parity(int seven_signs) {
  return seven_signs | std::popcount(static_cast<unsigned>(seven_signs)) % 2 << 7;
}

// The level of element `i`, in a run of 8 with these signs.
int with_sign(int magnitude, int signs, int i) {
  return (signs >> i % 8 & 1) != 0 ? -magnitude : magnitude;
}

// A group's scale is an odd multiple of the block's.
float odd_multiple(float unit, int code) { return unit * static_cast<float>(2 * code + 1); }

// For the XXS types, where a word holds the signs of a group's four runs, and then its scale.
void write_packed_group(DecodedBlock& out, int group, U32 word, float unit, const auto& magnitude) {
  write_group<32>(out, group, odd_multiple(unit, field(word, 28, 4)), 0, [&](int i) {
    return with_sign(magnitude(i), with_parity(field(word, i / 8 % 4 * 7, 7)), i);
  });
}

}  // namespace

// After the scale come the indices' low bytes, and a word for each group: the top 3 bits of its
// four indices, its scale, and the sign of its shift.
void decode_iq1_s(const Byte* block, DecodedBlock& out) {
  const Grid<8>& grid = iq1_grid();
  for (int group = 0; group < 8; ++group) {
    const auto word = number_at<U16>(block + 34 + 2 * group);
    const int shift = field(word, 15, 1) != 0 ? -1 : 1;
    write_group<32>(out, group, odd_multiple(half_at(block) / 8, field(word, 12, 3)), 0,
                    [&](int i) {
                      const int run = i / 8;
                      return grid[block[2 + run] | field(word, run % 4 * 3, 3) << 8][i % 8] + shift;
                    });
  }
}

// After the indices' low bytes, each run has the top 3 bits of its index and the sign of its shift.
// Each of the last four words has four groups' scales, and a quarter of the block's.
void decode_iq1_m(const Byte* block, DecodedBlock& out) {
  const Grid<8>& grid = iq1_grid();
  const Fields<32, 4, 1> high(block + 32);
  const auto word = [&](int i) { return number_at<U16>(block + 48 + 2 * i); };
  U16 scale_bits = 0;
  for (int i = 0; i < 4; ++i) scale_bits |= field(word(i), 12, 4) << 4 * i;
  const float unit = static_cast<float>(number_at<Float16>(&scale_bits)) / 8;
  for (int group = 0; group < 16; ++group) {
    const float scale = odd_multiple(unit, field(word(group / 4), group % 4 * 3, 3));
    write_group<16>(out, group, scale, 0, [&](int i) {
      const int run = i / 8;
      const int shift = (high[run] & 8) != 0 ? -1 : 1;
      return grid[block[run] | (high[run] & 7) << 8][i % 8] + shift;
    });
  }
}

// After the scale, each group has four indices and its packed word.
void decode_iq2_xxs(const Byte* block, DecodedBlock& out) {
  static const Grid<8> grid = grid_of<8>(iq2_xxs_points, iq2_levels);
  for (int group = 0; group < 8; ++group) {
    const Byte* indices = block + 2 + 8 * group;
    write_packed_group(out, group, number_at<U32>(indices + 4), half_at(block) / 8,
                       [&](int i) { return grid[indices[i / 8 % 4]][i % 8]; });
  }
}

// After the scale come each run's 9-bit index and 7 signs, and the groups' scales.
void decode_iq2_xs(const Byte* block, DecodedBlock& out) {
  static const Grid<8> grid = grid_of<8>(iq2_xs_points, iq2_levels);
  const Fields<16, 4, 1> scales(block + 66);
  for (int group = 0; group < 16; ++group) {
    write_group<16>(out, group, odd_multiple(half_at(block) / 8, scales[group]), 0, [&](int i) {
      const auto word = number_at<U16>(block + 2 + i / 8 * 2);
      return with_sign(grid[field(word, 0, 9)][i % 8], with_parity(field(word, 9, 7)), i);
    });
  }
}

// After the scale come the indices' low bytes, the signs, the indices' top bits and the scales.
void decode_iq2_s(const Byte* block, DecodedBlock& out) {
  static const Grid<8> grid = grid_of<8>(iq2_s_points, iq2_levels);
  const Fields<32, 2, 1> high(block + 66);
  const Fields<16, 4, 1> scales(block + 74);
  for (int group = 0; group < 16; ++group) {
    write_group<16>(out, group, odd_multiple(half_at(block) / 8, scales[group]), 0, [&](int i) {
      const int run = i / 8;
      return with_sign(grid[block[2 + run] | high[run] << 8][i % 8], block[34 + run], i);
    });
  }
}

// After the scale come the indices, and each group's packed word.
void decode_iq3_xxs(const Byte* block, DecodedBlock& out) {
  static const Grid<4> grid = grid_of<4>(iq3_xxs_points, iq3_xxs_levels);
  for (int group = 0; group < 8; ++group) {
    write_packed_group(out, group, number_at<U32>(block + 66 + 4 * group), half_at(block) / 4,
                       [&](int i) { return grid[block[2 + i / 4]][i % 4]; });
  }
}

// After the scale come the indices' low bytes, their top bits, the signs and the scales.
void decode_iq3_s(const Byte* block, DecodedBlock& out) {
  static const Grid<4> grid = grid_of<4>(iq3_s_points, iq3_s_levels);
  const Fields<64, 1, 1> high(block + 66);
  const Fields<8, 4, 1> scales(block + 106);
  for (int group = 0; group < 8; ++group) {
    write_group<32>(out, group, odd_multiple(half_at(block), scales[group]), 0, [&](int i) {
      const int run = i / 4;
      return with_sign(grid[block[2 + run] | high[run] << 8][i % 4], block[74 + i / 8], i);
    });
  }
}

}  // namespace treadle::gguf
