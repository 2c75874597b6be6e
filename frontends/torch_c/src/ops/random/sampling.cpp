// Draws from distributions whose parameters are tensors.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "families/random.h"
#include "ops/math/elements.h"
#include "ops/random/draws.h"
#include "random_stream.h"
#include "treadle/extension/gradients.h"
#include "treadle/memory.h"

namespace treadle::torch {
namespace {

using Doubles = std::vector<double>;

// The elements of `self`, which must be finite and not negative.
Doubles amounts(const Tensor& self, const char* what) {
  require_floating(self.dtype());
  Doubles values = self.array().to_vector<double>();
  for (const double value : values)
    require(value >= 0 && std::isfinite(value), "{} must be finite and not negative, got {}", what,
            value);
  return values;
}

// One float64 draw for each element.
Array drawn(const Tensor& self, const char* what, double (*draw)(random::Source&, double)) {
  Doubles values = amounts(self, what);
  RandomStream stream;
  for (double& value : values) value = draw(stream, value);
  return Array::from(values, self.sizes());
}

// `slopes` as a result of the inputs, which must be alike.
Tensor as_slope(TensorList inputs, const Array& slopes) {
  for (const Tensor& input : inputs) {
    require_floating(input.dtype());
    require_same_dtype(input, inputs[0]);
    require_same_sizes(input, inputs[0]);
  }
  const Array value = astype(slopes, inputs[0].dtype());
  return compute(inputs, [&](const Operands& in) { return without_derivative(value, in.all()); });
}

std::vector<Index> room_for_samples(const Shape& sizes) {
  const auto count = static_cast<std::size_t>(count_of(sizes));
  require(count <= system_memory() / sizeof(Index), "sizes {} do not fit in memory", sizes);
  return std::vector<Index>(count);
}

using Row = std::span<double>;

// Inverts the distribution function, which replaces the weights.
void draw_with_replacement(RandomStream& stream, Row weights, std::span<Index> samples) {
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  for (Index& sample : samples) {
    const double level = stream.uniform_double() * weights.back();
    sample = std::upper_bound(weights.begin(), weights.end() - 1, level) - weights.begin();
  }
}

// Each category has an exponential clock that runs at its weight, and the first to ring are taken.
void draw_without_replacement(RandomStream& stream, Row weights, std::span<Index> samples,
                              Dtype dtype) {
  for (double& weight : weights) {
    const double unit = dtype == Dtype::float64 ? stream.uniform_double() : stream.uniform_float();
    weight /= -std::log(std::max(unit, std::numeric_limits<double>::min()));
  }
  std::vector<Index> categories(weights.size());
  std::iota(categories.begin(), categories.end(), 0);
  std::ranges::partial_sort_copy(categories, samples, [&](Index a, Index b) {
    return weights[a] != weights[b] ? weights[a] > weights[b] : a < b;
  });
}

}  // namespace

Tensor ops::poisson(const Tensor& self) {
  return without_slope({self}, astype(drawn(self, "a rate", random::draw_poisson), self.dtype()));
}

Tensor ops::binomial(const Tensor& count, const Tensor& prob) {
  require_floating(count.dtype());
  require_same_dtype(count, prob);
  const Arrays both = broadcast_arrays({count.array(), prob.array()});
  Doubles values = both[0].to_vector<double>();
  const Doubles chances = both[1].to_vector<double>();
  RandomStream stream;
  for (std::size_t i = 0; i < values.size(); ++i) {
    require(std::isfinite(values[i]), "a count must be finite, got {}", values[i]);
    values[i] = random::draw_binomial(stream, values[i], chances[i]);
  }
  const Array result = astype(Array::from(values, both[0].shape()), count.dtype());
  return compute({count, prob},
                 [&](const Operands& in) { return without_derivative(result, in.all()); });
}

Tensor ops::_standard_gamma(const Tensor& self) {
  const Array draws = astype(drawn(self, "a concentration", random::draw_gamma), self.dtype());
  const Array result = maximum(draws, finfo(self.dtype()).smallest_normal);
  if (!self.requires_grad()) return Tensor(result);
  const Array slope = _standard_gamma_grad(Tensor(self.array()), Tensor(result)).array();
  return compute({self}, [&](const Array& shape) {
    return with_gradient(result, Arrays{shape, slope},
                         [](const Array& g, const Arrays& in, const Array&) {
                           return Arrays{g * without_derivative(in[1], {in[0]}), zeros_like(g)};
                         });
  });
}

Tensor ops::_standard_gamma_grad(const Tensor& self, const Tensor& output) {
  return as_slope({self, output}, random::gamma_slope(output.array(), self.array()));
}

Tensor ops::_dirichlet_grad(const Tensor& x, const Tensor& alpha, const Tensor& total) {
  return as_slope({x, alpha, total},
                  random::dirichlet_slope(x.array(), alpha.array(), total.array()));
}

Tensor ops::_sample_dirichlet(const Tensor& self) {
  const Array gammas = maximum(drawn(self, "a concentration", random::draw_gamma),
                               std::numeric_limits<double>::min());
  const Array shares = gammas / (self.dim() == 0 ? gammas : sum(gammas, -1, true));
  const FloatInfo limits = finfo(self.dtype());
  const Array result =
      clip(astype(shares, self.dtype()), limits.smallest_normal, 1 - limits.eps / 2);
  return compute({self}, [&](const Array& alpha) { return without_derivative(result, {alpha}); });
}

Tensor ops::multinomial(const Tensor& self, Index num_samples, bool replacement) {
  require(self.dim() == 1 || self.dim() == 2,
          "the weights must have 1 or 2 dimensions, got sizes {}", self.sizes());
  const Index categories = self.size(-1);
  require(num_samples > 0, "the number of samples must be positive, got {}", num_samples);
  require(categories >= (replacement ? 1 : num_samples),
          "cannot draw {} samples from {} categories", num_samples, categories);
  Doubles weights = amounts(self, "a weight");
  Shape sizes = self.sizes();
  sizes.back() = num_samples;
  std::vector<Index> samples = room_for_samples(sizes);
  RandomStream stream;
  for (Index i = 0; i < self.numel() / categories; ++i) {
    const Row row = Row(weights).subspan(i * categories, categories);
    const std::span<Index> chosen = std::span(samples).subspan(i * num_samples, num_samples);
    require(std::ranges::max(row) > 0, "the weights of row {} are all zero", i);
    if (replacement) {
      draw_with_replacement(stream, row, chosen);
    } else {
      draw_without_replacement(stream, row, chosen, self.dtype());
    }
  }
  return Tensor(Array::from(samples, sizes));
}

// Vose's alias method: each category keeps a share of its bin, and one other fills the rest.
Tensors ops::_multinomial_alias_setup(const Tensor& probs) {
  require(probs.dim() == 1 && probs.numel() > 0, "the probabilities must be a vector, got sizes {}",
          probs.sizes());
  Doubles shares = amounts(probs, "a probability");
  std::vector<Index> aliases(shares.size(), -1);
  std::vector<Index> needy;
  std::vector<Index> rich;
  const auto file = [&](Index category) {
    (shares[category] < 1 ? needy : rich).push_back(category);
  };
  for (Index category = 0; category < probs.numel(); ++category) {
    shares[category] *= static_cast<double>(shares.size());
    file(category);
  }
  while (!needy.empty() && !rich.empty()) {
    const Index taker = needy.back();
    const Index giver = rich.back();
    needy.pop_back();
    rich.pop_back();
    aliases[taker] = giver;
    shares[giver] -= 1 - shares[taker];
    file(giver);
  }
  const Array table = Array::from(aliases);
  return {Tensor(table), Tensor(astype(where(table < 0, 1, Array::from(shares)), probs.dtype()))};
}

// Whatever their names suggest, `J` holds the shares and `q` the aliases.
Tensor ops::_multinomial_alias_draw(const Tensor& J, const Tensor& q, Index num_samples) {
  require(J.dim() == 1 && J.numel() > 0, "the table must be a vector, got sizes {}", J.sizes());
  require_same_sizes(J, q);
  require(q.dtype() == Dtype::int64, "the aliases must be int64, got {}", q.dtype());
  require(num_samples > 0, "the number of samples must be positive, got {}", num_samples);
  const Doubles shares = amounts(J, "a share");
  const std::vector<Index> aliases = q.array().to_vector<Index>();
  std::vector<Index> samples = room_for_samples({num_samples});
  RandomStream stream;
  for (Index& sample : samples) {
    const auto bin = static_cast<Index>(stream.uniform_double() * static_cast<double>(J.numel()));
    sample = stream.uniform_double() < shares[bin] ? bin : aliases[bin];
  }
  return Tensor(Array::from(samples));
}

}  // namespace treadle::torch
