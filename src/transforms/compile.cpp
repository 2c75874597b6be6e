#include <algorithm>
#include <list>

#include "base/error.h"
#include "graph/nan_check.h"
#include "graph/walk.h"
#include "runtime/system.h"
#include "transforms/graph.h"
#include "treadle/transforms.h"

namespace treadle {
namespace {

std::atomic<bool>& compile_enabled() {
  static std::atomic<bool> enabled{!environment_flag("MLX_DISABLE_COMPILE")};
  return enabled;
}

// An argument that the function also reads by another way would be frozen there, and change here.
void refuse_captured(const Arrays& constants, const Arrays& arguments) {
  const std::lock_guard lock(graph_mutex());
  const std::uint64_t walk = begin_walk();
  walk_inputs_first(
      constants, walk, [](const Node& /*met*/) { return true; }, [](const Node& /*met*/) {});
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    require(node(arguments[i]).walk != walk, "compile",
            "the function also reads its argument {}, of shape {}, from outside, where it would "
            "stay frozen; use the argument, or name the outer array in compile's inputs",
            i, arguments[i].shape());
  }
}

class Compiled {
 public:
  Compiled(Function function, bool shapeless)
      : function_(std::move(function)), shapeless_(shapeless) {}

  Arrays operator()(const Arrays& arguments) {
    // Inside another transform, the function may close over that transform's tracers.
    if (!is_compile_enabled() || Trace::is_active() || Trace::needs_any(arguments))
      return function_(arguments);
    if (checks_nans) return function_(arguments);  // A replay would not know its ops' lines.
    std::shared_ptr<const Entry> entry = find(arguments, false);
    if (!entry && shapeless_) entry = find(arguments, true);
    if (entry && entry->script && !fits(*entry, arguments, false)) {
      // If the function has read lengths, the script only refuses the shapes that MLX refuses.
      Arrays outputs = entry->script->run(arguments);
      if (!entry->has_shown_lengths) return outputs;
      entry = nullptr;
    }
    if (!entry) entry = trace(arguments);
    Arrays values = arguments;
    values.insert(values.end(), entry->graph.constants().begin(), entry->graph.constants().end());
    return entry->graph.replay(std::move(values));
  }

 private:
  static constexpr std::size_t most_entries = 256;

  struct Entry {
    std::vector<Spec> specs;
    Stream stream;
    Graph graph;
    /// For other shapes, if the graph holds for them.
    std::optional<Script> script;
    bool has_shown_lengths;
  };

  static bool fits(const Entry& entry, const Arrays& arguments, bool any_shape) {
    return std::ranges::equal(entry.specs, arguments, [&](const Spec& spec, const Array& a) {
      return matches(spec, a, any_shape);
    });
  }

  std::shared_ptr<const Entry> find(const Arrays& arguments, bool any_shape) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(entries_, [&](const auto& entry) {
      return entry->stream == Stream() && fits(*entry, arguments, any_shape && entry->script);
    });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return entries_.front();
  }

  std::shared_ptr<const Entry> trace(const Arrays& arguments) {
    auto [graph, fits_any_shape, has_shown_lengths] =
        trace_call(function_, arguments, Trace::Kind::replay, shapeless_);
    refuse_captured(graph.constants(), arguments);
    graph.freeze_constants();
    auto entry = std::make_shared<const Entry>(
        Entry{specs_of(arguments), Stream().resolved(), graph,
              fits_any_shape ? std::optional(graph.script()) : std::nullopt, has_shown_lengths});
    // It has closed over the tracers of another thread, which the next call will not have.
    if (Trace::needs_any(graph.constants())) return entry;
    std::shared_ptr<const Entry> evicted;  // Freed after the lock is.
    const std::lock_guard lock(mutex_);
    entries_.push_front(entry);
    if (entries_.size() > most_entries) {
      evicted = entries_.back();
      entries_.pop_back();
    }
    return entry;
  }

  Function function_;
  bool shapeless_;
  std::mutex mutex_;
  std::list<std::shared_ptr<const Entry>> entries_;  // The most recently used first.
};

}  // namespace

Function compile(Function function, bool shapeless) {
  return [compiled = std::make_shared<Compiled>(std::move(function), shapeless)](
             const Arrays& arguments) { return (*compiled)(arguments); };
}

void note_lengths_read(const Array& array) { Trace::show_lengths(node(array)); }

void disable_compile() { compile_enabled() = false; }
void enable_compile() { compile_enabled() = true; }
bool is_compile_enabled() { return compile_enabled(); }

}  // namespace treadle
