#include "graph/exchange.h"

#include <algorithm>

#include "graph/walk.h"

namespace treadle {
namespace {

// Jobs with exchanges run one at a time, and only they use this.
void (*deferred)() = nullptr;
thread_local std::uint64_t capturing_trace = 0;

}  // namespace

Exchange::Exchange() : turn_(++turns) {}

void Exchange::defer(void (*finish)()) { deferred = finish; }

void Exchange::finish_deferred() {
  if (deferred != nullptr) std::exchange(deferred, nullptr)();
}

Arrays Exchange::reached_from(std::span<const Array> roots,
                              const std::function<bool(Node&)>& enter) {
  Arrays found;
  if (turns.load(std::memory_order_relaxed) == 0) return found;
  walk_inputs_first(roots, begin_walk(), enter, [&](Node& met) {
    if (of(met.primitive.get()) != nullptr) found.push_back(handle_to(met));
  });
  std::ranges::sort(found, {}, [](const Array& exchanged) {
    return static_cast<const Exchange&>(*node(exchanged).primitive).turn_;
  });
  return found;
}

// The number lies between that of the trace and those of any traces inside it.
Exchange::Capture::Capture() : outer_(capturing_trace) {
  const std::lock_guard lock(graph_mutex());
  capturing_trace = begin_walk();
}

Exchange::Capture::~Capture() { capturing_trace = outer_; }

std::uint64_t Exchange::Capture::trace() { return capturing_trace; }

}  // namespace treadle
