#pragma once

#include "treadle/nn/transforms.h"
#include "treadle/optim/optimizer.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::optim {

struct StepOptions {
  /// If given, the gradients are clipped to this joint norm.
  std::optional<double> max_norm = std::nullopt;
};

/// A whole step of training, compiled with `nn::compile`. It takes the arguments of `loss`,
/// differentiates the first result, updates `model`, and gives all results, evaluated.
///
/// A step that fails, say at a label out of range, leaves `model`, `optimizer` and the random key
/// as they were. For that it holds the old arrays until the new ones exist; to have them
/// overwritten in place, compile a step of your own. `model` and `optimizer` must outlive the step.
Function training_step(nn::Module& model, OptimizerBase& optimizer, Function loss,
                       const StepOptions& options = {});

/// The same for a `loss` that takes each array as an argument, and gives `Array` or `Arrays`.
///
///     const auto step = optim::training_step(model, optimizer, [&](Array x, Array y) {
///       return mean(nn::losses::cross_entropy(model(x), y));
///     });
///     const float loss = step(images, labels).item<float>();
template <class Loss>
  requires(!std::convertible_to<Loss, Function>)
auto training_step(nn::Module& model, OptimizerBase& optimizer, Loss loss,
                   const StepOptions& options = {}) {
  const auto with_signature =
      [&]<class Result, class... Inputs>(std::function<Result(Inputs...)> f) {
        const auto spread = [f]<std::size_t... I>(const Arrays& batch, std::index_sequence<I...>) {
          return Arrays{f(batch[I]...)};
        };
        const Function listed = [spread](const Arrays& batch) {
          return spread(batch, std::index_sequence_for<Inputs...>());
        };
        const Function step = training_step(model, optimizer, listed, options);
        return std::function([step](Inputs... batch) -> Result {
          if constexpr (std::same_as<Result, Arrays>) {
            return step({batch...});
          } else {
            return step({batch...})[0];
          }
        });
      };
  return with_signature(std::function(std::move(loss)));
}

/// Writes all that is needed to resume, whole or not at all, to a file whose name ends in
/// ".safetensors": the parameters under "model.", the optimizer's state under "optimizer.", and the
/// thread's "random_key".
void save_checkpoint(const std::string& path, const nn::Module& model,
                     const OptimizerBase& optimizer, const Metadata& metadata = {});
/// Restores all three, or throws and restores none. Gives the metadata.
Metadata load_checkpoint(const std::string& path, nn::Module& model, OptimizerBase& optimizer);

}  // namespace treadle::optim
TREADLE_PUBLIC_END
