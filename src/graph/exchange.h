#pragma once

// What the engine does for primitives that talk to other processes.

#include <functional>
#include <span>

#include "graph/primitive.h"

namespace treadle {

/// A primitive that other processes wait for. The exchanges of one evaluation run in the order in
/// which their nodes were made, so the graph around them may differ from process to process. They
/// run even if they are empty, and are never merged.
class Exchange : public Primitive {
 public:
  Exchange();

  /// `primitive` if it is an exchange, or null. It costs nothing until one has been made.
  static const Exchange* of(const Primitive* primitive) {
    return turns.load(std::memory_order_relaxed) == 0 ? nullptr
                                                      : dynamic_cast<const Exchange*>(primitive);
  }
  /// The same exchange with the next turn, for a new node.
  virtual PrimitivePtr again() const = 0;
  /// Runs in place of the exchange if an input has failed, to tell the other processes.
  virtual void abandon(const std::exception_ptr& error) const = 0;

  /// For a running exchange: has `finish`, which must not throw, called when the schedule ends.
  static void defer(void (*finish)());
  static void finish_deferred();

  /// The exchanges that `roots` reach through nodes for which `enter` holds, in turn. Needs
  /// `graph_mutex`.
  static Arrays reached_from(std::span<const Array> roots, const std::function<bool(Node&)>& enter);

  /// Made just after a trace that is to be replayed. While it lives, that trace also records the
  /// exchanges that depend on none of its tracers, since their results are not constants.
  class Capture {
   public:
    Capture();
    ~Capture();
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;

    /// The least `Node::trace` of a new exchange.
    static std::uint64_t trace();

   private:
    std::uint64_t outer_;
  };

 private:
  static inline std::atomic<std::uint64_t> turns{0};
  std::uint64_t turn_;
};

}  // namespace treadle
