// The transforms of Winograd's F(4, 3), applied along both axes of a square.
//
// Polynomials are evaluated at 0, a, -a, b, -b and infinity. These two points give a few times less
// rounding error than the usual 1 and 2, and their powers are exact in float32.

#include "kernels/isa/memory.h"
#include "kernels/windows.h"

namespace treadle::kernels {
TREADLE_DECLARE_WINDOW_KERNELS(TREADLE_ISA)
}

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int side = 6;
constexpr float a = 0.625F;
constexpr float b = 1.5F;
constexpr float aa = a * a;
constexpr float bb = b * b;
// For each finite point, one over the product of its distances from the others.
constexpr float scale_0 = 1 / (aa * bb);
constexpr float scale_a = 1 / (2 * aa * (aa - bb));
constexpr float scale_b = 1 / (2 * bb * (bb - aa));

TREADLE_INLINE Vf add_times(Vf sum, float factor, Vf x) { return fma(splat(factor), x, sum); }

// The values at a point and at its opposite, given the even and the odd terms.
TREADLE_INLINE void at_both(Vf* out, Vf even, float point, Vf odd) {
  out[0] = add_times(even, point, odd);
  out[1] = add_times(even, -point, odd);
}

struct Input {
  static constexpr int points = 6;
  static TREADLE_INLINE void apply(Vf* out, const Vf* d) {
    out[0] = add_times(add_times(d[4], aa * bb, d[0]), -(aa + bb), d[2]);
    at_both(out + 1, add_times(d[4], -bb, d[2]), a, add_times(d[3], -bb, d[1]));
    at_both(out + 3, add_times(d[4], -aa, d[2]), b, add_times(d[3], -aa, d[1]));
    out[5] = add_times(add_times(d[5], aa * bb, d[1]), -(aa + bb), d[3]);
  }
};

struct Weight {
  static constexpr int points = 3;
  static TREADLE_INLINE void apply(Vf* out, const Vf* w) {
    out[0] = w[0] * scale_0;
    at_both(out + 1, add_times(w[0], aa, w[2]) * scale_a, a * scale_a, w[1]);
    at_both(out + 3, add_times(w[0], bb, w[2]) * scale_b, b * scale_b, w[1]);
    out[5] = w[2];
  }
};

// The transpose of `Weight`.
struct WeightGradient {
  static constexpr int points = 3;
  static TREADLE_INLINE void apply(Vf* out, const Vf* m) {
    const Vf even_a = (m[1] + m[2]) * scale_a;
    const Vf even_b = (m[3] + m[4]) * scale_b;
    out[0] = add_times(even_a + even_b, scale_0, m[0]);
    out[1] = add_times((m[1] - m[2]) * (a * scale_a), b * scale_b, m[3] - m[4]);
    out[2] = add_times(add_times(m[5], aa, even_a), bb, even_b);
  }
};

struct Result {
  static constexpr int points = 4;
  static TREADLE_INLINE void apply(Vf* out, const Vf* m) {
    const Vf even_a = m[1] + m[2];
    const Vf odd_a = m[1] - m[2];
    const Vf even_b = m[3] + m[4];
    const Vf odd_b = m[3] - m[4];
    out[0] = m[0] + even_a + even_b;
    out[1] = add_times(odd_a * a, b, odd_b);
    out[2] = add_times(even_a * aa, bb, even_b);
    out[3] = add_times(add_times(m[5], aa * a, odd_a), bb * b, odd_b);
  }
};

// The transpose of `Result`.
struct Cotangent {
  static constexpr int points = 4;
  static TREADLE_INLINE void apply(Vf* out, const Vf* g) {
    out[0] = g[0];
    at_both(out + 1, add_times(g[0], aa, g[2]), a, add_times(g[1], aa, g[3]));
    at_both(out + 3, add_times(g[0], bb, g[2]), b, add_times(g[1], bb, g[3]));
    out[5] = g[3];
  }
};

// Takes a square of `From` by `From` vectors, column by column, to one of `To` by `To`, row by row.
template <class Transform, int From, int To, class Read, class Write>
TREADLE_INLINE void transform_square(Read read, Write write) {
  Vf halfway[From][To];
#pragma GCC unroll 1
  for (int column = 0; column < From; ++column) {
    Vf values[From];
    unroll<From>([&](auto row) TREADLE_INLINED { values[row] = read(row * From + column); });
    Transform::apply(halfway[column], values);
  }
#pragma GCC unroll 1
  for (int row = 0; row < To; ++row) {
    Vf values[From];
    Vf results[To];
    unroll<From>([&](auto column) TREADLE_INLINED { values[column] = halfway[column][row]; });
    Transform::apply(results, values);
    unroll<To>([&](auto column) TREADLE_INLINED { write(row * To + column, results[column]); });
  }
}

template <class Transform>
void expand(float* planes, Index plane_stride, const float* const* points, Index count) {
  for_each_vector<float>(count, [=](Index c, auto step) TREADLE_INLINED {
    transform_square<Transform, Transform::points, side>(
        [&](Index i) TREADLE_INLINED { return step.load(points[i] + c); },
        [&](Index i, Vf value) TREADLE_INLINED { store(planes + i * plane_stride + c, value); });
  });
}

template <class Transform>
bool contract(float* const* points, const float* planes, Index plane_stride, Index count) {
  Vi not_finite{};
  for_each_vector<float>(count, [&](Index c, auto step) TREADLE_INLINED {
    transform_square<Transform, side, Transform::points>(
        [&](Index i) TREADLE_INLINED { return step.load(planes + i * plane_stride + c); },
        [&](Index i, Vf value) TREADLE_INLINED {
          not_finite |= as<Vi>(value * 0.0F);
          step.store(points[i] + c, value);
        });
  });
  return !any((not_finite & 0x7fffffff) != 0);
}

}  // namespace

const WinogradKernels winograd = {expand<Input>, expand<Weight>, expand<Cotangent>,
                                  contract<Result>, contract<WeightGradient>};

}  // namespace treadle::kernels::TREADLE_ISA
