// Lets `inspect.signature` read the extension's functions.

#include "bindings.h"

namespace treadle::python {

void bind_signatures(nb::module_& core) {
  const nb::object read = nb::cpp_function([](nb::handle function) {
    return nb::module_::import_("treadle._signatures").attr("signature_of")(function);
  });
  const nb::object property = nb::handle(reinterpret_cast<PyObject*>(&PyProperty_Type))(read);
  const nb::object function = core.attr("abs");
  const nb::object method = core.attr("array").attr("abs");
  const nb::object bound_method = core.attr("float32").attr("__reduce__");
  // Each domain of nanobind has its own three types, so no other extension sees this.
  for (const nb::object& example : {function, method, bound_method}) {
    PyTypeObject* type = Py_TYPE(example.ptr());
    nb::borrow<nb::dict>(type->tp_dict)["__signature__"] = property;
    PyType_Modified(type);
  }
}

}  // namespace treadle::python
