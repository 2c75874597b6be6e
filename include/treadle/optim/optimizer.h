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

}  // namespace treadle::optim
TREADLE_PUBLIC_END
