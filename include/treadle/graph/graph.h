#pragma once

#include <exception>
#include <functional>
#include <map>

#include "treadle/graph/layers.h"
#include "treadle/graph/optimizer.h"

namespace treadle::graph::detail {
struct GraphState;
}  // namespace treadle::graph::detail

TREADLE_PUBLIC_BEGIN
namespace treadle::graph {

struct NodeOptions {
  /// No optimizer changes the layer's weights.
  bool is_frozen = false;
};

/// Nodes, each of which applies a layer to its sources.
class Graph {
 public:
  Graph();

  /// Checks the shapes, and gives the node's first result.
  Tensor add(const Layer& layer, const Tensor& source, const NodeOptions& options = {});
  Tensor add(const Layer& layer, const Tensors& sources, const NodeOptions& options = {});
  /// The same, but gives all results.
  Tensors add_with_results(const Layer& layer, const Tensors& sources,
                           const NodeOptions& options = {});

  /// Each once, in order.
  std::vector<Layer> layers() const;
  /// Those of all nodes of `layer`.
  Tensors sources_of(const Layer& layer) const;
  Tensors results_of(const Layer& layer) const;
  /// Nothing until it is compiled.
  std::optional<Device> device() const;
  /// The graph in Graphviz's language.
  std::string dot() const;

  /// Copies data into input tensors ahead of a run: into all, or if it throws, into none.
  void write(const std::vector<std::pair<Tensor, Data>>& inputs, Index batch_size = 0);

  /// Writes one safetensors file, whole or not at all, with the nodes, the names, the weights and
  /// the optimizer with its state. Links and user gradients are left out.
  void save(const std::string& path) const;
  /// Each `load` takes what its class holds from any saved graph, which is then to be compiled.
  /// Throws `FileError` if the file is damaged, or of a later version.
  static Graph load(const std::string& path);

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::GraphState> state_;
};

using NamedTensors = std::map<std::string, Tensor>;
using NamedData = std::map<std::string, Data>;

struct CompileOptions {
  /// By default, `default_device()`.
  std::optional<Device> device = {};
  /// ML Compute's switch. It has no effect, since the engine's fusion changes no bit.
  bool fuse_layers = true;
  /// Stores what `Layer::is_debugged` asks for.
  bool debug_layers = false;
  /// Allows `link`.
  bool link_graphs = false;
  /// Also computes the gradients of the inputs.
  bool input_gradients = false;
};

/// What a run reads. All of it is copied before the call returns. A tensor may be left out if it
/// has a value that no earlier batch gave it. Labels end with the inputs that they came with.
struct Batch {
  NamedData inputs = {};
  NamedData labels = {};
  NamedData label_weights = {};
};

struct Completion {
  /// `RunnableGraph::result`, or no tensor after an error.
  Tensor result;
  std::exception_ptr error;
  double seconds = 0;
};

struct RunOptions {
  /// Up to the declared size, for which zero stands. A graph whose results would not be those of
  /// the first examples alone refuses a smaller one.
  Index batch_size = 0;
  /// Where named outputs are written. The data must outlive the run.
  NamedData outputs = {};
  /// Ignores the batch, and uses what the tensors hold.
  bool reuses_inputs = false;
  /// Makes a training graph run only forward, and as in inference. Without labels, it leaves its
  /// losses out.
  bool for_inference = false;
  /// Runs layer by layer, for `layer_timings`.
  bool profiles_layers = false;
  /// Queues the run and returns. The runs of all graphs keep their order.
  bool is_asynchronous = false;
  /// Called after the run and before the next, unless the call itself refuses the arguments. It may
  /// use any tensor or graph, but must not wait for another thread that does.
  std::function<void(const Completion&)> on_completion = {};
};

/// Waits for the queued runs. Throws the first error that had no handler, or that a handler threw.
void wait_for_runs();

struct LayerTiming {
  Layer layer;
  bool is_gradient = false;
  double seconds = 0;
};

/// A graph that can be compiled and run. A run that fails changes no weight and no state.
class RunnableGraph : public Graph {
 public:
  /// Each kind of name has a map of its own in a `Batch`. Label weights belong to the label of the
  /// same name, or to the only label. Names may be added after compiling too.
  void add_inputs(const NamedTensors& inputs, const NamedTensors& labels = {},
                  const NamedTensors& label_weights = {});
  void add_outputs(const NamedTensors& outputs);
  NamedTensors inputs() const;
  NamedTensors labels() const;
  NamedTensors label_weights() const;
  NamedTensors outputs() const;

  /// After this, no node can be added.
  void compile(const CompileOptions& options = {});
  /// Joins this graph with later ones that share its tensors. Run their forward passes in order,
  /// and their gradient passes in reverse: a shared tensor then has one summed gradient, and a
  /// shared weight is updated by the first graph that trains it.
  void link(const std::vector<RunnableGraph>& later);

  /// The first result of the last node that runs: in training, the loss.
  Tensor result() const;
  /// The forward pass, and in training the gradients and the update. Gives `result()`. The results
  /// of all nodes can be read until the next run, while the graph lives.
  Tensor run(const Batch& batch, const RunOptions& options = {});

  /// The bytes of all results, and in training of the gradients and the optimizer's state. A run
  /// holds less, since it fuses layers and reuses memory.
  std::size_t device_memory_size() const;
  /// From the last run with `profiles_layers`, in the order of running.
  std::vector<LayerTiming> layer_timings() const;

 protected:
  RunnableGraph() = default;
};

/// Leaves out a loss whose labels it does not name.
class InferenceGraph : public RunnableGraph {
 public:
  /// Takes the nodes that `graphs` have now, and shares their weights.
  explicit InferenceGraph(const std::vector<Graph>& graphs = {});
  static InferenceGraph load(const std::string& path);
};

/// Differentiates the sum of its losses, or with neither a loss nor a gradient from outside, of its
/// last result.
class TrainingGraph : public RunnableGraph {
 public:
  /// Compiling applies `loss` to the last result and the label, unless a node has applied it.
  explicit TrainingGraph(const std::vector<Graph>& graphs = {},
                         const std::optional<Layer>& loss = {},
                         const std::optional<Optimizer>& optimizer = {});
  static TrainingGraph load(const std::string& path);

  std::optional<Optimizer> optimizer() const;
  void set_optimizer(const Optimizer& optimizer);
  /// Trains these sources too, beside the layers' weights.
  void set_parameters(const Tensors& parameters);
  /// Lets no gradient through these.
  void stop_gradients(const Tensors& tensors);

  /// The three parts of `run`. A gradient pass replaces the gradients of the one before.
  Tensor forward(const Batch& batch, const RunOptions& options = {});
  void backward(const RunOptions& options = {});
  void update(const RunOptions& options = {});

  /// A tensor that holds the gradient of `tensor` after each gradient pass. There is none for
  /// integers, for a frozen weight, and without `input_gradients` for an input.
  Tensor gradient_of(const Tensor& tensor) const;
  /// A tensor for the caller to write, which is added to the gradient of `result`.
  Tensor user_gradient_of(const Tensor& result);
  /// Calls `Tensor::synchronize` on all weights, parameters and running statistics.
  void synchronize() const;
};

}  // namespace treadle::graph
TREADLE_PUBLIC_END
