#pragma once

// Between vectors of integers and of doubles. Before AVX-512, x86 converts only int32.

#include "kernels/isa/floats.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

using Vl = Vec<std::int64_t>;
using Vul = Vec<std::uint64_t>;

template <class V>
concept IntegerVector =
    std::same_as<V, Vi> || std::same_as<V, Vu> || std::same_as<V, Vl> || std::same_as<V, Vul>;

/// The first or second half of a vector of uint32.
template <int Half>
TREADLE_INLINE Vd to_doubles(Vu x) {
  return to_doubles<Half>(as<Vi>(x ^ 0x80000000)) + 0x1p31;
}

/// 64-bit integers, rounded to nearest.
template <IntegerVector V>
TREADLE_INLINE Vd to_nearest_doubles(V x) {
#if defined(__AVX512F__) || defined(__aarch64__)
  return convert<Vd>(x);
#else
  // Each half of the bits becomes the fraction of a double. A signed number is made positive first.
  constexpr std::uint64_t offset = std::is_signed_v<ElementOf<V> > ? std::uint64_t{1} << 63 : 0;
  const Vul word = as<Vul>(x) ^ offset;
  const Vd high = as<Vd>(word >> 32 | as<std::uint64_t>(0x1p84));
  const Vd low = as<Vd>((word & 0xffffffff) | as<std::uint64_t>(0x1p52));
  return high - (0x1p84 + 0x1p52 + static_cast<double>(offset)) + low;
#endif
}

// Whole doubles below this size can be turned into integers by `wide_round_shift`.
constexpr double small_integer_limit = 0x1p51;

/// For whole numbers within that limit. Negative ones wrap if `V` is unsigned.
template <IntegerVector V>
TREADLE_INLINE V to_integers(Vd whole) {
  return as<V>(as<Vul>(whole + wide_round_shift) - as<std::uint64_t>(wide_round_shift));
}
/// Their low 32 bits.
template <IntegerVector V>
TREADLE_INLINE V to_integers(Vd first, Vd second) {
  return evens(as<V>(first + wide_round_shift), as<V>(second + wide_round_shift));
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
