#pragma once

// Transforms of functions that use modules. They refer to those modules, which must outlive them
// and must not move. `treadle::checkpoint` needs no such form: it sees the parameters by itself.

#include "treadle/nn/module.h"
#include "treadle/transforms.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

template <class Value>
struct WithGradients {
  Value value;
  /// One for each trainable parameter, under its name.
  NamedArrays gradients;
};

/// Runs `loss` and differentiates the first of its results, which must be 0-d.
WithGradients<Arrays> differentiate(Module& model, const std::function<Arrays()>& loss);

/// A function that takes the arguments of `loss`, and gives its result with its gradients. `loss`
/// returns a 0-d array, or `Arrays` that start with one.
///
///     const auto [value, gradients] = nn::value_and_grad(model, loss)(inputs, targets);
template <class Loss>
auto value_and_grad(Module& model, Loss loss) {
  return [&model, loss = std::move(loss)](auto&&... arguments) {
    WithGradients<Arrays> result = differentiate(model, [&] { return Arrays{loss(arguments...)}; });
    if constexpr (std::same_as<decltype(loss(arguments...)), Arrays>) {
      return result;
    } else {
      return WithGradients<Array>{result.value[0], std::move(result.gradients)};
    }
  };
}

/// Modules and optimizers, such as `{model, optimizer}`.
using Holders = std::vector<std::reference_wrapper<Stateful>>;

/// Computes all their arrays, together.
void evaluate(const Holders& holders);

/// `treadle::compile` for a function that reads or changes modules and optimizers, or draws random
/// numbers. Their arrays and the thread's random key pass through the graph, and a change of
/// training mode or of what is frozen traces it again. Any other setting is fixed by the first
/// call. The function may fill or empty an `OptionalArray`, but not resize a module's containers.
/// The new state is lazy, like the results. If the function throws, the state stays as it was.
Function compile(Function function, Holders holders);

}  // namespace treadle::nn
TREADLE_PUBLIC_END
