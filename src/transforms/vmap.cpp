#include "graph/trace.h"
#include "ops/linalg/matmul.h"
#include "ops/reduce/reduce.h"
#include "treadle/ops/indexing.h"
#include "treadle/transforms.h"

namespace treadle {
namespace {

using MappedAxes = std::vector<std::optional<int>>;

std::optional<int> axis_for(const MappedAxes& axes, std::size_t i, std::size_t count,
                            const char* role) {
  require(axes.empty() || axes.size() == count, "vmap", "there are {} axes for {} {}", axes.size(),
          count, role);
  return axes.empty() ? 0 : axes[i];
}

// For a primitive with no rule that fits: one application for each entry of the batch.
Arrays map_by_looping(const Site& site, const Inputs& inputs, const Flags& batched) {
  std::vector<Arrays> columns(site.results().size());
  for (Index entry = 0; entry < batch_size(inputs, batched); ++entry) {
    Inputs each;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      each.push_back(batched[i] ? subscript(inputs[i], {entry}) : inputs[i]);
    const Array applied = site.reapply(std::move(each));
    const Arrays outputs = node(applied).results.empty() ? Arrays{applied} : outputs_of(applied);
    for (std::size_t i = 0; i < outputs.size(); ++i) columns[i].push_back(outputs[i]);
  }
  Arrays stacked;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Array& like = site.results()[i];
    stacked.push_back(columns[i].empty() ? zeros(join({0}, like.shape()), like.dtype())
                                         : stack(columns[i]));
  }
  return stacked;
}

// Whether the op's rule is known to write no length into the graph unnoticed.
bool maps_for_any_shape(const Primitive& op) {
  return op.function() || dynamic_cast<const Matmul*>(&op) != nullptr ||
         dynamic_cast<const Reduce*>(&op) != nullptr;
}

// Appends the batched value of each step to those of the tracers. A tuple has several.
void map_steps(const Tape& tape, std::vector<Arrays>& values) {
  for (const auto& [site, sources] : tape.steps) {
    if (const auto* output = dynamic_cast<const Output*>(site.primitive.get())) {
      values.push_back({values[sources[0]][output->index]});
      continue;
    }
    Inputs inputs = site.inputs;
    Flags batched;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      batched.push_back(sources[i] != Tape::constant);
      if (batched[i]) inputs[i] = values[sources[i]][0];
    }
    if (Trace::is_shapeless() && !maps_for_any_shape(*site.primitive)) Trace::fix_shapes();
    const StreamScope scope(node(site.output).stream);
    std::optional<Arrays> results = site.primitive->vmap(site, inputs, batched);
    values.push_back(results ? *std::move(results) : map_by_looping(site, inputs, batched));
  }
}

Tape record_one_entry(const Function& function, Arrays arguments, const MappedAxes& axes,
                      std::vector<Arrays>& batches) {
  Trace trace(Trace::Kind::batch);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<int> axis = axis_for(axes, i, arguments.size(), "arguments");
    if (!axis) continue;
    const Array batch =
        moveaxis(arguments[i], normalize_axis("vmap", *axis, arguments[i].ndim()), 0);
    batches.push_back({batch});
    require(batch.shape(0) == batches[0][0].shape(0), "vmap",
            "the mapped axes must have one length, got {} and {}", batches[0][0].shape(0),
            batch.shape(0));
    arguments[i] = trace.placeholder(part(batch.shape(), 1), batch.dtype());
  }
  require(!batches.empty(), "vmap", "at least one argument must have an axis to map over");
  return trace.record(function(arguments));
}

}  // namespace

Function vmap(Function function, MappedAxes in_axes, MappedAxes out_axes) {
  return [function = std::move(function), in_axes = std::move(in_axes),
          out_axes = std::move(out_axes)](const Arrays& arguments) {
    std::vector<Arrays> values;
    const Tape tape = record_one_entry(function, arguments, in_axes, values);
    map_steps(tape, values);
    Arrays outputs = tape.outputs;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const int source = tape.output_sources[i];
      const std::optional<int> axis = axis_for(out_axes, i, outputs.size(), "results");
      require(axis || source == Tape::constant, "vmap",
              "result {} depends on the batch, so it needs an axis", i);
      if (!axis) continue;
      const Array batch = source != Tape::constant
                              ? values[source][0]
                              : with_batch(outputs[i], false, values[0][0].shape(0));
      outputs[i] = moveaxis(batch, 0, normalize_axis("vmap", *axis, batch.ndim()));
    }
    return outputs;
  };
}

}  // namespace treadle
