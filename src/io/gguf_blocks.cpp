#include "io/gguf_blocks.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "io/gguf_decoding.h"
#include "kernels/reader.h"

namespace treadle::gguf {
namespace {

// For a block of `Count` elements with one scale.
template <int Count>
void write_block(DecodedBlock& out, float scale, const auto& level) {
  for (int group = 0; group < Count / 32; ++group) write_group<32>(out, group, scale, 0, level);
}

void decode_q1_0(const Byte* block, DecodedBlock& out) {
  const Fields<128, 1, 1> signs(block + 2);
  write_block<128>(out, half_at(block), [&](int i) { return 2 * signs[i] - 1; });
}

void decode_q2_0(const Byte* block, DecodedBlock& out) {
  const Fields<64, 2, 1> codes(block + 2);
  write_block<64>(out, half_at(block), [&](int i) { return codes[i] - 1; });
}

void decode_q4_0(const Byte* block, DecodedBlock& out) {
  const Fields<32, 4, 16> codes(block + 2);
  write_block<32>(out, half_at(block), [&](int i) { return codes[i] - 8; });
}

void decode_q4_1(const Byte* block, DecodedBlock& out) {
  const Fields<32, 4, 16> codes(block + 4);
  write_group<32>(out, 0, half_at(block), half_at(block + 2), [&](int i) { return codes[i]; });
}

void decode_five_bits(const Byte* codes, float scale, float bias, int zero, DecodedBlock& out) {
  const Fields<32, 1, 1> high(codes);
  const Fields<32, 4, 16> low(codes + 4);
  write_group<32>(out, 0, scale, bias, [&](int i) { return (low[i] | high[i] << 4) - zero; });
}

void decode_q5_0(const Byte* block, DecodedBlock& out) {
  decode_five_bits(block + 2, half_at(block), 0, 16, out);
}

void decode_q5_1(const Byte* block, DecodedBlock& out) {
  decode_five_bits(block + 4, half_at(block), half_at(block + 2), 0, out);
}

void decode_q8_0(const Byte* block, DecodedBlock& out) {
  write_block<32>(out, half_at(block),
                  [&](int i) { return number_at<std::int8_t>(block + 2 + i); });
}

void decode_q2_k(const Byte* block, DecodedBlock& out) {
  const Fields<256, 2, 32> codes(block + 16);
  for (int group = 0; group < 16; ++group) {
    write_group<16>(out, group, half_at(block + 80) * static_cast<float>(block[group] & 15),
                    -half_at(block + 82) * static_cast<float>(block[group] >> 4),
                    [&](int i) { return codes[i]; });
  }
}

void decode_q3_k(const Byte* block, DecodedBlock& out) {
  const Fields<256, 1, 32> high(block);
  const Fields<256, 2, 32> low(block + 32);
  const Fields<16, 4, 8> low_scales(block + 96);
  const Fields<16, 2, 4> high_scales(block + 104);
  for (int group = 0; group < 16; ++group) {
    const int scale = (low_scales[group] | high_scales[group] << 4) - 32;
    write_group<16>(out, group, half_at(block + 108) * static_cast<float>(scale), 0,
                    [&](int i) { return (low[i] | high[i] << 2) - 4; });
  }
}

// Q4_K and Q5_K start with two factors, and a 6-bit scale and offset for each of 8 groups. Those of
// the last four groups keep their top bits above those of the first four.
void decode_offset_groups(const Byte* block, DecodedBlock& out, const auto& code) {
  const Byte* packed = block + 4;
  for (int group = 0; group < 8; ++group) {
    const int scale =
        group < 4 ? packed[group] & 63 : (packed[group + 4] & 15) | (packed[group - 4] >> 6 << 4);
    const int offset =
        group < 4 ? packed[group + 4] & 63 : (packed[group + 4] >> 4) | (packed[group] >> 6 << 4);
    write_group<32>(out, group, half_at(block) * static_cast<float>(scale),
                    -half_at(block + 2) * static_cast<float>(offset), code);
  }
}

void decode_q4_k(const Byte* block, DecodedBlock& out) {
  const Fields<256, 4, 32> codes(block + 16);
  decode_offset_groups(block, out, [&](int i) { return codes[i]; });
}

void decode_q5_k(const Byte* block, DecodedBlock& out) {
  const Fields<256, 1, 32> high(block + 16);
  const Fields<256, 4, 32> low(block + 48);
  decode_offset_groups(block, out, [&](int i) { return low[i] | high[i] << 4; });
}

void decode_q6_k(const Byte* block, DecodedBlock& out) {
  const Fields<256, 4, 64> low(block);
  const Fields<256, 2, 32> high(block + 128);
  for (int group = 0; group < 16; ++group) {
    const auto scale = static_cast<float>(number_at<std::int8_t>(block + 192 + group));
    write_group<16>(out, group, half_at(block + 208) * scale, 0,
                    [&](int i) { return (low[i] | high[i] << 4) - 32; });
  }
}

constexpr int nonlinear_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

void decode_iq4_nl(const Byte* block, DecodedBlock& out) {
  const Fields<32, 4, 16> codes(block + 2);
  write_group<32>(out, 0, half_at(block), 0, [&](int i) { return nonlinear_levels[codes[i]]; });
}

void decode_iq4_xs(const Byte* block, DecodedBlock& out) {
  const Fields<8, 2, 1> high_scales(block + 2);
  const Fields<8, 4, 1> low_scales(block + 4);
  const Fields<256, 4, 16> codes(block + 8);
  for (int group = 0; group < 8; ++group) {
    const int scale = (low_scales[group] | high_scales[group] << 4) - 32;
    write_group<32>(out, group, half_at(block) * static_cast<float>(scale), 0,
                    [&](int i) { return nonlinear_levels[codes[i]]; });
  }
}

// A byte is a fraction of 256 whose first digits in base three are the codes.
void decode_tq1_0(const Byte* block, DecodedBlock& out) {
  const float scale = half_at(block + 52);
  int codes[256];
  int* next = codes;
  for (const auto& [width, digits] : {std::pair{32, 5}, {16, 5}, {4, 4}}) {
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
      for (int i = 0; i < width; ++i) *next++ = (block[i] * power & 255) * 3 >> 8;
    }
    block += width;
  }
  write_block<256>(out, scale, [&](int i) { return codes[i] - 1; });
}

void decode_tq2_0(const Byte* block, DecodedBlock& out) {
  const Fields<256, 2, 32> codes(block);
  write_block<256>(out, half_at(block + 64), [&](int i) { return codes[i] - 1; });
}

// Twice the values of E2M1.
constexpr int doubled_fp4[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

void decode_mxfp4(const Byte* block, DecodedBlock& out) {
  const Fields<32, 4, 16> codes(block + 1);
  write_group<32>(out, 0, std::ldexp(0.5F, block[0] - 127), 0,
                  [&](int i) { return doubled_fp4[codes[i]]; });
}

// Each scale is an unsigned E4M3, whose NaN counts as zero.
void decode_nvfp4(const Byte* block, DecodedBlock& out) {
  const Fields<64, 4, 8> codes(block + 4);
  for (int group = 0; group < 4; ++group) {
    const int exponent = block[group] >> 3 & 15;
    const int eighths = block[group] == 0x7f ? 0 : (block[group] & 7) + (exponent > 0 ? 8 : 0);
    const float scale = std::ldexp(static_cast<float>(eighths) / 8, std::max(exponent, 1) - 7);
    write_group<16>(out, group, scale / 2, 0, [&](int i) { return doubled_fp4[codes[i]]; });
  }
}

constexpr BlockType block_types[] = {
    {2, "Q4_0", 32, 18, decode_q4_0, 32, 4, 8},
    {3, "Q4_1", 32, 20, decode_q4_1, 32, 4, 0},
    {6, "Q5_0", 32, 22, decode_q5_0, 32, 5, 16},
    {7, "Q5_1", 32, 24, decode_q5_1, 32, 5, 0},
    {8, "Q8_0", 32, 34, decode_q8_0, 32, 8, 128},
    {9, "Q8_1"},
    {10, "Q2_K", 256, 84, decode_q2_k, 16, 2, 0},
    {11, "Q3_K", 256, 110, decode_q3_k, 16, 3, 4},
    {12, "Q4_K", 256, 144, decode_q4_k, 32, 4, 0},
    {13, "Q5_K", 256, 176, decode_q5_k, 32, 5, 0},
    {14, "Q6_K", 256, 210, decode_q6_k, 16, 6, 32},
    {15, "Q8_K"},
    {16, "IQ2_XXS", 256, 66, decode_iq2_xxs, 32, 8, 128},
    {17, "IQ2_XS", 256, 74, decode_iq2_xs, 16, 8, 128},
    {18, "IQ3_XXS", 256, 98, decode_iq3_xxs, 32, 8, 128},
    {19, "IQ1_S", 256, 50, decode_iq1_s, 32, 8, 128},
    {20, "IQ4_NL", 32, 18, decode_iq4_nl, 32, 8, 128},
    {21, "IQ3_S", 256, 110, decode_iq3_s, 32, 8, 128},
    {22, "IQ2_S", 256, 82, decode_iq2_s, 16, 8, 128},
    {23, "IQ4_XS", 256, 136, decode_iq4_xs, 32, 8, 128},
    {29, "IQ1_M", 256, 56, decode_iq1_m, 16, 8, 128},
    {34, "TQ1_0", 256, 54, decode_tq1_0, 32, 8, 128},
    {35, "TQ2_0", 256, 66, decode_tq2_0, 32, 8, 128},
    {39, "MXFP4", 32, 17, decode_mxfp4, 32, 8, 128},
    {40, "NVFP4", 64, 36, decode_nvfp4, 16, 8, 128},
    {41, "Q1_0", 128, 18, decode_q1_0, 32, 8, 128},
    {42, "Q2_0", 64, 18, decode_q2_0, 32, 8, 128},
    {43, "F8_E4M3"},
};

// Writes the block of this index into the arrays whose elements are at `out`.
using Store = void (*)(const BlockType& type, const Byte* block, Index index,
                       std::span<char* const> out);

void store_float16(const BlockType& type, const Byte* block, Index index,
                   std::span<char* const> out) {
  DecodedBlock decoded;
  type.decode(block, decoded);
  float values[DecodedBlock::most_elements];
  for (int group = 0, i = 0; i < type.elements; ++group) {
    for (const int end = i + type.group_size; i < end; ++i) {
      values[i] =
          decoded.scales[group] * static_cast<float>(decoded.levels[i]) + decoded.biases[group];
    }
  }
  kernels::Writer(out[0], Dtype::float16).write(index * type.elements, type.elements, values);
}

// Eight codes fill `Bits` bytes, from the low end.
template <int Bits>
void pack(const auto* levels, Index count, int zero_code, char* out) {
  for (Index first = 0; first < count; first += 8, out += Bits) {
    std::uint64_t codes = 0;
    for (int i = 0; i < 8; ++i)
      codes |= static_cast<std::uint64_t>(levels[first + i] + zero_code) << (i * Bits);
    std::memcpy(out, &codes, Bits);
  }
}

template <class Scale>
void store_affine(const BlockType& type, const Byte* block, Index index,
                  std::span<char* const> out) {
  DecodedBlock decoded;
  type.decode(block, decoded);
  char* codes = out[0] + index * type.elements * type.bits / 8;
  switch (type.bits) {
    case 2: pack<2>(decoded.levels, type.elements, type.zero_code, codes); break;
    case 3: pack<3>(decoded.levels, type.elements, type.zero_code, codes); break;
    case 4: pack<4>(decoded.levels, type.elements, type.zero_code, codes); break;
    case 5: pack<5>(decoded.levels, type.elements, type.zero_code, codes); break;
    case 6: pack<6>(decoded.levels, type.elements, type.zero_code, codes); break;
    default: pack<8>(decoded.levels, type.elements, type.zero_code, codes);
  }
  const Index groups = type.elements / type.group_size;
  for (Index group = 0; group < groups; ++group) {
    // No type has both signed levels and a bias.
    const float scale = decoded.scales[group];
    const float bias =
        type.zero_code != 0 ? static_cast<float>(-type.zero_code) * scale : decoded.biases[group];
    reinterpret_cast<Scale*>(out[1])[index * groups + group] = Scale(scale);
    reinterpret_cast<Scale*>(out[2])[index * groups + group] = Scale(bias);
  }
}

// The mxfp4 mode has the same codes and scales, with the codes in another order.
void store_mxfp4(const BlockType& /*type*/, const Byte* block, Index index,
                 std::span<char* const> out) {
  pack<4>(Fields<32, 4, 16>(block + 1).values, 32, 0, out[0] + index * 16);
  out[1][index] = static_cast<char>(block[0]);
}

// An array with the rows of `shape`, each `length` long.
Spec rows_of(const Shape& shape, Index length, Dtype dtype) {
  return {join(part(shape, 0, -1), {length}), dtype};
}

std::vector<Spec> affine_specs(const BlockType& type, const Shape& shape, Dtype dtype) {
  const Spec groups = rows_of(shape, shape.back() / type.group_size, dtype);
  return {rows_of(shape, shape.back() * type.bits / 32, Dtype::uint32), groups, groups};
}

Arrays stored(const Input& input, Index offset, const Shape& shape, const BlockType& type,
              const std::vector<Spec>& specs, Store store) {
  const Index count = element_count(shape) / type.elements;
  const auto fill = [&type, offset, count, store](const Input& source, std::span<char* const> out) {
    const Index per_piece = (256 << 10) / type.bytes;
    source.for_each(ceil_div(count, per_piece), [&](Index piece) {
      const Index first = piece * per_piece;
      const Index length = std::min(per_piece, count - first);
      std::vector<Byte> blocks(length * type.bytes);
      source.read(blocks.data(), offset + first * type.bytes, std::ssize(blocks));
      for (Index i = 0; i < length; ++i) store(type, &blocks[i * type.bytes], first + i, out);
    });
  };
  return input.arrays(offset, count * type.bytes, specs, fill);
}

}  // namespace

const BlockType* block_type(std::uint32_t id) {
  const auto* found = std::ranges::find(block_types, id, &BlockType::id);
  return found != std::end(block_types) ? found : nullptr;
}

Arrays read_blocks(const Input& input, Index offset, const Shape& shape, const BlockType& type) {
  const std::string_view name = type.name;
  if (name == "Q4_0" || name == "Q4_1" || name == "Q8_0") {  // As in MLX.
    return stored(input, offset, shape, type, affine_specs(type, shape, Dtype::float16),
                  store_affine<Float16>);
  }
  return stored(input, offset, shape, type, {{shape, Dtype::float16}}, store_float16);
}

GgufTensor read_codes(const Input& input, Index offset, const Shape& shape, const BlockType& type) {
  if (type.decode == decode_mxfp4) {
    const Index blocks = shape.back() / type.elements;
    const std::vector<Spec> specs{rows_of(shape, 4 * blocks, Dtype::uint32),
                                  rows_of(shape, blocks, Dtype::uint8)};
    return {type.name, shape, stored(input, offset, shape, type, specs, store_mxfp4),
            Quantization::of("mxfp4")};
  }
  const std::vector<Spec> specs = affine_specs(type, shape, Dtype::float32);
  return {type.name, shape, stored(input, offset, shape, type, specs, store_affine<float>),
          Quantization{type.group_size, type.bits}};
}

}  // namespace treadle::gguf
