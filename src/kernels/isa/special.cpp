// The polynomials that are not Bernoulli's series are Chebyshev fits on the stated intervals.

#include "kernels/special.h"

#include "kernels/isa/math.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr double pi = 3.141592653589793;
constexpr double half_log_two_pi = 0.9189385332046728;
// Smaller arguments are raised by this, from where the asymptotic series are accurate to double.
constexpr int shift = 10;

// `sin(pi r) / pi`, for `|r| <= 1/2`.
TREADLE_INLINE Vd sine_over_pi(Vd r) {
  return r * long_polynomial(r * r, 1.0, -1.6449340668482264, 0.8117424252833393,
                             -0.19075182412149616, 0.02614784780555096, -0.0023460808954639607,
                             0.0001484278414189103, -6.972099660851199e-06, 2.4502943624559793e-07);
}

// The product of `z + j` for each `j` below `shift`, and its derivative.
struct Rising {
  Vd product;
  Vd slope;
};

// The factors are paired from both ends: (z + j) (z + 9 - j) = z (z + 9) + j (9 - j).
TREADLE_INLINE Rising rising(Vd z) {
  const Vd outermost = z * (z + (shift - 1));
  Rising result{outermost, splat(1.0)};
  unroll<shift / 2 - 1>([&]<class Pair>(Pair) TREADLE_INLINED {
    constexpr int j = Pair::value + 1;
    const Vd pair = outermost + j * (shift - 1 - j);
    result = {result.product * pair, fma(result.slope, pair, result.product)};
  });
  return {result.product, result.slope * (2 * z + (shift - 1))};
}

// A whole function is a chain of steps too long for the processor to overlap with the next
// vector's. So each takes a few vectors through one stage after the other.
constexpr Index staged = 32;

// Stirling's series, with the reflection formula below zero.
void lgamma(Vd* out, const Vd* in, Index count) {
  Vd raised[staged];
  Vd divisors[staged];
  for (Index i = 0; i < count; ++i) {
    const Vd x = in[i];
    const Vd z = x < 0 ? 1 - x : x;
    const Vd product = z < shift ? rising(z).product : splat(1.0);
    raised[i] = z < shift ? z + shift : z;
    divisors[i] = x < 0 ? product / abs(sine_over_pi(x - round(x))) : product;
  }
  for (Index i = 0; i < count; ++i) divisors[i] = log(divisors[i]);
  for (Index i = 0; i < count; ++i) out[i] = log(raised[i]);
  for (Index i = 0; i < count; ++i) {
    const Vd step = 1 / raised[i];
    const Vd tail = step * long_polynomial(step * step, 1.0 / 12, -1.0 / 360, 1.0 / 1260,
                                           -1.0 / 1680, 1.0 / 1188, -691.0 / 360360, 1.0 / 156);
    const Vd at_raised = (raised[i] - 0.5) * (out[i] - 1) + (half_log_two_pi - 0.5) + tail;
    out[i] = at_raised - divisors[i];
  }
  for (Index i = 0; i < count; ++i) {
    const Vd x = in[i];
    Vd y = x < 0 ? -out[i] : out[i];
    // The divisor would overflow here, where the gamma function is 1 / x.
    const auto is_tiny = abs(x) < 0x1p-900;
    if (any(is_tiny)) y = is_tiny ? -log(abs(x)) : y;
    y = (x < -0x1p52) | (x == infinity<double>) ? splat(infinity<double>) : y;
    out[i] = (x == 1) | (x == 2) ? Vd{} : y;
  }
}

TREADLE_INLINE Vd digamma_of(Vd x) {
  const Vd z = x < 0 ? 1 - x : abs(x);
  const Vd w = z < shift ? z + shift : z;
  const Vd step = 1 / w;
  const Vd series = long_polynomial(step * step, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240,
                                    1.0 / 132, -691.0 / 32760, 1.0 / 12, -3617.0 / 8160);
  const auto [product, slope] = rising(z);
  const Vd at_z = log(w) - step * fma(step, series, splat(0.5)) - (z < shift ? slope / product : 0);
  if (!any(x < 0)) return at_z;
  const Vd r = x - round(x);
  const Vd cotangent = sine_over_pi(0.5 - abs(r)) / sine_over_pi(r) * pi;
  return x < 0 ? (r == 0 ? not_a_number<Vd>() : at_z - cotangent) : at_z;
}

void digamma(Vd* out, const Vd* in, Index count) {
  for (Index i = 0; i < count; ++i) out[i] = digamma_of(in[i]);
}

// For a = |x| and u = a / (a + 4), erfc(a) is exp(-a^2) (1 - u) (1 + u P(u)). This is P, on the
// range in which `T` holds the result.
template <class T>
TREADLE_INLINE Vd erfc_series(Vd u) {
  if constexpr (std::is_same_v<T, float>) {
    return long_polynomial(u - 0.375, -1.7344053992701072, 2.6395668418924574, -3.4784023996777775,
                           3.8982837894493874, -3.610642035449315, 2.6193448728834126,
                           -1.3042728815642166, 0.22234857577878303, 0.2665762643335792,
                           -0.22359148481572325, 0.00011623888294438675, 0.07691893056235054);
  } else {
    return long_polynomial(
        u - 0.4375, -1.5821209244193537, 2.247116015615327, -2.8259974069552998, 3.0917045881203356,
        -2.8663590710254674, 2.1517128935022294, -1.1824437008590079, 0.3241744653978601,
        0.1442843860161986, -0.20169925881496661, 0.057048968332779386, 0.05277925624900555,
        -0.04557322442234743, -0.007660570903935274, 0.023354321064159845, -0.0016087852415211767,
        -0.01138040039852959, 0.0022332749511478115, 0.0054413563510765876, -0.0013299917082941067,
        -0.0019030705220369406, 0.0004482859947387743);
  }
}

// `exp(-a^2)`. The square of a float is exact.
template <class T>
TREADLE_INLINE Vd gaussian(Vd a) {
  if constexpr (std::is_same_v<T, float>) {
    const Vd n = doublings(-a * a);
    return exp_fraction(-a * a, n) * two_to_the(n);
  } else {
    const DoubleDouble square = exact_product(a, a);
    return exp(-square.high) * (1 - square.low);
  }
}

template <class T>
void erfc(Vd* out, const Vd* in, Index count) {
  const Vd vanishing = splat(std::is_same_v<T, float> ? 10.2 : 27.5);
  Vd sizes[staged];
  Vd scales[staged];
  for (Index i = 0; i < count; ++i) {
    sizes[i] = min(vanishing, abs(in[i]));
    scales[i] = 1 / (sizes[i] + 4);
  }
  for (Index i = 0; i < count; ++i) out[i] = gaussian<T>(sizes[i]);
  for (Index i = 0; i < count; ++i) {
    const Vd u = sizes[i] * scales[i];
    const Vd y = out[i] * (4 * scales[i]) * fma(u, erfc_series<T>(u), splat(1.0));
    out[i] = in[i] < 0 ? 2 - y : y;
  }
}

template <class T, void (*Function)(Vd*, const Vd*, Index)>
void apply(T* out, const T* x, Index count) {
  constexpr Index run = staged * lanes<double>;
  constexpr int halves = lanes<T> / lanes<double>;
  for (; count > 0; count -= run, x += run, out += run) {
    const Index length = min(run, count);
    Vd arguments[staged];
    Vd values[staged];
    for_each_vector<T>(length, [&](Index i, auto step) TREADLE_INLINED {
      Vd* to = arguments + i / lanes<double>;
      const Vec<T> v = step.load(x + i);
      if constexpr (halves == 2) {
        to[0] = to_doubles<0>(v);
        to[1] = to_doubles<1>(v);
      } else {
        *to = v;
      }
    });
    Function(values, arguments, padded(length, lanes<T>) / lanes<double>);
    for_each_vector<T>(length, [&](Index i, auto step) TREADLE_INLINED {
      const Vd* from = values + i / lanes<double>;
      if constexpr (halves == 2) {
        step.store(out + i, to_floats(from[0], from[1]));
      } else {
        step.store(out + i, *from);
      }
    });
  }
}

template <class T>
constexpr SpecialKernels<T> table = {apply<T, lgamma>, apply<T, digamma>, apply<T, erfc<T>>};

}  // namespace

extern const Precisions<SpecialKernels> special;
const Precisions<SpecialKernels> special = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
