// Python runs its signal handlers only with the GIL, and they may evaluate arrays themselves. So a
// running evaluation learns of Ctrl-C from a C handler that stands in front of Python's.

#include "interruption.h"

#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace treadle::python {
namespace {

namespace nb = nanobind;

std::atomic<bool> pressed{false};
std::atomic<void (*)(int)> pythons_handler{nullptr};

void on_ctrl_c(int number) {
  pythons_handler.load()(number);
  pressed = true;
}

bool has_default_handler() {
  static const nb::handle signal = nb::module_::import_("_signal").release();
  return signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"));
}

// `signal.signal` removes our handler, so it is looked for each time.
bool listen() {
  struct sigaction action{};
  if (sigaction(SIGINT, nullptr, &action) != 0 || (action.sa_flags & SA_SIGINFO) != 0) return false;
  if (action.sa_handler == on_ctrl_c) return true;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return false;
  // Any later handler is another library's, and may call ours.
  if (pythons_handler != nullptr && action.sa_handler != pythons_handler) return false;
  if (!has_default_handler()) return false;
  pythons_handler = action.sa_handler;
  action.sa_handler = on_ctrl_c;
  return sigaction(SIGINT, &action, nullptr) == 0;
}

}  // namespace

const std::atomic<bool>* ctrl_c_flag() {
  thread_local const bool is_main_thread = syscall(SYS_gettid) == getpid();
  if (!is_main_thread || !listen()) return nullptr;
  if (pressed.exchange(false) && PyErr_CheckSignals() != 0) throw nb::python_error();
  return &pressed;
}

void raise_keyboard_interrupt() {
  if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
  throw nb::python_error();
}

}  // namespace treadle::python
