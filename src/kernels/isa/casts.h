#pragma once

// Conversions between dtypes. `element_cast` defines them, and the compiler vectorises most.

#include "kernels/isa/integers.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// Two vectors are packed in as few steps as one.
TREADLE_INLINE void narrow_to_bfloat16(BFloat16* out, const float* in, Index count) {
  using Halves = Vec<std::uint16_t>;
  constexpr Index width = lanes<float>;
  Index i = 0;
  for (; i + 2 * width <= count; i += 2 * width) {
    store_bits(out + i, odds(as<Halves>(round_to_bfloat16(load(in + i))),
                             as<Halves>(round_to_bfloat16(load(in + i + width)))));
  }
  copy_values(out + i, in + i, count - i);
}

template <FloatVector V>
TREADLE_INLINE V truncate(V x) {
  return with_sign_of(floor(abs(x)), x);
}

/// `lanes<float>` doubles as integers of up to 32 bits, in lanes of `Out`.
template <class Through, class Out>
TREADLE_INLINE void to_short_integers(Out* out, const double* in) {
  constexpr double low = std::is_signed_v<Out> ? -0x1p31 : 0;
  const auto saturate = [](Vd x) TREADLE_INLINED {
    const Vd bounded = max(splat(low), min(splat(low + 0x1p32 - 1), x));
    return x != x ? Vd{} : truncate(bounded);  // NOLINT(misc-redundant-expression)
  };
  auto whole = to_integers<Vec<Out>>(saturate(load(in)), saturate(load(in + lanes<double>)));
  constexpr int spare_bits = 32 - 8 * sizeof(Through);
  if constexpr (std::is_signed_v<Through>) {
    whole = whole << spare_bits >> spare_bits;
  } else {
    whole &= static_cast<Out>(~0U >> spare_bits);
  }
  store(out, whole);
}

/// `lanes<float>` floats or doubles as 64-bit integers.
template <class Out, class In>
TREADLE_INLINE void to_long_integers(Out* out, const In* in) {
  Vd halves[2];
  if constexpr (std::is_same_v<In, float>) {
    to_doubles(load(in), halves);
  } else {
    halves[0] = load(in);
    halves[1] = load(in + lanes<double>);
  }
  unroll<2>([&](auto half) TREADLE_INLINED {
    const Vd x = std::is_signed_v<Out> ? halves[half] : max(halves[half], Vd{});
    const auto is_small = abs(x) < small_integer_limit;
    const auto exact = [&](int i) { return element_cast<Out>(x[i]); };
    store(out + half * lanes<double>,
          replace_lanes(to_integers<Vec<Out>>(truncate(x)), ~is_small, exact));
  });
}

/// The conversions that the compiler would leave scalar. Returns how many values it has done.
template <class Through, class Out, class In>
TREADLE_INLINE Index convert_vectors([[maybe_unused]] Out* out, [[maybe_unused]] const In* in,
                                     Index count) {
  const Index whole = count - count % lanes<float>;
  constexpr bool to_integer = std::is_floating_point_v<In> && std::is_integral_v<Through>;
  if constexpr (to_integer && sizeof(Out) == 8) {
    for (Index i = 0; i < whole; i += lanes<float>) to_long_integers(out + i, in + i);
  } else if constexpr (to_integer && sizeof(In) == 8) {
    for (Index i = 0; i < whole; i += lanes<float>) to_short_integers<Through>(out + i, in + i);
  } else if constexpr (std::is_integral_v<In> && sizeof(In) == 8 && std::is_same_v<Out, double>) {
    for (Index i = 0; i < whole; i += lanes<double>)
      store(out + i, to_nearest_doubles(load(in + i)));
  } else {
    return 0;
  }
  return whole;
}

// Converts `In` to `Through`, and stores that as `Out`.
template <class Out, class Through, class In>
void convert_loop(void* out, const void* in, const void* /*b*/, const void* /*c*/, Index count) {
  auto* to = static_cast<Out*>(out);
  const auto* from = static_cast<const In*>(in);
  if constexpr (std::is_same_v<Out, BFloat16>) {
    narrow_to_bfloat16(to, from, count);
  } else if constexpr (is_half_type<In> || is_half_type<Out>) {
    copy_values(to, from, count);
  } else if constexpr (is_half_type<Through> && std::is_same_v<In, float>) {
    for_each_vector<float>(count, [=](Index i, auto step) TREADLE_INLINED {
      if constexpr (std::is_same_v<Through, BFloat16>) {
        step.store(to + i, as<Vf>(round_to_bfloat16(step.load(from + i)) & 0xffff0000));
      } else {
        step.store(to + i, decode<Through>(encode<Through>(step.load(from + i))));
      }
    });
  } else if constexpr (is_half_type<Through>) {
    convert_loop<float, float, In>(out, in, nullptr, nullptr, count);
    convert_loop<float, Through, float>(out, out, nullptr, nullptr, count);
  } else {
    const Index done = convert_vectors<Through>(to, from, count);
    TREADLE_INDEPENDENT
    for (Index i = done; i < count; ++i) to[i] = element_cast<Out>(element_cast<Through>(from[i]));
  }
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
