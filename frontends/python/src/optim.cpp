// The formulas behind `treadle.optimizers`. Names, defaults and docstrings are the Python
// package's.

#include "treadle/optim.h"

#include "bindings.h"

namespace treadle::python {
namespace {

// Wrapped, so that no caster for std::variant or std::function takes them apart.
struct Rule {
  optim::Rule options;
};
struct Schedule {
  optim::Schedule at;
};

using StateItems = std::vector<std::pair<std::string, Array>>;

template <class Options, class... Fields>
Rule make_rule(Fields... fields) {
  Rule rule{Options{fields...}};
  optim::validate(rule.options);
  return rule;
}

template <auto factory, class... Numbers>
Schedule make_schedule(Numbers... numbers) {
  return {factory(numbers...)};
}

/// The named arrays of `entries`, in which a subclass may also keep other things.
optim::State arrays_in(const nb::dict& entries) {
  optim::State state;
  for (const auto [key, value] : entries) {
    if (nb::isinstance<nb::str>(key) && nb::isinstance<Array>(value)) {
      state.emplace(nb::cast<std::string>(key), nb::cast<Array>(value));
    }
  }
  return state;
}

StateItems items_of(const optim::State& state) { return {state.begin(), state.end()}; }

void bind_rules(nb::module_& m) {
  nb::class_<Rule>(m, "Rule")
      .def("initial_state",
           [](const Rule& rule, const Array& parameter) {
             return items_of(optim::initial_state(rule.options, parameter));
           })
      // Gives the next parameter, and changes `state` in place.
      .def("update", [](const Rule& rule, Operand learning_rate, Operand step,
                        const Array& gradient, const Array& parameter,
                        const nb::typed<nb::dict, nb::str, nb::any>& state) {
        const optim::Updated updated =
            optim::update(rule.options, parameter, gradient, arrays_in(state), learning_rate, step);
        for (const auto& [key, array] : updated.state) state[key.c_str()] = array;
        return updated.parameter;
      });

  m.def("adadelta", &make_rule<optim::AdaDelta, double, double>);
  m.def("adafactor", &make_rule<optim::Adafactor, double, double, double, double,
                                std::optional<double>, double, bool, bool, bool>);
  m.def("adagrad", &make_rule<optim::Adagrad, double>);
  m.def("adam", &make_rule<optim::Adam, double, double, double, bool, double, bool>);
  m.def("adamax", &make_rule<optim::Adamax, double, double, double>);
  m.def("lion", &make_rule<optim::Lion, double, double, double>);
  m.def("muon", &make_rule<optim::Muon, double, double, bool, int>);
  m.def("rmsprop", &make_rule<optim::RmsProp, double, double, std::optional<double>, bool>);
  m.def("sgd", &make_rule<optim::Sgd, double, double, double, bool>);
  m.def("factored_rsqrt", &optim::factored_rsqrt);
}

void bind_schedules(nb::module_& m) {
  nb::class_<Schedule>(m, "Schedule").def("at", [](const Schedule& schedule, Operand step) {
    return schedule.at(step.to_array());
  });

  m.def("cosine_decay", &make_schedule<optim::cosine_decay, double, double, double>);
  m.def("exponential_decay", &make_schedule<optim::exponential_decay, double, double>);
  m.def("linear_schedule", &make_schedule<optim::linear_schedule, double, double, double>);
  m.def("step_decay", &make_schedule<optim::step_decay, double, double, double>);
  // The result hides `functions` from the garbage collector, so it must be short-lived.
  m.def("join_schedules",
        [](const std::vector<nb::callable>& functions, const std::vector<Index>& boundaries) {
          std::vector<optim::Schedule> parts;
          for (const nb::callable& function : functions) {
            parts.emplace_back([function](const Array& step) {
              const nb::object value = function(step);
              return nb::cast<Array>(value);
            });
          }
          return Schedule{optim::join_schedules(std::move(parts), boundaries)};
        });
}

}  // namespace

void bind_optim(nb::module_& core) {
  nb::module_ m = core.def_submodule("_optim", "The formulas behind treadle.optimizers.");
  bind_rules(m);
  bind_schedules(m);
  m.def(
      "clip_grad_norm",
      [](const Arrays& gradients, double max_norm,
         const std::optional<distributed::Group>& shards) {
        const optim::Clipped clipped =
            optim::clip_grad_norm(gradients, max_norm, {shards.value_or(distributed::Group())});
        return std::pair(clipped.gradients, clipped.norm);
      },
      "gradients"_a, "max_norm"_a, "shards"_a = nb::none());
}

}  // namespace treadle::python
