#pragma once

// Lazy graphs as values, for front ends that trace a function in one call and use it in another.

#include <map>
#include <string>

#include "treadle/transforms.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// `outputs` are lazy functions of `inputs`. Some inputs are stand-ins, which have no value.
struct TracedGraph {
  Arrays inputs;
  Arrays outputs;
};

/// Runs `function` as `vmap` would: an argument with an axis is replaced by a stand-in for one
/// entry along it.
TracedGraph trace_one_entry(const Function& function, const Arrays& arguments,
                            const std::vector<std::optional<int>>& axes);

/// Builds the graph again on its arguments. One that replaces a stand-in must have its shape and
/// dtype, and any other must be the array that was traced.
Function function_of(TracedGraph graph);

/// The lazy ops behind `outputs`, one to a line and each after its inputs.
std::string graph_text(const Arrays& outputs, const std::map<std::string, Array>& named = {});

}  // namespace treadle
TREADLE_PUBLIC_END
