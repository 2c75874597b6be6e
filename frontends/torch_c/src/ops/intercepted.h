#pragma once

// For an `Extension` that gives its own meaning to the ops of dense tensors.

#include <algorithm>

#include "dispatch.h"

namespace treadle::torch {

/// A call that was offered to an extension.
struct Intercepted {
  const Operator& op;
  const Value* arguments;

  const Tensor& tensor(int i) const { return arguments[i].to_tensor(); }
  const Tensor& self() const { return tensor(0); }
  Index integer(int i) const { return arguments[i].to_integer(); }

  /// Whether the kernel has one of `names`.
  bool is(std::initializer_list<std::string_view> names) const {
    return std::ranges::count(names, std::string_view(op.kernel_name)) > 0;
  }
  /// The result of the dense kernel, with `first` in the place of the first arguments.
  Value with(std::initializer_list<Value> first) const {
    if (op.kernel == nullptr) fail("{}", op.refusal);
    Value::Items changed(arguments, arguments + op.parameters.size());
    std::ranges::copy(first, changed.begin());
    return op.kernel(changed.data());
  }
  Tensor on(const Tensor& first) const { return with({Value(first)}).to_tensor(); }
  Tensor on(const Tensor& first, const Tensor& second) const {
    return with({Value(first), Value(second)}).to_tensor();
  }
};

}  // namespace treadle::torch
