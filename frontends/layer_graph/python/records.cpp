// Layers and optimizers, whose options come and go as dictionaries.

#include "records.h"

#include "bindings.h"

namespace treadle::graph::python {
namespace {

using detail::Field;
using detail::Record;

void add_item(Field& field, nb::handle item) {
  if (nb::isinstance<Tensor>(item)) return field.tensors.push_back(nb::cast<Tensor>(item));
  field.numbers.push_back(scalar_from(item));
}

Record record_from(const nb::dict& options) {
  Record record;
  for (const auto [name, value] : options) {
    Field& field = record[nb::cast<std::string>(name)];
    field.is_list = PyList_Check(value.ptr()) != 0;
    if (field.is_list) {
      for (const nb::handle item : value) add_item(field, item);
    } else if (!value.is_none()) {
      add_item(field, value);
    }
  }
  return record;
}

nb::object object_of(const Scalar& number) {
  if (number.kind() == Scalar::Kind::boolean) return nb::bool_(number.bits() != 0);
  if (number.kind() == Scalar::Kind::integer) return nb::int_(static_cast<Index>(number.bits()));
  return nb::float_(number.real());
}

nb::dict options_of(const Record& record) {
  nb::dict options;
  for (const auto& [name, field] : record) {
    nb::list items;
    for (const Scalar& number : field.numbers) items.append(object_of(number));
    for (const Tensor& tensor : field.tensors) items.append(nb::cast(tensor, nb::rv_policy::copy));
    if (field.is_list) {
      options[name.c_str()] = items;
    } else {
      options[name.c_str()] = items.empty() ? nb::none() : nb::object(items[0]);
    }
  }
  return options;
}

}  // namespace

Scalar scalar_from(nb::handle number) {
  if (PyBool_Check(number.ptr())) return number.ptr() == Py_True;
  const Scalar value = PyLong_Check(number.ptr()) ? Scalar(PyLong_AsLongLong(number.ptr()))
                                                  : Scalar(PyFloat_AsDouble(number.ptr()));
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

void bind_records(nb::module_& module) {
  module.def("layer_settings", [](std::string_view kind, const nb::dict& options) {
    return options_of(detail::layer_settings(kind, record_from(options)));
  });
  nb::class_<Layer>(module, "Layer")
      .def_static("make",
                  [](std::string_view kind, const nb::dict& options) {
                    return detail::layer_from(kind, record_from(options));
                  })
      .def("options", [](const Layer& self) { return options_of(detail::record_of(self)); })
      .def("id", &Layer::id)
      .def("kind", &Layer::kind)
      .def("label", &Layer::label)
      .def("set_label", &Layer::set_label)
      .def("is_debugged", &Layer::is_debugged)
      .def("set_debugged", &Layer::set_debugged)
      .def("device", [](const Layer& self) { return number_of(self.device()); }, Waits());

  nb::class_<Optimizer>(module, "Optimizer")
      .def_static("make",
                  [](std::string_view kind, const nb::dict& options) {
                    return detail::optimizer_from(kind, record_from(options));
                  })
      .def("options", [](const Optimizer& self) { return options_of(detail::record_of(self)); })
      .def("kind", detail::kind_of)
      .def("set_learning_rate", &Optimizer::set_learning_rate)
      .def("set_clips", &Optimizer::set_clips)
      .def("time_step", &Optimizer::time_step, Waits());
}

}  // namespace treadle::graph::python
