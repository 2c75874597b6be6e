// Metal's barriers, SIMD-group and quad-group functions, and SIMD-group matrices.

#if TREADLE_FIBERS
namespace metal {

TREADLE_INLINE void threadgroup_barrier(mem_flags, TREADLE_SITE) {
  treadle::jit::wait_for(treadle::jit::abi::Wait::barrier, site);
}
TREADLE_INLINE void simdgroup_barrier(mem_flags, TREADLE_SITE) { treadle::jit::meet_lanes(site); }

template <uint Width>
struct lane_vote {
  using vote_t = ulong;
  constexpr explicit lane_vote(vote_t votes = 0) : bits(votes) {}
  constexpr explicit operator vote_t() const { return bits; }
  constexpr bool all() const { return bits == (1UL << Width) - 1; }
  constexpr bool any() const { return bits != 0; }

  vote_t bits;
};
using simd_vote = lane_vote<32>;
using quad_vote = lane_vote<4>;

#define TREADLE_FOLD(name, Width, Fold)                                    \
  template <class T>                                                       \
  TREADLE_INLINE T name(T x, TREADLE_SITE) {                               \
    return treadle::jit::fold_lanes<Width>(x, treadle::jit::Fold(), site); \
  }
#define TREADLE_SCAN(name, Width, Inclusive, Empty, Fold)                                    \
  template <class T>                                                                         \
  TREADLE_INLINE T name(T x, TREADLE_SITE) {                                                 \
    return treadle::jit::scan_lanes<Width, Inclusive, Empty>(x, treadle::jit::Fold(), site); \
  }
// `source` is a lane of the caller's group, from the caller's lane `own` and the argument `n`.
#define TREADLE_SHUFFLE(name, Width, source)                                        \
  template <class T>                                                                \
  TREADLE_INLINE T name(T x, ushort n, TREADLE_SITE) {                              \
    const uint lane = treadle::jit::this_lane(), own = lane % Width, from = source; \
    return treadle::jit::shuffle(x, from < Width ? lane - own + from : lane, site); \
  }
// clang-format off
#define TREADLE_GROUP_FUNCTIONS(group, Width)                                                  \
  TREADLE_FOLD(group##_sum, Width, Add) TREADLE_FOLD(group##_product, Width, Multiply)         \
  TREADLE_FOLD(group##_max, Width, Larger) TREADLE_FOLD(group##_min, Width, Smaller)           \
  TREADLE_FOLD(group##_and, Width, And) TREADLE_FOLD(group##_or, Width, Or)                    \
  TREADLE_FOLD(group##_xor, Width, Xor)                                                        \
  TREADLE_SCAN(group##_prefix_inclusive_sum, Width, true, 0, Add)                              \
  TREADLE_SCAN(group##_prefix_exclusive_sum, Width, false, 0, Add)                             \
  TREADLE_SCAN(group##_prefix_inclusive_product, Width, true, 1, Multiply)                     \
  TREADLE_SCAN(group##_prefix_exclusive_product, Width, false, 1, Multiply)                    \
  TREADLE_SHUFFLE(group##_broadcast, Width, n) TREADLE_SHUFFLE(group##_shuffle, Width, n)      \
  TREADLE_SHUFFLE(group##_shuffle_down, Width, own + n)                                        \
  TREADLE_SHUFFLE(group##_shuffle_up, Width, own - n)                                          \
  TREADLE_SHUFFLE(group##_shuffle_xor, Width, own ^ n)                                         \
  TREADLE_SHUFFLE(group##_shuffle_rotate_down, Width, (own + n) % Width)                       \
  TREADLE_SHUFFLE(group##_shuffle_rotate_up, Width, (own - n) % Width)                         \
  template <class T>                                                                           \
  TREADLE_INLINE T group##_broadcast_first(T x, TREADLE_SITE) {                                \
    return treadle::jit::fold_lanes<Width>(x, [](auto first, auto) { return first; }, site);   \
  }                                                                                            \
  template <class T>                                                                           \
  T group##_shuffle_and_fill_down(T x, T fill, ushort n, ushort run = Width, TREADLE_SITE) {   \
    const uint lane = treadle::jit::this_lane(), own = lane % run;                             \
    return treadle::jit::shuffle(own < n ? fill : x, lane - own + (own + n) % run, site);      \
  }                                                                                            \
  template <class T>                                                                           \
  T group##_shuffle_and_fill_up(T x, T fill, ushort n, ushort run = Width, TREADLE_SITE) {     \
    const uint lane = treadle::jit::this_lane(), own = lane % run;                             \
    return treadle::jit::shuffle(own + n < run ? x : fill, lane - own + (own - n) % run, site); \
  }                                                                                            \
  inline group##_vote group##_ballot(bool vote, TREADLE_SITE) {                                \
    const uint first = treadle::jit::this_lane() / Width * Width;                              \
    return group##_vote(treadle::jit::ballot(vote, site) >> first & ((1UL << Width) - 1));     \
  }                                                                                            \
  inline group##_vote group##_active_threads_mask(TREADLE_SITE) {                              \
    return group##_ballot(true, site);                                                         \
  }                                                                                            \
  inline bool group##_any(bool vote, TREADLE_SITE) { return group##_ballot(vote, site).any(); } \
  inline bool group##_all(bool vote, TREADLE_SITE) { return !group##_any(!vote, site); }       \
  inline bool group##_is_first(TREADLE_SITE) {                                                 \
    return ctz(group##_ballot(true, site).bits) == treadle::jit::this_lane() % Width;          \
  }
TREADLE_GROUP_FUNCTIONS(simd, 32)
TREADLE_GROUP_FUNCTIONS(quad, 4)
// clang-format on

/// Each lane holds two neighbours in a row, where Apple's GPUs keep them.
template <class T, int Columns = 8, int Rows = 8>
struct simdgroup_matrix {
  static_assert(Columns == 8 && Rows == 8, "a simdgroup_matrix has 8 rows and 8 columns");
  static constexpr uint row_of(uint lane) { return (lane >> 2 & 4) + (lane >> 1 & 3); }
  static constexpr uint column_of(uint lane) { return (lane >> 1 & 4) + (lane & 1) * 2; }

  simdgroup_matrix() = default;
  template <treadle::jit::Number S>
  simdgroup_matrix(S diagonal) {
    const uint lane = treadle::jit::this_lane();
    for (uint i = 0; i < 2; ++i) held[i] = row_of(lane) == column_of(lane) + i ? T(diagonal) : T(0);
  }
  vec<T, 2>& thread_elements() { return held; }
  const vec<T, 2>& thread_elements() const { return held; }

  vec<T, 2> held;
};
using simdgroup_half8x8 = simdgroup_matrix<half>;
using simdgroup_bfloat8x8 = simdgroup_matrix<bfloat>;
using simdgroup_float8x8 = simdgroup_matrix<float>;

template <class T, int Columns = 8, int Rows = 8>
simdgroup_matrix<T, Columns, Rows> make_filled_simdgroup_matrix(T value) {
  simdgroup_matrix<T, Columns, Rows> matrix;
  matrix.held = value;
  return matrix;
}

}  // namespace metal

namespace treadle::jit {

/// Loads or stores for all lanes at once, so that it is ordered with what each does around it.
template <bool Loads, class T, class Pointer>
TREADLE_INLINE vec<T, 2> move_matrix(vec<T, 2> held, Pointer memory, ulong stride, ulong2 origin,
                                     bool transposed, int site) {
  struct Move {
    vec<T, 2> held;
    Pointer first;
    ulong step;
  };
  const ulong row = simdgroup_matrix<T>::row_of(this_lane());
  const ulong column = simdgroup_matrix<T>::column_of(this_lane());
  memory +=
      origin.y * stride + origin.x + (transposed ? column * stride + row : row * stride + column);
  return together(Move{held, memory, transposed ? stride : 1}, site,
                  [](Gathered<Move> all) {
                    all.for_each([&](uint i) {
                      Move& move = all[i];
                      if constexpr (Loads) {
                        move.held = {move.first[0], move.first[move.step]};
                      } else {
                        move.first[0] = move.held.x;
                        move.first[move.step] = move.held.y;
                      }
                    });
                  })
      .held;
}

}  // namespace treadle::jit

namespace metal {

template <class T, class S>
TREADLE_INLINE void simdgroup_load(simdgroup_matrix<T>& matrix, const S* source, ulong stride = 8,
                                   ulong2 origin = 0, bool transposed = false, TREADLE_SITE) {
  matrix.held = treadle::jit::move_matrix<true, T>(0, source, stride, origin, transposed, site);
}
template <class T, class S>
TREADLE_INLINE void simdgroup_store(simdgroup_matrix<T> matrix, S* target, ulong stride = 8,
                                    ulong2 origin = 0, bool transposed = false, TREADLE_SITE) {
  treadle::jit::move_matrix<false>(matrix.held, target, stride, origin, transposed, site);
}

template <class D, class A, class B, class C>
TREADLE_INLINE void simdgroup_multiply_accumulate(simdgroup_matrix<D>& d, simdgroup_matrix<A> a,
                                                  simdgroup_matrix<B> b, simdgroup_matrix<C> c,
                                                  TREADLE_SITE) {
  struct Factors {
    float2 left, right, sum;
  };
  const auto multiply = [](treadle::jit::Gathered<Factors> all) {
    using M = simdgroup_matrix<float>;
    float left[8][8] = {}, right[8][8] = {}, sum[8][8] = {};
    const auto pair = [](float (&matrix)[8][8], uint lane) -> float2& {
      return reinterpret_cast<float2&>(matrix[M::row_of(lane)][M::column_of(lane)]);
    };
    all.for_each([&](uint i) {
      pair(left, i) = all[i].left;
      pair(right, i) = all[i].right;
      pair(sum, i) = all[i].sum;
    });
    for (int row = 0; row < 8; ++row) {
      for (int k = 0; k < 8; ++k) {
        for (int column = 0; column < 8; ++column)
          sum[row][column] += left[row][k] * right[k][column];
      }
    }
    all.for_each([&](uint i) { all[i].sum = pair(sum, i); });
  };
  const Factors factors{float2(a.held), float2(b.held), float2(c.held)};
  d.held = vec<D, 2>(treadle::jit::together(factors, site, multiply).sum);
}
template <class D, class A, class B>
TREADLE_INLINE void simdgroup_multiply(simdgroup_matrix<D>& d, simdgroup_matrix<A> a,
                                       simdgroup_matrix<B> b, TREADLE_SITE) {
  simdgroup_multiply_accumulate(d, a, b, make_filled_simdgroup_matrix(0.0F), site);
}
template <class T>
simdgroup_matrix<T> operator*(simdgroup_matrix<T> a, simdgroup_matrix<T> b) {
  simdgroup_multiply(a, a, b);
  return a;
}

}  // namespace metal
#endif
