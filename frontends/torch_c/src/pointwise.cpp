#include <algorithm>

#include "compute.h"

namespace treadle::torch {
namespace {

// The first of the inputs that have the most dimensions and elements.
const Tensor& leader_of(TensorList inputs) {
  const Tensor* leader = inputs.begin();
  for (const Tensor& input : inputs) {
    if (!input.is_defined() || &input == leader) continue;
    if (!leader->is_defined() || input.dim() > leader->dim() ||
        (input.dim() == leader->dim() && input.numel() > leader->numel()))
      leader = &input;
  }
  return *leader;
}

// Any input as large as the leader may choose, so that channels-last memory stays so.
std::optional<Axes> order_for(TensorList inputs, const Tensor& leader) {
  for (const Tensor& input : inputs) {
    if (!input.is_defined() || !(input.sizes() == leader.sizes())) continue;
    if (std::optional<Axes> order = input.memory_order()) return order;
  }
  return std::nullopt;
}

Array in_order(const Array& x, const Axes& order) {
  if (x.ndim() == 0) return x;
  Shape shape = x.shape();
  while (shape.size() < order.size()) shape.insert_at(0, 1);
  return transpose(reshape(x, std::move(shape)), order);
}

bool is_certain(TensorList inputs) {
  for (const Tensor& input : inputs) {
    if (!input.is_defined()) continue;
    const Storage& storage = input.storage();
    if (!storage.is_plain() && !storage.is_certain && !storage.value().is_evaluated()) return false;
  }
  return true;
}

Tensor apply(TensorList inputs, std::optional<Dtype> dtype, const Formula& formula) {
  const auto needs_nothing = [&](const Tensor& input) {
    return input.is_defined() && input.dtype() == dtype.value_or(input.dtype()) &&
           input.storage().is_plain() && input.geometry().is_contiguous();
  };
  if (std::ranges::all_of(inputs, needs_nothing)) {
    Tensor result = compute(inputs, formula);
    result.storage().is_certain = true;
    return result;
  }
  const Tensor& leader = leader_of(inputs);
  const std::optional<Axes> order = order_for(inputs, leader);
  if (order) {  // So that a mismatch is reported with the sizes that the caller knows.
    for (const Tensor& input : inputs) {
      if (input.is_defined()) broadcast_shapes(leader.sizes(), input.sizes());
    }
  }
  bool is_ready = !order;
  for (const Tensor& input : inputs)
    is_ready = is_ready && (!dtype || !input.is_defined() || input.dtype() == *dtype);
  const auto prepared = [&](const Operands& given) {
    Operands in = given;
    for (std::size_t i = 0; i < in.size(); ++i) {
      OptionalArray& x = in.arrays[i];
      if (x && dtype && x->dtype() != *dtype)
        x = inputs[i].is_wrapped() ? constant(x->scalar(), *dtype) : astype(*x, *dtype);
      if (x && order) x = in_order(*x, *order);
    }
    return order ? transpose(formula(in), inverse_permutation(*order)) : formula(in);
  };
  Tensor result = compute(inputs, is_ready ? formula : Formula(prepared));
  if (order) result = with_strides_like(std::move(result), leader);
  result.storage().is_certain = is_certain(inputs);
  return result;
}

}  // namespace

Tensor pointwise(TensorList inputs, Dtype dtype, Formula formula) {
  return apply(inputs, dtype, formula);
}

Tensor pointwise(TensorList inputs, Promote promotion, Formula formula) {
  if (promotion == Promote::none) return apply(inputs, std::nullopt, formula);
  const Dtype common = result_type(inputs);
  if (promotion == Promote::common || is_inexact(common)) return apply(inputs, common, formula);
  require(promotion == Promote::to_float, "the input must be floating or complex, got {}", common);
  return apply(inputs, Dtype::float32, formula);
}

}  // namespace treadle::torch
