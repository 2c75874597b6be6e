// Distributions that are drawn element by element.

#include <cmath>
#include <numbers>
#include <random>

#include "kernels/variate_slopes.h"
#include "ops/random/random.h"
#include "treadle/extension/gradients.h"
#include "treadle/extension/variates.h"
#include "treadle/ops.h"
#include "treadle/random.h"
#include "treadle/special.h"

namespace treadle {
namespace {

struct VariateInfo {
  const char* op;
  std::size_t inputs;
};

// In the order of `VariateFn`.
constexpr VariateInfo variates[] = {{"exponential", 2}, {"standard_cauchy", 1}, {"gamma", 2},
                                    {"poisson", 2},     {"binomial", 3},        {"geometric", 2},
                                    {"gamma_slope", 3}, {"dirichlet_slope", 4}};

const VariateInfo& info_of(VariateFn fn) { return variates[static_cast<int>(fn)]; }

// An element needs only a few numbers after its random seed, so Knuth's 64-bit congruential
// generator serves, of which only the high bits are used.
class ElementSource final : public random::Source {
 public:
  explicit ElementSource(double seed) : engine_(element_cast<std::uint64_t>(seed)) {}

  // Never zero, whose logarithm some draws would take.
  double uniform_double() override { return static_cast<double>(engine_() >> 11 | 1) * 0x1p-53; }
  double normal() override {
    const double radius = std::sqrt(-2 * std::log(uniform_double()));
    return radius * std::cos(2 * std::numbers::pi * uniform_double());
  }

 private:
  std::linear_congruential_engine<std::uint64_t, 6364136223846793005U, 1442695040888963407U, 0>
      engine_;
};

Array variate(VariateFn fn, const Arrays& arguments) {
  const auto [op, count] = info_of(fn);
  require(arguments.size() == count, op, "it takes {} arrays, got {}", count, arguments.size());
  Inputs inputs;
  for (const Array& argument : broadcast_arrays(arguments)) {
    require(!is_complex(argument.dtype()), op, "the parameters must be real, got {}",
            argument.dtype());
    inputs.push_back(astype(argument, Dtype::float64));
  }
  const Shape shape = inputs[0].shape();
  return make_array(shape, Dtype::float64, primitive<Variate>(fn), std::move(inputs), {});
}

const Builder variate_builder("variate", [](const Ingredients& in) -> Arrays {
  const Index fn = in.index(0);
  require(fn >= 0 && fn < std::ssize(variates), "random", "there is no distribution {}", fn);
  return {variate(static_cast<VariateFn>(fn), in.inputs())};
});

Array draw(VariateFn fn, std::initializer_list<Operand> parameters,
           const std::optional<Shape>& given_shape, Dtype dtype, const OptionalArray& key,
           Stream s) {
  const char* op = info_of(fn).op;
  const bool counts = fn >= VariateFn::poisson;
  require(is_floating(dtype) || (counts && is_integer(dtype)), op,
          "the dtype must be floating{}, got {}", counts ? " or an integer" : "", dtype);
  const StreamScope scope(s);
  Arrays arguments;
  Shape common;
  // With one for each array, which is in every range, a trial draw checks the numbers at once.
  std::array<double, Variate::most_inputs> trial{};
  for (const Operand& parameter : parameters) {
    const Array* array = parameter.array();
    arguments.push_back(array != nullptr ? *array : Array(parameter.number(), Dtype::float64));
    trial[arguments.size()] = array != nullptr ? 1 : parameter.number().real();
    common = broadcast_shapes(op, common, arguments.back().shape());
  }
  Variate(fn).value(trial);
  const Shape shape = given_shape.value_or(common);
  require(broadcasts_to(common, shape), op,
          "a parameter of shape {} cannot be broadcast to shape {}", common, shape);
  const Array words = view(random::bits(join(shape, {2}), key), Dtype::uint64);
  arguments.insert(arguments.begin(), right_shift(squeeze(words, -1), 11));  // Exact in float64.
  return astype(variate(fn, arguments), dtype);
}

}  // namespace

double Variate::value(const std::array<double, most_inputs>& in) const {
  const char* op = info_of(fn).op;
  const auto amount = [&](const char* what, double x) {
    require(x >= 0 && std::isfinite(x), op, "{} must be finite and not negative, got {}", what, x);
    return x;
  };
  ElementSource source(in[0]);
  switch (fn) {
    case VariateFn::exponential: return amount("the scale", in[1]) * draw_exponential(source);
    case VariateFn::cauchy: return draw_cauchy(source);
    case VariateFn::gamma: return draw_gamma(source, amount("a concentration", in[1]));
    case VariateFn::poisson: return draw_poisson(source, amount("a rate", in[1]));
    case VariateFn::binomial:
      require(amount("n", in[1]) == std::floor(in[1]) && in[2] >= 0 && in[2] <= 1, op,
              "n must be whole and p from 0 to 1, got {} and {}", in[1], in[2]);
      return draw_binomial(source, in[1], in[2]);
    case VariateFn::geometric:
      require(in[1] > 0 && in[1] <= 1, op, "p must be above 0 and at most 1, got {}", in[1]);
      return draw_geometric(source, in[1]);
    case VariateFn::gamma_slope: return kernels::gamma_slope(in[0], in[1], in[2]);
    default: return kernels::dirichlet_slope(in[0], in[1], in[2], in[3]);
  }
}

OptionalArray Variate::push_forward(const Site& site, const Array& tangent,
                                    std::size_t input) const {
  require(fn < VariateFn::gamma_slope, "gamma", "a draw has no second derivative");
  if (input == 0 || fn >= VariateFn::poisson) return std::nullopt;
  if (fn == VariateFn::exponential) return tangent * site.with(1, ones_like(site.inputs[1]));
  return tangent * random::gamma_slope(site.output, site.inputs[1]);
}

std::optional<Arrays> Variate::vmap(const Site& /*site*/, const Inputs& inputs,
                                    const Flags& /*batched*/) const {
  return Arrays{variate(fn, {inputs.begin(), inputs.end()})};
}

namespace random {

Array gamma_slope(const Array& draws, const Array& concentration) {
  const Array psi = special::digamma(astype(concentration, Dtype::float64));
  return variate(VariateFn::gamma_slope, {draws, concentration, psi});
}

Array dirichlet_slope(const Array& draws, const Array& alpha, const Array& total) {
  const Array own = astype(alpha, Dtype::float64);
  const Array whole = astype(total, Dtype::float64);
  return variate(VariateFn::dirichlet_slope,
                 {draws, own, whole - own, special::digamma(whole) - special::digamma(own)});
}

Array exponential(Operand scale, const std::optional<Shape>& shape, Dtype dtype,
                  const OptionalArray& key, Stream s) {
  return draw(VariateFn::exponential, {scale}, shape, dtype, key, s);
}

Array standard_cauchy(const Shape& shape, Dtype dtype, const OptionalArray& key, Stream s) {
  return draw(VariateFn::cauchy, {}, shape, dtype, key, s);
}

Array gamma(Operand concentration, const std::optional<Shape>& shape, Dtype dtype,
            const OptionalArray& key, Stream s) {
  return draw(VariateFn::gamma, {concentration}, shape, dtype, key, s);
}

// Gamma draws of a small concentration underflow, so they are formed as logarithms: each is a draw
// of one more, times the root of a uniform number.
Array dirichlet(const Array& alpha, const Shape& shape, Dtype dtype, const OptionalArray& key,
                Stream s) {
  const char* op = "dirichlet";
  require(alpha.ndim() > 0 && !is_complex(alpha.dtype()) && is_floating(dtype), op,
          "it needs a real vector and a floating dtype, got {} of shape {} and {}", alpha.dtype(),
          alpha.shape(), dtype);
  const StreamScope scope(s);
  const Shape whole = broadcast_shapes(op, join(shape, {1}), alpha.shape());
  const Array a = astype(alpha, Dtype::float64);
  const Arrays keys = unstack(bits({2, 2}, key));
  const Array raised = where(a < 0, a, a + 1);  // `gamma` refuses a negative one.
  const Array logarithms = log(gamma(raised, whole, Dtype::float64, keys[0])) -
                           exponential(1, whole, Dtype::float64, keys[1]) / a;
  return astype(softmax(logarithms, -1), dtype);
}

Array poisson(Operand rate, const std::optional<Shape>& shape, Dtype dtype,
              const OptionalArray& key, Stream s) {
  return draw(VariateFn::poisson, {rate}, shape, dtype, key, s);
}

Array binomial(Operand n, Operand p, const std::optional<Shape>& shape, Dtype dtype,
               const OptionalArray& key, Stream s) {
  return draw(VariateFn::binomial, {n, p}, shape, dtype, key, s);
}

Array geometric(Operand p, const std::optional<Shape>& shape, Dtype dtype, const OptionalArray& key,
                Stream s) {
  return draw(VariateFn::geometric, {p}, shape, dtype, key, s);
}

}  // namespace random
}  // namespace treadle
