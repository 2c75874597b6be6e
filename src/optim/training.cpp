#include "treadle/optim/optimizer.h"

#include "base/error.h"
#include "nn/snapshot.h"
#include "optim/prefixes.h"

namespace treadle::optim {
namespace {

/// Runs `change` and evaluates its results and all state, or puts the state back if that fails.
Arrays all_or_nothing(const nn::Holders& holders, const std::function<Arrays()>& change) {
  const nn::Snapshot before(holders);
  try {
    Arrays results = change();
    eval(nn::Snapshot(holders).appended_to(results));
    return results;
  } catch (...) {
    before.restore(holders);
    throw;
  }
}

}  // namespace

Function training_step(nn::Module& model, OptimizerBase& optimizer, Function loss,
                       const StepOptions& options) {
  const auto step = [&model, &optimizer, loss = std::move(loss), options](const Arrays& batch) {
    nn::WithGradients<Arrays> result = nn::value_and_grad(model, loss)(batch);
    if (options.max_norm) clip_gradients(result.gradients, *options.max_norm);
    optimizer.update(model, result.gradients);
    return result.value;
  };
  const nn::Holders holders{model, optimizer};
  return [holders, compiled = nn::compile(step, holders)](const Arrays& batch) {
    return all_or_nothing(holders, [&] { return compiled(batch); });
  };
}

void save_checkpoint(const std::string& path, const nn::Module& model,
                     const OptimizerBase& optimizer, const Metadata& metadata) {
  require(path.ends_with(".safetensors"), "save_checkpoint",
          "the name must end in .safetensors: {}", path);
  NamedArrays all{{"random_key", random::state()}};
  add_under(all, "model", model.parameters());
  add_under(all, "optimizer", optimizer.state());
  save_safetensors(path, all, metadata);
}

Metadata load_checkpoint(const std::string& path, nn::Module& model, OptimizerBase& optimizer) {
  Safetensors file = load_safetensors(path);
  const NamedArrays weights = take_under(file.arrays, "model");
  const NamedArrays state = take_under(file.arrays, "optimizer");
  require<FileError>(file.arrays.size() == 1 && file.arrays.contains("random_key"),
                     "load_checkpoint", "{} was not written by save_checkpoint", path);
  all_or_nothing({model, optimizer}, [&] {
    model.load_weights(weights);
    optimizer.set_state(state);
    random::set_state(file.arrays.at("random_key"));
    return Arrays{};
  });
  return std::move(file.metadata);
}

}  // namespace treadle::optim
