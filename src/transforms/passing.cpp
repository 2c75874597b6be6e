#include "transforms/passing.h"

#include "ops/rules.h"
#include "transforms/graph.h"

namespace treadle {
namespace {

const Builder passing_builder("outputs",
                              [](const Ingredients& in) { return in.inputs(in.index(0)); });

}  // namespace

bool Passing::evaluate_directly(const Call& call) const {
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    share(call.out(i), call.in(first_output + i), call.in(first_output + i).strides);
  }
  return true;
}

std::optional<Partials> Passing::jvp(const Site& /*site*/, const Partials& tangents) const {
  return Partials(tangents.begin() + first_output, tangents.end());
}

std::optional<Arrays> Passing::vmap(const Site& /*site*/, const Inputs& inputs,
                                    const Flags& batched) const {
  Arrays outputs;
  for (std::size_t i = first_output; i < inputs.size(); ++i) {
    outputs.push_back(with_batch(inputs[i], batched[i], batch_size(inputs, batched)));
  }
  return outputs;
}

Recipe Passing::recipe(const Site& /*site*/) const {
  return {"outputs", {static_cast<Index>(first_output)}};
}

Arrays pass(PrimitivePtr primitive, Inputs leading, const Arrays& outputs) {
  leading.append(outputs.begin(), outputs.end());
  return make_arrays(specs_of(outputs), std::move(primitive), std::move(leading), {});
}

}  // namespace treadle
