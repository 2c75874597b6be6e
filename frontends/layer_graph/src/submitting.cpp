// Checking a run's arguments, and having it done now or in the background.

#include <chrono>

#include "run.h"

namespace treadle::graph {
namespace {

const Tensor& tensor_named(const NamedTensors& known, const std::string& name, const char* role) {
  const auto found = known.find(name);
  if (found != known.end()) return found->second;
  std::string names;
  for (const auto& [other, tensor] : known)
    names += joined({names.empty() ? "'" : ", '", other, "'"});
  fail("run",
       {"there is no ", role, " '", name, "'; the graph has ", names.empty() ? "none" : names});
}

std::optional<BatchCut> cut_for(const RunOptions& options, const Executable& program,
                                const Batch& batch) {
  BatchAxes::Counts counts;
  const auto count = [&](const NamedData& given, const NamedTensors& known, const char* role) {
    for (const auto& [name, data] : given) {
      const Tensor& tensor = tensor_named(known, name, role);
      if (!options.reuses_inputs) counts.emplace_back(tensor, elements_in(data, tensor));
    }
  };
  count(batch.inputs, program.inputs, "input");
  count(batch.labels, program.labels, "label");
  count(batch.label_weights, program.label_weights, "label weight");
  program.batch_axes.check(options.batch_size);
  if (counts.empty() && options.batch_size != 0) return std::nullopt;
  return program.batch_axes.cut(options.batch_size, counts);
}

/// Gives the bytes that it has copied.
std::size_t add_loads(Job& job, const Executable& program, const Batch& batch) {
  if (!job.batch || job.options.reuses_inputs) return 0;
  const BatchCut& cut = *job.batch;
  std::size_t bytes = 0;
  const auto add = [&](const NamedData& given, const NamedTensors& known, const char* role) {
    for (const auto& [name, data] : given) {
      const Tensor& tensor = known.at(name);
      const Shape shape = cut.shape_of(tensor);
      try {
        cut.check_data(data, tensor);
      } catch (const std::invalid_argument& error) {
        fail("run", {"the ", role, " '", name, "': ", error.what()});
      }
      Load& load = job.loads.emplace_back(Load{tensor, shape, data, Access::address(data)});
      if (!job.options.is_asynchronous) continue;
      load.data = Access::copy(data, shape, tensor.dtype());
      bytes += element_count(shape) * size_of(tensor.dtype());
    }
  };
  add(batch.inputs, program.inputs, "input");
  add(batch.labels, program.labels, "label");
  add(batch.label_weights, program.label_weights, "label weight");
  return bytes;
}

Tensor perform(GraphState& graph, const Job& job) {
  const auto start = std::chrono::steady_clock::now();
  Completion completion;
  try {
    completion.result = execute(graph, job);
  } catch (...) {
    completion.error = std::current_exception();
  }
  completion.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const RunOptions& options = job.options;
  if (options.on_completion) options.on_completion(completion);
  if (completion.error && !(options.on_completion && options.is_asynchronous))
    std::rethrow_exception(completion.error);
  return completion.result;
}

Tensor submit(const Graph& graph, Job job, const Batch& batch) {
  const std::shared_ptr<GraphState>& state = Access::pointer(graph);
  std::shared_ptr<const Executable> program;
  {
    const std::lock_guard lock(state->mutex);
    program = state->program;
    job.optimizer = state->optimizer;
  }
  require(program != nullptr, "run", {"the graph has not been compiled"});
  require(job.has_forward || !job.options.for_inference, "run",
          {"only a forward pass can be for inference"});
  require(job.optimizer || job.has_forward || job.has_backward, "run",
          {"the graph has no optimizer"});
  if (job.optimizer) job.optimizer_options = job.optimizer->options();
  job.batch = cut_for(job.options, *program, batch);
  const std::size_t bytes = add_loads(job, *program, batch);
  const bool is_whole = job.batch && job.batch->axes.empty();
  for (const auto& [name, data] : job.options.outputs) {
    const Tensor& output = tensor_named(program->outputs, name, "output");
    check_writable(data, output, is_whole && job.has_forward ? output.shape() : Shape{1});
  }
  if (job.options.is_asynchronous) {
    queue_turn([state, queued = std::move(job)] { perform(*state, queued); }, bytes);
    return program->last_result();
  }
  const Turn turn;
  return perform(*state, job);
}

}  // namespace

Tensor RunnableGraph::result() const {
  GraphState& state = state_of(*this);
  const std::lock_guard lock(state.mutex);
  require(state.program != nullptr, "run", {"the graph has not been compiled"});
  return state.program->last_result();
}

Tensor RunnableGraph::run(const Batch& batch, const RunOptions& options) {
  const bool trains = state_of(*this).role == Role::training && !options.for_inference;
  return submit(*this, {true, trains, trains, options}, batch);
}

Tensor TrainingGraph::forward(const Batch& batch, const RunOptions& options) {
  return submit(*this, {.has_forward = true, .options = options}, batch);
}

void TrainingGraph::backward(const RunOptions& options) {
  submit(*this, {.has_backward = true, .options = options}, {});
}

void TrainingGraph::update(const RunOptions& options) {
  submit(*this, {.has_update = true, .options = options}, {});
}

}  // namespace treadle::graph
