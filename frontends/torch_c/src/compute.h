#pragma once

// Turns a function of the engine's arrays into an op on tensors, with its derivatives of any order.
// Results are lazy until the call of the ABI ends, so ops within one call are fused.

#include "function_ref.h"
#include "tensor.h"
#include "treadle/ops.h"

namespace treadle::torch {

/// The arrays of an op's tensors, in the order in which those were given.
class Operands {
 public:
  std::size_t size() const { return arrays.size(); }
  /// Throws if that tensor is undefined.
  const Array& operator[](std::size_t i) const;
  /// Nothing if that tensor is undefined.
  const OptionalArray& optional(std::size_t i) const { return arrays[i]; }
  /// All from `first` on.
  Arrays all(std::size_t first = 0) const;

  SmallVector<OptionalArray, 4> arrays;
};

/// A parameter that takes a lambda of `Operands` or of one to five arrays, or one of the engine's
/// plain unary and binary ops. It is called once, before the op returns.
template <class Result>
class FormulaOf {
 public:
  template <class F>
    requires(std::is_class_v<F> && !std::is_same_v<F, FormulaOf>)
  FormulaOf(const F& lambda) : lambda_(&lambda), call_(&call_lambda<F>) {}
  FormulaOf(Array (*op)(const Array&, Stream)) : unary_(op) {}
  FormulaOf(Array (*op)(Operand, Operand, Stream)) : binary_(op) {}

  Result operator()(const Operands& in) const {
    if (call_ != nullptr) return call_(lambda_, in);
    return {unary_ != nullptr ? unary_(in[0], {}) : binary_(in[0], in[1], {})};
  }

 private:
  template <class F>
  static Result call_lambda(const void* lambda, const Operands& in) {
    const F& f = *static_cast<const F*>(lambda);
    if constexpr (requires { f(in); }) {
      return f(in);
    } else if constexpr (requires { f(in[0]); }) {
      return f(in[0]);
    } else if constexpr (requires { f(in[0], in[1]); }) {
      return f(in[0], in[1]);
    } else if constexpr (requires { f(in[0], in[1], in[2]); }) {
      return f(in[0], in[1], in[2]);
    } else if constexpr (requires { f(in[0], in[1], in[2], in[3]); }) {
      return f(in[0], in[1], in[2], in[3]);
    } else {
      return f(in[0], in[1], in[2], in[3], in[4]);
    }
  }

  const void* lambda_ = nullptr;
  Result (*call_)(const void*, const Operands&) = nullptr;
  Array (*unary_)(const Array&, Stream) = nullptr;
  Array (*binary_)(Operand, Operand, Stream) = nullptr;
};
using Formula = FormulaOf<Array>;

/// A new tensor that holds `formula` of the inputs. It requires grad if it is floating or complex
/// and an input does.
Tensor compute(TensorList inputs, Formula formula);
Tensors compute_all(TensorList inputs, FormulaOf<Arrays> formula);

/// The dtype to which `pointwise` converts its inputs.
enum class Promote : std::uint8_t {
  none,      ///< Each keeps its own; a wrapped number is bool, int64 or float64.
  common,    ///< `result_type`.
  to_float,  ///< The same, but float32 for integers and bool.
  floating,  ///< The same, but integers and bool are refused.
};

/// `compute` for a formula that treats each element alike. The inputs broadcast. It runs in the
/// order in which they lie in memory, so the formula may see their axes permuted.
Tensor pointwise(TensorList inputs, Promote promotion, Formula formula);
Tensor pointwise(TensorList inputs, Dtype dtype, Formula formula);

// For use inside a formula. A rule is kept for the backward pass, so it must capture by value. It
// is made of the engine's ops, which give it a derivative in turn.

/// `y`, whose gradient by `x` is now what `rule` gives.
Array with_gradient(const Array& y, const Array& x,
                    Array (*rule)(const Array& gradient, const Array& x, const Array& y));

/// The general form of the above.
struct GradientRule {
  virtual ~GradientRule() = default;
  /// One gradient for each argument. The engine sums it over the axes that were broadcast.
  virtual Arrays operator()(const Array& gradient, const Arrays& arguments,
                            const Array& y) const = 0;
};
Array with_gradient(const Array& y, const Arrays& arguments, std::shared_ptr<GradientRule> rule);
/// Whether a rule that is given now can ever be used.
bool is_recording();

template <class F>
  requires std::is_invocable_r_v<Arrays, F, Array, Arrays, Array>
Array with_gradient(const Array& y, const Arrays& arguments, F rule) {
  struct Rule final : GradientRule {
    explicit Rule(F given) : lambda(std::move(given)) {}
    Arrays operator()(const Array& gradient, const Arrays& in, const Array& out) const override {
      return lambda(gradient, in, out);
    }
    F lambda;
  };
  return is_recording() ? with_gradient(y, arguments, std::make_shared<Rule>(std::move(rule))) : y;
}

/// The gradient of `function` at `x`, given that of its result: the body of an explicit
/// `_backward` op. The result itself is computed only if the derivative reads it.
Array pull_back(FunctionRef<Array(const Array&)> function, const Array& x, const Array& gradient);

}  // namespace treadle::torch
