#include "dispatch.h"

#include <algorithm>

#include "mutation.h"
#include "saved.h"

namespace treadle::torch {
namespace {

// The defined tensors of a tensor, a list or None.
template <class Visit>
void for_each_tensor(const Value& value, Visit visit) {
  if (value.tag() == Value::Tag::tensor) {
    if (value.to_tensor().is_defined()) visit(value.to_tensor());
  } else if (value.tag() == Value::Tag::list || value.tag() == Value::Tag::tuple) {
    for (const Value& item : value.items()) for_each_tensor(item, visit);
  }
}

template <class Visit>
void for_each_tensor(const Operator& op, const Value* arguments, Visit visit) {
  for (std::size_t i = 0; i < op.parameters.size(); ++i) for_each_tensor(arguments[i], visit);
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

// A bit for each parameter that requires grad.
std::uint32_t wanted_gradients(const Operator& op, const Value* arguments) {
  std::uint32_t wanted = 0;
  for (std::size_t i = 0; i < op.parameters.size(); ++i) {
    for_each_tensor(arguments[i], [&](const Tensor& tensor) {
      if (tensor.requires_grad()) wanted |= 1U << i;
    });
  }
  return wanted;
}

bool is_packed(const Geometry& geometry) {
  return geometry.rank() == 2 ? geometry.is_dense() : geometry.is_contiguous();
}

// Saves what the `wanted` gradients need of `values`, which are the arguments or the results.
void save(RecordedOp& recorded, const Operator& op, std::uint32_t wanted, const Value* values,
          bool are_results) {
  for (const Saving& saving : op.saved) {
    if (saving.is_result != are_results || (saving.needed_by & wanted) == 0) continue;
    for_each_tensor(values[saving.position], [&](const Tensor& tensor) {
      if (!saving.needs_packing || is_packed(tensor.geometry())) recorded.save(tensor, are_results);
    });
  }
}

// Whether the op only moves elements, to or from the places that an index or a mask names.
bool is_indexing(const Operator& op, const Value* arguments) {
  std::size_t indices = 0;
  for (const Saving& saving : op.saved) {
    bool is_index = false;
    const auto meet = [&](const Tensor& tensor) { is_index = !is_inexact(tensor.dtype()); };
    if (!saving.is_result) for_each_tensor(arguments[saving.position], meet);
    indices += is_index ? 1 : 0;
  }
  return indices > 0 && (indices == op.saved.size() || op.form == Form::in_place);
}

// Saves the arguments that the gradient needs. Returns a bit for each that requires grad.
std::uint32_t save_arguments(RecordedOp& recorded, const Operator& op, const Value* arguments) {
  if (!recorded.has_steps()) return 0;
  const std::uint32_t wanted = wanted_gradients(op, arguments);
  save(recorded, op, wanted, arguments, false);
  const auto is_needed = [&](const Saving& saving) { return (saving.needed_by & wanted) != 0; };
  if (op.saved.empty() ? op.saves_nothing : std::ranges::none_of(op.saved, is_needed)) {
    recorded.save_nothing();
  } else if (is_indexing(op, arguments)) {
    recorded.shed_values();
  }
  return wanted;
}

// A result may be the only tensor that shares a kernel's temporary, and is then no view.
void adopt_base(const Tensor& result) {
  Tensor& base = result.body().base;
  const bool is_new = result.weak().use_count() == 1;
  if (is_new && base.is_defined() && base.weak().use_count() == 1) base = {};
}

Value run_function(const Operator& op, const Value* arguments) {
  RecordedOp recorded;
  Value result = run_kernel(op, arguments);
  if (const std::uint32_t wanted = save_arguments(recorded, op, arguments))
    save(recorded, op, wanted, op.results > 1 ? result.items().data() : &result, true);
  return result;
}

Value run_in_place(const Operator& op, const Value* arguments) {
  const Tensor& self = arguments[0].to_tensor();
  RecordedOp recorded;
  Tensor result = run_kernel(op, arguments).to_tensor();
  require(result.sizes() == self.sizes(), "a result of sizes {} does not fit the tensor's sizes {}",
          result.sizes(), self.sizes());
  require_castable(result, self);
  const std::uint32_t wanted = save_arguments(recorded, op, arguments);
  overwrite(self, std::move(result));
  save(recorded, op, wanted, arguments, true);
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
  Value result = run_function(op, arguments);
  if (op.form == Form::function) for_each_tensor(result, adopt_base);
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
