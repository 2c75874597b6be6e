#pragma once

// MLCompute._native: the C++ API as plainly as Python can call it. The package gives it ML
// Compute's names. A device is the number of a GPU, or -1 for the CPU.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "treadle/graph.h"

namespace treadle::graph::python {

namespace nb = nanobind;

void bind_tensors(nb::module_& module);
void bind_records(nb::module_& module);
void bind_graphs(nb::module_& module);

/// Lets other Python threads run. Whatever waits for queued runs needs it, since their handlers
/// take the GIL.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* thread_;
};
using Waits = nb::call_guard<WithoutGil>;

/// Does `work` with the GIL on any thread, unless Python has ended. It must not throw, nor own a
/// Python object while it runs Python code.
void with_gil(const std::function<void()>& work);
/// A reference to `object` that any thread may drop.
std::shared_ptr<PyObject> shared(nb::handle object);

Scalar scalar_from(nb::handle number);
inline Device device_numbered(int number) {
  return number < 0 ? Device{} : Device{DeviceType::gpu, number};
}
inline std::optional<int> number_of(const std::optional<Device>& device) {
  if (!device) return std::nullopt;
  return device->type == DeviceType::gpu ? device->index : -1;
}

}  // namespace treadle::graph::python
