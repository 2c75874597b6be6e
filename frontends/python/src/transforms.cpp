#include "treadle/transforms.h"

#include <algorithm>

#include "bindings.h"
#include "transformed.h"
#include "treadle/ops/layout.h"
#include "tree.h"

namespace treadle::python {
namespace {

struct Transformed {
  std::function<nb::object(const Invocation&)> run;
};

Skeleton arrays_only(const char* op, nb::handle tree, Arrays& arrays) {
  Skeleton skeleton(tree, arrays);
  const nb::handle other = skeleton.find_leaf([](nb::handle /*leaf*/) { return false; });
  if (other.is_valid())
    refuse(nb::str("[{}] expected arrays, or lists, tuples and dicts of them, got {!r}")
               .format(op, other));
  return skeleton;
}

// The arguments that a gradient is taken by.
struct Differentiated {
  Axes positions;
  std::vector<std::string> names;

  Differentiated(const char* op, const std::optional<Axes>& argnums, nb::handle argnames)
      : names(nb::isinstance<nb::str>(argnames)
                  ? std::vector{nb::cast<std::string>(argnames)}
                  : cast_or_refuse<std::vector<std::string>>(
                        argnames, op, "argnames must be a string or a list of strings")) {
    positions = argnums.value_or(names.empty() ? Axes{0} : Axes{});
    std::ranges::sort(positions);
    const bool valid =
        positions.empty()
            ? !names.empty()
            : positions[0] >= 0 && std::ranges::adjacent_find(positions) == positions.end();
    if (!valid)
      refuse(
          nb::str("[{}] argnums must be distinct and not negative, and some argument must be named")
              .format(op));
  }

  // A list of the positional ones and a dict of the named ones.
  nb::tuple pick(const char* op, const Invocation& call) const {
    nb::list positional;
    nb::dict named;
    for (const int position : positions) {
      if (position >= call.args.size())
        refuse(nb::str("[{}] argument {} does not exist among {}")
                   .format(op, position, call.args.size()));
      positional.append(call.args[position]);
    }
    for (const std::string& name : names) {
      if (!call.kwargs.contains(name.c_str()))
        refuse(nb::str("[{}] the call has no keyword argument {!r}").format(op, name));
      named[name.c_str()] = call.kwargs[name.c_str()];
    }
    return nb::make_tuple(positional, named);
  }

  nb::object call_with(const Invocation& call, nb::handle picked) const {
    const auto args = nb::steal<nb::list>(PySequence_List(call.args.ptr()));
    nb::dict kwargs;
    kwargs.update(call.kwargs);
    kwargs.update(picked[1]);
    for (std::size_t i = 0; i < positions.size(); ++i) args[positions[i]] = picked[0][i];
    return call.call(nb::make_tuple(args, kwargs));
  }

  nb::object present(nb::handle gradients) const {
    const nb::object listed = gradients[0];
    nb::object positional =
        positions.size() == 1 ? nb::object(listed[0]) : nb::steal(PyList_AsTuple(listed.ptr()));
    if (names.empty()) return positional;
    return nb::make_tuple(positions.empty() ? nb::none() : positional, gradients[1]);
  }
};

nb::object differentiate(const char* op, const Differentiated& chosen, const Invocation& call,
                         bool with_value) {
  const RuleScope rules;
  Arrays primals;
  const nb::tuple picked = chosen.pick(op, call);
  const Skeleton skeleton = arrays_only(op, picked, primals);
  nb::object value;
  const auto loss = [&](const Arrays& tracers) {
    const Substitution traced(picked, tracers);
    try {
      value = chosen.call_with(call, traced.tree());
    } catch (const std::exception&) {
      traced.finish();
      throw;
    }
    traced.finish();
    const bool has_extras = with_value &&
                            (nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value)) &&
                            nb::len(value) > 0;
    const nb::object first = has_extras ? value[0] : value;
    if (as_array(first) == nullptr) {
      refuse(nb::str("[{}] the function must return a scalar array{}, got {}")
                 .format(op, with_value ? ", or a tuple that starts with one" : "",
                         nb::inst_name(first)));
    }
    return Arrays{*as_array(first)};
  };
  const nb::object gradients =
      chosen.present(skeleton.fill(value_and_grad(loss)(primals).gradients));
  return with_value ? nb::make_tuple(value, gradients) : gradients;
}

void bind_gradient(nb::module_& core, const char* op, bool with_value, Docstring doc) {
  doc.arg("fun", "A function of arrays, or of trees of them.")
      .arg("argnums",
           "The positions of the arguments to differentiate by; by default the first, unless there "
           "are `argnames`.")
      .arg("argnames",
           "Keyword arguments to differentiate by. The gradient is then a pair: that by position, "
           "and a dict of these.");
  core.def(
      op,
      [=](const nb::callable& function, const std::optional<Axes>& argnums, nb::handle argnames) {
        return make_transformed(
            function, nb::none(),
            [=, chosen = Differentiated(op, argnums, argnames)](const Invocation& call) {
              return differentiate(op, chosen, call, with_value);
            });
      },
      "fun"_a, "argnums"_a = nb::none(), "argnames"_a = nb::tuple(), doc.c_str(),
      nb::sig(nb::str("def {}(fun: collections.abc.Callable[..., typing.Any], argnums: int | "
                      "collections.abc.Sequence[int] | None = None, "
                      "argnames: str | collections.abc.Sequence[str] = ()) -> "
                      "collections.abc.Callable[..., typing.Any]")
                  .format(op)
                  .c_str()));
}

void bind_product(nb::module_& core, const char* op, decltype(&vjp) product, const char* vectors,
                  Docstring doc) {
  doc.arg("fun", "A function from arrays to an array, or to a list of them.")
      .arg("primals", "A list of its arguments.")
      .arg(vectors, "A list with an array like each output for `vjp`, or each primal for `jvp`.");
  core.def(
      op,
      [=](const nb::callable& function, const Arrays& primals, const Arrays& given) {
        const RuleScope rules;
        const Derivatives result = product(
            [&](const Arrays& tracers) {
              Arrays outputs;
              arrays_only(op, function(*nb::cast(tracers, nb::rv_policy::copy)), outputs);
              return outputs;
            },
            primals, given);
        return std::pair(result.outputs, result.gradients);
      },
      "fun"_a, "primals"_a, nb::arg(vectors), doc.c_str());
}

// The axis for each array of `tree`. `axes` is an integer or None for all, or a nest that follows
// the tree.
std::vector<std::optional<int>> mapped_axes(nb::handle axes, nb::handle tree) {
  const std::optional<std::vector<nb::object>> found = counterparts(tree, axes);
  if (!found)
    refuse(nb::str("[vmap] the axes {!r} do not match a value of type {}")
               .format(axes, nb::inst_name(tree)));
  std::vector<std::optional<int>> result;
  for (const nb::object& axis : *found) {
    if (!nb::try_cast(axis, result.emplace_back()))
      refuse(nb::str("[vmap] an axis must be an integer or None, got {!r}").format(axis));
  }
  return result;
}

// A lone argument or result may have its axes given with or without the tuple around it.
nb::object unwrapped(nb::handle axes, bool is_lone) {
  return is_lone && nb::isinstance<nb::tuple>(axes) && nb::len(axes) == 1 ? axes[0]
                                                                          : nb::borrow(axes);
}

nb::object vectorize(const Invocation& call) {
  if (call.kwargs.size() > 0)
    throw nb::type_error("[vmap] a vectorized function takes no keyword arguments");
  const RuleScope rules;
  Arrays arguments;
  const Skeleton skeleton = arrays_only("vmap", call.args, arguments);
  const bool is_lone = call.args.size() == 1;
  const auto in_axes = mapped_axes(unwrapped(call.captured[0], is_lone),
                                   is_lone ? call.args[0] : nb::handle(call.args));
  std::optional<Skeleton> returned;
  std::vector<std::optional<int>> out_axes;
  Arrays unmapped;
  Arrays results = vmap(
      [&](const Arrays& tracers) {
        const nb::object value = call.function(*skeleton.fill(tracers));
        returned = arrays_only("vmap", value, unmapped);
        out_axes = mapped_axes(unwrapped(call.captured[1], as_array(value) != nullptr), value);
        return unmapped;
      },
      in_axes)(arguments);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::optional<int> axis = out_axes[i];
    results[i] = axis ? moveaxis(results[i], 0, *axis) : unmapped[i];
  }
  return returned ? returned->fill(results) : nb::none();
}

nb::object run_checkpointed(const Invocation& call) {
  Arrays arguments;
  const Skeleton skeleton(call.arguments(), arguments);
  std::optional<Skeleton> returned;
  const Arrays results = checkpoint([&](const Arrays& tracers) {
    Arrays outputs;
    returned.emplace(call.call(skeleton.fill(tracers)), outputs);
    return outputs;
  })(arguments);
  return returned ? returned->fill(results) : nb::none();
}

template <void (*Evaluate)(const Arrays&)>
void evaluate_trees(const nb::args& trees) {
  Arrays arrays;
  collect_arrays(trees, arrays);
  without_gil([&] { Evaluate(arrays); });
}

}  // namespace

nb::object make_transformed(nb::handle function, nb::handle captured,
                            std::function<nb::object(const Invocation&)> run) {
  nb::object result = nb::cast(Transformed{std::move(run)});
  nb::module_::import_("functools")
      .attr("update_wrapper")(result, function, "updated"_a = nb::tuple());
  result.attr("_parts") = nb::make_tuple(function, captured);
  return result;
}

void bind_transforms(nb::module_& core) {
  const auto itself = [](nb::handle self, const nb::args& /*memo*/) { return nb::borrow(self); };
  nb::class_<Transformed>(core, "_Transformed", nb::dynamic_attr(), nb::is_weak_referenceable())
      .def("__call__",
           [](nb::pointer_and_handle<Transformed> self, const nb::args& args,
              const nb::kwargs& kwargs) {
             static const nb::handle parts_name = PyUnicode_InternFromString("_parts");
             const auto parts = nb::cast<nb::tuple>(self.h.attr(parts_name));
             return self.p->run({parts[0], parts[1], args, kwargs});
           })
      .def("__copy__", itself)
      .def("__deepcopy__", itself);

  core.def(
      "eval", evaluate_trees<eval>,
      Docstring("Computes arrays, which are lazy until then.")
          .arg("*args", "Arrays, or lists, tuples and dicts of them. Other leaves are passed over.")
          .c_str());
  core.def("async_eval", evaluate_trees<async_eval>,
           Docstring("Starts computing arrays in the background, and does not wait.")
               .arg("*args", "As for `eval`.")
               .c_str());
  bind_gradient(core, "grad", false,
                Docstring("Differentiates a function that returns a scalar.")
                    .returns("A function with the same arguments. It gives the gradient, in the "
                             "form of the argument that it is taken by; or for several, a tuple.")
                    .example("mx.grad(lambda x, y: (x * x * y).sum())(mx.array([1.0, 2.0]), 3)",
                             "array([6, 12], dtype=float32)"));
  bind_gradient(
      core, "value_and_grad", true,
      Docstring(
          "As `grad`, but keeps the result, which may be a tuple that starts with the scalar.")
          .returns("A function with the same arguments. It gives the result and the gradient.")
          .example("mx.value_and_grad(lambda x: x * x)(mx.array(3.0))",
                   "(array(9, dtype=float32), array(6, dtype=float32))"));
  bind_product(
      core, "vjp", vjp, "cotangents",
      Docstring("The vector-Jacobian product: differentiates in reverse mode.")
          .returns(
              "A list of the outputs, and a list of the cotangents pulled back to the primals.")
          .example("mx.vjp(lambda x: 2 * x, [mx.array(3.0)], [mx.array(10.0)])",
                   "([array(6, dtype=float32)], [array(20, dtype=float32)])"));
  bind_product(
      core, "jvp", jvp, "tangents",
      Docstring("The Jacobian-vector product: differentiates in forward mode.")
          .returns("A list of the outputs, and a list of how each changes along the tangents."));
  core.def(
      "vmap",
      [](const nb::callable& function, nb::handle in_axes, nb::handle out_axes) {
        return make_transformed(function, nb::make_tuple(in_axes, out_axes), vectorize);
      },
      "fun"_a, "in_axes"_a.none() = 0, "out_axes"_a.none() = 0,
      nb::sig("def vmap(fun: collections.abc.Callable[..., typing.Any], in_axes: object = 0, "
              "out_axes: object = 0) -> collections.abc.Callable[..., typing.Any]"),
      Docstring("Maps a function over a batch axis.")
          .arg("fun", "A function of arrays, or of trees of them.")
          .arg("in_axes",
               "The batch axis of each argument: an integer for all, or a tree that follows them. "
               "None stands for an argument that the batch shares.")
          .arg("out_axes", "Where it goes in each result, likewise.")
          .returns("A function of batches.")
          .example("mx.vmap(mx.inner, in_axes=(0, None))(mx.ones((2, 3)), mx.ones(3))",
                   "array([3, 3], dtype=float32)")
          .c_str());
  core.def(
      "checkpoint",
      [](const nb::callable& function) {
        return make_transformed(function, nb::none(), run_checkpointed);
      },
      "fun"_a,
      nb::sig("def checkpoint(fun: collections.abc.Callable[..., typing.Any]) -> "
              "collections.abc.Callable[..., typing.Any]"),
      Docstring("Saves memory in training: the backward pass computes the function's values again.")
          .arg("fun", "A function of arrays, or of trees of them.")
          .returns("A function with the same arguments and results.")
          .c_str());
  bind_compile(core);
  bind_custom_function(core);
  bind_exporting(core);
}

}  // namespace treadle::python
