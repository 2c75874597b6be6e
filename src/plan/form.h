#pragma once

// The lazy part of a graph, reduced to what planning may depend on. No length is part of it, so
// the steps of a growing cache have one form.

#include <typeinfo>
#include <vector>

#include "graph/primitive.h"

namespace treadle::plan {

inline constexpr int none = -1;

/// Values are numbered: the lazy nodes from zero, each after its inputs, and the arrays that are
/// computed or scheduled already from -2 downwards.
struct Form {
  struct Edge {
    int source;
    Dtype dtype;
    bool has_same_shape;  ///< As the node that reads it.
    bool is_smaller;
    bool unused = false;  // So that all bytes can be compared.
  };
  struct Op {
    const std::type_info* type;  ///< Null if it is elementwise.
    int first_edge;
    int edge_count;
    int stream;
    Fn fn;
    Dtype dtype;
    bool is_on_cpu : 1;
    bool is_root : 1;
    /// Whether anything but the graph can ask for its value.
    bool is_visible : 1;
    /// Too large to stay in a cache.
    bool is_large : 1;
    /// Other processes count on its place among its kind.
    bool is_exchange : 1;
    std::uint8_t unused_bits : 3;
    std::uint8_t unused;

    bool is_elementwise() const { return type == nullptr; }
    template <class P>
    bool is() const {
      return type != nullptr && *type == typeid(P);
    }
  };

  std::vector<Op> ops;
  std::vector<Edge> edges;

  static bool is_lazy(int value) { return value >= 0; }
  std::span<const Edge> inputs_of(int op) const {
    return {edges.data() + ops[op].first_edge, static_cast<std::size_t>(ops[op].edge_count)};
  }
  int size() const { return static_cast<int>(ops.size()); }
  std::size_t hash() const;
  bool operator==(const Form& other) const;
};

/// Fills `form`, and `nodes` with the node of each op. Needs `graph_mutex`.
void read_form(std::span<const Array> roots, Form& form, std::vector<Node*>& nodes);
/// Frees the graph of a node that no longer needs it, unless a trace does.
void drop_graph(Node& done);

}  // namespace treadle::plan
