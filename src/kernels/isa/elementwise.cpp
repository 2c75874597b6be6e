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

template <class F, class... In>
TREADLE_INLINE void map(void* out, Index count, const In*... in) {
  if constexpr ((std::is_same_v<In, float> && ...) &&
                std::is_invocable_v<F, decltype((void)in, Vf{})...>) {
    for_each_vector<float>(count, [=](Index i, auto step) TREADLE_INLINED {
      step.store(static_cast<float*>(out) + i, F{}(step.load(in + i)...));
    });
  } else {
    auto* results = static_cast<decltype(F{}(*in...))*>(out);
    TREADLE_INDEPENDENT
    for (Index i = 0; i < count; ++i) results[i] = F{}(in[i]...);
  }
}

template <class F, class T, int Arity>
void function_loop(void* out, const void* a, [[maybe_unused]] const void* b,
                   [[maybe_unused]] const void* c, Index count) {
  using In = const T*;
  if constexpr (Arity == 1) {
    map<F>(out, count, static_cast<In>(a));
  } else if constexpr (Arity == 2) {
    map<F>(out, count, static_cast<In>(a), static_cast<In>(b));
  } else {
    map<F>(out, count, static_cast<const std::int32_t*>(a), static_cast<In>(b), static_cast<In>(c));
  }
}

template <Fn fn, class F>
Loop loop_for(Dtype dtype) {
  return visit_lane(dtype, []<class T>(T) -> Loop {
    if constexpr (in_domain<T>(info(fn).domain)) {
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

// Converts `In` to `Through`, and stores that as `Out`.
template <class Out, class Through, class In>
void convert_loop(void* out, const void* in, const void* /*b*/, const void* /*c*/, Index count) {
  auto* to = static_cast<Out*>(out);
  const auto* from = static_cast<const In*>(in);
  if constexpr (is_half_type<In> || is_half_type<Out>) {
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
    TREADLE_INDEPENDENT
    for (Index i = 0; i < count; ++i) to[i] = element_cast<Out>(element_cast<Through>(from[i]));
  }
}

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
