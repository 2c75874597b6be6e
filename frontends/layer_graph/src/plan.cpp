#include "plan.h"

#include <algorithm>

#include "treadle/nn/images.h"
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

Plan::Plan(std::shared_ptr<const Program> program, Request request, std::uint64_t seed,
           const Values& leaves)
    : program_(std::move(program)),
      request_(std::move(request)),
      seed_(seed),
      nodes_(program_->nodes) {
  const CompileOptions& options = program_->options;
  if (request_.is_optimized && options.fuse_layers && !options.debug_layers) {
    pool_before_rectifying();
    if (!request_.is_training) fold_normalizations();
  }
  // A pass that is never evaluated shows the shapes, and how the layers take their weights.
  const Values inputs = with_folded(leaves);
  for (const auto& [id, value] : inputs) inputs_.push_back(id);
  Environment rehearsal = forward(inputs, {}, {});
  for (const auto& [id, value] : rehearsal.values) shapes_.emplace(id, value.shape);
  for (const auto& [id, packing] : rehearsal.filters) {
    if (inputs.contains(id)) filters_.emplace(id, packing);
  }
  function_ = [this](const Arrays& arguments) { return lower(arguments); };
  if (request_.is_optimized) function_ = compile(function_);
}

std::map<Id, std::size_t> Plan::private_results() const {
  std::map<Id, int> uses;
  for (const Tensors* asked :
       {&request_.results, &request_.differentiated, &request_.summed, &request_.seeded}) {
    for (const Tensor& tensor : *asked) uses[tensor.id()] = 2;
  }
  for (const Node& node : nodes_) {
    for (const Tensors* read :
         {&node.sources, &node.layer.weights(), &std::as_const(state_of(node.layer).untrained)}) {
      for (const Tensor& tensor : *read) ++uses[tensor.id()];
    }
  }
  std::map<Id, std::size_t> makers;
  for (std::size_t position = 0; position < nodes_.size(); ++position) {
    const Id id = nodes_[position].results[0].id();
    if (uses[id] == 1) makers[id] = position;
  }
  return makers;
}

// The values and the gradients stay the same, and the ReLU has far fewer elements to see. A dilated
// window is left alone, since it may hold nothing but padding.
void Plan::pool_before_rectifying() {
  const std::map<Id, std::size_t> makers = private_results();
  for (Node& node : nodes_) {
    const auto* pooling = node.layer.as<Pooling>();
    const auto maker = makers.find(node.sources[0].id());
    if (pooling == nullptr || pooling->type != PoolingType::max || maker == makers.end() ||
        element_count(pooling->window.dilation) > 1)
      continue;
    Layer& before = nodes_[maker->second].layer;
    const auto* activation = before.as<Activation>();
    if (activation != nullptr && activation->type == ActivationType::relu && activation->a == 0.0)
      std::swap(before, node.layer);
  }
}

void Plan::fold_normalizations() {
  const std::map<Id, std::size_t> makers = private_results();
  const auto holds_only_leaves = [&](const Layer& layer) {
    const auto is_leaf = [&](const Tensor& held) { return program_->leaf_ids.contains(held.id()); };
    const Tensors& untrained = state_of(layer).untrained;
    return std::all_of(layer.weights().begin(), layer.weights().end(), is_leaf) &&
           std::all_of(untrained.begin(), untrained.end(), is_leaf);
  };
  for (Node& node : nodes_) {
    const Id source = node.sources[0].id();
    if (!node.layer.as<BatchNormalization>() || !makers.contains(source)) continue;
    const Node& maker = program_->nodes[makers.at(source)];
    const auto* convolution = maker.layer.as<Convolution>();
    if (convolution == nullptr || convolution->type == ConvolutionType::transposed ||
        !holds_only_leaves(maker.layer) || !holds_only_leaves(node.layer))
      continue;
    Convolution merged = *convolution;
    const Shape& size = merged.window.size;
    merged.weights =
        Tensor::placeholder({merged.outputs, merged.inputs / merged.groups, size[0], size[1]});
    merged.biases = Tensor::placeholder({merged.outputs});
    folds_.push_back({maker.layer, node.layer, merged});
    node.layer = folds_.back().merged;
    node.sources = maker.sources;  // The first convolution stays, and is never evaluated.
  }
}

void Plan::refresh(Fold& fold, const Values& leaves) const {
  const Convolution& convolution = *fold.convolution.as<Convolution>();
  const BatchNormalization& norm = *fold.normalization.as<BatchNormalization>();
  const Convolution& merged = *fold.merged.as<Convolution>();
  Arrays sources;
  for (const Tensor* tensor : {&convolution.weights, &convolution.biases, &norm.mean,
                               &norm.variance, &norm.gamma, &norm.beta}) {
    if (*tensor) sources.push_back(leaves.at(tensor->id()).array);
  }
  const auto is_same = [](const Array& a, const Array& b) { return a.id() == b.id(); };
  if (std::equal(sources.begin(), sources.end(), fold.made_from.begin(), fold.made_from.end(),
                 is_same))
    return;
  const auto flat = [&](const Tensor& tensor) {
    return tensor ? OptionalArray(flatten(leaves.at(tensor.id()).plain())) : std::nullopt;
  };
  const Array filter = leaves.at(convolution.weights.id()).packed_as(merged.weights.shape()).array;
  const auto [weight, bias] = nn::fold_batch_norm(
      filter, flat(convolution.biases), {flat(norm.mean).value(), flat(norm.variance).value()},
      flat(norm.gamma), flat(norm.beta), positive(norm.epsilon));
  const Array dense = contiguous(weight);
  eval({dense, bias});
  fold.weights = {{merged.weights.id(), Value::of_image(dense)}, {merged.biases.id(), bias}};
  fold.made_from = std::move(sources);
}

Values Plan::with_folded(Values leaves) {
  for (Fold& fold : folds_) {
    refresh(fold, leaves);
    leaves.insert(fold.weights.begin(), fold.weights.end());
  }
  return leaves;
}

// A nudge is zeros that are added to a result, so that its gradient is that of an argument.
Environment Plan::forward(Values values, const Values& nudges,
                          const OptionalArray& pass_key) const {
  Environment environment{std::move(values), {}, {}, request_.is_training, pass_key, seed_};
  const auto finish = [&](Id id, Value& value) {
    if (program_->stopped_ids.contains(id)) value.array = stop_gradient(value.array);
    if (const auto nudge = nudges.find(id); nudge != nudges.end())
      value.array = value.array + nudge->second.packed_as(value.packing()).array;
  };
  for (auto& [id, value] : environment.values) finish(id, value);
  for (std::size_t position = 0; position < nodes_.size(); ++position) {
    const Node& node = nodes_[position];
    Results results = lower_node(environment, node, position);
    require(results.size() == node.results.size(), node.layer.kind(),
            {"the number of its results must not depend on the batch size"});
    for (std::size_t i = 0; i < results.size(); ++i) {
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
  for (const auto& [id, value] : with_folded(leaves)) {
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
