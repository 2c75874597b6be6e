#pragma once

// Recording what a function does with its arguments, for the transforms.

#include <vector>

#include "core/primitive.h"

namespace treadle {

/// The steps that lead from a trace's tracers to its outputs, each after those it depends on.
/// Values are numbered: first the tracers, then the steps. `constant` marks one that is neither.
struct Tape {
  static constexpr int constant = -1;
  struct Step {
    Site site;
    SmallVector<int, 4> sources;  ///< One for each input.
  };

  int tracer_count = 0;
  std::vector<Step> steps;
  Arrays outputs;
  std::vector<int> output_sources;

  std::size_t value_count() const { return tracer_count + steps.size(); }
};

/// While it lives, arrays that depend on its tracers keep their graph even if they are evaluated.
class Trace {
 public:
  enum class Kind : std::uint8_t { derivative, batch, replay };

  explicit Trace(Kind kind);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// Marks `fresh`, which nothing else holds yet, as the next tracer.
  Array adopt(Array fresh);
  /// The next tracer, with no value: evaluating what depends on it is an error.
  Array placeholder(const Shape& shape, Dtype dtype);
  Tape record(Arrays outputs) const;

  /// Whether the calling thread is inside any traced function.
  static bool is_active();
  /// Whether an enclosing transform will apply rules to the ops that are built now.
  static bool rules_will_apply();
  /// Whether a trace may still walk through `node`. Needs `graph_mutex`.
  static bool needs(const Node& node);

 private:
  Kind kind_;
  std::uint64_t id_;
  const Trace* outer_;
  Arrays tracers_;
};

struct Placeholder final : Primitive {
  const char* name() const override { return "Placeholder"; }
};

}  // namespace treadle
