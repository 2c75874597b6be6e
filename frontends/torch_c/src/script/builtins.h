#pragma once

// TorchScript's ops on numbers and collections, and its questions about tensors. Those that make
// tensors from tensors are in the registry.

#include <span>

#include "script/objects.h"

namespace treadle::torch::script {

using Arguments = std::span<const Value>;

struct Builtin {
  using Run = Value (*)(Arguments);
  /// `parameters` has a word for each: any, bool, dict, float, int, list, number, sequence, str or
  /// tensor. With a "?" after it, the argument may be None or left out. "..." takes any more.
  Builtin(const char* op_name, std::string_view parameters, Run function);

  bool takes_count(std::size_t count) const;
  bool takes(std::size_t position, const Value& argument) const;

  std::string_view name;
  Run run;

 private:
  /// For each parameter, a bit for each tag that it takes.
  std::vector<unsigned> tags_;
  std::size_t least_ = 0;
  bool is_variadic_ = false;
};

/// Those of this name, to be tried in order.
std::vector<const Builtin*> find_builtins(std::string_view name);

std::vector<Builtin> number_builtins();
std::vector<Builtin> collection_builtins();

/// The argument at `position`, unless it is None or left out.
inline const Value* given(Arguments arguments, std::size_t position) {
  return position < arguments.size() && !arguments[position].is_none() ? &arguments[position]
                                                                       : nullptr;
}

}  // namespace treadle::torch::script
