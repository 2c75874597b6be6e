#include "treadle/random.h"

#include "bindings.h"
#include "random_state.h"
#include "tree.h"

namespace treadle::python {
namespace {

using OptionalDtype = std::optional<Dtype>;
using OptionalShape = std::optional<Shape>;
using Key = const OptionalArray&;
Dtype or_float(OptionalDtype dtype) { return dtype.value_or(Dtype::float32); }

void require_first(Index index) {
  if (index != 0 && index != -1) throw nb::index_error("the random state holds one key");
}

void bind_state(nb::module_& m) {
  nb::class_<RandomState>(m, "_RandomState",
                          "A list of one array: the key of whichever thread asks.")
      .def("__len__", [](const RandomState& /*self*/) { return 1; })
      .def(
          "__getitem__",
          [](const RandomState& /*self*/, Index index) {
            require_first(index);
            return shown_key();
          },
          nb::sig("def __getitem__(self, index: int, /) -> treadle.core.array"))
      .def(
          "__iter__",
          [](const RandomState& /*self*/) { return nb::iter(nb::make_tuple(shown_key())); },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[treadle.core.array]"))
      .def("__setitem__", [](const RandomState& /*self*/, Index index, const Array& key) {
        require_first(index);
        random::set_state(key);
      });
  m.attr("state") = RandomState{};
  m.def("seed", random::seed, "seed"_a, "Resets the calling thread's key.");
  m.def("key", random::key, "seed"_a, "The key for a seed.");
  m.def("split", random::split, "key"_a, "num"_a = 2, "stream"_a = nb::none(),
        "`num` independent keys.");
}

Array categorical(const Array& logits, int axis, const OptionalShape& shape,
                  std::optional<Index> samples, Key key, Stream s) {
  if (shape && samples)
    throw std::invalid_argument("[categorical] at most one of shape and num_samples may be given");
  return samples ? random::categorical_samples(logits, axis, *samples, key, s)
                 : random::categorical(logits, axis, shape, key, s);
}

}  // namespace

void bind_random(nb::module_& core) {
  nb::module_ m = core.def_submodule(
      "random", "Random numbers. Without a key, a call splits the calling thread's own.");
  bind_state(m);
  const auto none = nb::none();
  const auto def_draw = [&](const char* name, auto function, const char* doc,
                            const auto&... parameters) {
    m.def(name, function, parameters..., "key"_a = none, "stream"_a = none, doc);
  };
  const auto scalar = "shape"_a = nb::tuple();
  const auto dtype = "dtype"_a = none;
  def_draw(
      "uniform",
      [](Operand low, Operand high, const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return random::uniform(low, high, shape, or_float(type), key, s);
      },
      "Uniform on [low, high).", "low"_a = 0, "high"_a = 1, scalar, dtype);
  def_draw(
      "normal",
      [](const Shape& shape, OptionalDtype type, std::optional<Operand> loc,
         std::optional<Operand> scale, Key key, Stream s) {
        return random::normal(shape, or_float(type), loc.value_or(0), scale.value_or(1), key, s);
      },
      "Normal, by default with mean 0 and deviation 1.", scalar, dtype, "loc"_a = none,
      "scale"_a = none);
  def_draw(
      "multivariate_normal",
      [](const Array& mean, const Array& cov, const Shape& shape, OptionalDtype type, Key key,
         Stream s) {
        return random::multivariate_normal(mean, cov, shape, or_float(type), key, s);
      },
      "Normal vectors along the last axis. `cov` must be positive semidefinite, or they are NaN.",
      "mean"_a, "cov"_a, scalar, dtype);
  def_draw(
      "truncated_normal",
      [](Operand lower, Operand upper, const OptionalShape& shape, OptionalDtype type, Key key,
         Stream s) {
        return random::truncated_normal(lower, upper, shape, or_float(type), key, s);
      },
      "Standard normal, restricted to the bounds.", "lower"_a, "upper"_a, "shape"_a = none, dtype);
  def_draw(
      "gumbel",
      [](const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return random::gumbel(shape, or_float(type), key, s);
      },
      "The standard Gumbel distribution.", scalar, dtype);
  def_draw(
      "laplace",
      [](const Shape& shape, OptionalDtype type, double loc, double scale, Key key, Stream s) {
        return random::laplace(shape, or_float(type), loc, scale, key, s);
      },
      "The Laplace distribution.", scalar, dtype, "loc"_a = 0.0, "scale"_a = 1.0);
  def_draw(
      "randint",
      [](Operand low, Operand high, const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return random::randint(low, high, shape, type.value_or(Dtype::int32), key, s);
      },
      "Integers in [low, high), by default int32.", "low"_a, "high"_a, scalar, dtype);
  def_draw(
      "bits",
      [](const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return type ? random::bits_as(shape, *type, key, s) : random::bits(shape, key, s);
      },
      "Random bits, as uint8, uint16 or, by default, uint32.", scalar, dtype);
  def_draw(
      "standard_cauchy",
      [](const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return random::standard_cauchy(shape, or_float(type), key, s);
      },
      "The Cauchy distribution with median 0 and scale 1.", scalar, dtype);
  def_draw(
      "dirichlet",
      [](const Array& alpha, const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return random::dirichlet(alpha, shape, or_float(type), key, s);
      },
      "Vectors that add up to one, with the concentrations along the last axis of `alpha`. Its "
      "other axes broadcast with `shape`. They have a derivative by `alpha`.",
      "alpha"_a, scalar, dtype);
  const auto def_of_one = [&](const char* name, decltype(&random::gamma) draw, Dtype usual,
                              const char* doc, const auto& parameter) {
    def_draw(
        name,
        [=](Operand value, const OptionalShape& shape, OptionalDtype type, Key key, Stream s) {
          return draw(value, shape, type.value_or(usual), key, s);
        },
        doc, parameter, "shape"_a = none, dtype);
  };
  def_of_one("exponential", random::exponential, Dtype::float32,
             "Exponential with mean `scale`, whose shape is the default.", "scale"_a = 1.0);
  def_of_one("gamma", random::gamma, Dtype::float32,
             "Gamma of scale 1 and concentration `a`, whose shape is the default. The derivative "
             "by `a` keeps each draw's quantile fixed.",
             "a"_a);
  def_of_one("poisson", random::poisson, Dtype::int32,
             "Poisson counts, by default int32, with mean `lam`, whose shape is the default.",
             "lam"_a);
  def_of_one("geometric", random::geometric, Dtype::int32,
             "The trials of probability `p` up to and including the first success, by default as "
             "int32 in the shape of `p`.",
             "p"_a);
  def_draw(
      "binomial",
      [](Operand n, Operand p, const OptionalShape& shape, OptionalDtype type, Key key, Stream s) {
        return random::binomial(n, p, shape, type.value_or(Dtype::int32), key, s);
      },
      "The successes in `n` trials of probability `p`, by default as int32 in their common shape.",
      "n"_a, "p"_a, "shape"_a = none, dtype);
  def_draw("bernoulli", random::bernoulli, "True with probability `p`.", "p"_a = 0.5,
           "shape"_a = none);
  def_draw("categorical", categorical,
           "Positions along `axis`, drawn with probability softmax(logits).", "logits"_a,
           "axis"_a = -1, "shape"_a = none, "num_samples"_a = none);
  def_draw(
      "permutation",
      [](Operand x, int axis, Key key, Stream s) {
        if (x.array() != nullptr || x.number().kind() != Scalar::Kind::integer)
          return random::permutation(x.to_array(), axis, key, s);
        return random::permutation(static_cast<Index>(x.number().bits()), key, s);
      },
      "An array shuffled along `axis`, or for an integer, the numbers below it.", "x"_a,
      "axis"_a = 0);
}

}  // namespace treadle::python
