#include <algorithm>

#include "graph_state.h"
#include "record_json.h"
#include "treadle/error.h"
#include "treadle/io.h"

namespace treadle::graph {
namespace {

constexpr const char* version_key = "treadle.graph.version";
constexpr const char* description_key = "treadle.graph.description";
constexpr const char* version = "1";

constexpr std::pair<const char*, NamedTensors Structure::*> name_entries[] = {
    {"input", &Structure::inputs},
    {"label", &Structure::labels},
    {"label_weights", &Structure::label_weights},
    {"output", &Structure::outputs}};

// Each type of entry has a struct, whose `describe` both writes and reads it.

struct TensorEntry {
  void describe(Fields& fields) {
    fields.integers("shape", descriptor.shape, 1, INT64_MAX);
    std::string dtype = name_of(descriptor.dtype);
    fields.text("dtype", dtype);
    descriptor.dtype = detail::dtype_named(dtype);
    fields.integers("sequence_lengths", descriptor.sequence_lengths, 1, INT64_MAX);
    fields.flag("sorted_sequences", descriptor.sorted_sequences);
    fields.text("label", label);
    fields.flag("is_updatable", is_updatable);
    fields.flag("has_value", has_value);
    fields.integer("states", states, 0);
  }
  TensorDescriptor descriptor{1};
  std::string label = {};
  bool is_updatable = true;
  bool has_value = false;
  Index states = 0;
};

/// The same entry has the options of the layer or the optimizer.
struct KindEntry {
  void describe(Fields& fields) {
    fields.text("kind", kind);
    fields.text("label", label);
    fields.flag("is_debugged", is_debugged);
  }
  std::string kind = {};
  std::string label = {};
  bool is_debugged = false;
};

struct NodeEntry {
  void describe(Fields& fields) {
    fields.integer("layer", layer, 0);
    fields.tensors("sources", sources);
    fields.flag("is_frozen", is_frozen);
  }
  Index layer = 0;
  Tensors sources = {};
  bool is_frozen = false;
};

struct NameEntry {
  void describe(Fields& fields) {
    fields.text("name", name);
    fields.tensors("tensor", tensor);
    fields.check(tensor.size() == 1, {"a name belongs to one tensor"});
  }
  std::string name = {};
  Tensors tensor = {};
};

struct EndEntry {
  void describe(Fields& fields) {
    fields.integer("loss", loss, 0, Fields::longest);
    fields.tensors("stopped", stopped);
    fields.tensors("parameters", parameters);
    fields.integer("seed", seed, INT64_MIN, INT64_MAX);
    fields.integer("training_passes", training_passes, 0, Index{1} << 62);
  }
  std::optional<Index> loss = {};
  Tensors stopped = {};
  Tensors parameters = {};
  Index seed = 0;
  Index training_passes = 0;
};

template <class Typed>
Record written(Typed entry, Record more = {}) {
  Fields fields("save", nullptr);
  entry.describe(fields);
  fields.record.merge(more);
  return std::move(fields.record);
}

template <class Typed>
Typed read(const Record& record) {
  Fields fields("load", &record);
  Typed entry;
  entry.describe(fields);
  return entry;
}

std::string array_name(std::size_t tensor, std::optional<Index> state = {}) {
  return state ? joined({tensor, ".state.", *state}) : joined({tensor});
}

class Writer {
 public:
  explicit Writer(const GraphState& graph) {
    const Structure& structure = graph.structure;
    for (const Node& node : structure.nodes) {
      put("node", written(NodeEntry{number_of(node.layer), node.sources, node.is_frozen}));
      for (const Tensor& result : node.results) numbers_.emplace(result.id(), numbers_.size());
      for (const Tensor& result : node.results)
        put("result", written(NameEntry{result.label(), {result}}));
    }
    for (const auto& [type, part] : name_entries) {
      for (const auto& [name, tensor] : structure.*part)
        put(type, written(NameEntry{name, {tensor}}));
    }
    if (graph.optimizer) {
      Record options = detail::record_of(*graph.optimizer);
      options["kind"].text = detail::kind_of(*graph.optimizer);
      put("optimizer", std::move(options));
    }
    EndEntry end{{},
                 structure.stopped,
                 structure.parameters,
                 static_cast<Index>(graph.seed),
                 graph.training_passes};
    if (graph.loss) end.loss = number_of(*graph.loss);
    put("end", written(end));
    description += "]";
  }

  NamedArrays arrays;
  std::string description;

 private:
  // A tensor that the entry is the first to mention gets one of its own before it.
  void put(const char* type, Record record) {
    const std::string json = json_of({type, std::move(record)},
                                     [this](const Tensor& tensor) { return number_of(tensor); });
    description += (description.empty() ? "[" : ",\n") + json;
  }

  std::size_t number_of(const Tensor& tensor) {
    const auto [entry, is_new] = numbers_.emplace(tensor.id(), numbers_.size());
    if (!is_new) return entry->second;
    const detail::TensorState& state = state_of(tensor);
    const std::optional<Value> value =
        state.recall || state.is_result ? std::nullopt : own_value(tensor);
    const bool has_value = value && value->shape == tensor.shape();
    if (has_value) {
      const StreamScope scope(state.device.value_or(Device{}));
      arrays.emplace(array_name(entry->second), value->plain());
    }
    const Arrays remembered = tensor.optimizer_state();
    for (Index i = 0; i < std::ssize(remembered); ++i)
      arrays.emplace(array_name(entry->second, i), remembered[i]);
    put("tensor", written(TensorEntry{state.descriptor, tensor.label(), state.is_updatable,
                                      has_value, std::ssize(remembered)}));
    return entry->second;
  }

  Index number_of(const Layer& layer) {
    const auto [entry, is_new] = layer_numbers_.emplace(layer.id(), layer_numbers_.size());
    if (is_new) {
      put("layer", written(KindEntry{std::string(layer.kind()), layer.label(), layer.is_debugged()},
                           detail::record_of(layer)));
    }
    return entry->second;
  }

  std::map<Id, std::size_t> numbers_;
  std::map<Id, Index> layer_numbers_;
};

class Reader {
 public:
  Reader(GraphState& graph, Safetensors file) : graph_(graph), file_(std::move(file)) {}

  void read_all() {
    require(file_.metadata.contains(version_key), "load", {"it holds no layer graph"});
    require(file_.metadata[version_key] == version, "load",
            {"its version is ", file_.metadata[version_key], ", and this Treadle reads ", version});
    read_entries(file_.metadata[description_key], tensors_,
                 [this](const Entry& entry) { take(entry); });
    require(has_ended_, "load", {"its description has no end"});
  }

 private:
  bool trains() const { return graph_.role == Role::training; }

  void take(const Entry& entry) {
    const auto& [type, record] = entry;
    require(!has_ended_, "load", {"its description goes on after its end"});
    if (type == "end") return finish(read<EndEntry>(record));
    if (type == "tensor") return add_tensor(read<TensorEntry>(record));
    if (type == "node") return add_node(read<NodeEntry>(record));
    if (type == "layer") {
      const auto header = read<KindEntry>(record);
      layers_.push_back(detail::layer_from(header.kind, record));
      layers_.back().set_label(header.label);
      return layers_.back().set_debugged(header.is_debugged);
    }
    if (type == "optimizer") {
      if (trains()) graph_.optimizer = detail::optimizer_from(read<KindEntry>(record).kind, record);
      return;
    }
    const auto [name, tensor] = read<NameEntry>(record);
    if (type == "result") return tensor[0].set_label(name);
    for (const auto& [known, part] : name_entries) {
      if (type != known) continue;
      const bool is_for_losses = part == &Structure::labels || part == &Structure::label_weights;
      if (trains() || !is_for_losses) (graph_.structure.*part)[name] = tensor[0];
      return;
    }
    fail("load", {"it has an entry of the unknown type '", type, "'"});
  }

  Array array(const std::string& name, const Shape& shape, Dtype dtype) const {
    const auto found = file_.arrays.find(name);
    require(found != file_.arrays.end() && found->second.shape() == shape &&
                found->second.dtype() == dtype,
            "load", {"it lacks the array '", name, "' of ", dtype, " ", shape});
    eval({found->second});
    return found->second;
  }

  void add_tensor(const TensorEntry& entry) {
    const Tensor tensor = Tensor::placeholder(entry.descriptor);
    detail::TensorState& state = state_of(tensor);
    state.label.set(entry.label);
    state.is_updatable = entry.is_updatable;
    if (entry.has_value)
      state.value = array(array_name(tensors_.size()), tensor.shape(), tensor.dtype());
    for (Index i = 0; i < entry.states && trains(); ++i) {
      state.optimizer_state.emplace_back(
          array(array_name(tensors_.size(), i), tensor.shape(), optimizer_state_dtype(tensor)));
    }
    tensors_.push_back(tensor);
  }

  const Layer& layer(Index number) const {
    require(number < std::ssize(layers_), "load", {"there is no layer ", number});
    return layers_[number];
  }

  void add_node(const NodeEntry& entry) {
    const Node& node = graph_.structure.nodes.emplace_back(
        make_node(layer(entry.layer), entry.sources, entry.is_frozen));
    tensors_.insert(tensors_.end(), node.results.begin(), node.results.end());
  }

  void finish(const EndEntry& entry) {
    has_ended_ = true;
    graph_.seed = static_cast<std::uint64_t>(entry.seed);
    graph_.training_passes = entry.training_passes;
    graph_.structure.stopped = entry.stopped;
    if (!trains()) return;
    graph_.structure.parameters = entry.parameters;
    for (const Tensor& parameter : entry.parameters)
      require(is_floating(parameter.dtype()), "load", {parameter, " cannot be trained"});
    if (!entry.loss) return;
    graph_.loss = layer(*entry.loss);
    require(is_loss(*graph_.loss), "load", {"layer ", *entry.loss, " is not a loss"});
  }

  GraphState& graph_;
  Safetensors file_;
  Tensors tensors_;
  std::vector<Layer> layers_;
  bool has_ended_ = false;
};

template <class AnyGraph>
AnyGraph loaded(const std::string& path) {
  AnyGraph graph;
  const StreamScope scope(DeviceType::cpu);
  try {
    Reader(state_of(graph), load_safetensors(path)).read_all();
  } catch (const std::logic_error& error) {
    std::string_view reason = error.what();
    if (reason.starts_with("[load] ")) reason.remove_prefix(7);
    throw FileError(joined({"[load] cannot read '", path, "' as a layer graph: ", reason}));
  }
  return graph;
}

}  // namespace

void Graph::save(const std::string& path) const {
  const Turn turn;
  const Writer writer(*state_);
  save_safetensors(path, writer.arrays,
                   {{version_key, version}, {description_key, writer.description}});
}

Graph Graph::load(const std::string& path) { return loaded<Graph>(path); }
InferenceGraph InferenceGraph::load(const std::string& path) {
  return loaded<InferenceGraph>(path);
}
TrainingGraph TrainingGraph::load(const std::string& path) { return loaded<TrainingGraph>(path); }

}  // namespace treadle::graph
