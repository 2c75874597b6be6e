#pragma once

#include "treadle/nn/module.h"
#include "treadle/optim.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::optim {

/// What all optimizers offer. `state()` has the names of Python's `tree_flatten(optimizer.state)`,
/// so each can resume from a file that the other wrote. A call that throws changes nothing.
class OptimizerBase : public nn::Stateful {
 public:
  /// Makes the state of each parameter that has none. An update does so when it needs to.
  virtual void init(const NamedArrays& parameters) = 0;
  /// Makes one step, and gives the next value of each parameter that has a gradient.
  virtual NamedArrays apply_gradients(const NamedArrays& gradients,
                                      const NamedArrays& parameters) = 0;
  /// Makes one step, and gives `model` the new parameters. They and the state are lazy.
  void update(nn::Module& model, const NamedArrays& gradients);

  /// The number of updates so far.
  virtual Array step() const = 0;
  /// The rate of the latest update.
  virtual Array learning_rate() const = 0;
  /// The new rate lasts unless there is a schedule.
  virtual void set_learning_rate(double rate) = 0;
};

/// Applies one rule, and keeps "step", "learning_rate" and the rule's state for each parameter,
/// such as "layers.0.weight.m".
///
///     Optimizer adamw(Adam{.weight_decay = 0.01}, cosine_decay(1e-3, 5000));
class Optimizer final : public OptimizerBase {
 public:
  Optimizer(const Rule& rule, double learning_rate);
  Optimizer(const Rule& rule, Schedule learning_rate);
  /// For `relative_step`, with which the rule makes its own rate.
  explicit Optimizer(const Adafactor& rule);

  const Rule& rule() const { return rule_; }

  void init(const NamedArrays& parameters) override;
  NamedArrays apply_gradients(const NamedArrays& gradients, const NamedArrays& parameters) override;
  Array step() const override { return step_; }
  Array learning_rate() const override;
  void set_learning_rate(double rate) override;
  NamedArrays state() const override;
  void set_state(const NamedArrays& state) override;

 private:
  Rule rule_;
  Schedule schedule_;
  Array step_{0, Dtype::uint64};
  OptionalArray learning_rate_;
  std::map<std::string, State> states_;
};

/// Gives each parameter to the first optimizer whose filter accepts it, or else to the last. The
/// state of optimizer `i` is under "states.i".
class MultiOptimizer final : public OptimizerBase {
 public:
  /// Takes a parameter's name and its gradient.
  using Filter = std::function<bool(const std::string&, const Array&)>;

  /// There is one filter for each optimizer but the last.
  MultiOptimizer(std::vector<Optimizer> optimizers, std::vector<Filter> filters);

  const std::vector<Optimizer>& optimizers() const { return optimizers_; }

  void init(const NamedArrays& parameters) override;
  NamedArrays apply_gradients(const NamedArrays& gradients, const NamedArrays& parameters) override;
  Array step() const override { return optimizers_[0].step(); }
  /// That of the first optimizer. Setting it sets that of all.
  Array learning_rate() const override { return optimizers_[0].learning_rate(); }
  void set_learning_rate(double rate) override;
  NamedArrays state() const override;
  void set_state(const NamedArrays& state) override;

 private:
  std::vector<NamedArrays> shares_of(const NamedArrays& arrays) const;

  std::vector<Optimizer> optimizers_;
  std::vector<Filter> filters_;
};

/// `clip_grad_norm` in place. Gives the norm before clipping.
Array clip_gradients(NamedArrays& gradients, double max_norm);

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
