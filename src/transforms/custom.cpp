#include <algorithm>

#include "graph/trace.h"
#include "ops/rules.h"
#include "runtime/releases.h"
#include "transforms/passing.h"
#include "treadle/transforms.h"

namespace treadle {
namespace {

constexpr const char* op = "custom_function";

void require_shapes(const char* rule, const Arrays& given, std::span<const Array> likes) {
  require(given.size() == likes.size(), op, "the {} rule must return {} arrays, got {}", rule,
          likes.size(), given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    require(broadcasts_to(given[i].shape(), likes[i].shape()) ||
                broadcasts_to(likes[i].shape(), given[i].shape()),
            op, "array {} of the {} rule must have shape {}, got {}", i, rule, likes[i].shape(),
            given[i].shape());
  }
}

// Inputs: the arguments, then the outputs.
struct Custom final : Passing {
  Custom(std::shared_ptr<const CustomRules> given, std::size_t arguments)
      : Passing(arguments), rules(std::move(given)) {}
  const char* name() const override { return "CustomTransforms"; }
  bool passes_tangents() const override { return !rules->jvp; }
  bool adapts_to_shapes() const override { return true; }
  Recipe recipe(const Site& site) const override {
    if (!rules->vjp && !rules->jvp) return Passing::recipe(site);
    return {"custom_outputs",
            {static_cast<Index>(first_output), Index{bool(rules->vjp)}, Index{bool(rules->jvp)}}};
  }

  Arrays arguments(const Inputs& inputs) const {
    return {inputs.begin(), inputs.begin() + first_output};
  }
  Arrays outputs(const Inputs& inputs) const {
    return {inputs.begin() + first_output, inputs.end()};
  }

  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& /*wanted*/) const override {
    if (!rules->vjp) {
      Partials partials(first_output, std::nullopt);
      partials.append(cotangents.begin(), cotangents.end());
      return partials;
    }
    // Passed through this primitive again, so that a higher derivative meets the same rules.
    const Arrays results = outputs_of(site.reapply(site.inputs));
    Arrays given;
    for (std::size_t i = 0; i < results.size(); ++i)
      given.push_back(cotangents[i].value_or(zeros_like(results[i])));
    const Arrays pulled = rules->vjp(arguments(site.inputs), given, results);
    require_shapes("vjp", pulled, arguments(site.inputs));
    Partials partials(pulled.begin(), pulled.end());
    partials.resize(site.inputs.size(), std::nullopt);
    return partials;
  }

  std::optional<Partials> jvp(const Site& site, const Partials& tangents) const override {
    if (!rules->jvp) return Passing::jvp(site, tangents);
    const Arrays pushed =
        rules->jvp(arguments(site.inputs), {tangents.begin(), tangents.begin() + first_output});
    require_shapes("jvp", pushed, outputs(site.inputs));
    return Partials(pushed.begin(), pushed.end());
  }

  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    // The loop over the batch keeps the derivative rules, which know of no batch axis, in force.
    if (!rules->vmap)
      return rules->vjp || rules->jvp ? std::nullopt : Passing::vmap(site, inputs, batched);
    CustomRules::BatchAxes axes;
    for (std::size_t i = 0; i < first_output; ++i)
      axes.push_back(batched[i] ? std::optional(0) : std::nullopt);
    auto [results, result_axes] = rules->vmap(arguments(inputs), axes);
    const std::size_t count = inputs.size() - first_output;
    require(results.size() == count && result_axes.size() == count, op,
            "the vmap rule must return {} arrays and as many axes, got {} and {}", count,
            results.size(), result_axes.size());
    const Index size = batch_size(inputs, batched);
    for (std::size_t i = 0; i < count; ++i) {
      const std::optional<int> axis = result_axes[i];
      const Array& like = site.inputs[first_output + i];
      results[i] =
          astype(axis ? moveaxis(results[i], *axis, 0) : with_batch(results[i], false, size),
                 like.dtype());
      require(results[i].shape() == join({size}, like.shape()), op,
              "array {} of the vmap rule must be a batch of {} with shape {}, got {}", i, size,
              like.shape(), results[i].shape());
    }
    return results;
  }

  std::shared_ptr<const CustomRules> rules;
};

// A rule is code, which an exported function cannot hold. The ops' own derivative would be another.
Arrays refuse_exported_rule(const char* rule) {
  fail(op,
       "an imported function had a custom {} rule, which export does not keep; export the "
       "derivative itself, or give the imported function the rule again",
       rule);
}

const Builder custom_builder("custom_outputs", [](const Ingredients& in) {
  Arrays outputs = in.inputs(in.index(0));
  Arrays arguments = in.inputs();
  arguments.erase(arguments.end() - std::ssize(outputs), arguments.end());
  CustomRules rules;
  if (in.flag(1)) rules.vjp = [](const auto&... /*all*/) { return refuse_exported_rule("vjp"); };
  if (in.flag(2)) rules.jvp = [](const auto&... /*all*/) { return refuse_exported_rule("jvp"); };
  return custom_function([&](const Arrays& /*same*/) { return outputs; }, rules)(arguments);
});

}  // namespace

Function custom_function(Function function, CustomRules rules) {
  const auto shared = with_delayed_release(std::make_shared<const CustomRules>(std::move(rules)));
  return [function = std::move(function), shared](const Arrays& arguments) {
    Arrays outputs = function(arguments);
    const auto is_traced_elsewhere = [](const Array& a) { return Trace::is_foreign(node(a)); };
    if (!Trace::rules_will_apply() && std::ranges::none_of(arguments, is_traced_elsewhere) &&
        std::ranges::none_of(outputs, is_traced_elsewhere))
      return outputs;
    return pass(primitive<Custom>(shared, arguments.size()), {arguments.begin(), arguments.end()},
                outputs);
  };
}

}  // namespace treadle
