#pragma once

// Each layer applies the function of its name. `Sequential` takes the plain functions, too.

#include "treadle/nn/activations.h"
#include "treadle/nn/module.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/reduce.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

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
