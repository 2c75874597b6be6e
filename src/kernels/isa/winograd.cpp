// The transforms of Winograd's F(2, 3), applied along both axes of a square.
//
// Each output is made from its own three inputs alone, and the only factors are 1 and 1/2, so small
// integers stay exact. Larger tiles have neither property.

#include "kernels/isa/memory.h"
#include "kernels/windows.h"

namespace treadle::kernels {
TREADLE_DECLARE_WINDOW_KERNELS(TREADLE_ISA)
}

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int side = 4;

struct Input {
  static constexpr int points = 4;
  static TREADLE_INLINE void apply(Vf* out, const Vf* d) {
    out[0] = d[0] - d[2];
    out[1] = d[1] + d[2];
    out[2] = d[2] - d[1];
    out[3] = d[3] - d[1];
  }
};

struct Weight {
  static constexpr int points = 3;
  static TREADLE_INLINE void apply(Vf* out, const Vf* w) {
    const Vf ends = w[0] + w[2];
    out[0] = w[0];
    out[1] = (ends + w[1]) * 0.5F;
    out[2] = (ends - w[1]) * 0.5F;
    out[3] = w[2];
  }
};

struct Result {
  static constexpr int points = 2;
  static TREADLE_INLINE void apply(Vf* out, const Vf* m) {
    out[0] = m[0] + (m[1] + m[2]);
    out[1] = m[3] + (m[1] - m[2]);
  }
};

// Takes a square of `From` by `From` vectors, column by column, to one of `To` by `To`, row by row.
template <class Transform, int From, int To, class Read, class Write>
TREADLE_INLINE void transform_square(Read read, Write write) {
  Vf halfway[From][To];
  unroll<From>([&](auto column) TREADLE_INLINED {
    Vf values[From];
    unroll<From>([&](auto row) TREADLE_INLINED { values[row] = read(row * From + column); });
    Transform::apply(halfway[column], values);
  });
  unroll<To>([&](auto row) TREADLE_INLINED {
    Vf values[From];
    Vf results[To];
    unroll<From>([&](auto column) TREADLE_INLINED { values[column] = halfway[column][row]; });
    Transform::apply(results, values);
    unroll<To>([&](auto column) TREADLE_INLINED { write(row * To + column, results[column]); });
  });
}

template <class Transform>
void expand(float* planes, Index plane_stride, const float* const* points, Index count) {
  for_each_vector<float>(count, [=](Index c, auto step) TREADLE_INLINED {
    transform_square<Transform, Transform::points, side>(
        [&](Index i) TREADLE_INLINED { return step.load(points[i] + c); },
        [&](Index i, Vf value) TREADLE_INLINED { store(planes + i * plane_stride + c, value); });
  });
}

bool contract(float* const* points, const float* planes, Index plane_stride, Index count) {
  Vi not_finite{};
  for_each_vector<float>(count, [&](Index c, auto step) TREADLE_INLINED {
    transform_square<Result, side, Result::points>(
        [&](Index i) TREADLE_INLINED { return step.load(planes + i * plane_stride + c); },
        [&](Index i, Vf value) TREADLE_INLINED {
          not_finite |= as<Vi>(value * 0.0F);
          step.store(points[i] + c, value);
        });
  });
  return !any((not_finite & 0x7fffffff) != 0);
}

}  // namespace

const WinogradKernels winograd = {expand<Input>, expand<Weight>, contract};

}  // namespace treadle::kernels::TREADLE_ISA
