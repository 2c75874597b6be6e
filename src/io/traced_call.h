#pragma once

#include "transforms/graph.h"
#include "treadle/exporting.h"

namespace treadle {

/// Positional arguments, followed by the named ones in the order of their names.
struct FlatCall {
  FlatCall(const Arrays& args, const NamedArrays& kwargs) : arguments(args) {
    for (const auto& [name, array] : kwargs) {
      keywords.push_back(name);
      arguments.push_back(array);
    }
  }

  /// `function` on other values for the same parameters.
  Arrays apply(const KeywordFunction& function, const Arrays& values) const {
    const std::size_t positional = values.size() - keywords.size();
    NamedArrays kwargs;
    for (std::size_t i = 0; i < keywords.size(); ++i)
      kwargs.emplace(keywords[i], values[positional + i]);
    return function({values.begin(), values.begin() + static_cast<Index>(positional)}, kwargs);
  }

  Arrays arguments;
  std::vector<std::string> keywords;
};

inline TracedCall trace_call(const KeywordFunction& function, const FlatCall& call,
                             bool shapeless) {
  return trace_call([&](const Arrays& values) { return call.apply(function, values); },
                    call.arguments, Trace::Kind::description, shapeless);
}

}  // namespace treadle
