#include "runtime/releases.h"

#include <utility>

namespace treadle {
namespace {

// It is its own link, so that letting go takes no memory.
struct Held {
  std::shared_ptr<const void> owned;
  Held* next = nullptr;
};

// It has no destructor, since other thread-local objects may hold arrays.
struct Delayed {
  int depth;
  Held* first;
};
thread_local Delayed delayed{};

void release(Held* held) {
  if (delayed.depth > 0) {
    held->next = std::exchange(delayed.first, held);
  } else {
    delete held;
  }
}

}  // namespace

ReleaseDelay::ReleaseDelay(bool releases) : releases_(releases) { ++delayed.depth; }

ReleaseDelay::~ReleaseDelay() {
  if (--delayed.depth > 0 || !releases_) return;
  // Taken off the thread, or destructors that evaluate would call each other ever deeper.
  Held* next = std::exchange(delayed.first, nullptr);
  while (next != nullptr) delete std::exchange(next, next->next);
}

std::shared_ptr<const void> delayed_owner(std::shared_ptr<const void> owned) {
  if (owned.use_count() == 0) return nullptr;
  return std::shared_ptr<Held>(new Held{std::move(owned)}, release);
}

}  // namespace treadle
