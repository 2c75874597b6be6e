#include "plan.h"

#include "treadle/ops.h"

namespace treadle::graph {

std::vector<Index> Request::signature() const {
  std::vector<Index> numbers{is_training ? 1 : 0, is_optimized ? 1 : 0};
  for (const Tensors* tensors : {&results, &differentiated, &summed, &seeded}) {
    for (const Tensor& tensor : *tensors) numbers.push_back(static_cast<Index>(tensor.id()));
    numbers.push_back(-1);
  }
  return numbers;
}

Plan::Plan(std::shared_ptr<const Executable> program, Request request, std::uint64_t seed,
           BatchCut batch, const Values& leaves)
    : program_(std::move(program)),
      request_(std::move(request)),
      seed_(seed),
      batch_(std::move(batch)) {
  // A pass that is never evaluated shows the shapes, and how the layers take their weights.
  for (const auto& [id, value] : leaves) inputs_.push_back(id);
  Environment rehearsal = forward(leaves, {}, {});
  for (const auto& [id, value] : rehearsal.values) shapes_.emplace(id, value.shape);
  for (const auto& [id, packing] : rehearsal.filters) {
    if (leaves.contains(id)) filters_.emplace(id, packing);
  }
  function_ = [this](const Arrays& arguments) { return lower(arguments); };
  if (request_.is_optimized) function_ = compile(function_);
}

// A nudge is zeros that are added to a result, so that its gradient is that of an argument.
Environment Plan::forward(Values values, const Values& nudges,
                          const OptionalArray& pass_key) const {
  Environment environment{std::move(values), {}, {}, request_.is_training, pass_key, seed_, batch_};
  const auto finish = [&](Id id, Value& value) {
    if (program_->stopped_ids.contains(id)) value.array = stop_gradient(value.array);
    if (const auto nudge = nudges.find(id); nudge != nudges.end())
      value.array = value.array + nudge->second.packed_as(value.packing()).array;
  };
  for (auto& [id, value] : environment.values) finish(id, value);
  for (std::size_t position = 0; position < program_->nodes.size(); ++position) {
    const Node& node = program_->nodes[position];
    Results results = lower_node(environment, node, position);
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      require(i < results.size() && results[i].shape == batch_.shape_of(node.results[i]),
              node.layer.kind(), {node.results[i], " cannot follow the batch size"});
      finish(node.results[i].id(), results[i]);
      environment.values.emplace(node.results[i].id(), results[i]);
    }
  }
  return environment;
}

Arrays Plan::lower(const Arrays& arguments) {
  Values leaves;
  auto next = arguments.begin();
  for (const Id id : inputs_)
    leaves.emplace(id, Value(*next++, shapes_.at(id), filters_.contains(id)));
  const Array& pass_key = *next++;
  Arrays cotangents(next, arguments.end());
  for (const Tensor& loss : request_.summed)
    cotangents.push_back(ones(shape_of(loss), loss.dtype()));
  Arrays primals;
  for (const Tensor& tensor : request_.differentiated) {
    const auto leaf = leaves.find(tensor.id());
    primals.push_back(leaf != leaves.end() ? leaf->second.array
                                           : zeros(shape_of(tensor), tensor.dtype()));
  }

  Environment environment;
  const auto objectives = [&](const Arrays& varied) {
    Values values = leaves;
    Values nudges;
    for (std::size_t i = 0; i < varied.size(); ++i) {
      const Id id = request_.differentiated[i].id();
      if (values.contains(id)) {
        values.at(id).array = varied[i];
      } else {
        nudges.emplace(id, varied[i]);
      }
    }
    environment = forward(std::move(values), nudges, pass_key);
    Arrays outputs;
    for (const Tensors* tensors : {&request_.seeded, &request_.summed}) {
      for (const Tensor& tensor : *tensors)
        outputs.push_back(environment.values.at(tensor.id()).plain());
    }
    return outputs;
  };
  Arrays gradients;
  if (primals.empty()) {
    objectives({});
  } else {
    gradients = vjp(objectives, primals, cotangents).gradients;
  }

  Arrays arrays;
  outputs_.clear();
  const auto give = [&](Values Computed::* part, Id id, const Value& value) {
    outputs_.push_back({part, id, value.shape, value.is_channels_last});
    arrays.push_back(value.array);
  };
  for (const Tensor& result : request_.results)
    give(&Computed::results, result.id(), environment.values.at(result.id()));
  for (const auto& [id, value] : environment.changes) give(&Computed::changes, id, value);
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const Id id = request_.differentiated[i].id();
    give(&Computed::gradients, id,
         leaves.contains(id) ? leaves.at(id).with(gradients[i]) : gradients[i]);
  }
  return arrays;
}

Computed Plan::operator()(const Values& leaves, const Array& pass_key, const Arrays& seeds) {
  Arrays arguments;
  for (const auto& [id, value] : leaves) {
    const auto filter = filters_.find(id);
    arguments.push_back(value.packed_as(filter != filters_.end() ? filter->second : Shape{}).array);
  }
  arguments.push_back(pass_key);
  arguments.insert(arguments.end(), seeds.begin(), seeds.end());
  const Arrays arrays = function_(arguments);
  Computed computed;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const auto& [part, id, shape, is_channels_last] = outputs_[i];
    (computed.*part).emplace(id, Value(arrays[i], shape, is_channels_last));
  }
  return computed;
}

}  // namespace treadle::graph
