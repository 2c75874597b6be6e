#include "dispatch.h"

#include "compute.h"
#include "graph.h"
#include "mutation.h"

namespace treadle::torch {
namespace {

template <class Visit>
void for_each_tensor(const Operator& op, const Value* arguments, Visit visit) {
  const auto meet = [&](const Value& value) {
    if (value.tag() == Value::Tag::tensor && value.to_tensor().is_defined())
      visit(value.to_tensor());
  };
  for (std::size_t i = 0; i < op.parameters.size(); ++i) {
    meet(arguments[i]);
    if (op.parameters[i].kind != Kind::tensors || arguments[i].is_none()) continue;
    for (const Value& item : arguments[i].items()) meet(item);
  }
}

// The device that is asked for, or else that of the tensors. An op is on the GPU if any of its
// tensors is; the engine moves the others.
int device_of(const Operator& op, const Value* arguments) {
  for (std::size_t i = 0; i < op.parameters.size(); ++i) {
    if (op.parameters[i].kind == Kind::device && !arguments[i].is_none())
      return arguments[i].to_device();
  }
  int device = cpu;
  if (!has_gpu()) return device;
  for_each_tensor(op, arguments, [&](const Tensor& t) { device = std::max(device, t.device()); });
  return device;
}

void normalize(const Parameter& parameter, Value& argument) {
  if (parameter.is_wrapped) {
    argument = Value(Tensor::wrapping(argument.to_scalar()));
  } else if (parameter.length > 0 && argument.tag() == Value::Tag::integer) {
    argument = Value(Shape(parameter.length, argument.to_integer()));
  }
}

Value run_kernel(const Operator& op, const Value* arguments) {
  const Extension* extension = nullptr;
  for_each_tensor(op, arguments, [&](const Tensor& tensor) {
    if (extension == nullptr) extension = tensor.body().extension.get();
  });
  if (Value result; extension != nullptr && extension->intercept(op, arguments, result))
    return result;
  if (op.kernel == nullptr) fail("{}", op.refusal);
  return op.kernel(arguments);
}

void require_castable(const Tensor& result, const Tensor& target) {
  require(can_cast(result.dtype(), target.dtype()), "a result of {} cannot be stored in {}",
          result.dtype(), target.dtype());
}

Value run_in_place(const Operator& op, const Value* arguments) {
  const Tensor& self = arguments[0].to_tensor();
  const Overwriting overwriting(self);
  Tensor result = run_kernel(op, arguments).to_tensor();
  require(result.sizes() == self.sizes(), "a result of sizes {} does not fit the tensor's sizes {}",
          result.sizes(), self.sizes());
  require_castable(result, self);
  overwrite(self, std::move(result));
  return arguments[0];
}

Value run_into(const Operator& op, const Value* arguments) {
  for_each_tensor(op, arguments, [](const Tensor& tensor) {
    require(!tensor.requires_grad() || !is_grad_enabled(),
            "an op with a destination has no derivative, but one of its tensors requires grad");
  });
  const Value* outs = arguments + op.parameters.size() - op.outs;
  Tensors results = op.outs == 1 ? Tensors{run_kernel(op, arguments).to_tensor()}
                                 : run_kernel(op, arguments).to_tensors();
  // No destination changes unless all can. A lone one may still be computed in place.
  if (op.outs > 1 || !(results[0].sizes() == outs[0].to_tensor().sizes())) settle(results);
  for (int i = 0; i < op.outs; ++i) require_castable(results[i], outs[i].to_tensor());
  for (int i = 0; i < op.outs; ++i) {
    const Tensor& out = outs[i].to_tensor();
    const Extension* extension = results[i].body().extension.get();
    if (extension == nullptr || extension->is_strided()) resize(out, results[i].sizes());
    overwrite(out, std::move(results[i]));
  }
  return op.outs == 1 ? outs[0] : Value::tuple({outs, outs + op.outs});
}

}  // namespace

Value call(const Operator& op, Value* arguments) {
  const DeviceScope scope(device_of(op, arguments));
  for (std::size_t i = 0; i < op.parameters.size(); ++i) normalize(op.parameters[i], arguments[i]);
  if (op.form == Form::in_place) return run_in_place(op, arguments);
  if (op.form == Form::out) return run_into(op, arguments);
  Value result = run_kernel(op, arguments);
  if (result.tag() == Value::Tag::tensor) settle(result.to_tensor());
  if (result.tag() != Value::Tag::list) return result;
  settle(result.to_tensors());
  return op.results == Operator::list ? result : Value::tuple(std::move(result.items()));
}

Options options_at(const Value* first) {
  Options options;
  if (!first[0].is_none()) options.type = first[0].to_type();
  if (!first[2].is_none()) options.device = first[2].to_device();
  return options;
}

Options options_like(const Value& out) {
  return {out.to_tensor().type(), out.to_tensor().device()};
}

}  // namespace treadle::torch
