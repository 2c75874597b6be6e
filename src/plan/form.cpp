#include "plan/form.h"

#include <cstring>
#include <string_view>

#include "base/error.h"
#include "graph/exchange.h"
#include "graph/trace.h"
#include "graph/walk.h"

namespace treadle::plan {
namespace {

// A smaller array stays in a cache, where reading it beats computing it again.
constexpr Index large_size = 1 << 17;

template <class T>
std::string_view bytes_of(const std::vector<T>& items) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

}  // namespace

std::size_t Form::hash() const {
  const std::hash<std::string_view> hash_bytes;
  return hash_bytes(bytes_of(ops)) * 31 + hash_bytes(bytes_of(edges));
}

bool Form::operator==(const Form& other) const {
  return bytes_of(ops) == bytes_of(other.ops) && bytes_of(edges) == bytes_of(other.edges);
}

void drop_graph(Node& done) {
  if (Trace::needs(done)) return;
  done.primitive = nullptr;
  done.inputs.clear();
}

void read_form(std::span<const Array> roots, Form& form, std::vector<Node*>& nodes) {
  form.ops.clear();
  form.edges.clear();
  nodes.clear();
  const auto is_lazy = [](Node& met) {
    if (met.state.load(std::memory_order_acquire) == State::lazy) return true;
    if (met.primitive) drop_graph(met);  // It was evaluated during a trace.
    return false;
  };
  const Arrays exchanges = Exchange::reached_from(roots, is_lazy);
  const std::uint64_t walk = begin_walk();
  const Primitive* const placeholder = shared_primitive<Placeholder>().get();
  SmallVector<std::uint32_t, 16> uses;
  int last_known = none;
  const auto add_op = [&](Node& met) {
    const Primitive& primitive = *met.primitive;
    require(&primitive != placeholder, "eval",
            "Attempting to eval an array during function transformations like compile or vmap is "
            "not allowed. It depends on an argument of such a function, which has no value. If it "
            "was stored outside that function, name it in compile's outputs");
    const std::optional<Fn> fn = primitive.function();
    met.slot = form.size();
    form.ops.push_back({.type = fn ? nullptr : &typeid(primitive),
                        .first_edge = static_cast<int>(form.edges.size()),
                        .edge_count = static_cast<int>(met.inputs.size()),
                        .stream = met.stream.index(),
                        .fn = fn.value_or(Fn::full),
                        .dtype = met.dtype,
                        .is_on_cpu = met.stream.device().type == DeviceType::cpu,
                        .is_root = false,
                        .is_visible = false,
                        .is_large = met.size >= large_size,
                        .is_exchange = Exchange::of(&primitive) != nullptr,
                        .unused_bits = 0,
                        .unused = 0});
    nodes.push_back(&met);
    uses.push_back(0);
    for (const Array& input : met.inputs) {
      Node& source = node(input);
      if (source.walk != walk) {
        source.walk = walk;
        source.slot = --last_known;
      }
      if (Form::is_lazy(source.slot)) ++uses[source.slot];
      // Only the fusion of elementwise ops looks at shapes.
      form.edges.push_back({source.slot, source.dtype, fn && source.shape == met.shape,
                            fn && source.size < met.size});
    }
  };
  walk_inputs_first(exchanges, walk, is_lazy, add_op);
  walk_inputs_first(roots, walk, is_lazy, add_op);
  for (const Array& root : roots) {
    if (node(root).walk == walk && Form::is_lazy(node(root).slot))
      form.ops[node(root).slot].is_root = true;
  }
  for (int i = 0; i < form.size(); ++i) {
    form.ops[i].is_visible =
        form.ops[i].is_root || nodes[i]->references.load(std::memory_order_relaxed) > uses[i];
  }
}

}  // namespace treadle::plan
