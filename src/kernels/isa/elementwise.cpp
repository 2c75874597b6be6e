#include "kernels/isa/casts.h"
#include "kernels/isa/chain.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <class T>
constexpr bool in_domain(Domain domain) {
  switch (domain) {
    case Domain::real: return lane::Real<T>;
    case Domain::inexact: return !std::is_integral_v<T>;
    case Domain::floating: return std::is_floating_point_v<T>;
    case Domain::bits: return std::is_integral_v<T>;
    case Domain::boolean: return std::is_same_v<T, std::int32_t>;
    default: return true;
  }
}

/// Whether `F` has an overload that takes a `V` for each of its operands, and gives one.
template <class F, class V, class... In>
concept TakesVectors = std::same_as<std::invoke_result_t<F, std::conditional_t<true, V, In>...>, V>;

template <class T>
struct VectorOf {
  using type = Vec<T>;
};
template <>
struct VectorOf<Complex64> {
  using type = ComplexVector;
};

template <class F, class... In>
TREADLE_INLINE void map_complex(Complex64* out, Index count, const In*... in) {
  constexpr Index width = lanes<float>;
  for_each_vector<float>(count, [=]<class Part>(Index i, Part step) TREADLE_INLINED {
    const Part first{min(2 * step.count, width)};
    const Part second{2 * step.count - first.count};
    const auto read = [&](const Complex64* from) TREADLE_INLINED {
      const auto* parts = reinterpret_cast<const float*>(from + i);
      const Vf front = first.load(parts);
      const Vf back = second.load(parts + first.count);
      return ComplexVector{evens(front, back), odds(front, back)};
    };
    ComplexVector z = F{}(read(in)...);
    const Vi is_finite = abs(z.re) < infinity<float> && abs(z.im) < infinity<float>;
    for (unsigned left = lane_bits(~is_finite) & ((1U << step.count) - 1); left != 0;
         left &= left - 1) {
      const int j = __builtin_ctz(left);
      const Complex64 special = F{}(in[i + j]...);
      z.re[j] = special.re;
      z.im[j] = special.im;
    }
    auto* parts = reinterpret_cast<float*>(out + i);
    first.store(parts, interleave<0>(z.re, z.im));
    second.store(parts + first.count, interleave<1>(z.re, z.im));
  });
}

/// `T` is the type of the last operand.
template <class F, class T, class... In>
TREADLE_INLINE void map(void* out, Index count, const In*... in) {
  if constexpr (!TakesVectors<F, typename VectorOf<T>::type, In...>) {
    auto* results = static_cast<decltype(F{}(*in...))*>(out);
    TREADLE_INDEPENDENT
    for (Index i = 0; i < count; ++i) results[i] = F{}(in[i]...);
  } else if constexpr (std::is_same_v<T, Complex64>) {
    map_complex<F>(static_cast<T*>(out), count, in...);
  } else {
    for_each_vector<T>(count, [=](Index i, auto step) TREADLE_INLINED {
      step.store(static_cast<T*>(out) + i, F{}(step.load(in + i)...));
    });
  }
}

template <class F, class T, int Arity>
void function_loop(void* out, const void* a, [[maybe_unused]] const void* b,
                   [[maybe_unused]] const void* c, Index count) {
  using In = const T*;
  if constexpr (Arity == 1) {
    map<F, T>(out, count, static_cast<In>(a));
  } else if constexpr (Arity == 2) {
    map<F, T>(out, count, static_cast<In>(a), static_cast<In>(b));
  } else {
    map<F, T>(out, count, static_cast<const std::int32_t*>(a), static_cast<In>(b),
              static_cast<In>(c));
  }
}

/// Stores `raise(base)` for as long as the exponents are all `exponent`, and counts those values.
template <class T, class Raise>
TREADLE_INLINE Index raise_while_equal(T* out, const T* bases, const T* exponents, Index count,
                                       T exponent, Raise raise) {
  const auto try_step = [&](Index i, auto step) TREADLE_INLINED {
    if (any(step.keep(step.load(exponents + i), exponent) != exponent)) return false;
    step.store(out + i, raise(step.load(bases + i)));
    return true;
  };
  // A test for each vector would cost as much as the arithmetic.
  constexpr int together = 8;
  constexpr Index width = Index{together} * lanes<T>;
  Index i = 0;
  for (; i + width <= count; i += width) {
    decltype(Vec<T>{} != 0) differs{};
    unroll<together>(
        [&](auto j) TREADLE_INLINED { differs |= load(exponents + i + j * lanes<T>) != exponent; });
    if (any(differs)) return i;
    unroll<together>([&](auto j) TREADLE_INLINED {
      store(out + i + j * lanes<T>, raise(load(bases + i + j * lanes<T>)));
    });
  }
  for (; i + lanes<T> <= count; i += lanes<T>) {
    if (!try_step(i, VectorStep<true>{lanes<T>})) return i;
  }
  return i == count || try_step(i, VectorStep<false>{count - i}) ? count : i;
}

// An exponent is mostly one number, and often a simple one.
template <class F, class T>
void power_loop(void* out, const void* a, const void* b, const void* /*c*/, Index count) {
  if (count == 0) return;
  auto* powers = static_cast<T*>(out);
  const auto* bases = static_cast<const T*>(a);
  const auto* exponents = static_cast<const T*>(b);
  const T first = exponents[0];
  Index done = 0;
  for_each_simple_exponent<Vec<T>>([&](T exponent, auto raise) TREADLE_INLINED {
    if (first == exponent) done = raise_while_equal(powers, bases, exponents, count, first, raise);
  });
  map<F, T>(powers + done, count - done, bases + done, exponents + done);
}

template <Fn fn, class F>
Loop loop_for(Dtype dtype) {
  return visit_lane(dtype, []<class T>(T) -> Loop {
    if constexpr (fn == Fn::power && std::is_floating_point_v<T>) {
      return power_loop<F, T>;
    } else if constexpr (in_domain<T>(info(fn).domain)) {
      return function_loop<F, T, info(fn).arity>;
    } else {
      return nullptr;
    }
  });
}

#define TREADLE_ROW(id, ...)                                                   \
  struct Call_##id {                                                           \
    template <class... T>                                                      \
    TREADLE_INLINE auto operator()(T... x) const -> decltype(lane::id(x...)) { \
      return lane::id(x...);                                                   \
    }                                                                          \
  };
TREADLE_FUNCTIONS(TREADLE_ROW)
#undef TREADLE_ROW

Loop function(Fn fn, Dtype dtype) {
#define TREADLE_ROW(id, ...) loop_for<Fn::id, Call_##id>,
  static constexpr Loop (*choosers[])(Dtype) = {TREADLE_FUNCTIONS(TREADLE_ROW)};
#undef TREADLE_ROW
  return choosers[static_cast<int>(fn)](dtype);
}

template <class S>
using LaneOf = std::conditional_t<sizeof(S) < 4 && !is_half_type<S>, std::int32_t, Computed<S>>;

Loop cast(Dtype to, Dtype from) {
  return visit_element(to, [=]<class S>(S) {
    return visit_lane(from, []<class In>(In) -> Loop { return convert_loop<LaneOf<S>, S, In>; });
  });
}

Loop widen(Dtype dtype) {
  return visit_element(dtype, []<class S>(S) -> Loop { return convert_loop<LaneOf<S>, S, S>; });
}

Loop narrow(Dtype dtype) {
  return visit_element(dtype, []<class S>(S) -> Loop { return convert_loop<S, S, LaneOf<S>>; });
}

}  // namespace

const ElementwiseKernels elementwise = {chain, function, cast, widen, narrow};

}  // namespace treadle::kernels::TREADLE_ISA
