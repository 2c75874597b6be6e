#pragma once

// Between the engine's conventions for an op and Python's.

#include <initializer_list>

#include "bindings.h"
#include "transformed.h"
#include "treadle/error.h"

namespace treadle::python {

/// For an op that runs on the default stream: the same with a `Stream` as its last parameter.
template <class Result, class... Parameters>
auto with_stream(Result (*op)(Parameters...)) {
  return [op](Parameters... arguments, Stream s) {
    const StreamScope scope(s);
    return op(arguments...);
  };
}

/// For an op that evaluates its inputs. They are passed by value, since another thread may assign
/// to the originals meanwhile.
template <class F, class... Arguments>
auto call_without_gil(F op, Arguments... arguments) {
  std::optional<decltype(op(arguments...))> result;
  without_gil([&] { result = op(arguments...); });
  return *std::move(result);  // NOLINT(bugprone-unchecked-optional-access)
}

/// The one of `choices` that is called `name`. Otherwise it raises `ValueError`.
template <class T>
T choice_named(const char* op, const char* parameter, std::string_view name,
               std::initializer_list<std::pair<const char*, T>> choices) {
  nb::list names;
  for (const auto& [known, choice] : choices) {
    if (name == known) return choice;
    names.append(known);
  }
  refuse(nb::str("[{}] {} must be one of {}, got '{}'").format(op, parameter, names, name));
}

/// `axis`, counted from the front of `a`. Raises `AxisError` if there is none such.
inline int checked_axis(const char* op, const Array& a, int axis) {
  if (axis < -a.ndim() || axis >= a.ndim())
    throw AxisError(
        nb::str("[{}] there is no axis {} in shape {}").format(op, axis, a.shape()).c_str());
  return axis < 0 ? axis + a.ndim() : axis;
}

}  // namespace treadle::python
