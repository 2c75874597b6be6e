#include <unistd.h>

#include "bindings.h"

namespace treadle::graph::python {
namespace {

/// At exit, Python ends a daemon thread by unwinding its stack, which C++ frames do not survive.
/// Such a thread sleeps here until the process ends instead.
[[gnu::noinline]] void sleep_if_unwound(const std::function<void()>& work) {
  struct Guard {
    bool is_unwound = true;
    ~Guard() {
      if (!is_unwound) return;
      while (true) pause();
    }
  } guard;
  work();
  guard.is_unwound = false;
}

}  // namespace

WithoutGil::~WithoutGil() {
  sleep_if_unwound([this] { PyEval_RestoreThread(thread_); });
}

void with_gil(const std::function<void()>& work) {
  if (Py_IsInitialized() == 0) return;
  sleep_if_unwound([&] {
    const PyGILState_STATE outer = PyGILState_Ensure();
    work();
    PyGILState_Release(outer);
  });
}

std::shared_ptr<PyObject> shared(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) { with_gil([held] { Py_DECREF(held); }); }};
}

}  // namespace treadle::graph::python

NB_MODULE(_native, module) {
  using namespace treadle::graph::python;
  nb::set_leak_warnings(false);  // Globals and daemon threads outlive the module.
  bind_tensors(module);
  bind_records(module);
  bind_graphs(module);
}
