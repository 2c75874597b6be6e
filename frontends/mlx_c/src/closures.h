#pragma once

// C callbacks as C++ functions, and the transforms whose C form differs from Treadle's.

#include <functional>

#include "treadle/exporting.h"
#include "treadle/transforms.h"
#include "values.h"

namespace treadle::mlxc {

using Ints = std::vector<int>;
using GradientFunction = std::function<Derivatives(const Arrays&)>;
using VjpRule = decltype(CustomRules::vjp);
/// Takes the arguments, the tangents of those that move, and their positions.
using JvpRule = std::function<Arrays(const Arrays&, const Arrays&, const Ints&)>;
/// An axis of -1 stands for none.
using VmapRule = std::function<std::pair<Arrays, Ints>(const Arrays&, const Ints&)>;

TREADLE_HANDLE(mlx_closure, Function);
TREADLE_HANDLE(mlx_closure_kwargs, KeywordFunction);
TREADLE_HANDLE(mlx_closure_value_and_grad, GradientFunction);
TREADLE_HANDLE(mlx_closure_custom, VjpRule);
TREADLE_HANDLE(mlx_closure_custom_jvp, JvpRule);
TREADLE_HANDLE(mlx_closure_custom_vmap, VmapRule);

void require_success(int status);

/// A C function, with the payload that it takes last if it has one.
template <class Pointer, class... Payload>
auto callback(Pointer function, Payload... payload) {
  return [=](auto... arguments) { require_success(function(arguments..., payload.get()...)); };
}

using List = Loan<mlx_vector_array>;

Function closure_of(auto call) {
  return [call](const Arrays& inputs) {
    List outputs;
    call(&outputs.handle, List(inputs).handle);
    return outputs.take();
  };
}

KeywordFunction keyword_closure_of(auto call) {
  return [call](const Arrays& inputs, const NamedArrays& named) {
    List outputs;
    call(&outputs.handle, List(inputs).handle, Loan<mlx_map_string_to_array>(named).handle);
    return outputs.take();
  };
}

GradientFunction gradient_closure_of(auto call) {
  return [call](const Arrays& inputs) {
    List outputs;
    List gradients;
    call(&outputs.handle, &gradients.handle, List(inputs).handle);
    return Derivatives{outputs.take(), gradients.take()};
  };
}

VjpRule vjp_rule_of(auto call) {
  return [call](const Arrays& inputs, const Arrays& cotangents, const Arrays& outputs) {
    List gradients;
    call(&gradients.handle, List(inputs).handle, List(cotangents).handle, List(outputs).handle);
    return gradients.take();
  };
}

JvpRule jvp_rule_of(auto call) {
  return [call](const Arrays& inputs, const Arrays& tangents, const Ints& moving) {
    List outputs;
    call(&outputs.handle, List(inputs).handle, List(tangents).handle, moving.data(), moving.size());
    return outputs.take();
  };
}

VmapRule vmap_rule_of(auto call) {
  return [call](const Arrays& inputs, const Ints& axes) {
    List outputs;
    Loan<mlx_vector_int> output_axes;
    call(&outputs.handle, &output_axes.handle, List(inputs).handle, axes.data(), axes.size());
    return std::pair(outputs.take(), output_axes.take());
  };
}

Function unary_closure_of(int (*function)(mlx_array*, mlx_array));
Ints ints_of(const Shape& numbers);

GradientFunction with_gradients(const Function& function, const Shape& argnums);
Function with_rules(const Function& function, const std::optional<VjpRule>& vjp_rule,
                    const std::optional<JvpRule>& jvp_rule,
                    const std::optional<VmapRule>& vmap_rule);

/// Stand-ins for one entry of the batch, and what `function` makes of them.
std::pair<Arrays, Arrays> trace_entry(const Function& function, const Arrays& inputs,
                                      const Axes& in_axes);
/// Maps the graph that `trace_entry` gave over `inputs`.
Arrays map_traced(const Arrays& inputs, const Arrays& stand_ins, const Arrays& outputs,
                  const Axes& in_axes, const Axes& out_axes);

/// Compiled graphs under numbers of the client's choosing. All threads share one cache.
class CompileCache;
TREADLE_HANDLE(mlx_compile_cache, CompileCache*);

CompileCache* compile_cache();
/// `function`, sharing its graphs with each closure that has the same other arguments.
Function compile_as(const Function& function, std::uintptr_t id, bool shapeless,
                    std::span<const std::uint64_t> constants);
/// Drops the graphs of one id, or all.
void forget_compiled(CompileCache* cache, std::optional<std::uintptr_t> id);

}  // namespace treadle::mlxc
