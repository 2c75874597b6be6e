#include "kernels/isa/lanes.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <int Bits, int Count = 32>
TREADLE_INLINE void pack_codes(std::uint32_t* words, const std::int32_t* codes) {
  std::uint32_t packed_words[Bits + 1] = {};
  unroll<Count>([&](auto i) TREADLE_INLINED {
    const std::uint64_t placed = static_cast<std::uint64_t>(codes[i]) << (i * Bits % 32);
    packed_words[i * Bits / 32] |= static_cast<std::uint32_t>(placed);
    packed_words[i * Bits / 32 + 1] |= static_cast<std::uint32_t>(placed >> 32);
  });
  __builtin_memcpy(words, packed_words, Bits * Count / 8);
}

// Code 0 stands for the group's value of largest size, exactly, and the step is then stretched so
// that zero has a code too. The scale is negative where that value is the maximum. A
// single bit chooses between the least and the greatest value.
template <class T>
void affine(std::uint32_t* words, T* scales, T* biases, const T* x, Index count, int bits,
            int group_size) {
  const auto top_code = static_cast<T>((1 << bits) - 1);
  for (Index group = 0; group < count / group_size; ++group) {
    const T* own = x + group * group_size;
    const auto value = [=](Index i, auto step) TREADLE_INLINED { return step.load(own + i); };
    const T low = fold_vectors<T>(group_size, own[0], value, lane::minimum<Vec<T>>);
    const T high = fold_vectors<T>(group_size, own[0], value, lane::maximum<Vec<T>>);
    const bool from_low = bits == 1 || lane::abs(low) > lane::abs(high);
    const T anchor = from_low ? low : high;
    const T step = max((high - low) / top_code, static_cast<T>(1e-7)) * (from_low ? 1 : -1);
    const T steps_to_zero = lane::round(anchor / step);
    scales[group] = bits == 1 || steps_to_zero == 0 ? step : anchor / steps_to_zero;
    biases[group] = bits > 1 && steps_to_zero == 0 ? 0 : anchor;
  }
  const int group_shift = __builtin_ctz(group_size);
  for (Index first = 0; first < count; first += 32, words += bits) {
    std::int32_t codes[32];
    for (int half = 0; half < 32; half += 16) {
      const Index group = (first + half) >> group_shift;
      for (int i = half; i < half + 16; ++i) {
        const T code = lane::round((x[first + i] - biases[group]) / scales[group]);
        codes[i] = static_cast<std::int32_t>(min(max(code, T{0}), top_code));
      }
    }
    with_constant<8>(
        bits, [&]<class Bits>(Bits) TREADLE_INLINED { pack_codes<Bits::value>(words, codes); });
  }
}

// An E8M0 scale is the least that keeps the group in range, and an E4M3 one is the nearest. A
// group with NaN gets NaN for its scale.
template <class Element, int GroupSize>
void encode_groups(std::uint32_t* words, std::uint8_t* scales, const float* x, Index count) {
  constexpr int vectors = GroupSize / lanes<float>;
  for (; count > 0; count -= GroupSize, x += GroupSize, words += GroupSize * Element::bits / 32) {
    Vi sizes{};  // Compared as integers, so that NaN wins.
    unroll<vectors>([&](auto i) TREADLE_INLINED {
      sizes = max(sizes, as<Vi>(abs(load(x + i * lanes<float>))));
    });
    const Vf needed = splat(as<float>(fold_lanes(sizes, max<Vi>)) / Element::largest);
    const Vi code = GroupSize == 16 ? E4M3::encode(needed)
                                    : min(as<Vi>((as<Vu>(needed) + 0x7fffff) >> 23), Vi{} + 255);
    const Vf scale = GroupSize == 16 ? E4M3::decode(code) : decode_e8m0(code);
    *scales++ = static_cast<std::uint8_t>(code[0]);
    const Vf divisor = scale == 0 ? splat(infinity<float>) : scale;
    std::int32_t codes[GroupSize];
    unroll<vectors>([&](auto i) TREADLE_INLINED {
      store(codes + i * lanes<float>, Element::encode(load(x + i * lanes<float>) / divisor));
    });
    pack_codes<Element::bits, GroupSize>(words, codes);
  }
}

void minifloat(std::uint32_t* words, std::uint8_t* scales, const float* x, Index count, int bits,
               Coding coding) {
  const auto encode = coding == Coding::nvfp4 ? encode_groups<E2M1, 16>
                      : bits == 4             ? encode_groups<E2M1, 32>
                                              : encode_groups<E4M3, 32>;
  encode(words, scales, x, count);
}

}  // namespace

const Precisions<QuantizeKernels> quantize = {{affine<float>, minifloat},
                                              {affine<double>, nullptr}};

}  // namespace treadle::kernels::TREADLE_ISA
