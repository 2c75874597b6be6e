#pragma once

#include <functional>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

using Function = std::function<Arrays(const Arrays&)>;
/// A function with a single 0-d result.
using ScalarFunction = std::function<Array(const Arrays&)>;

struct Derivatives {
  Arrays outputs;
  Arrays gradients;
};

/// The outputs of `function` at `primals`, and for each primal the gradient of the sum of
/// `output * cotangent`. It has the primal's shape and dtype. Transforms nest.
Derivatives vjp(const Function& function, const Arrays& primals, const Arrays& cotangents);

/// The outputs of `function` at `primals`, and how each changes along `tangents`.
Derivatives jvp(const Function& function, const Arrays& primals, const Arrays& tangents);

/// Maps `function` over one axis of each argument, and puts that axis at `out_axes` of each result.
/// An argument with no axis is shared by the whole batch; a result with none must not depend on the
/// batch. An empty list stands for axis 0 everywhere.
Function vmap(Function function, std::vector<std::optional<int>> in_axes = {},
              std::vector<std::optional<int>> out_axes = {});

/// Gives all outputs of `function`, and the gradients of the first, which must be 0-d, with respect
/// to the arguments `argnums`; by default, to all.
std::function<Derivatives(const Arrays&)> value_and_grad(Function function,
                                                         std::vector<int> argnums = {});
Function grad(ScalarFunction function, std::vector<int> argnums = {});

/// Keeps only the arguments of `function` for the backward pass, and computes the rest again there.
/// Random draws are repeated with the same keys.
Function checkpoint(Function function);

/// Replacements for what a transform would derive from a function's own ops. Any may be empty.
struct CustomRules {
  /// One cotangent for each argument.
  std::function<Arrays(const Arrays& arguments, const Arrays& cotangents, const Arrays& outputs)>
      vjp;
  /// One tangent for each output. An argument that does not move has no tangent.
  std::function<Arrays(const Arrays& arguments, const std::vector<OptionalArray>& tangents)> jvp;
  /// The outputs for a batch, each with its batch axis if it has one.
  using BatchAxes = std::vector<std::optional<int>>;
  std::function<std::pair<Arrays, BatchAxes>(const Arrays& arguments, const BatchAxes& axes)> vmap;
};
/// `function`, with `rules` in force under the transforms. They may be destroyed on any thread.
Function custom_function(Function function, CustomRules rules);

/// Runs `function` once for each combination of input shapes and dtypes, and from then on replays
/// its simplified graph. Whatever else it reads is frozen at that first call, and it may not
/// evaluate its arguments. With `shapeless`, one graph serves all shapes of a rank, unless one of
/// its ops fixed a length in it: the function is then still run for each shape.
Function compile(Function function, bool shapeless = false);
/// Tells a shapeless `compile` or export that its function has read the lengths of `array`, and may
/// have made constants of them. Its graph then serves only the shapes that it was traced with.
void note_lengths_read(const Array& array);
/// Makes compiled functions run as written, as `MLX_DISABLE_COMPILE=1` does.
void disable_compile();
void enable_compile();
bool is_compile_enabled();

}  // namespace treadle
TREADLE_PUBLIC_END
