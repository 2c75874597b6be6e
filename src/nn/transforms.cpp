#include "treadle/nn/module.h"

#include "base/error.h"
#include "nn/snapshot.h"

namespace treadle::nn {
namespace {

/// A function, compiled for one `signature_of` its state and arguments.
class Variant {
 public:
  Variant(const Function& function, const Holders& holders, const Snapshot& example)
      : inputs_(names_of(example)), outputs_(inputs_) {
    compiled_ = treadle::compile([this, &function, &holders](const Arrays& arrays) {
      Snapshot before = inputs_;
      const Arrays arguments = before.take_from(arrays);
      before.restore(holders);
      Arrays results = function(arguments);
      const Snapshot after(holders);
      outputs_ = names_of(after);  // An optimizer's state grows in its first update.
      return after.appended_to(std::move(results));
    });
  }
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;

  Arrays run(const Holders& holders, const Snapshot& before, const Arrays& arguments) {
    Arrays arrays = compiled_(before.appended_to(arguments));
    Snapshot after = outputs_;
    arrays = after.take_from(std::move(arrays));
    after.restore(holders);
    return arrays;
  }

 private:
  /// A snapshot that keeps none of the arrays alive.
  static Snapshot names_of(Snapshot snapshot) {
    snapshot.key = Array(0);
    for (NamedArrays& state : snapshot.states) {
      for (auto& [name, array] : state) array = snapshot.key;
    }
    return snapshot;
  }

  Snapshot inputs_;
  Snapshot outputs_;
  Function compiled_;
};

/// All that may decide which graph a function builds, and which arrays it leaves in `holders`.
std::string signature_of(const Holders& holders, const Snapshot& state, const Arrays& arguments) {
  std::string signature;
  for (std::size_t i = 0; i < holders.size(); ++i) {
    for (const auto& [name, array] : state.states[i]) (signature += name) += ',';
    signature += holders[i].get().mode() + ';';
  }
  for (const Array& array : state.appended_to(arguments)) {
    signature += name_of(array.dtype());
    for (const Index length : array.shape()) (signature += ',') += std::to_string(length);
  }
  return signature;
}

struct CompiledWithState {
  static constexpr std::size_t most_variants = 256;

  Arrays operator()(const Arrays& arguments) {
    const Snapshot before(holders);
    if (variants.size() > most_variants) variants.clear();
    std::shared_ptr<Variant>& known = variants[signature_of(holders, before, arguments)];
    if (!known) known = std::make_shared<Variant>(function, holders, before);
    const std::shared_ptr<Variant> variant = known;  // A call from within may clear the map.
    try {
      return variant->run(holders, before, arguments);
    } catch (...) {
      before.restore(holders);
      throw;
    }
  }

  Function function;
  Holders holders;
  std::map<std::string, std::shared_ptr<Variant>> variants;
};

NamedArrays with_values(NamedArrays named, const Arrays& values) {
  auto value = values.begin();
  for (auto& [name, array] : named) array = *value++;
  return named;
}

}  // namespace

WithGradients<Arrays> differentiate(Module& model, const std::function<Arrays()>& loss) {
  const NamedArrays parameters = model.trainable_parameters();
  if (parameters.empty()) fail("value_and_grad", "{} has no trainable parameters", model.name());
  Arrays primals;
  for (const auto& [name, parameter] : parameters) primals.push_back(parameter);
  const auto of_parameters = [&](const Arrays& tracers) {
    model.update(with_values(parameters, tracers));
    return loss();
  };
  Derivatives derivatives;
  try {
    derivatives = treadle::value_and_grad(of_parameters)(primals);
  } catch (...) {
    model.update(parameters, /*strict=*/false);
    throw;
  }
  model.update(parameters);
  return {std::move(derivatives.outputs), with_values(parameters, derivatives.gradients)};
}

void evaluate(const Holders& holders) { eval(Snapshot(holders).appended_to({})); }

Function compile(Function function, Holders holders) {
  auto compiled = std::make_shared<CompiledWithState>();
  compiled->function = std::move(function);
  compiled->holders = std::move(holders);
  return [compiled](const Arrays& arguments) { return (*compiled)(arguments); };
}

}  // namespace treadle::nn
