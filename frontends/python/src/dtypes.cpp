#include <variant>

#include <nanobind/stl/variant.h>

#include "bindings.h"

namespace treadle::python {
namespace {

PyObject* dtype_objects[dtype_count];

std::string attribute_name(Dtype dtype) { return dtype == Dtype::bool_ ? "bool_" : name_of(dtype); }

void bind_dtype(nb::module_& core) {
  nb::class_<DtypeObject>(core, "Dtype", "The type of an array's elements.")
      .def_prop_ro(
          "size", [](const DtypeObject& self) { return size_of(self.dtype); },
          "Bytes in one element.")
      .def("__repr__",
           [](const DtypeObject& self) { return std::string("mlx.core.") + name_of(self.dtype); })
      .def("__reduce__", [](const DtypeObject& self) { return attribute_name(self.dtype); });
  for (int i = 0; i < dtype_count; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    dtype_objects[i] = nb::cast(DtypeObject{dtype}).release().ptr();
    core.attr(attribute_name(dtype).c_str()) = to_python(dtype);
  }
  nb::enum_<DtypeCategory>(core, "DtypeCategory", "A family of dtypes, for `issubdtype`.")
      .value("complexfloating", DtypeCategory::complexfloating)
      .value("floating", DtypeCategory::floating)
      .value("inexact", DtypeCategory::inexact)
      .value("signedinteger", DtypeCategory::signedinteger)
      .value("unsignedinteger", DtypeCategory::unsignedinteger)
      .value("integer", DtypeCategory::integer)
      .value("number", DtypeCategory::number)
      .value("generic", DtypeCategory::generic)
      .export_values();
}

void bind_limits(nb::module_& core) {
  nb::class_<FloatInfo>(core, "finfo",
                        Docstring("The limits of a floating dtype.")
                            .arg("dtype", "The dtype, or an array of it.")
                            .c_str())
      .def(
          "__init__", [](FloatInfo* self, Dtype dtype) { new (self) FloatInfo(finfo(dtype)); },
          "dtype"_a)
      .def(
          "__init__",
          [](FloatInfo* self, const Array& a) { new (self) FloatInfo(finfo(a.dtype())); },
          "dtype"_a.noconvert())
      .def_ro("dtype", &FloatInfo::dtype)
      .def_ro("min", &FloatInfo::min)
      .def_ro("max", &FloatInfo::max)
      .def_ro("eps", &FloatInfo::eps)
      .def_ro("smallest_normal", &FloatInfo::smallest_normal)
      .def_prop_ro("bits", [](const FloatInfo& self) { return 8 * size_of(self.dtype); })
      .def("__repr__", [](const FloatInfo& self) {
        return nb::str("finfo(min={:g}, max={:g}, dtype={})")
            .format(self.min, self.max, name_of(self.dtype));
      });
  nb::class_<IntegerInfo>(core, "iinfo",
                          Docstring("The limits of an integer dtype.")
                              .arg("dtype", "The dtype, or an array of it.")
                              .c_str())
      .def(
          "__init__", [](IntegerInfo* self, Dtype dtype) { new (self) IntegerInfo(iinfo(dtype)); },
          "dtype"_a)
      .def(
          "__init__",
          [](IntegerInfo* self, const Array& a) { new (self) IntegerInfo(iinfo(a.dtype())); },
          "dtype"_a.noconvert())
      .def_ro("dtype", &IntegerInfo::dtype)
      .def_ro("min", &IntegerInfo::min)
      .def_ro("max", &IntegerInfo::max)
      .def_prop_ro("bits", [](const IntegerInfo& self) { return 8 * size_of(self.dtype); })
      .def("__repr__", [](const IntegerInfo& self) {
        return nb::str("iinfo(min={}, max={}, dtype={})")
            .format(self.min, self.max, name_of(self.dtype));
      });
}

using Kind = std::variant<Dtype, DtypeCategory>;

bool is_kind_of(const Kind& inner, const Kind& outer) {
  const auto* category = std::get_if<DtypeCategory>(&outer);
  return category == nullptr
             ? inner == outer
             : std::visit([&](auto kind) { return issubdtype(kind, *category); }, inner);
}

Dtype result_type(const nb::args& values) {
  if (values.size() == 0)
    throw std::invalid_argument("[result_type] at least one array or dtype is needed");
  Dtype result = Dtype::bool_;
  for (const nb::handle value : values) {
    const nb::object dtype = nb::getattr(value, "dtype", value);
    if (!nb::isinstance<DtypeObject>(dtype)) {
      throw std::invalid_argument(std::string("[result_type] expected arrays or dtypes, got ") +
                                  nb::inst_name(value).c_str());
    }
    result = promote_types(result, nb::cast<Dtype>(dtype));
  }
  return result;
}

}  // namespace

nb::handle to_python(Dtype dtype) { return dtype_objects[static_cast<int>(dtype)]; }

void bind_dtypes(nb::module_& core) {
  bind_dtype(core);
  bind_limits(core);
  core.def("issubdtype", is_kind_of, "arg1"_a, "arg2"_a,
           Docstring("Tests a dtype or a category against another.")
               .arg("arg1", "A dtype, or a category such as `integer`.")
               .arg("arg2", "Likewise.")
               .returns("Whether `arg1` is `arg2`, or belongs to it.")
               .example("mx.issubdtype(mx.bfloat16, mx.floating)", "True")
               .c_str());
  core.def("result_type", result_type,
           Docstring("Applies the rules of promotion.")
               .arg("*args", "Arrays and dtypes.")
               .returns("The dtype that they promote to.")
               .example("mx.result_type(mx.float16, mx.bfloat16)", "mlx.core.float32")
               .c_str());
}

}  // namespace treadle::python
