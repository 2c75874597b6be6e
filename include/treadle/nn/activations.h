#pragma once

#include <functional>

#include "treadle/nn/module.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/reduce.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

using Activation = std::function<Array(const Array&)>;

// `sigmoid`, `tanh` and `softmax` are ops: see treadle/ops.h.

/// `max(x, 0)`.
Array relu(const Array& x);
/// `max(x, 0)^2`.
Array relu2(const Array& x);
/// `x` limited to [0, 6].
Array relu6(const Array& x);
/// `max(x, negative_slope * x)`.
Array leaky_relu(const Array& x, Operand negative_slope = 0.01);
/// `x` where it is positive, else `alpha * x`.
Array prelu(const Array& x, Operand alpha);
/// `x` where it is positive, else `alpha * (exp(x) - 1)`.
Array elu(const Array& x, Operand alpha = 1.0);
/// `x` where it is positive, else `alpha * (exp(x / alpha) - 1)`.
Array celu(const Array& x, Operand alpha = 1.0);
/// `elu`, with the alpha and the scale that preserve zero mean and unit variance.
Array selu(const Array& x);

/// `x * sigmoid(x)`.
Array silu(const Array& x);
/// `x` times the standard normal distribution function of `x`.
Array gelu(const Array& x);
/// The tanh form of `gelu`, within 0.0005 of it.
Array gelu_approx(const Array& x);
/// `x * sigmoid(1.702 x)`, within 0.021 of `gelu`.
Array gelu_fast_approx(const Array& x);
/// `x * tanh(softplus(x))`.
Array mish(const Array& x);
/// `x * relu6(x + 3) / 6`.
Array hardswish(const Array& x);
/// The first half of `x` along `axis`, times the sigmoid of the second.
Array glu(const Array& x, int axis = -1);

/// `log(1 + exp(x))`, without overflow.
Array softplus(const Array& x);
/// `log(sigmoid(x))`, without underflow.
Array log_sigmoid(const Array& x);
/// `x / (1 + |x|)`.
Array softsign(const Array& x);
/// `x` limited to [low, high].
Array hard_tanh(const Array& x, Operand low = -1.0, Operand high = 1.0);
/// Zero where `|x| <= threshold`, else `x`.
Array hard_shrink(const Array& x, Operand threshold = 0.5);
/// Zero where `|x| <= threshold`, else `x` moved towards zero by `threshold`.
Array softshrink(const Array& x, Operand threshold = 0.5);
/// An int32 one where `x >= threshold`, else zero.
Array step(const Array& x, Operand threshold = 0.0);

/// `softmax(-x)`.
Array softmin(const Array& x, const AxisSet& axes = -1);
/// `log(softmax(x))`, accurate however large an offset the elements share.
Array log_softmax(const Array& x, const AxisSet& axes = -1);

// Each layer applies the function of its name. `Sequential` takes the plain functions, too.

/// A layer that applies `formula(x, arguments...)`.
template <auto formula, auto... arguments>
struct Applying : Stateless {
  Array operator()(const Array& x) const { return formula(x, arguments...); }
};

struct ReLU : Applying<relu> {};
struct ReLU2 : Applying<relu2> {};
struct ReLU6 : Applying<relu6> {};
struct SELU : Applying<selu> {};
struct SiLU : Applying<silu> {};
struct Mish : Applying<mish> {};
struct Hardswish : Applying<hardswish> {};
struct Softplus : Applying<softplus> {};
struct LogSigmoid : Applying<log_sigmoid> {};
struct Softsign : Applying<softsign> {};
struct HardTanh : Applying<hard_tanh, -1, 1> {};
struct Softmin : Applying<softmin, -1> {};
struct LogSoftmax : Applying<log_softmax, -1> {};

struct Sigmoid : Stateless {
  Array operator()(const Array& x) const { return sigmoid(x); }
};

struct Tanh : Stateless {
  Array operator()(const Array& x) const { return tanh(x); }
};

struct Softmax : Stateless {
  Array operator()(const Array& x) const { return softmax(x, -1); }
};

/// A layer that applies `formula(x, setting)`.
template <auto formula, class Setting = double>
class ApplyingWith : public Stateless {
 public:
  Array operator()(const Array& x) const { return formula(x, setting_); }

 protected:
  explicit ApplyingWith(Setting setting) : setting_(setting) {}

 private:
  Setting setting_;
};

struct LeakyReLU : ApplyingWith<leaky_relu> {
  explicit LeakyReLU(double negative_slope = 0.01) : ApplyingWith(negative_slope) {}
};
struct ELU : ApplyingWith<elu> {
  explicit ELU(double alpha = 1) : ApplyingWith(alpha) {}
};
struct CELU : ApplyingWith<celu> {
  explicit CELU(double alpha = 1) : ApplyingWith(alpha) {}
};
struct HardShrink : ApplyingWith<hard_shrink> {
  explicit HardShrink(double threshold = 0.5) : ApplyingWith(threshold) {}
};
struct Softshrink : ApplyingWith<softshrink> {
  explicit Softshrink(double threshold = 0.5) : ApplyingWith(threshold) {}
};
struct Step : ApplyingWith<step> {
  explicit Step(double threshold = 0) : ApplyingWith(threshold) {}
};
struct GLU : ApplyingWith<glu, int> {
  explicit GLU(int axis = -1) : ApplyingWith(axis) {}
};

class GELU : public Stateless {
 public:
  /// "none" is `gelu`, "precise" and "tanh" are `gelu_approx`, and "fast" is `gelu_fast_approx`.
  explicit GELU(std::string_view approx = "none");
  Array operator()(const Array& x) const { return formula_(x); }

 private:
  Array (*formula_)(const Array&) = gelu;
};

/// Its slopes are learned: one for all channels, or one for each.
struct PReLU : Module {
  explicit PReLU(Index slopes = 1, double initial = 0.25);
  Array operator()(const Array& x) const { return prelu(x, weight); }

  Array weight;
  TREADLE_MEMBERS(weight)
};

}  // namespace treadle::nn
TREADLE_PUBLIC_END
