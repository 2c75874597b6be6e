#pragma once

// Users hand the engine things whose destructors are their own code: the owners of borrowed memory,
// custom rules and readers. That code may call the engine, so it must not run while the thread
// holds one of the engine's locks, or runs a job that later ones wait for.

#include <memory>

namespace treadle {

/// While one lives, what the thread lets go of is kept. The outermost releases it as it ends, so
/// make it before taking a lock.
class ReleaseDelay {
 public:
  /// Unless it `releases`, all is left to the thread's next one.
  explicit ReleaseDelay(bool releases = true);
  ~ReleaseDelay();
  ReleaseDelay(const ReleaseDelay&) = delete;
  ReleaseDelay& operator=(const ReleaseDelay&) = delete;

 private:
  bool releases_;
};

/// Holds `owned`, and lets go of it outside any `ReleaseDelay`.
std::shared_ptr<const void> delayed_owner(std::shared_ptr<const void> owned);

/// The same object, held that way.
template <class T>
std::shared_ptr<const T> with_delayed_release(std::shared_ptr<const T> owned) {
  const T* object = owned.get();
  return {delayed_owner(std::move(owned)), object};
}

}  // namespace treadle
