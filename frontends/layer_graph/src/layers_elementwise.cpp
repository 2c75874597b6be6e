#include <cmath>

#include "lowering.h"
#include "treadle/nn/activations.h"
#include "treadle/nn/dropout.h"
#include "treadle/ops.h"

namespace treadle::graph {
namespace {

/// The arrays of all sources in one arrangement, in which they broadcast.
struct Aligned {
  Aligned(const LayerStep& step, std::size_t count) {
    step.expect_sources(count, count);
    Shape shape;
    for (std::size_t i = 0; i < count; ++i) {
      shape = broadcast_shapes(shape, step.value(i).shape);
      is_image = is_image || step.value(i).is_image();
    }
    is_image = is_image && shape.size() == 4;
    for (std::size_t i = 0; i < count; ++i) {
      const Value& value = step.value(i);
      Shape packing = is_image ? value.shape : Shape{};
      while (is_image && packing.size() < 4) packing.insert_at(0, 1);
      arrays.push_back(value.packed_as(packing).array);
    }
  }
  Results result(const Array& array) const {
    return {is_image ? Value::of_image(array) : Value(array)};
  }

  Arrays arrays;
  bool is_image = false;
};

Array times(const Array& x, double factor) { return factor == 1 ? x : x * factor; }

void describe(Activation& layer, Fields& fields) { describe_activation(layer, fields, ""); }

Results lower(const Activation& layer, const LayerStep& step) {
  const Value& x = step.only_floating();
  return {x.with(activate(layer, x.array))};
}

using Unary = Array (*)(const Array&, Stream);

// Null for an operation of two sources.
Unary unary_of(ArithmeticOperation operation) {
  using enum ArithmeticOperation;
  switch (operation) {
    case floor: return treadle::floor;
    case round: return [](const Array& x, Stream) { return treadle::round(x); };
    case ceil: return treadle::ceil;
    case sqrt: return treadle::sqrt;
    case rsqrt: return treadle::rsqrt;
    case sin: return treadle::sin;
    case cos: return treadle::cos;
    case tan: return treadle::tan;
    case asin: return arcsin;
    case acos: return arccos;
    case atan: return arctan;
    case sinh: return treadle::sinh;
    case cosh: return treadle::cosh;
    case tanh: return treadle::tanh;
    case asinh: return arcsinh;
    case acosh: return arccosh;
    case atanh: return arctanh;
    case exp: return treadle::exp;
    case exp2: return [](const Array& x, Stream) { return power(2.0, x); };
    case log: return treadle::log;
    case log2: return treadle::log2;
    default: return nullptr;
  }
}

Array combine(ArithmeticOperation operation, const Array& x, const Array& y) {
  using enum ArithmeticOperation;
  switch (operation) {
    case add: return x + y;
    case subtract: return x - y;
    case multiply: return x * y;
    case divide: return x / y;
    case pow: return power(x, y);
    case multiply_no_nan: return where(y == 0, 0, x) * y;
    case divide_no_nan: return where(y == 0, 0, x) / where(y == 0, 1, y);
    case min: return minimum(x, y);
    default: return maximum(x, y);
  }
}

void describe(Arithmetic& layer, Fields& fields) {
  fields.choice("operation", layer.operation, ArithmeticOperation::max);
}

Results lower(const Arithmetic& layer, const LayerStep& step) {
  if (const Unary function = unary_of(layer.operation)) {
    step.expect_sources(1, 1);
    return {step.value(0).with(function(step.value(0).array, {}))};
  }
  const Aligned sources(step, 2);
  return sources.result(combine(layer.operation, sources.arrays[0], sources.arrays[1]));
}

Array compare(ComparisonOperation operation, const Array& x, const Array& y) {
  using enum ComparisonOperation;
  switch (operation) {
    case equal: return x == y;
    case not_equal: return x != y;
    case less: return x < y;
    case greater: return x > y;
    case less_or_equal: return x <= y;
    case greater_or_equal: return x >= y;
    case logical_and: return treadle::logical_and(x, y);
    case logical_or: return treadle::logical_or(x, y);
    case logical_not: return !x;
    case logical_nand: return !treadle::logical_and(x, y);
    case logical_nor: return !treadle::logical_or(x, y);
    default: return treadle::logical_xor(x, y);
  }
}

void describe(Comparison& layer, Fields& fields) {
  fields.choice("operation", layer.operation, ComparisonOperation::logical_xor);
}

Results lower(const Comparison& layer, const LayerStep& step) {
  const Aligned sources(step, layer.operation == ComparisonOperation::logical_not ? 1 : 2);
  return sources.result(compare(layer.operation, sources.arrays.front(), sources.arrays.back()));
}

void describe(Selection& /*layer*/, Fields& /*fields*/) {}

Results lower(const Selection& /*layer*/, const LayerStep& step) {
  const Aligned sources(step, 3);
  return sources.result(where(sources.arrays[0], sources.arrays[1], sources.arrays[2]));
}

void describe(Dropout& layer, Fields& fields) {
  fields.share("rate", layer.rate);
  fields.integer("seed", layer.seed, 0, INT64_MAX);
}

Results lower(const Dropout& layer, const LayerStep& step) {
  const Value& x = step.only_floating();
  if (!step.is_training()) return {x};
  const LayerStep::Draws draws(step, layer.seed);
  return {x.with(nn::dropout(x.array, layer.rate))};
}

constexpr Kind kinds[] = {
    kind<Activation, describe, lower>, kind<Arithmetic, describe, lower>,
    kind<Comparison, describe, lower>, kind<Selection, describe, lower>,
    kind<Dropout, describe, lower>,
};

}  // namespace

std::span<const Kind> elementwise_kinds() { return kinds; }

void describe_activation(Activation& activation, Fields& fields, const std::string& prefix) {
  using enum ActivationType;
  fields.choice(prefix + "type", activation.type, clamp);
  const ActivationType type = activation.type;
  const bool shrinks = type == hard_shrink || type == soft_shrink;
  double a = activation.a.value_or(type == relu           ? 0
                                   : type == hard_sigmoid ? 0.2
                                   : shrinks              ? 0.5
                                                          : 1);
  double b = activation.b.value_or(type == linear ? 0 : type == hard_sigmoid ? 0.5 : 1);
  fields.real(prefix + "a", a, -HUGE_VAL, HUGE_VAL);
  fields.real(prefix + "b", b, -HUGE_VAL, HUGE_VAL);
  fields.check(type != celu || a != 0, {"CELU divides by a, which must not be zero"});
  activation = {type, a, b};
}

Array activate(const Activation& activation, const Array& x) {
  using enum ActivationType;
  const double a = activation.a.value_or(1);
  const double b = activation.b.value_or(1);
  const auto rectified = [&] { return a == 0 ? nn::relu(x) : nn::prelu(x, a); };
  switch (activation.type) {
    case none: break;
    case relu: return rectified();
    case linear: return a * x + b;
    case sigmoid: return treadle::sigmoid(x);
    case hard_sigmoid: return nn::hard_tanh(a * x + b, 0, 1);
    case tanh: return times(treadle::tanh(times(x, b)), a);
    case absolute: return abs(x);
    case soft_plus: return times(nn::softplus(times(x, b)), a);
    case soft_sign: return nn::softsign(x);
    case elu: return nn::elu(x, a);
    case relu_n: return minimum(rectified(), b);
    case log_sigmoid: return nn::log_sigmoid(x);
    case selu: return nn::selu(x);
    case celu: return nn::celu(x, a);
    case hard_shrink: return nn::hard_shrink(x, a);
    case soft_shrink: return nn::softshrink(x, a);
    case tanh_shrink: return x - treadle::tanh(x);
    case threshold: return where(x <= a, b, x);
    case gelu: return nn::gelu_approx(x);
    case hard_swish: return nn::hardswish(x);
    case clamp: return nn::hard_tanh(x, a, b);
  }
  return x;
}

}  // namespace treadle::graph
