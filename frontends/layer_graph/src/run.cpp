#include "run.h"

#include <algorithm>
#include <chrono>

#include "feeding.h"
#include "treadle/ops.h"
#include "treadle/random.h"

namespace treadle::graph {
namespace {

constexpr std::size_t most_plans = 64;
std::uint64_t passes_so_far = 0;

/// One job on one graph.
class Run {
 public:
  Run(GraphState& graph, const std::shared_ptr<const Executable>& program, const Job& job)
      : graph_(graph), shared_program_(program), program_(*program), job_(job) {}

  void execute() {
    Pass& pass = job_.has_forward ? forward() : earlier_pass();
    if (job_.has_backward && !job_.has_forward) backward(pass);
    check_outputs(pass);
    if (job_.options.profiles_layers && (job_.has_forward || job_.has_backward)) time_layers(pass);
    if (job_.has_update && job_.optimizer)
      update(pass, job_.has_backward ? computed_.gradients : pass.gradients);
    evaluate();
    commit(pass);
    for (const auto& [name, data] : job_.options.outputs) program_.outputs.at(name).read(data);
  }

 private:
  /// Frees the last pass first, so that this one can use its memory.
  Pass& forward() {
    const Feeding feeding(graph_, program_, job_);
    const BatchCut batch = feeding.batch();
    graph_.pass.reset();
    for (const Node& node : graph_.program->nodes) {
      for (const Tensor& result : node.results) {
        state_of(result).value.reset();
        state_of(result).recall = nullptr;
      }
    }
    const bool is_training = graph_.role == Role::training && !job_.options.for_inference;
    Pass& pass = new_pass_.emplace(Pass{++passes_so_far, batch, feeding.load(batch),
                                        feeding.fed_leaves(), random::key(graph_.training_passes)});
    pass.plan = plan_for(request(is_training), pass);
    keep_filters_packed(pass);
    pass.seeds = job_.has_backward ? outside_gradients(graph_, pass) : seeds_to_come(pass);
    computed_ = (*pass.plan)(pass.leaves, pass.key, pass.seeds);
    if (is_training && !job_.has_backward) pass.pending = std::exchange(computed_.gradients, {});
    return pass;
  }

  Pass& earlier_pass() const {
    require(graph_.pass && graph_.pass->plan->request().is_training, "run",
            {"a forward pass in training mode must come first"});
    require(job_.has_backward || graph_.pass->has_gradients, "run",
            {"a gradient pass must come before the update"});
    const Index asked = job_.options.batch_size;
    const BatchCut& batch = graph_.pass->batch;
    require(asked == 0 || asked == batch.size ||
                (batch.axes.empty() && program_.batch_axes.is_declared(asked)),
            "run", {"the batch size is ", asked, ", but was ", batch.size, " in the forward pass"});
    return *graph_.pass;
  }

  void backward(Pass& pass) {
    pass.has_gradients = false;
    pass.inspection.reset();
    std::optional<Values> pending = std::exchange(pass.pending, std::nullopt);
    Request wanted = request(true);
    if (wanted.is_optimized && pass.plan->request().is_optimized)
      wanted.results = pass.plan->request().results;
    if (wanted.signature() != pass.plan->request().signature()) {
      pending.reset();
      pass.plan = plan_for(std::move(wanted), pass);
    }
    pass.seeds = outside_gradients(graph_, pass);
    if (pending) {
      for (std::size_t i = 0; i < pass.seeds.size(); ++i)
        pass.seeds[i].copy_to(pass.seed_memory[i].get(), pass.seeds[i].dtype());
      computed_.gradients = *std::move(pending);
      return;
    }
    Computed again = (*pass.plan)(pass.leaves, pass.key, pass.seeds);
    computed_.gradients = std::move(again.gradients);
    if (!job_.options.profiles_layers) return;
    for (const auto& [id, result] : again.results)
      eval({result.array});  // Kept out of the timings.
  }

  /// Where a leaf keeps the value that `pass` has read.
  static std::optional<Value>& value_in_use(const Pass& pass, const Tensor& leaf) {
    return pass.fed_leaves.contains(leaf.id()) ? state_of(leaf).fed : state_of(leaf).value;
  }

  Request request(bool is_training) const {
    Request made{.is_training = is_training};
    if (is_training) ask_for_gradients(graph_, made);
    Ids stored = graph_.watched;
    stored.insert(program_.last_result().id());
    for (const Tensor& loss : program_.losses) stored.insert(loss.id());
    for (const auto& [name, output] : program_.outputs) stored.insert(output.id());
    made.is_optimized = !job_.options.profiles_layers;
    for (const Node& node : program_.nodes) {
      const bool stores_all =
          !made.is_optimized || (program_.options.debug_layers && node.layer.is_debugged());
      for (const Tensor& result : node.results) {
        if (stores_all || stored.contains(result.id())) made.results.push_back(result);
        if (!made.is_optimized && is_training && is_floating(result.dtype()) &&
            std::count(made.differentiated.begin(), made.differentiated.end(), result) == 0)
          made.differentiated.push_back(result);
      }
    }
    return made;
  }

  std::shared_ptr<Plan> plan_for(Request wanted, const Pass& pass) const {
    std::vector<Index> signature = wanted.signature();
    for (const auto& [id, value] : pass.leaves)
      signature.insert(signature.end(), value.shape.begin(), value.shape.end());
    if (const auto found = graph_.plans.find(signature); found != graph_.plans.end())
      return found->second;
    auto plan = std::make_shared<Plan>(shared_program_, std::move(wanted), graph_.seed, pass.batch,
                                       pass.leaves);
    if (graph_.plans.size() >= most_plans) graph_.plans.clear();
    return graph_.plans[signature] = plan;
  }

  void keep_filters_packed(Pass& pass) const {
    for (const Tensor& leaf : program_.leaves) {
      const auto filter = pass.plan->filters().find(leaf.id());
      Value& value = pass.leaves.at(leaf.id());
      if (filter == pass.plan->filters().end() || value.packing() == filter->second) continue;
      value = densely_packed(value, filter->second);
      if (value.shape == leaf.shape()) value_in_use(pass, leaf) = value;
    }
  }

  static Value densely_packed(const Value& value, const Shape& packing) {
    if (value.packing() == packing) return value;
    Value packed = value.packed_as(packing);
    packed.array = contiguous(packed.array);
    eval({packed.array});
    return packed;
  }

  /// Views of memory that `backward` fills before anything has read it.
  static Arrays seeds_to_come(Pass& pass) {
    Arrays seeds;
    for (const Tensor& result : pass.plan->request().seeded) {
      const Index size = element_count(pass.plan->shape_of(result));
      const auto& memory =
          pass.seed_memory.emplace_back(new std::byte[size * size_of(result.dtype())]);
      seeds.push_back(reshape(Array::view_of(memory.get(), {size}, {1}, result.dtype(), memory),
                              pass.plan->shape_of(result)));
    }
    return seeds;
  }

  void check_outputs(const Pass& pass) const {
    for (const auto& [name, data] : job_.options.outputs) {
      const Tensor& output = program_.outputs.at(name);
      const bool is_own = program_.result_ids.contains(output.id());
      require(is_own || program_.leaf_ids.contains(output.id()) || state_of(output).recall, "run",
              {"the output '", name, "' is not part of this graph"});
      const std::optional<Value> held = is_own ? std::nullopt : current_value(output);
      check_writable(data, output, held ? held->shape : pass.batch.shape_of(output));
    }
  }

  void time_layers(const Pass& pass) {
    using Clock = std::chrono::steady_clock;
    if (job_.has_forward) graph_.timings.clear();
    std::erase_if(graph_.timings, [](const LayerTiming& timing) { return timing.is_gradient; });
    const auto time = [&](const Node& node, const Tensors& tensors, bool is_gradient) {
      const Values& values = is_gradient ? computed_.gradients : computed_.results;
      Arrays arrays;
      for (const Tensor& tensor : tensors) {
        if (values.contains(tensor.id())) arrays.push_back(values.at(tensor.id()).array);
      }
      const Clock::time_point start = Clock::now();
      eval(arrays);
      synchronize();
      const std::chrono::duration<double> taken = Clock::now() - start;
      graph_.timings.push_back({node.layer, is_gradient, taken.count()});
    };
    for (const Node& node : program_.nodes) {
      if (job_.has_forward) time(node, node.results, false);
    }
    if (!job_.has_backward || !pass.plan->request().is_training) return;
    // A gradient is whole, and is charged, at the first node that uses its tensor.
    std::vector<Tensors> first_used;
    Ids seen;
    for (const Node& node : program_.nodes) {
      first_used.emplace_back();
      for (const Tensors* tensors : {&node.sources, &node.layer.weights()}) {
        for (const Tensor& tensor : *tensors) {
          if (seen.insert(tensor.id()).second) first_used.back().push_back(tensor);
        }
      }
    }
    for (std::size_t i = first_used.size(); i-- > 0;) time(program_.nodes[i], first_used[i], true);
  }

  bool is_trained_by_earlier_peer(const Tensor& tensor) const {
    if (!graph_.links) return false;
    for (const auto& link : *graph_.links) {
      const std::shared_ptr<GraphState> peer = link.lock();
      if (peer.get() == &graph_) break;
      if (peer && peer->program && peer->optimizer &&
          peer->program->trainable_ids.contains(tensor.id()))
        return true;
    }
    return false;
  }

  Value latest_value(const Pass& pass, const Tensor& leaf) const {
    const auto changed = computed_.changes.find(leaf.id());
    if (changed != computed_.changes.end()) return changed->second;
    if (pass.fed_leaves.contains(leaf.id())) return pass.leaves.at(leaf.id());
    return settled_value(leaf).value();
  }

  void update(const Pass& pass, const Values& gradients) {
    const UpdateRule& rule = job_.optimizer.value().rule();
    for (const Tensor& tensor : program_.trainable) {
      const auto own = gradients.find(tensor.id());
      detail::TensorState& state = state_of(tensor);
      if (own == gradients.end() || !state.is_updatable || is_trained_by_earlier_peer(tensor))
        continue;
      const Value gradient = summed_with_peers(graph_, tensor, own->second);
      const Shape packing = gradient.packing();
      const Value value = latest_value(pass, tensor);
      const auto fixed = program_.fixed_elements.find(state.id);
      Trainee& trainee =
          trainees_.emplace_back(Trainee{tensor, value.packed_as(packing), gradient, {}, {}});
      if (fixed != program_.fixed_elements.end()) trainee.fixed = fixed->second;
      complete_optimizer_state(tensor, rule);
      for (std::size_t i = 0; i < state_count(rule); ++i) {
        state.optimizer_state[i] = densely_packed(state.optimizer_state[i], packing);
        trainee.state.push_back(state.optimizer_state[i]);
      }
    }
    // Linked graphs that share an optimizer share a time step, until one of them comes again.
    time_step_ = Access::pointer(job_.optimizer.value())->time_step;
    if (graph_.updated_at == time_step_) ++time_step_;
    if (!trainees_.empty())
      graph_.updater.apply(rule, job_.optimizer_options, time_step_, trainees_);
  }

  void evaluate() const {
    Arrays arrays;
    for (const Values* values : {&computed_.results, &computed_.changes, &computed_.gradients}) {
      for (const auto& [id, value] : *values) arrays.push_back(value.array);
    }
    for (const Trainee& trainee : trainees_) {
      arrays.push_back(trainee.value.array);
      for (const Value& entry : trainee.state) arrays.push_back(entry.array);
    }
    eval(arrays);
  }

  void commit(Pass& pass) {
    if (job_.has_backward) {
      pass.gradients = std::move(computed_.gradients);
      pass.has_gradients = true;
    }
    if (job_.has_forward) commit_forward(pass);
    if (!job_.has_update || !job_.optimizer) return;
    for (const Trainee& trainee : trainees_) {
      detail::TensorState& state = state_of(trainee.tensor);
      state.overwrite(trainee.value, nullptr);
      state.is_learned = true;
      graph_.pass.value().fed_leaves.erase(state.id);
      std::copy(trainee.state.begin(), trainee.state.end(), state.optimizer_state.begin());
    }
    const auto& optimizer = Access::pointer(*job_.optimizer);
    graph_.updated_at = time_step_;
    bool is_last = true;
    for (const auto& peer : peers_of(graph_)) {
      if (peer->optimizer && Access::pointer(*peer->optimizer) == optimizer)
        is_last = is_last && peer->updated_at == time_step_;
    }
    optimizer->time_step = time_step_ + (is_last ? 1 : 0);
  }

  void commit_forward(Pass& pass) {
    for (const Tensor& leaf : program_.leaves) {
      const auto changed = computed_.changes.find(leaf.id());
      if (changed == computed_.changes.end()) continue;
      value_in_use(pass, leaf) = changed->second;
      if (!pass.fed_leaves.contains(leaf.id())) state_of(leaf).is_learned = true;
    }
    const std::weak_ptr<GraphState> owner = graph_.weak_from_this();
    for (const Node& node : program_.nodes) {
      for (const Tensor& result : node.results) {
        const auto stored = computed_.results.find(result.id());
        if (stored != computed_.results.end()) {
          state_of(result).value = stored->second;
          continue;
        }
        state_of(result).recall = [owner, id = result.id()] {
          const std::shared_ptr<GraphState> graph = owner.lock();
          return graph ? recall_result(*graph, id) : std::nullopt;
        };
      }
    }
    if (pass.plan->request().is_training) ++graph_.training_passes;
    graph_.pass = std::move(pass);
  }

  GraphState& graph_;
  const std::shared_ptr<const Executable>& shared_program_;
  const Executable& program_;
  const Job& job_;
  std::optional<Pass> new_pass_;
  Computed computed_;
  std::vector<Trainee> trainees_;
  Index time_step_ = 0;
};

/// For inference without labels, a training graph leaves its losses out.
std::shared_ptr<const Executable> program_for(GraphState& graph, const Job& job) {
  const Executable& program = *graph.program;
  if (!job.options.for_inference) {
    require(!graph.loss || std::ranges::count(program.nodes, *graph.loss, &Node::layer) > 0, "run",
            {"the loss layer needs one label, got 0"});
    return graph.program;
  }
  if (program.labels.empty() || Feeding(graph, program, job).has_labels()) return graph.program;
  if (!graph.unlabelled_program) {
    Structure structure = without_losses(graph.structure, [&](const Tensor& labels) {
      const auto is_it = [&](const auto& named) { return named.second == labels; };
      return std::ranges::any_of(program.labels, is_it) ||
             std::ranges::any_of(program.label_weights, is_it);
    });
    structure.labels.clear();
    structure.label_weights.clear();
    structure.parameters.clear();
    graph.unlabelled_program =
        std::make_shared<Executable>(std::move(structure), program.options, false);
  }
  return graph.unlabelled_program;
}

}  // namespace

Tensor execute(GraphState& graph, const Job& job) {
  const std::shared_ptr<const Executable> program = program_for(graph, job);
  const StreamScope scope(program->device);
  Run(graph, program, job).execute();
  return program->last_result();
}

}  // namespace treadle::graph
