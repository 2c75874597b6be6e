#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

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

/// Lives while a transform runs that may apply the rules of a `custom_function`.
///
/// A graph may be freed on any thread, under the engine's locks and without the GIL, and the
/// garbage collector cannot see into it. So it refers to Python's rules only weakly. They are
/// needed no longer than the transforms that are running when they are met, whose scopes own them.
/// Those may be another thread's, if this one builds a branch for it.
class RuleScope {
 public:
  RuleScope();
  ~RuleScope();
  RuleScope(const RuleScope&) = delete;
  RuleScope& operator=(const RuleScope&) = delete;

  /// On any thread.
  static bool is_any_open();
  static void keep(const std::shared_ptr<const void>& rules);

 private:
  std::vector<std::shared_ptr<const void>> kept_;
};

/// `a`, for a parameter that MLX refuses to `vmap` over. Doing so raises `ValueError` with
/// `message`.
Array unmappable(const Array& a, const char* message);

/// Raises `ValueError`.
[[noreturn]] inline void refuse(const nb::str& message) {
  throw std::invalid_argument(message.c_str());
}

void bind_compile(nb::module_& core);
void bind_custom_function(nb::module_& core);
void bind_exporting(nb::module_& core);

}  // namespace treadle::python
