#pragma once

#include <type_traits>
#include <utility>

namespace treadle::torch {

template <class Signature>
class FunctionRef;

/// A parameter that takes a lambda without copying it. Never store one.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class F>
    requires std::is_invocable_v<const F&, Arguments...>
  FunctionRef(const F& function)
      : function_(&function), call_([](const void* erased, Arguments... arguments) -> Result {
          return (*static_cast<const F*>(erased))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const {
    return call_(function_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* function_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace treadle::torch
