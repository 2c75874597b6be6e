#include <cmath>

#include "lowering.h"
#include "treadle/extension/nn.h"
#include "treadle/nn/attention.h"
#include "treadle/nn/recurrent.h"
#include "treadle/ops.h"

namespace treadle::graph {
namespace {

using Use = Fields::Use;

void describe(Embedding& layer, Fields& fields) {
  fields.integer("count", layer.count);
  fields.integer("dimension", layer.dimension);
  fields.integer("padding_index", layer.padding_index, -layer.count, layer.count - 1);
  if (layer.padding_index && *layer.padding_index < 0) *layer.padding_index += layer.count;
  fields.real("max_norm", layer.max_norm, 0, HUGE_VAL);
  fields.real("p", layer.p, DBL_MIN, HUGE_VAL);
  fields.flag("scales_by_frequency", layer.scales_by_frequency);
  fields.tensor("weights", layer.weights, {layer.count, layer.dimension}, Use::required);
}

Results lower(const Embedding& layer, const LayerStep& step) {
  step.expect_sources(1, 1);
  const Shape shape{layer.count, layer.dimension};
  const Array indices = step.indices(0);
  const Array rows = take(step.weight(layer.weights, shape), indices, 0);
  if (!layer.max_norm && !layer.padding_index && !layer.scales_by_frequency) return {rows};
  Array table = step.latest(layer.weights, shape);
  if (layer.max_norm) {
    table = nn::limit_row_norms(table, indices, *layer.max_norm, layer.p);
    step.change(layer.weights, table);
  }
  const Array scales = nn::lookup_gradient_scales(indices, layer.count, layer.padding_index,
                                                  layer.scales_by_frequency);
  // The second term is zero, and carries the gradient.
  const Array carrier = (rows - stop_gradient(rows)) * expand_dims(scales, -1);
  return {take(table, indices, 0) + astype(carrier, rows.dtype())};
}

constexpr Index gates = 4;

Index directions_of(const Lstm& layer) { return layer.is_bidirectional ? 2 : 1; }

Index inputs_at(const Lstm& layer, Index level) {
  return level == 0 ? layer.inputs : directions_of(layer) * layer.hidden;
}

void describe(Lstm& layer, Fields& fields) {
  fields.integer("inputs", layer.inputs);
  fields.integer("hidden", layer.hidden);
  fields.integer("layers", layer.layers, 1, 1024);
  fields.flag("is_bidirectional", layer.is_bidirectional);
  fields.flag("returns_sequences", layer.returns_sequences);
  fields.flag("returns_states", layer.returns_states);
  fields.share("dropout", layer.dropout);
  for (Index gate = 0; gate < gates; ++gate)
    describe_activation(layer.gate_activations[gate], fields, joined({"gate", gate, "_"}));
  describe_activation(layer.output_activation, fields, "output_");
  std::vector<Shape> shapes;
  for (Index i = 0; i < directions_of(layer) * layer.layers * gates; ++i)
    shapes.push_back({layer.hidden, inputs_at(layer, i / gates % layer.layers)});
  fields.tensors("input_weights", layer.input_weights, shapes, Use::required);
  shapes.assign(shapes.size(), {layer.hidden, layer.hidden});
  fields.tensors("hidden_weights", layer.hidden_weights, shapes, Use::required);
  shapes.assign(shapes.size(), {layer.hidden});
  fields.tensors("biases", layer.biases, shapes, Use::optional);
  fields.tensors("peephole_weights", layer.peephole_weights, shapes, Use::optional);
}

/// What an LSTM's sources give besides the sequences.
struct LstmStart {
  LstmStart(const Lstm& layer, const LayerStep& step) {
    const Index batch = step.value(0).shape[0];
    const TensorDescriptor& declared = step.declared(0).descriptor();
    std::size_t count = step.source_count();
    if (count > 1 && is_integer(step.declared(count - 1).dtype())) {
      step.check(element_count(step.declared(--count).shape()) == declared.shape[0],
                 {"the last source needs a length for each sequence"});
      lengths = batch_part(step.value(count).plain(), {declared.shape[0]}, {batch});
    } else if (!declared.sequence_lengths.empty()) {
      lengths = Array::copy_of(declared.sequence_lengths.data(), {batch}, Dtype::int64);
    }
    step.check(count <= 3, {"the fourth source must hold the lengths, as integers"});
    const Shape full{layer.layers, directions_of(layer), declared.shape[0], layer.hidden};
    for (std::size_t i = 1; i < count; ++i) {
      step.check(element_count(step.declared(i).shape()) == element_count(full) &&
                     is_floating(step.declared(i).dtype()),
                 {"source ", i, " must be a floating state of shape ", full});
      states[i - 1] = batch_part(step.value(i).plain(), full, {full[0], full[1], batch, full[3]});
    }
  }

  OptionalArray lengths;
  OptionalArray states[2];
};

nn::LstmResult run_direction(const Lstm& layer, const LayerStep& step, const LstmStart& start,
                             const Array& x, Index level, Index direction) {
  const auto stacked = [&](const Tensors& tensors, const Shape& shape) -> OptionalArray {
    if (tensors.empty()) return std::nullopt;
    Arrays parts;
    for (Index gate = 0; gate < gates; ++gate)
      parts.push_back(
          step.weight(tensors[(direction * layer.layers + level) * gates + gate], shape));
    return concatenate(parts);
  };
  const auto state = [&](const OptionalArray& all) {
    return all ? OptionalArray(subscript(*all, {level, direction})) : std::nullopt;
  };
  nn::LstmOptions options{.hidden = state(start.states[0]),
                          .cell = state(start.states[1]),
                          .peepholes = stacked(layer.peephole_weights, {1, layer.hidden}),
                          .lengths = start.lengths,
                          .reverse = direction == 1};
  for (Index i = 0; i <= gates; ++i) {
    const Activation* chosen = i < gates ? &layer.gate_activations[i] : &layer.output_activation;
    const bool is_plain_tanh =
        chosen->type == ActivationType::tanh && chosen->a == 1 && chosen->b == 1;
    // The usual activations are left out, so that the steps can be one op.
    if (i == 2 || i == gates ? is_plain_tanh : chosen->type == ActivationType::sigmoid) continue;
    options.activations[i] = [chosen](const Array& sum) { return activate(*chosen, sum); };
  }
  const nn::RecurrentWeights weights{
      stacked(layer.input_weights, {layer.hidden, inputs_at(layer, level)}).value(),
      stacked(layer.hidden_weights, {layer.hidden, layer.hidden}).value(),
      stacked(layer.biases, {layer.hidden})};
  return nn::lstm(x, weights, options);
}

Results lower(const Lstm& layer, const LayerStep& step) {
  constexpr Index most_steps = 1 << 16;
  step.expect_sources(1, 4);
  Array x = step.value(0).plain();
  if (x.ndim() == 4 && step.declared(0).shape()[3] == 1) x = squeeze(x, 3);
  const Dtype dtype = x.dtype();
  step.check(is_floating(dtype) && x.ndim() == 3 && x.shape(2) == layer.inputs,
             {"the first source must be a floating [batch, steps, ", layer.inputs, "]"});
  step.check(x.shape(1) <= most_steps, {"a sequence may have at most ", most_steps, " steps"});
  const LstmStart start(layer, step);
  const LayerStep::Draws draws(step);
  Arrays states;
  Arrays cells;
  for (Index level = 0; level < layer.layers; ++level) {
    if (level > 0 && step.is_training()) x = nn::dropout(x, layer.dropout);
    Arrays outputs;
    for (Index direction = 0; direction < directions_of(layer); ++direction) {
      const auto [steps, last] = run_direction(layer, step, start, x, level, direction);
      const bool gives_last = level + 1 == layer.layers && !layer.returns_sequences;
      outputs.push_back(gives_last ? expand_dims(last.hidden, 1) : steps.hidden);
      states.push_back(last.hidden);
      cells.push_back(last.cell);
    }
    x = concatenate(outputs, 2);
  }
  Results results{astype(x, dtype)};
  if (!layer.returns_states) return results;
  for (const Arrays* all : {&states, &cells})
    results.emplace_back(astype(unflatten(stack(*all), 0, {layer.layers, -1}), dtype));
  return results;
}

std::vector<Shape> projection_shapes(const MultiheadAttention& layer) {
  const Index size = layer.dimension;
  return {{size, size},
          {size, layer.key_dimension.value_or(size)},
          {size, layer.value_dimension.value_or(size)},
          {size, size}};
}

void describe(MultiheadAttention& layer, Fields& fields) {
  fields.integer("dimension", layer.dimension);
  fields.integer("heads", layer.heads);
  fields.check(layer.dimension % layer.heads == 0,
               {layer.heads, " heads must divide the dimension ", layer.dimension});
  layer.key_dimension = layer.key_dimension.value_or(layer.dimension);
  layer.value_dimension = layer.value_dimension.value_or(layer.dimension);
  fields.integer("key_dimension", layer.key_dimension, 1, Fields::longest);
  fields.integer("value_dimension", layer.value_dimension, 1, Fields::longest);
  fields.share("dropout", layer.dropout);
  fields.flag("adds_zero_attention", layer.adds_zero_attention);
  const Shape row{layer.dimension};
  fields.tensors("weights", layer.weights, projection_shapes(layer), Use::required);
  fields.tensors("biases", layer.biases, std::vector(4, row), Use::optional);
  fields.tensors("attention_biases", layer.attention_biases, std::vector(2, row), Use::optional);
}

/// The sum of the masks among the sources, as (batch, heads, queries, keys) or less.
OptionalArray attention_mask(const MultiheadAttention& layer, const LayerStep& step) {
  const Index batch = step.value(0).shape[0];
  const Index declared_batch = step.declared(0).shape()[0];
  const Index queries = step.value(0).shape[1];
  const Index keys = step.value(1).shape[1];
  OptionalArray total;
  for (std::size_t i = 3; i < step.source_count(); ++i) {
    const Shape& given = step.declared(i).shape();
    Shape shape{batch, layer.heads, queries, keys};
    if (given == Shape{declared_batch, keys}) {
      shape = {batch, 1, 1, keys};
    } else if (given == Shape{1, queries, keys}) {
      shape = {1, 1, queries, keys};
    } else {
      step.check(given == Shape{declared_batch * layer.heads, queries, keys},
                 {"a mask must be [batch, keys], or [1 or batch * heads, queries, keys]"});
    }
    Shape whole = shape;
    if (given[0] > 1) whole[0] = declared_batch;
    Array mask = batch_part(step.value(i).plain(), whole, shape);
    step.check(!is_integer(mask.dtype()), {"a mask must be Boolean or floating"});
    if (mask.dtype() == Dtype::bool_) mask = where(mask, -HUGE_VAL, 0.0);
    total = total ? *total + mask : mask;
  }
  return total;
}

Results lower(const MultiheadAttention& layer, const LayerStep& step) {
  step.expect_sources(3, 5);
  const std::vector<Shape> shapes = projection_shapes(layer);
  const Dtype dtype = step.value(0).array.dtype();
  const auto project = [&](std::size_t i, const Array& x) {
    const Tensor bias = layer.biases.empty() ? Tensor() : layer.biases[i];
    return astype(nn::linear(x, step.weight(layer.weights[i], shapes[i]),
                             step.optional_weight(bias, layer.dimension)),
                  dtype);
  };
  Arrays parts;
  for (std::size_t i = 0; i < 3; ++i) {
    const Array x = step.value(i).plain();
    step.check(is_floating(x.dtype()) && x.ndim() == 3 && x.shape(2) == shapes[i][1],
               {"source ", i, " must be a floating [batch, steps, ", shapes[i][1], "]"});
    parts.push_back(project(i, x));
  }
  const Shape position{parts[1].shape(0), 1, layer.dimension};
  for (std::size_t i = 1; i < 3; ++i) {
    Arrays pieces{parts[i]};
    if (!layer.attention_biases.empty())
      pieces.push_back(full(position, step.weight(layer.attention_biases[i - 1], {-1}), dtype));
    if (layer.adds_zero_attention) pieces.push_back(zeros(position, dtype));
    parts[i] = concatenate(pieces, 1);
  }
  OptionalArray mask = attention_mask(layer, step);
  if (mask) mask = pad(astype(*mask, dtype), {{}, {}, {}, {0, parts[1].shape(1) - mask->shape(3)}});
  const LayerStep::Draws draws(step);
  return {
      project(3, nn::multi_head_attention(parts[0], parts[1], parts[2], layer.heads, {.mask = mask},
                                          step.is_training() ? layer.dropout : 0))};
}

constexpr Kind kinds[] = {
    kind<Embedding, describe, lower>,
    kind<Lstm, describe, lower>,
    kind<MultiheadAttention, describe, lower>,
};

}  // namespace

std::span<const Kind> sequence_kinds() { return kinds; }

}  // namespace treadle::graph
