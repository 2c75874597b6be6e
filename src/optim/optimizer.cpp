#include "treadle/optim/optimizer.h"

#include "base/error.h"
#include "optim/prefixes.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/elementwise.h"

namespace treadle::optim {
namespace {

std::string keys_of(const State& state) {
  std::string keys;
  for (const auto& [key, array] : state) keys += (keys.empty() ? "'" : ", '") + key + "'";
  return keys;
}

std::string prefix_of(std::size_t optimizer) { return "states." + std::to_string(optimizer); }

}  // namespace

void OptimizerBase::update(nn::Module& model, const NamedArrays& gradients) {
  model.update(apply_gradients(gradients, model.parameters()));
}

Optimizer::Optimizer(const Rule& rule, double learning_rate)
    : rule_(rule), learning_rate_(Array(learning_rate)) {
  validate(rule_);
}

Optimizer::Optimizer(const Rule& rule, Schedule learning_rate)
    : rule_(rule), schedule_(std::move(learning_rate)) {
  validate(rule_);
  require(schedule_ != nullptr, "Optimizer", "the schedule is empty");
  learning_rate_ = schedule_(step_);
}

Optimizer::Optimizer(const Adafactor& rule) : rule_(rule) {
  validate(rule_);
  require(rule.relative_step, "Adafactor", "needs a learning rate when relative_step is off");
}

void Optimizer::init(const NamedArrays& parameters) {
  for (const auto& [name, parameter] : parameters) {
    if (!states_.contains(name)) states_.emplace(name, initial_state(rule_, parameter));
  }
}

NamedArrays Optimizer::apply_gradients(const NamedArrays& gradients,
                                       const NamedArrays& parameters) {
  const OptionalArray rate = schedule_ ? schedule_(step_) : learning_rate_;
  const Array next_step = step_ + 1;
  std::map<std::string, State> next_states;
  NamedArrays next;
  for (const auto& [name, gradient] : gradients) {
    const auto parameter = parameters.find(name);
    require(parameter != parameters.end(), "Optimizer", "there is no parameter {}", name);
    const auto known = states_.find(name);
    try {
      Updated updated =
          optim::update(rule_, parameter->second, gradient,
                        known == states_.end() ? initial_state(rule_, gradient) : known->second,
                        rate ? Operand(*rate) : Operand(0.0), next_step);
      next.emplace(name, std::move(updated.parameter));
      next_states.emplace(name, std::move(updated.state));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(error.what() + (" (at " + name + ")"));
    }
  }
  next_states.merge(states_);  // Parameters without a gradient keep their state.
  states_ = std::move(next_states);
  learning_rate_ = rate;
  step_ = next_step;
  return next;
}

Array Optimizer::learning_rate() const {
  require(learning_rate_.has_value(), "Optimizer", "this Adafactor makes its own learning rate");
  return *learning_rate_;
}

void Optimizer::set_learning_rate(double rate) { learning_rate_ = Array(rate); }

NamedArrays Optimizer::state() const {
  NamedArrays all{{"step", step_}};
  if (learning_rate_) all.emplace("learning_rate", *learning_rate_);
  for (const auto& [name, state] : states_) add_under(all, name, state);
  return all;
}

void Optimizer::set_state(const NamedArrays& state) {
  const auto step = state.find("step");
  require(step != state.end() && step->second.ndim() == 0 && is_integer(step->second.dtype()),
          "set_state", "an optimizer's state needs a 0-d integer called step");
  const auto rate = state.find("learning_rate");
  require(rate != state.end() || !learning_rate_, "set_state", "the state lacks learning_rate");

  std::map<std::string, State> states;
  for (const auto& [path, array] : state) {
    if (path == "step" || path == "learning_rate") continue;
    const std::size_t dot = path.rfind('.');
    require(dot != std::string::npos, "set_state", "{} is no part of an optimizer's state", path);
    states[path.substr(0, dot)].emplace(path.substr(dot + 1), array);
  }
  const std::string of_vector = keys_of(initial_state(rule_, zeros({1})));
  const std::string of_matrix = keys_of(initial_state(rule_, zeros({1, 1})));
  for (const auto& [name, own] : states) {
    const std::string keys = keys_of(own);
    require(keys == of_vector || keys == of_matrix, "set_state",
            "{} has the state {}, but this rule keeps {}; was it made by another optimizer?", name,
            keys, of_matrix);
  }
  states_ = std::move(states);
  step_ = step->second;
  if (rate != state.end()) learning_rate_ = rate->second;
}

MultiOptimizer::MultiOptimizer(std::vector<Optimizer> optimizers, std::vector<Filter> filters)
    : optimizers_(std::move(optimizers)), filters_(std::move(filters)) {
  require(optimizers_.size() == filters_.size() + 1, "MultiOptimizer",
          "needs one optimizer more than filters, got {} and {}", optimizers_.size(),
          filters_.size());
}

std::vector<NamedArrays> MultiOptimizer::shares_of(const NamedArrays& arrays) const {
  std::vector<NamedArrays> shares(optimizers_.size());
  for (const auto& [name, array] : arrays) {
    std::size_t owner = 0;
    while (owner < filters_.size() && !filters_[owner](name, array)) ++owner;
    shares[owner].emplace(name, array);
  }
  return shares;
}

void MultiOptimizer::init(const NamedArrays& parameters) {
  const std::vector<NamedArrays> shares = shares_of(parameters);
  for (std::size_t i = 0; i < shares.size(); ++i) optimizers_[i].init(shares[i]);
}

NamedArrays MultiOptimizer::apply_gradients(const NamedArrays& gradients,
                                            const NamedArrays& parameters) {
  const std::vector<NamedArrays> shares = shares_of(gradients);
  std::vector<Optimizer> changed = optimizers_;
  NamedArrays next;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    next.merge(changed[i].apply_gradients(shares[i], parameters));
  }
  optimizers_ = std::move(changed);
  return next;
}

void MultiOptimizer::set_learning_rate(double rate) {
  for (Optimizer& optimizer : optimizers_) optimizer.set_learning_rate(rate);
}

NamedArrays MultiOptimizer::state() const {
  NamedArrays all;
  for (std::size_t i = 0; i < optimizers_.size(); ++i) {
    add_under(all, prefix_of(i), optimizers_[i].state());
  }
  return all;
}

void MultiOptimizer::set_state(const NamedArrays& state) {
  NamedArrays unused = state;
  std::vector<Optimizer> changed = optimizers_;
  for (std::size_t i = 0; i < changed.size(); ++i) {
    const NamedArrays own = take_under(unused, prefix_of(i));
    require(!own.empty(), "set_state", "the state lacks {}", prefix_of(i));
    changed[i].set_state(own);
  }
  if (!unused.empty()) {
    fail("set_state", "{} belongs to none of the {} optimizers", unused.begin()->first,
         changed.size());
  }
  optimizers_ = std::move(changed);
}

Array clip_gradients(NamedArrays& gradients, double max_norm) {
  Arrays listed;
  for (const auto& [name, gradient] : gradients) listed.push_back(gradient);
  const Clipped clipped = clip_grad_norm(listed, max_norm);
  auto next = clipped.gradients.begin();
  for (auto& [name, gradient] : gradients) gradient = *next++;
  return clipped.norm;
}

}  // namespace treadle::optim
