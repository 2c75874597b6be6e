#include "ops/nn/recurrence.h"

#include <algorithm>
#include <map>

#include "graph/trace.h"
#include "ops/shape/slicing.h"
#include "treadle/ops.h"

namespace treadle {
namespace {

// Reads a cell's graph into a program, in which each gate is a value of its own.
class CellReader {
 public:
  CellReader(Recurrence& op, const RecurrenceOperands& operands)
      : op_(op), width_(operands.weight.shape(1)), dtype_(operands.terms.dtype()) {
    const Index gates = operands.weight.shape(0) / width_;
    const Array term = placeholder(gates);
    const Array recalled = placeholder(gates);
    Arrays states;
    Arrays parameters;
    while (states.size() < operands.states.size()) states.push_back(placeholder(1));
    while (parameters.size() < operands.parameters.size()) parameters.push_back(placeholder(1));
    const Arrays next = op.cell(term, recalled, states, parameters);
    for (const Array& state : next) add_constants(state);
    for (const Array& state : next) op.program.outputs.push_back(value_of(state, 0) - inputs_);
  }

 private:
  bool add_input(const Array& array, Index gate) {
    const bool is_new = values_.try_emplace({array.id(), gate}, inputs_).second;
    inputs_ += is_new ? 1 : 0;
    return is_new;
  }

  Array placeholder(Index gates) {
    Array made = make_array({gates * width_}, dtype_, shared_primitive<Placeholder>(), {}, {});
    for (Index gate = 0; gate < gates; ++gate) add_input(made, gate);
    return made;
  }

  void add_constants(const Array& array) {
    if (array.ndim() > 0) {
      for (const Array& input : node(array).inputs) add_constants(input);
    } else if (add_input(array, 0)) {
      op_.constants.push_back(array);
    }
  }

  std::uint8_t value_of(const Array& array, Index gate) {
    if (array.size() <= width_) gate = 0;
    if (const auto found = values_.find({array.id(), gate}); found != values_.end())
      return found->second;
    const Node& made = node(array);
    if (const auto* slice = dynamic_cast<const Slice*>(made.primitive.get()))
      return value_of(made.inputs[0], slice->region.start[0] / width_);
    Program::Instruction instruction{
        made.primitive->function().value_or(Fn::full), made.dtype, made.inputs.back().dtype(), {}};
    for (std::size_t i = 0; i < made.inputs.size(); ++i)
      instruction.operands[i] = value_of(made.inputs[i], gate);
    op_.program.instructions.push_back(instruction);
    return values_[{array.id(), gate}] = inputs_ + op_.program.instructions.size() - 1;
  }

  Recurrence& op_;
  Index width_;
  Dtype dtype_;
  int inputs_ = 0;
  std::map<std::pair<std::uintptr_t, Index>, std::uint8_t> values_;  // By array and gate.
};

// Broadcasts and promotions are rare, and are left to the ops of each step.
bool is_uniform(const RecurrenceOperands& operands) {
  const auto& [terms, weight, states, parameters] = operands;
  const auto all_have = [&](const Arrays& arrays, const Shape& shape) {
    return std::ranges::all_of(arrays, [&](const Array& array) {
      return array.shape() == shape && array.dtype() == operands.terms.dtype();
    });
  };
  return is_floating(terms.dtype()) && terms.size() > 0 && weight.dtype() == terms.dtype() &&
         all_have(states, join(part(terms.shape(), 0, -2), {weight.shape(1)})) &&
         all_have(parameters, {weight.shape(1)});
}

}  // namespace

Arrays unroll_recurrence(const Cell& cell, const RecurrenceOperands& operands) {
  Arrays states = operands.states;
  std::vector<Arrays> histories(states.size());
  for (const Array& term : split(operands.terms, operands.terms.shape(-2), -2)) {
    states = cell(squeeze(term, -2), matmul(states.back(), transpose(operands.weight)), states,
                  operands.parameters);
    for (std::size_t i = 0; i < states.size(); ++i) histories[i].push_back(states[i]);
  }
  Arrays stacked;
  for (const Arrays& history : histories) stacked.push_back(stack(history, -2));
  return stacked;
}

Arrays recurrence(const Cell& cell, const RecurrenceOperands& operands) {
  const Stream stream = Stream().resolved();
  if (Trace::rules_will_apply() || stream.device().type != DeviceType::cpu || !is_uniform(operands))
    return unroll_recurrence(cell, operands);
  const auto op = std::make_shared<Recurrence>();
  op->cell = cell;
  const CellReader reader(*op, operands);
  const Array& terms = operands.terms;
  const Index width = operands.weight.shape(1);
  Inputs inputs{reshape(terms, {-1, terms.shape(-2), terms.shape(-1)}), operands.weight};
  for (const Array& state : operands.states) inputs.push_back(reshape(state, {-1, width}));
  inputs.append(operands.parameters.begin(), operands.parameters.end());
  const std::vector<Spec> specs(operands.states.size(),
                                {{inputs[0].shape(0), terms.shape(-2), width}, terms.dtype()});
  Arrays histories = make_arrays(specs, op, std::move(inputs), stream);
  for (Array& history : histories)
    history = reshape(history, join(part(terms.shape(), 0, -1), {width}));
  return histories;
}

Arrays Recurrence::decompose(const Inputs& inputs) const {
  const auto* parameters = inputs.begin() + 2 + program.outputs.size();
  return unroll_recurrence(
      cell, {inputs[0], inputs[1], {inputs.begin() + 2, parameters}, {parameters, inputs.end()}});
}

}  // namespace treadle
