#include "runtime/stop.h"

#include <utility>

namespace treadle {
namespace {

thread_local const std::atomic<bool>* scope_flag = nullptr;

}  // namespace

Overwriting& overwriting() {
  thread_local Overwriting state = Overwriting::none;
  return state;
}

StopFlags& stop_flags() {
  thread_local StopFlags flags;
  return flags;
}

const std::atomic<bool>* interrupt_flag() { return scope_flag; }

InterruptScope::InterruptScope(const std::atomic<bool>& flag)
    : outer_(std::exchange(scope_flag, &flag)) {}

InterruptScope::~InterruptScope() { scope_flag = outer_; }

}  // namespace treadle
