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
  m.def("seed", random::seed, "seed"_a,
        Docstring("Resets the calling thread's key, which serves the draws that are given none.")
            .arg("seed", "An integer of up to 64 bits.")
            .c_str());
  m.def("key", random::key, "seed"_a,
        Docstring("Makes a key. Draws with the same key give the same numbers.")
            .arg("seed", "An integer of up to 64 bits.")
            .returns("A pair of uint32.")
            .c_str());
  m.def("split", random::split, "key"_a, "num"_a = 2, "stream"_a = nb::none(),
        Docstring("Derives independent keys from one.")
            .arg("key", "The key to split.")
            .arg("num", "How many to make.")
            .stream()
            .returns("An array of shape (num, 2).")
            .example("first, second = mx.random.split(mx.random.key(0))")
            .example("noise = mx.random.normal((3,), key=first)")
            .c_str());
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
  const auto def_draw = [&](const char* name, auto function, Docstring doc,
                            const auto&... parameters) {
    doc.arg("key", "It fixes the draws; by default one is split off the calling thread's own.")
        .stream();
    m.def(name, function, parameters..., "key"_a = none, "stream"_a = none, doc.c_str());
  };
  const auto scalar = "shape"_a = nb::tuple();
  const auto dtype = "dtype"_a = none;
  def_draw(
      "uniform",
      [](Operand low, Operand high, const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return random::uniform(low, high, shape, or_float(type), key, s);
      },
      Docstring("Draws evenly from [low, high).")
          .arg("low", "A number, or an array that broadcasts to `shape`.")
          .arg("high", "Likewise.")
          .arg("shape", "The lengths of the result.")
          .arg("dtype", "A floating dtype; by default float32.")
          .returns("The draws.")
          .example("mx.random.uniform(-1, 1, (2, 3)).shape", "(2, 3)"),
      "low"_a = 0, "high"_a = 1, scalar, dtype);
  def_draw(
      "normal",
      [](const Shape& shape, OptionalDtype type, std::optional<Operand> loc,
         std::optional<Operand> scale, Key key, Stream s) {
        return random::normal(shape, or_float(type), loc.value_or(0), scale.value_or(1), key, s);
      },
      Docstring("Draws from a normal distribution.")
          .arg("shape", "The lengths of the result.")
          .arg("dtype", "A floating dtype; by default float32.")
          .arg("loc", "The mean, a number or an array; by default 0.")
          .arg("scale", "The standard deviation, likewise; by default 1.")
          .returns("The draws."),
      scalar, dtype, "loc"_a = none, "scale"_a = none);
  def_draw(
      "multivariate_normal",
      [](const Array& mean, const Array& cov, const Shape& shape, OptionalDtype type, Key key,
         Stream s) {
        return random::multivariate_normal(mean, cov, shape, or_float(type), key, s);
      },
      Docstring("Draws vectors from a joint normal distribution.")
          .arg("mean", "Of shape (..., n).")
          .arg("cov",
               "Of shape (..., n, n). Unless it is positive semidefinite, the draws are NaN.")
          .arg("shape", "It broadcasts with the leading axes of both.")
          .arg("dtype", "float32, the default, or float64.")
          .returns("The vectors, along a last axis."),
      "mean"_a, "cov"_a, scalar, dtype);
  def_draw(
      "truncated_normal",
      [](Operand lower, Operand upper, const OptionalShape& shape, OptionalDtype type, Key key,
         Stream s) {
        return random::truncated_normal(lower, upper, shape, or_float(type), key, s);
      },
      Docstring("Draws from the standard normal distribution, restricted to an interval.")
          .arg("lower", "Its start: a number or an array.")
          .arg("upper", "Its end.")
          .arg("shape", "The lengths of the result; by default those of the bounds.")
          .arg("dtype", "A floating dtype; by default float32.")
          .returns("The draws."),
      "lower"_a, "upper"_a, "shape"_a = none, dtype);
  def_draw(
      "gumbel",
      [](const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return random::gumbel(shape, or_float(type), key, s);
      },
      Docstring("Draws from the standard Gumbel distribution.")
          .arg("shape", "The lengths of the result.")
          .arg("dtype", "A floating dtype; by default float32.")
          .returns("The draws."),
      scalar, dtype);
  def_draw(
      "laplace",
      [](const Shape& shape, OptionalDtype type, double loc, double scale, Key key, Stream s) {
        return random::laplace(shape, or_float(type), loc, scale, key, s);
      },
      Docstring("Draws from a Laplace distribution.")
          .arg("shape", "The lengths of the result.")
          .arg("dtype", "A floating dtype; by default float32.")
          .arg("loc", "Its median.")
          .arg("scale", "The mean distance from that.")
          .returns("The draws."),
      scalar, dtype, "loc"_a = 0.0, "scale"_a = 1.0);
  def_draw(
      "randint",
      [](Operand low, Operand high, const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return random::randint(low, high, shape, type.value_or(Dtype::int32), key, s);
      },
      Docstring("Draws integers evenly from [low, high).")
          .arg("low", "A number, or an array that broadcasts to `shape`.")
          .arg("high", "Likewise.")
          .arg("shape", "The lengths of the result.")
          .arg("dtype", "An integer dtype or bool; by default int32.")
          .returns("The draws."),
      "low"_a, "high"_a, scalar, dtype);
  def_draw(
      "bits",
      [](const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return type ? random::bits_as(shape, *type, key, s) : random::bits(shape, key, s);
      },
      Docstring("Draws random bits.")
          .arg("shape", "The lengths of the result.")
          .arg("dtype", "uint8, uint16 or, by default, uint32.")
          .returns("The draws."),
      scalar, dtype);
  def_draw(
      "standard_cauchy",
      [](const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return random::standard_cauchy(shape, or_float(type), key, s);
      },
      Docstring("Draws from the Cauchy distribution with median 0 and scale 1.")
          .arg("shape", "The lengths of the result.")
          .arg("dtype", "A floating dtype; by default float32.")
          .returns("The draws."),
      scalar, dtype);
  def_draw(
      "dirichlet",
      [](const Array& alpha, const Shape& shape, OptionalDtype type, Key key, Stream s) {
        return random::dirichlet(alpha, shape, or_float(type), key, s);
      },
      Docstring("Draws vectors that add up to one. They have a derivative by `alpha`.")
          .arg("alpha", "The concentrations, along the last axis.")
          .arg("shape", "It broadcasts with the other axes of `alpha`.")
          .arg("dtype", "A floating dtype; by default float32.")
          .returns("The vectors, along a last axis."),
      "alpha"_a, scalar, dtype);
  const auto def_of_one = [&](const char* name, decltype(&random::gamma) draw, Dtype usual,
                              Docstring doc, const auto& parameter) {
    doc.arg("shape", "The lengths of the result; by default those of the parameter.")
        .arg("dtype", "That of the result.")
        .returns("The draws.");
    def_draw(
        name,
        [=](Operand value, const OptionalShape& shape, OptionalDtype type, Key key, Stream s) {
          return draw(value, shape, type.value_or(usual), key, s);
        },
        doc, parameter, "shape"_a = none, dtype);
  };
  def_of_one("exponential", random::exponential, Dtype::float32,
             Docstring("Draws from an exponential distribution, by default in float32.")
                 .arg("scale", "Its mean: a number or an array."),
             "scale"_a = 1.0);
  def_of_one("gamma", random::gamma, Dtype::float32,
             Docstring("Draws from a gamma distribution of scale 1, by default in float32.\n\nThe "
                       "derivative by `a` keeps each draw's quantile fixed.")
                 .arg("a", "The concentration: a number or an array."),
             "a"_a);
  def_of_one("poisson", random::poisson, Dtype::int32,
             Docstring("Draws counts from a Poisson distribution, by default in int32.")
                 .arg("lam", "Their mean: a number or an array."),
             "lam"_a);
  def_of_one(
      "geometric", random::geometric, Dtype::int32,
      Docstring(
          "Draws the number of trials up to and including the first success, by default in int32.")
          .arg("p", "The probability of success: a number or an array."),
      "p"_a);
  def_draw(
      "binomial",
      [](Operand n, Operand p, const OptionalShape& shape, OptionalDtype type, Key key, Stream s) {
        return random::binomial(n, p, shape, type.value_or(Dtype::int32), key, s);
      },
      Docstring("Draws the number of successes in a series of trials.")
          .arg("n", "The number of trials: an integer or an array.")
          .arg("p", "The probability of success, likewise.")
          .arg("shape", "The lengths of the result; by default those of `n` and `p`.")
          .arg("dtype", "That of the result; by default int32.")
          .returns("The draws."),
      "n"_a, "p"_a, "shape"_a = none, dtype);
  def_draw("bernoulli", random::bernoulli,
           Docstring("Draws true or false.")
               .arg("p", "The probability of true: a number or an array.")
               .arg("shape", "The lengths of the result; by default those of `p`.")
               .returns("A bool array."),
           "p"_a = 0.5, "shape"_a = none);
  def_draw(
      "categorical", categorical,
      Docstring("Draws classes with the probabilities `softmax(logits)`.")
          .arg("logits", "The scores of the classes.")
          .arg("axis", "The axis of the classes.")
          .arg("shape",
               "The lengths of the result, to which the other axes broadcast; by default theirs.")
          .arg("num_samples",
               "In place of `shape`: so many draws of each distribution, along a new last axis.")
          .returns("The classes' uint32 positions.")
          .example("mx.random.categorical(mx.array([-mx.inf, 0.0]), num_samples=3)",
                   "array([1, 1, 1], dtype=uint32)"),
      "logits"_a, "axis"_a = -1, "shape"_a = none, "num_samples"_a = none);
  def_draw(
      "permutation",
      [](Operand x, int axis, Key key, Stream s) {
        if (x.array() != nullptr || x.number().kind() != Scalar::Kind::integer)
          return random::permutation(x.to_array(), axis, key, s);
        return random::permutation(static_cast<Index>(x.number().bits()), key, s);
      },
      Docstring("Shuffles.")
          .arg("x", "An array; or an integer, which stands for the uint32 numbers below it.")
          .arg("axis", "The axis whose entries change places.")
          .returns("The shuffled array."),
      "x"_a, "axis"_a = 0);
}

}  // namespace treadle::python
