#include "io/gguf_blocks.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "kernels/reader.h"

namespace treadle {
namespace {

using Byte = std::uint8_t;

constexpr Index most_block_elements = 256;

float half_at(const Byte* bytes) { return number_at<Float16>(bytes); }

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

// Writes `scale * code(i) + bias` for the elements of one group.
template <int Size>
void write_group(float* out, int group, float scale, float bias, const auto& code) {
  for (int i = group * Size; i < (group + 1) * Size; ++i)
    out[i] = scale * static_cast<float>(code(i)) + bias;
}

void expand_five_bits(const Byte* codes, float scale, float bias, int zero, float* out) {
  const Fields<32, 1, 1> high(codes);
  const Fields<32, 4, 16> low(codes + 4);
  write_group<32>(out, 0, scale, bias, [&](int i) { return (low[i] | high[i] << 4) - zero; });
}

void expand_q5_0(const Byte* block, float* out) {
  expand_five_bits(block + 2, half_at(block), 0, 16, out);
}

void expand_q5_1(const Byte* block, float* out) {
  expand_five_bits(block + 4, half_at(block), half_at(block + 2), 0, out);
}

void expand_q2_k(const Byte* block, float* out) {
  const Fields<256, 2, 32> codes(block + 16);
  for (int group = 0; group < 16; ++group) {
    write_group<16>(out, group, half_at(block + 80) * static_cast<float>(block[group] & 15),
                    -half_at(block + 82) * static_cast<float>(block[group] >> 4),
                    [&](int i) { return codes[i]; });
  }
}

void expand_q3_k(const Byte* block, float* out) {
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
void expand_offset_groups(const Byte* block, float* out, const auto& code) {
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

void expand_q4_k(const Byte* block, float* out) {
  const Fields<256, 4, 32> codes(block + 16);
  expand_offset_groups(block, out, [&](int i) { return codes[i]; });
}

void expand_q5_k(const Byte* block, float* out) {
  const Fields<256, 1, 32> high(block + 16);
  const Fields<256, 4, 32> low(block + 48);
  expand_offset_groups(block, out, [&](int i) { return low[i] | high[i] << 4; });
}

void expand_q6_k(const Byte* block, float* out) {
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

void expand_iq4_nl(const Byte* block, float* out) {
  const Fields<32, 4, 16> codes(block + 2);
  write_group<32>(out, 0, half_at(block), 0, [&](int i) { return nonlinear_levels[codes[i]]; });
}

void expand_iq4_xs(const Byte* block, float* out) {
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
void expand_tq1_0(const Byte* block, float* out) {
  const float scale = half_at(block + 52);
  for (const auto& [width, digits] : {std::pair{32, 5}, {16, 5}, {4, 4}}) {
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
      for (int i = 0; i < width; ++i)
        *out++ = scale * static_cast<float>(((block[i] * power & 255) * 3 >> 8) - 1);
    }
    block += width;
  }
}

void expand_tq2_0(const Byte* block, float* out) {
  const Fields<256, 2, 32> codes(block);
  write_group<256>(out, 0, half_at(block + 64), 0, [&](int i) { return codes[i] - 1; });
}

// Twice the values of E2M1.
constexpr int doubled_fp4[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

void expand_mxfp4(const Byte* block, float* out) {
  const Fields<32, 4, 16> codes(block + 1);
  write_group<32>(out, 0, std::ldexp(0.5F, block[0] - 127), 0,
                  [&](int i) { return doubled_fp4[codes[i]]; });
}

// Each scale is an unsigned E4M3, whose NaN counts as zero.
void expand_nvfp4(const Byte* block, float* out) {
  const Fields<64, 4, 8> codes(block + 4);
  for (int group = 0; group < 4; ++group) {
    const int exponent = block[group] >> 3 & 15;
    const int eighths = block[group] == 0x7f ? 0 : (block[group] & 7) + (exponent > 0 ? 8 : 0);
    const float scale = std::ldexp(static_cast<float>(eighths) / 8, std::max(exponent, 1) - 7);
    write_group<16>(out, group, scale / 2, 0, [&](int i) { return doubled_fp4[codes[i]]; });
  }
}

constexpr BlockType block_types[] = {
    {2, "Q4_0", 32, 18, nullptr, 4, 8},
    {3, "Q4_1", 32, 20, nullptr, 4},
    {6, "Q5_0", 32, 22, expand_q5_0},
    {7, "Q5_1", 32, 24, expand_q5_1},
    {8, "Q8_0", 32, 34, nullptr, 8, 128},
    {9, "Q8_1"},
    {10, "Q2_K", 256, 84, expand_q2_k},
    {11, "Q3_K", 256, 110, expand_q3_k},
    {12, "Q4_K", 256, 144, expand_q4_k},
    {13, "Q5_K", 256, 176, expand_q5_k},
    {14, "Q6_K", 256, 210, expand_q6_k},
    {15, "Q8_K"},
    {16, "IQ2_XXS"},
    {17, "IQ2_XS"},
    {18, "IQ3_XXS"},
    {19, "IQ1_S"},
    {20, "IQ4_NL", 32, 18, expand_iq4_nl},
    {21, "IQ3_S"},
    {22, "IQ2_S"},
    {23, "IQ4_XS", 256, 136, expand_iq4_xs},
    {29, "IQ1_M"},
    {34, "TQ1_0", 256, 54, expand_tq1_0},
    {35, "TQ2_0", 256, 66, expand_tq2_0},
    {39, "MXFP4", 32, 17, expand_mxfp4},
    {40, "NVFP4", 64, 36, expand_nvfp4},
    {41, "Q1_0"},
};

// Such a block is a scale, perhaps a bias, and 32 codes. `out` is the codes, scales and biases.
void repack(const BlockType& type, const Byte* block, Index index, std::span<char* const> out) {
  const auto scale = number_at<Float16>(block);
  reinterpret_cast<Float16*>(out[1])[index] = scale;
  reinterpret_cast<Float16*>(out[2])[index] =
      type.zero_code ? Float16(static_cast<float>(-*type.zero_code) * scale)
                     : number_at<Float16>(block + 2);
  const Index code_bytes = type.elements * type.affine_bits / 8;
  const Byte* source = block + type.bytes - code_bytes;
  Byte* codes = reinterpret_cast<Byte*>(out[0]) + index * code_bytes;
  if (type.affine_bits == 8) {
    for (int i = 0; i < 32; ++i) codes[i] = source[i] ^ 0x80;  // From signed.
  } else {
    const Fields<32, 4, 16> fields(source);
    for (int i = 0; i < 16; ++i) codes[i] = fields[2 * i] | fields[2 * i + 1] << 4;
  }
}

void convert(const BlockType& type, const Byte* blocks, Index first, Index count,
             std::span<char* const> out) {
  if (type.affine_bits != 0) {
    for (Index i = 0; i < count; ++i) repack(type, blocks + i * type.bytes, first + i, out);
    return;
  }
  const kernels::Writer writer(out[0], Dtype::float16);
  float values[most_block_elements];
  for (Index i = 0; i < count; ++i) {
    type.expand(blocks + i * type.bytes, values);
    writer.write((first + i) * type.elements, type.elements, values);
  }
}

std::vector<Spec> specs_for(const BlockType& type, const Shape& shape) {
  if (type.affine_bits == 0) return {{shape, Dtype::float16}};
  const Shape rows = part(shape, 0, -1);
  const Spec per_block{join(rows, {shape.back() / type.elements}), Dtype::float16};
  return {
      {join(rows, {shape.back() * type.affine_bits / 32}), Dtype::uint32}, per_block, per_block};
}

}  // namespace

const BlockType* block_type(std::uint32_t id) {
  const auto* found = std::ranges::find(block_types, id, &BlockType::id);
  return found != std::end(block_types) ? found : nullptr;
}

Arrays read_blocks(const Input& input, Index offset, const Shape& shape, const BlockType& type) {
  const Index count = element_count(shape) / type.elements;
  const auto fill = [&type, offset, count](const Input& source, std::span<char* const> out) {
    const Index per_piece = (256 << 10) / type.bytes;
    source.for_each(ceil_div(count, per_piece), [&](Index piece) {
      const Index first = piece * per_piece;
      const Index length = std::min(per_piece, count - first);
      std::vector<Byte> blocks(length * type.bytes);
      source.read(blocks.data(), offset + first * type.bytes, std::ssize(blocks));
      convert(type, blocks.data(), first, length, out);
    });
  };
  return input.arrays(offset, count * type.bytes, specs_for(type, shape), fill);
}

}  // namespace treadle
