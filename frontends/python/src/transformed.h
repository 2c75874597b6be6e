#pragma once

#include <functional>

#include "casters.h"

namespace treadle::python {

/// One call of a function that a transform returned.
struct Invocation {
  nb::handle function;
  /// The other Python objects that the transform was given.
  nb::handle captured;
  const nb::args& args;
  const nb::kwargs& kwargs;

  /// Calls the function on other arguments: a pair of a tuple and a dict.
  nb::object call(nb::handle arguments) const { return function(*arguments[0], **arguments[1]); }
  nb::tuple arguments() const { return nb::make_tuple(args, kwargs); }
};

/// A callable with the name and docstring of `function`. `run` must hold no Python object that
/// could lead back to the result: those go in `captured`, where the garbage collector sees them.
nb::object make_transformed(nb::handle function, nb::handle captured,
                            std::function<nb::object(const Invocation&)> run);

void bind_compile(nb::module_& core);

}  // namespace treadle::python
