// `custom_function` for functions of trees.

#include "bindings.h"
#include "transformed.h"
#include "treadle/ops/creation.h"
#include "treadle/transforms.h"
#include "tree.h"

namespace treadle::python {
namespace {

thread_local RuleScope* outermost_scope = nullptr;

// That of each thread. Guarded by the GIL.
std::vector<RuleScope*>& outermost_scopes() {
  static auto* const scopes = new std::vector<RuleScope*>;
  return *scopes;
}

// `a`, through which a gradient raises `ValueError` with `message`.
Array without_gradient(const Array& a, const char* message) {
  CustomRules rules;
  rules.vjp = [=](const auto&... /*all*/) -> Arrays { throw std::invalid_argument(message); };
  return custom_function([](const Arrays& same) { return same; }, std::move(rules))({a})[0];
}

// The function and its rules are attributes of the Python object, for the garbage collector to see.
struct CustomFunction {};

using Objects = std::vector<nb::object>;

// What a rule gave for each array of `like`: in the same structure, or else just in order.
Objects parts_of(const char* rule, nb::handle like, std::size_t count, nb::handle given) {
  if (std::optional<Objects> matched = counterparts(like, given)) return *std::move(matched);
  Arrays arrays;
  collect_arrays(given, arrays);
  if (arrays.size() != count || nb::isinstance<nb::dict>(given)) {
    refuse(nb::str("[custom_function] the {} rule must return {} arrays, arranged as those that "
                   "they belong to, got {} in a {}")
               .format(rule, count, arrays.size(), nb::inst_name(given)));
  }
  Objects parts;
  for (const Array& array : arrays) parts.push_back(nb::cast(array, nb::rv_policy::copy));
  return parts;
}

Array array_from(const char* rule, nb::handle part) {
  if (const Array* array = as_array(part)) return *array;
  refuse(nb::str("[custom_function] the {} rule must return arrays, got {!r}").format(rule, part));
}

// One call of a custom function, with the trees that its rules take and return.
class RuleCall {
 public:
  RuleCall(nb::handle self, const nb::args& args, const nb::kwargs& kwargs, Arrays& arguments)
      : vjp_(self.attr("_vjp")),
        jvp_(self.attr("_jvp")),
        vmap_(self.attr("_vmap")),
        primals_(args.size() == 1 ? nb::handle(args[0]) : nb::handle(args), arguments),
        primal_count_(arguments.size()),
        keywords_(kwargs, arguments) {
    for (std::size_t i = primal_count_; i < arguments.size() && !vjp_.is_none(); ++i) {
      arguments[i] = without_gradient(
          arguments[i],
          "[custom_function] the vjp rule covers only positional arguments, but an array that is "
          "passed by keyword needs a gradient; pass it by position, or wrap it in stop_gradient");
    }
  }

  /// Notes what the function returned, and gives its arrays.
  Arrays take_result(nb::handle result) {
    Arrays outputs;
    result_ = Skeleton(result, outputs);
    for (const Array& output : outputs) zeros_.push_back(Array(0, output.dtype()));
    return outputs;
  }
  nb::object result(const Arrays& outputs) const { return result_.fill(outputs); }

  static CustomRules weak_rules(const std::shared_ptr<const RuleCall>& call) {
    const auto locked = [weak = std::weak_ptr(call)] { return std::shared_ptr(weak); };
    CustomRules rules;
    if (!call->vjp_.is_none())
      rules.vjp = [=](const auto&... all) { return locked()->vjp(all...); };
    if (!call->jvp_.is_none())
      rules.jvp = [=](const auto&... all) { return locked()->jvp(all...); };
    if (!call->vmap_.is_none())
      rules.vmap = [=](const auto&... all) { return locked()->vmap(all...); };
    return rules;
  }

 private:
  nb::object keywords(const Arrays& arguments) const {
    const Array* next = arguments.data() + primal_count_;
    return keywords_.fill(next);
  }

  // The tree that tells a rule `notes` about its positional arguments. It has no way to be told
  // about the others.
  template <class Note>
  nb::object annotated(const char* rule, const std::vector<std::optional<Note>>& notes) const {
    Objects objects;
    for (const std::optional<Note>& note : notes) {
      if (objects.size() < primal_count_) {
        objects.push_back(nb::cast(note, nb::rv_policy::copy));
      } else if (note) {
        refuse(
            nb::str("[custom_function] the {} rule covers only positional arguments, but an array "
                    "that is passed by keyword varies too")
                .format(rule));
      }
    }
    return primals_.annotate(objects);
  }

  Arrays vjp(const Arrays& arguments, const Arrays& cotangents, const Arrays& outputs) const {
    const nb::object given =
        vjp_(primals_.fill(arguments), result(cotangents), result(outputs), **keywords(arguments));
    const Objects parts = parts_of("vjp", primals_.fill(arguments), primal_count_, given);
    Arrays pulled;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const bool is_zero = i >= primal_count_ || parts[i].is_none();
      pulled.push_back(is_zero ? zeros_like(arguments[i]) : array_from("vjp", parts[i]));
    }
    return pulled;
  }

  Arrays jvp(const Arrays& arguments, const std::vector<OptionalArray>& tangents) const {
    const nb::object given =
        jvp_(primals_.fill(arguments), annotated("jvp", tangents), **keywords(arguments));
    Arrays pushed;
    for (const nb::object& part : parts_of("jvp", result(zeros_), zeros_.size(), given))
      pushed.push_back(part.is_none() ? zeros_[pushed.size()] : array_from("jvp", part));
    return pushed;
  }

  std::pair<Arrays, CustomRules::BatchAxes> vmap(const Arrays& arguments,
                                                 const CustomRules::BatchAxes& axes) const {
    const nb::object given =
        vmap_(primals_.fill(arguments), annotated("vmap", axes), **keywords(arguments));
    const bool is_pair = (nb::isinstance<nb::tuple>(given) || nb::isinstance<nb::list>(given)) &&
                         nb::len(given) == 2;
    const std::optional<Objects> given_axes =
        is_pair ? counterparts(result(zeros_), given[1]) : std::nullopt;
    if (!given_axes)
      refuse(
          nb::str("[custom_function] the vmap rule must return its results and an axis for each"));
    std::pair<Arrays, CustomRules::BatchAxes> mapped;
    for (const nb::object& part : parts_of("vmap", result(zeros_), zeros_.size(), given[0]))
      mapped.first.push_back(array_from("vmap", part));
    for (const nb::object& axis : *given_axes) {
      if (!nb::try_cast(axis, mapped.second.emplace_back()))
        refuse(
            nb::str("[custom_function] an axis must be an integer or None, got {!r}").format(axis));
    }
    return mapped;
  }

  nb::object vjp_;
  nb::object jvp_;
  nb::object vmap_;
  Skeleton primals_;
  std::size_t primal_count_;
  Skeleton keywords_;
  Arrays zeros_;  // One for each array of the result.
  Skeleton result_{nb::none(), zeros_};
};

nb::any call(nb::pointer_and_handle<CustomFunction> self, const nb::args& args,
             const nb::kwargs& kwargs) {
  const nb::object function = self.h.attr("__wrapped__");
  if (!RuleScope::is_any_open()) return nb::borrow<nb::any>(function(*args, **kwargs));
  Arrays arguments;
  const auto rules = std::make_shared<RuleCall>(self.h, args, kwargs, arguments);
  Arrays plain;
  const auto run = [&](const Arrays& /*the same*/) {
    return plain = rules->take_result(function(*args, **kwargs));
  };
  const Arrays outputs = custom_function(run, RuleCall::weak_rules(rules))(arguments);
  if (!outputs.empty() && outputs[0].id() != plain[0].id()) RuleScope::keep(rules);
  return nb::borrow<nb::any>(rules->result(outputs));
}

}  // namespace

RuleScope::RuleScope() {
  if (outermost_scope != nullptr) return;
  outermost_scopes().push_back(this);
  outermost_scope = this;
}

RuleScope::~RuleScope() {
  if (outermost_scope != this) return;
  std::erase(outermost_scopes(), this);
  outermost_scope = nullptr;
}

bool RuleScope::is_any_open() { return !outermost_scopes().empty(); }

void RuleScope::keep(const std::shared_ptr<const void>& rules) {
  for (RuleScope* scope : outermost_scopes()) scope->kept_.push_back(rules);
}

Array unmappable(const Array& a, const char* message) {
  if (outermost_scope == nullptr) return a;
  CustomRules rules;
  rules.vmap = [=](const auto&... /*batch*/) -> std::pair<Arrays, CustomRules::BatchAxes> {
    throw std::invalid_argument(message);
  };
  return custom_function([](const Arrays& same) { return same; }, std::move(rules))({a})[0];
}

void bind_custom_function(nb::module_& core) {
  nb::class_<CustomFunction> type(
      core, "custom_function",
      Docstring("Decorates a function so that it can be given its own rules for `vjp`, `jvp` and "
                "`vmap`.\n\nWhere it has none, a transform works from its ops. A rule finds the "
                "positional arguments in a tuple, or a lone one by itself, and the keywords as "
                "they were. To a rule, every other array that the function reads is constant.")
          .arg("f", "The function.")
          .example("rounded = mx.custom_function(lambda x: mx.round(x))")
          .example("rounded = rounded.vjp(lambda x, cotangent, output: cotangent)")
          .example("mx.grad(rounded)(mx.array(0.3))", "array(1, dtype=float32)")
          .c_str(),
      nb::dynamic_attr(), nb::is_weak_referenceable());
  type.def(
          "__init__",
          [](nb::pointer_and_handle<CustomFunction> self, const nb::callable& function) {
            new (self.p) CustomFunction;
            nb::module_::import_("functools")
                .attr("update_wrapper")(self.h, function, "updated"_a = nb::tuple());
            for (const char* rule : {"_vjp", "_jvp", "_vmap"}) self.h.attr(rule) = nb::none();
          },
          "f"_a)
      .def("__call__", call);
  const auto def_rule = [&](const std::string& name, Docstring doc) {
    type.def(
        name.c_str(),
        [attribute = "_" + name](nb::pointer_and_handle<CustomFunction> self,
                                 const nb::callable& rule) {
          self.h.attr(attribute.c_str()) = rule;
          return nb::borrow<nb::any>(self.h);
        },
        "f"_a, doc.returns("This custom function.").c_str());
  };
  def_rule("vjp", Docstring("Sets the rule of reverse mode.")
                      .arg("f",
                           "`f(primals, cotangents, outputs)` returns a cotangent for each primal. "
                           "None stands for zero."));
  def_rule("jvp", Docstring("Sets the rule of forward mode.")
                      .arg("f",
                           "`f(primals, tangents)` returns a tangent for each output. A primal "
                           "that does not move has the tangent None."));
  def_rule("vmap", Docstring("Sets the rule for batches.")
                       .arg("f",
                            "`f(inputs, axes)` returns the outputs and their batch axes. An array "
                            "that the batch shares has the axis None."));
}

}  // namespace treadle::python
