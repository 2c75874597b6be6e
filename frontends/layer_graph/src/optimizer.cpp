#include <cmath>

#include "fields.h"
#include "update.h"

namespace treadle::graph {
namespace {

// In the order of `UpdateRule`.
constexpr std::string_view rule_names[] = {"SGD", "Adam", "AdamW", "RMSProp"};
constexpr UpdateRule default_rules[] = {Sgd{}, Adam{}, AdamW{}, RmsProp{}};

void describe(Sgd& rule, Fields& fields) {
  fields.real("momentum", rule.momentum, 0);
  fields.flag("nesterov", rule.nesterov);
}

template <class AnyAdam>
void describe(AnyAdam& rule, Fields& fields) {
  fields.share("beta1", rule.beta1);
  fields.share("beta2", rule.beta2);
  fields.real("epsilon", rule.epsilon, 0);
  fields.flag("amsgrad", rule.amsgrad);
}

void describe(RmsProp& rule, Fields& fields) {
  fields.real("momentum", rule.momentum, 0);
  fields.real("alpha", rule.alpha, 0, 1);
  fields.real("epsilon", rule.epsilon, 0);
  fields.flag("centered", rule.centered);
}

Record describe_all(UpdateRule& rule, OptimizerOptions& options, Index& time_step,
                    const Record* source) {
  Fields fields(rule_names[rule.index()], source);
  std::visit([&](auto& chosen) { describe(chosen, fields); }, rule);
  fields.real("learning_rate", options.learning_rate);
  fields.flag("clips", options.clips);
  fields.choice("clipping", options.clipping, Clipping::by_global_norm);
  fields.real("clip_min", options.clip_min, -HUGE_VAL, HUGE_VAL);
  fields.real("clip_max", options.clip_max, options.clip_min, HUGE_VAL);
  fields.real("max_norm", options.max_norm, 0, HUGE_VAL);
  fields.real("global_norm", options.global_norm, 0);
  fields.real("gradient_rescale", options.gradient_rescale);
  fields.choice("regularization", options.regularization, Regularization::l2);
  fields.real("regularization_scale", options.regularization_scale);
  fields.integer("time_step", time_step, 1, Index{1} << 53);
  return std::move(fields.record);
}

}  // namespace

Optimizer::Optimizer(const UpdateRule& rule, const OptimizerOptions& options, Index time_step)
    : state_(std::make_shared<detail::OptimizerState>()) {
  state_->rule = rule;
  state_->options = options;
  describe_all(state_->rule, state_->options, time_step, nullptr);
  state_->time_step = time_step;
}

const UpdateRule& Optimizer::rule() const { return state_->rule; }

OptimizerOptions Optimizer::options() const {
  const std::lock_guard lock(state_->mutex);
  return state_->options;
}

void Optimizer::set_learning_rate(double learning_rate) const {
  Fields(detail::kind_of(*this), nullptr).real("learning_rate", learning_rate);
  const std::lock_guard lock(state_->mutex);
  state_->options.learning_rate = learning_rate;
}

void Optimizer::set_clips(bool clips) const {
  const std::lock_guard lock(state_->mutex);
  state_->options.clips = clips;
}

Index Optimizer::time_step() const {
  const Turn turn;
  return state_->time_step;
}

Optimizer detail::optimizer_from(std::string_view kind, const Record& record) {
  for (UpdateRule rule : default_rules) {
    if (rule_names[rule.index()] != kind) continue;
    OptimizerOptions options;
    Index time_step = 1;
    describe_all(rule, options, time_step, &record);
    return {rule, options, time_step};
  }
  fail("Optimizer", {"there is no kind '", kind, "'"});
}

std::string_view detail::kind_of(const Optimizer& optimizer) {
  return rule_names[optimizer.rule().index()];
}

Record detail::record_of(const Optimizer& optimizer) {
  UpdateRule rule = optimizer.rule();
  OptimizerOptions options = optimizer.options();
  Index time_step = Access::pointer(optimizer)->time_step;
  return describe_all(rule, options, time_step, nullptr);
}

}  // namespace treadle::graph
