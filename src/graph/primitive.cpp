#include "graph/primitive.h"

#include "base/error.h"

namespace treadle {
namespace {

const Backend* backends[2] = {};

}  // namespace

Array Site::reapply(Inputs others) const {
  if (node(output).results.empty()) {
    return make_array(output.shape(), output.dtype(), primitive, std::move(others),
                      node(output).stream);
  }
  std::vector<Spec> specs;
  for (const Array& result : node(output).results)
    specs.push_back({result.shape(), result.dtype()});
  return make_tuple_node(specs, primitive, std::move(others), node(output).stream);
}

Array Site::with(std::size_t i, const Array& other) const {
  Inputs others = inputs;
  others[i] = other;
  return reapply(std::move(others));
}

Work Primitive::work(const Call& call) const {
  Work total;
  for (const std::span<const Array> arrays : {call.inputs, call.outputs}) {
    for (const Array& array : arrays) {
      if (node(array).data == nullptr) continue;  // It was never stored.
      auto bytes = static_cast<double>(array.itemsize());
      for (int axis = 0; axis < array.ndim(); ++axis) {
        if (node(array).strides[axis] != 0) bytes *= static_cast<double>(array.shape()[axis]);
      }
      total.bytes += bytes;
    }
  }
  return total;
}

std::optional<Partials> Primitive::vjp(const Site& /*site*/, const Partials& /*cotangents*/,
                                       const Flags& /*wanted*/) const {
  return std::nullopt;
}

std::optional<Partials> Primitive::jvp(const Site& /*site*/, const Partials& /*tangents*/) const {
  return std::nullopt;
}

std::optional<Arrays> Primitive::vmap(const Site& /*site*/, const Inputs& /*inputs*/,
                                      const Flags& /*batched*/) const {
  return std::nullopt;
}

Arrays Primitive::decompose(const Inputs& /*inputs*/) const {
  fail(name(), "this op has no derivative; wrap its inputs in stop_gradient");
}

Recipe Primitive::recipe(const Site& /*site*/) const { fail(name(), "this op cannot be exported"); }

Arrays outputs_of(const Array& tuple) {
  Arrays outputs;
  for (const Array& result : node(tuple).results) {
    outputs.push_back(make_array(result.shape(), result.dtype(), primitive<Output>(outputs.size()),
                                 {tuple}, node(tuple).stream));
  }
  return outputs;
}

Arrays make_arrays(std::span<const Spec> specs, PrimitivePtr primitive, Inputs inputs,
                   Stream stream) {
  return outputs_of(make_tuple_node(specs, std::move(primitive), std::move(inputs), stream));
}

bool Output::evaluate_directly(const Call& call) const {
  Node& result = node(call.in().results[index]);
  share(call.out(), result, result.strides);
  result.buffer = {};
  return true;
}

void register_backend(DeviceType type, const Backend* backend) noexcept {
  backends[static_cast<int>(type)] = backend;
}

const Backend* backend_for(DeviceType type) { return backends[static_cast<int>(type)]; }

}  // namespace treadle
