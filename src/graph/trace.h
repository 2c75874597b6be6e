#pragma once

// Recording what a function does with its arguments, for the transforms.

#include <vector>

#include "graph/primitive.h"

namespace treadle {

/// The steps that lead from a trace's tracers to its outputs, each after those it depends on.
/// Values are numbered: first the tracers, then the steps. `constant` marks one that is neither.
struct Tape {
  static constexpr int constant = -1;
  struct Entry {
    Site site;
    SmallVector<int, 4> sources;  ///< One for each input.
  };

  Arrays tracers;
  int tracer_count = 0;
  std::vector<Entry> steps;
  Arrays outputs;
  std::vector<int> output_sources;

  std::size_t value_count() const { return tracer_count + steps.size(); }
};

/// While it lives, arrays that depend on its tracers keep their graph even if they are evaluated.
class Trace {
 public:
  enum class Kind : std::uint8_t {
    derivative,
    batch,
    replay,
    description,  ///< For export: gradients are spelt out in ops that have recipes.
  };

  /// With `shapeless`, it watches whether its tape would hold for other shapes too.
  explicit Trace(Kind kind, bool shapeless = false);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// Marks `fresh`, which nothing else holds yet, as the next tracer.
  Array adopt(Array fresh);
  /// The next tracer, with no value: evaluating what depends on it is an error.
  Array placeholder(const Shape& shape, Dtype dtype);
  Tape record(Arrays outputs) const;

  bool fits_any_shape() const { return fits_any_shape_; }
  /// Whether the traced function itself has looked at lengths that could change.
  bool has_shown_lengths() const { return has_shown_lengths_; }
  static void show_lengths(const Node& node);

  /// Whether the calling thread is inside a shapeless trace that still holds for any shape.
  static bool is_shapeless() { return shapeless_traces > 0; }
  /// Says that the graph now being built depends on lengths in a way that its recipes do not show.
  static void fix_shapes() {
    if (is_shapeless()) give_up_shapeless();
  }
  /// Whether `node` depends on a tracer of the calling thread.
  static bool follows(const Node& node);
  /// Whether the calling thread is inside any traced function.
  static bool is_active();
  /// Whether an enclosing transform will apply rules to the ops that are built now.
  static bool rules_will_apply();
  /// Whether a trace, of any thread, may still walk through `node`.
  static bool needs(const Node& node) {
    return node.trace != 0 &&
           (is_running(node.trace) || is_running(node.outer_trace) || follows(node));
  }
  /// Whether `node` depends on a tracer of another thread.
  static bool is_foreign(const Node& node);
  static bool needs_any(std::span<const Array> arrays);
  static bool is_running(std::uint64_t id) {
    return id != 0 && running[id % most_running].load(std::memory_order_relaxed) == id;
  }

 private:
  static void give_up_shapeless();
  static inline thread_local int shapeless_traces = 0;
  /// The ids of the running traces of all threads, each at its remainder.
  static constexpr std::uint64_t most_running = 8192;
  static std::atomic<std::uint64_t> running[most_running];

  Kind kind_;
  bool fits_any_shape_;
  bool has_shown_lengths_ = false;
  std::uint64_t id_;
  Trace* outer_;
  Arrays tracers_;
};

struct Placeholder final : Primitive {
  const char* name() const override { return "Placeholder"; }
  bool adapts_to_shapes() const override { return true; }
};

}  // namespace treadle
