#include "source_lines.h"

#include <nanobind/nanobind.h>

namespace treadle::python {

namespace nb = nanobind;

std::string current_line() {
  if (PyGILState_Check() == 0) return "";
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    const nb::str module(frame.attr("f_globals").attr("get")("__name__"));
    if (module.attr("startswith")("treadle.").is(Py_True)) continue;
    const nb::object code = frame.attr("f_code");
    const nb::str place =
        nb::str("{}:{} in {}")
            .format(code.attr("co_filename"), frame.attr("f_lineno"), code.attr("co_name"));
    // A path need not be UTF-8.
    return nb::bytes(place.attr("encode")("utf-8", "backslashreplace")).c_str();
  }
  return "";
}

}  // namespace treadle::python
