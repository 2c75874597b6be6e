#pragma once

#include <vector>

#include "graph/node.h"

namespace treadle {

/// Calls `visit(node)` once for each node that `roots` reach through nodes for which `enter(node)`
/// holds, after its inputs. Nodes already marked with `walk` are passed over. Needs `graph_mutex`.
template <class Enter, class Visit>
void walk_inputs_first(std::span<const Array> roots, std::uint64_t walk, Enter enter, Visit visit) {
  struct Frame {
    Node* node;
    std::size_t next_input;
  };
  SmallVector<Frame, 64> stack;
  const auto meet = [&](Node& met) {
    if (met.walk == walk || !enter(met)) return;
    met.walk = walk;
    stack.push_back({&met, 0});
    // A model's weights have left the cache since the last walk, and are better missed together.
    for (const Array& input : met.inputs) {
      __builtin_prefetch(&node(input), 1);
      __builtin_prefetch(&node(input).state);
      __builtin_prefetch(&node(input).walk, 1);
    }
  };
  for (const Array& root : roots) {
    meet(node(root));
    while (!stack.empty()) {
      Node& top = *stack.back().node;
      if (stack.back().next_input < top.inputs.size()) {
        meet(node(top.inputs[stack.back().next_input++]));
      } else {
        stack.pop_back();
        visit(top);
      }
    }
  }
}

}  // namespace treadle
