#include "lowering.h"

#include "treadle/ops.h"
#include "treadle/random.h"

namespace treadle::graph {
namespace {

/// An error that names its layer already.
struct Refusal : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

std::atomic<Id> next_layer_id{0};

const Kind& kind_named(std::string_view name) {
  for (const auto family : {elementwise_kinds, axis_kinds, image_kinds, normalization_kinds,
                            sequence_kinds, loss_kinds}) {
    for (const Kind& known : family()) {
      if (known.name == name) return known;
    }
  }
  fail("Layer", {"there is no kind '", name, "'"});
}

std::shared_ptr<detail::LayerState> describe_layer(std::string_view name, const void* options,
                                                   const Record* source, bool has_tensors) {
  auto state = std::make_shared<detail::LayerState>();
  state->kind = &kind_named(name);
  state->options = {state->kind->make(options), state->kind->destroy};
  Fields fields(state->kind->name, source, has_tensors);
  state->kind->describe(state->options.get(), fields);
  state->id = has_tensors ? next_layer_id++ : 0;
  state->record = std::move(fields.record);
  state->weights = std::move(fields.weights);
  state->untrained = std::move(fields.untrained);
  state->label.set(std::string(name));
  return state;
}

/// Sums and promotions lead to integers that ML Compute has no type for.
Dtype result_dtype(Dtype dtype) {
  if (dtype == Dtype::int16 || dtype == Dtype::uint16 || dtype == Dtype::uint32)
    return Dtype::int32;
  return dtype == Dtype::uint64 ? Dtype::int64 : dtype;
}

}  // namespace

Layer::Layer(std::string_view kind, const void* options)
    : state_(describe_layer(kind, options, nullptr, true)) {}

Layer detail::layer_from(std::string_view kind, const Record& record) {
  return Access::adopt<Layer>(describe_layer(kind, nullptr, &record, true));
}

Record detail::layer_settings(std::string_view kind, const Record& record) {
  return describe_layer(kind, nullptr, &record, false)->record;
}

const Record& detail::record_of(const Layer& layer) { return state_of(layer).record; }

std::uint64_t Layer::id() const { return state_->id; }
std::string_view Layer::kind() const { return state_->kind->name; }
const void* Layer::options() const { return state_->options.get(); }
const Tensors& Layer::weights() const { return state_->weights; }
std::string Layer::label() const { return state_->label.get(); }
void Layer::set_label(std::string label) const { state_->label.set(std::move(label)); }
bool Layer::is_debugged() const { return state_->is_debugged; }
void Layer::set_debugged(bool is_debugged) const { state_->is_debugged = is_debugged; }

std::optional<Device> Layer::device() const {
  const Turn turn;
  return state_->device;
}

void LayerStep::refuse(Pieces pieces) const {
  const Layer& layer = node_->layer;
  std::string text = joined({"[", layer.kind()});
  if (layer.label() != layer.kind()) text += joined({" '", layer.label(), "'"});
  text += joined({"] ", joined(pieces), "; the sources are"});
  for (std::size_t i = 0; i < source_count(); ++i)
    text += joined({i > 0 ? ", " : " ", value(i).array.dtype(), " ", value(i).shape});
  throw Refusal(source_count() > 0 ? text : text + " none");
}

void LayerStep::expect_sources(std::size_t least, std::size_t most) const {
  if (source_count() >= least && source_count() <= most) return;
  if (least == most) refuse({"it takes ", least, least == 1 ? " source" : " sources"});
  const bool has_few = source_count() < least;
  refuse(
      {has_few ? "it takes at least " : "it takes at most ", has_few ? least : most, " sources"});
}

void LayerStep::expect_rank(std::size_t source, int least, int most) const {
  const Index rank = std::ssize(value(source).shape);
  if (least == most) check(rank == least, {"source ", source, " must have ", least, " axes"});
  check(rank >= least && rank <= most,
        {"source ", source, " must have ", least, " to ", most, " axes"});
}

const Value& LayerStep::value(std::size_t source) const {
  return environment_->values.at(declared(source).id());
}

const Value& LayerStep::only_floating() const {
  expect_sources(1, 1);
  check(is_floating(value(0).array.dtype()), {"the source must be floating"});
  return value(0);
}

Array LayerStep::only_image() const {
  const Value& image = only_floating();
  check(image.shape.size() == 4, {"the source must be [batch, channels, height, width]"});
  return image.packed_as(image.shape).array;
}

Array LayerStep::indices(std::size_t source) const {
  const Array given = value(source).plain();
  check(is_integer(given.dtype()), {"source ", source, " must hold integers"});
  return stop_gradient(astype(given, given.itemsize() > 4 ? Dtype::uint64 : Dtype::uint32));
}

int LayerStep::axis(Index axis, std::size_t source) const {
  const Index rank = std::ssize(value(source).shape);
  check(axis >= -rank && axis < rank, {"there is no axis ", axis});
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Array LayerStep::weight(const Tensor& tensor, const Shape& shape) const {
  return reshape(environment_->values.at(tensor.id()).plain(), shape);
}

OptionalArray LayerStep::optional_weight(const Tensor& tensor, Index size) const {
  return tensor ? OptionalArray(weight(tensor, {size})) : std::nullopt;
}

Array LayerStep::filter(const Tensor& tensor, const Shape& shape) const {
  environment_->filters.emplace(tensor.id(), shape);
  return environment_->values.at(tensor.id()).packed_as(shape).array;
}

Array LayerStep::latest(const Tensor& tensor, const Shape& shape) const {
  const auto changed = environment_->changes.find(tensor.id());
  if (changed == environment_->changes.end()) return stop_gradient(weight(tensor, shape));
  return reshape(changed->second.array, shape);
}

void LayerStep::change(const Tensor& tensor, const Array& next) const {
  environment_->changes.insert_or_assign(
      tensor.id(), stop_gradient(reshape(astype(next, tensor.dtype()), tensor.shape())));
}

LayerStep::Draws::Draws(const LayerStep& step, std::optional<std::uint64_t> seed)
    : outer_key_(random::state()) {
  const Environment& environment = *step.environment_;
  const Array own = random::key(mix(seed.value_or(environment.seed), step.position_));
  random::set_state(environment.pass_key ? own ^ *environment.pass_key : own);
}

LayerStep::Draws::~Draws() { random::set_state(outer_key_); }

Array batch_part(const Array& held, const Shape& whole, const Shape& shape) {
  if (held.size() == element_count(shape)) return reshape(held, shape);
  return slice(reshape(held, whole), Shape(shape.size(), 0), shape);
}

Results lower_node(Environment& environment, const Node& node, std::size_t position) {
  const LayerStep step(environment, node, position);
  const detail::LayerState& layer = state_of(node.layer);
  Results results;
  try {
    results = layer.kind->lower(layer.options.get(), step);
  } catch (const Refusal&) {
    throw;
  } catch (const std::invalid_argument& error) {
    step.refuse({error.what()});
  }
  for (Value& result : results) {
    step.check(
        result.array.size() > 0 && !result.shape.empty() && result.shape.size() <= max_tensor_rank,
        {"the result would have shape ", result.shape});
    result.array = astype(result.array, result_dtype(result.array.dtype()));
  }
  return results;
}

}  // namespace treadle::graph
