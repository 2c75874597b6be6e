#include "update.h"

#include <array>

#include "lowering.h"
#include "treadle/ops.h"
#include "treadle/optim.h"

namespace treadle::graph {
namespace {

struct Layout {
  Shape shape;
  bool is_channels_last;
  std::pair<Index, Index> fixed;
};

std::array<const char*, 3> state_names(const UpdateRule& rule) {
  if (std::holds_alternative<Sgd>(rule)) return {"v"};
  return {"m", "v", std::holds_alternative<RmsProp>(rule) ? "u" : "v_max"};
}

Arrays clipped(Arrays gradients, const OptimizerOptions& options) {
  if (!options.clips) return gradients;
  if (options.clipping == Clipping::by_global_norm) {
    const auto norm = options.global_norm != 0 ? std::optional(options.global_norm) : std::nullopt;
    return optim::clip_grad_norm(gradients, options.max_norm, {.eps = 0, .norm = norm}).gradients;
  }
  for (Array& gradient : gradients) {
    gradient = options.clipping == Clipping::by_norm
                   ? optim::clip_grad_norm({gradient}, options.max_norm, {.eps = 0}).gradients[0]
                   : clip(gradient, options.clip_min, options.clip_max);
  }
  return gradients;
}

optim::Rule engine_rule(const UpdateRule& rule, const OptimizerOptions& options) {
  const auto as_adam = [](const auto& adam, double decay) {
    return optim::Adam{.beta1 = adam.beta1,
                       .beta2 = adam.beta2,
                       .eps = adam.epsilon,
                       .bias_correction = true,
                       .weight_decay = decay,
                       .amsgrad = adam.amsgrad};
  };
  if (const auto* adam = std::get_if<Adam>(&rule)) return as_adam(*adam, 0);
  if (const auto* adamw = std::get_if<AdamW>(&rule))
    return as_adam(*adamw, options.regularization_scale);
  if (const auto* rms = std::get_if<RmsProp>(&rule))
    return optim::RmsProp{rms->alpha, positive(rms->epsilon), rms->momentum, rms->centered};
  const auto& [momentum, nesterov] = std::get<Sgd>(rule);
  return optim::Sgd{.momentum = momentum, .nesterov = nesterov && momentum > 0};
}

Array regularized(Array gradient, const Array& weight, const UpdateRule& rule,
                  const OptimizerOptions& options) {
  if (options.gradient_rescale != 1) gradient = gradient * options.gradient_rescale;
  const double scale = std::holds_alternative<AdamW>(rule) ? 0 : options.regularization_scale;
  if (options.regularization == Regularization::none || scale == 0) return gradient;
  return gradient + scale * (options.regularization == Regularization::l1 ? sign(weight) : weight);
}

Array keep_fixed(const Array& old, const Array& next, const Layout& layout) {
  const auto [first, last] = layout.fixed;
  if (first == last) return next;
  const Array positions = reshape(arange(0, next.size(), 1, Dtype::int64), layout.shape);
  const Value form(next, layout.shape, layout.is_channels_last);
  const Value is_fixed((positions >= first) & (positions < last));
  return where(is_fixed.packed_as(form.packing()).array, old, next);
}

// The arguments are the learning rate, the step, and for each trainee its gradient, its value and
// its state. The results are the values and the states.
Arrays update_all(const UpdateRule& rule, const OptimizerOptions& options,
                  const std::vector<Layout>& layouts, const Arrays& arguments) {
  const std::size_t count = state_count(rule);
  const auto names = state_names(rule);
  const auto own = [&](std::size_t trainee) { return &arguments[2 + trainee * (2 + count)]; };
  Arrays gradients;
  for (std::size_t i = 0; i < layouts.size(); ++i)
    gradients.push_back(astype(own(i)[0], own(i)[2].dtype()));
  gradients = clipped(std::move(gradients), options);
  Arrays results;
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    const Array& weight = own(i)[1];
    const Array wide = astype(weight, own(i)[2].dtype());
    const Array gradient = regularized(astype(gradients[i], wide.dtype()), wide, rule, options);
    optim::State state;
    for (std::size_t j = 0; j < count; ++j) state.emplace(names[j], own(i)[2 + j]);
    if (const auto* sgd = std::get_if<Sgd>(&rule); sgd != nullptr && sgd->momentum == 0)
      state.at("v") = gradient;  // The engine's rule does not keep it up.
    const optim::Updated next = optim::update(engine_rule(rule, options), wide, gradient,
                                              std::move(state), arguments[0], arguments[1]);
    results.push_back(keep_fixed(weight, astype(next.parameter, weight.dtype()), layouts[i]));
    for (std::size_t j = 0; j < count; ++j) results.push_back(next.state.at(names[j]));
  }
  return results;
}

}  // namespace

std::size_t state_count(const UpdateRule& rule) {
  if (const auto* adam = std::get_if<Adam>(&rule)) return adam->amsgrad ? 3 : 2;
  if (const auto* adamw = std::get_if<AdamW>(&rule)) return adamw->amsgrad ? 3 : 2;
  if (const auto* rms = std::get_if<RmsProp>(&rule)) return rms->centered ? 3 : 2;
  return 1;
}

void complete_optimizer_state(const Tensor& tensor, const UpdateRule& rule) {
  detail::TensorState& owner = state_of(tensor);
  std::vector<Value>& state = owner.optimizer_state;
  if (const std::size_t last = owner.optimizer_rule.value_or(rule.index()); last != rule.index()) {
    owner.states_of_other_rules[last] = std::move(state);
    state = std::exchange(owner.states_of_other_rules[rule.index()], {});
    owner.borrowed_optimizer_state.clear();
  }
  owner.optimizer_rule = rule.index();
  while (state.size() < state_count(rule)) {
    const Array nothing = contiguous(zeros(tensor.shape(), optimizer_state_dtype(tensor)));
    eval({nothing});
    state.emplace_back(nothing);
  }
}

void Updater::apply(const UpdateRule& rule, const OptimizerOptions& options, Index time_step,
                    std::vector<Trainee>& trainees) {
  std::vector<Index> signature{options.clips ? 1 : 0};
  Arrays arguments{Array(options.learning_rate), Array(static_cast<double>(time_step))};
  for (const Trainee& trainee : trainees) {
    signature.push_back(static_cast<Index>(trainee.tensor.id()));
    signature.push_back(trainee.value.is_channels_last ? 1 : 0);
    arguments.push_back(trainee.gradient.array);
    arguments.push_back(trainee.value.array);
    for (const Value& entry : trainee.state) arguments.push_back(entry.array);
  }
  if (signature != signature_) {
    std::vector<Layout> layouts;
    for (const Trainee& trainee : trainees)
      layouts.push_back({trainee.value.shape, trainee.value.is_channels_last, trainee.fixed});
    function_ = compile([rule, options, layouts](const Arrays& given) {
      return update_all(rule, options, layouts, given);
    });
    signature_ = std::move(signature);
  }
  const Arrays results = function_(arguments);
  auto next = results.begin();
  for (Trainee& trainee : trainees) {
    trainee.value.array = *next++;
    for (Value& entry : trainee.state) entry.array = *next++;
  }
}

}  // namespace treadle::graph
