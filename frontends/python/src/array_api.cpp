// What the array API standard asks for beyond the ops.

#include <algorithm>

#include "bindings.h"
#include "convert.h"

namespace treadle::python {
namespace {

constexpr const char* versions[] = {"2021.12", "2022.12", "2023.12", "2024.12", "2025.12"};

constexpr std::pair<std::string_view, DtypeCategory> kinds[] = {
    {"signed integer", DtypeCategory::signedinteger},
    {"unsigned integer", DtypeCategory::unsignedinteger},
    {"integral", DtypeCategory::integer},
    {"real floating", DtypeCategory::floating},
    {"complex floating", DtypeCategory::complexfloating},
    {"numeric", DtypeCategory::number}};

bool is_of_one_kind(Dtype dtype, nb::handle kind) {
  if (nb::isinstance<DtypeObject>(kind)) return dtype == nb::cast<Dtype>(kind);
  const std::string name = PyUnicode_Check(kind.ptr()) ? nb::cast<std::string>(kind) : "";
  if (name == "bool") return dtype == Dtype::bool_;
  std::string known = "'bool'";
  for (const auto& [text, category] : kinds) {
    if (name == text) return issubdtype(dtype, category);
    known += ", '" + std::string(text) + "'";
  }
  throw std::invalid_argument("[isdtype] a kind must be a dtype or one of " + known + ", got " +
                              nb::repr(kind).c_str());
}

bool isdtype(Dtype dtype, nb::handle kind) {
  if (!PyTuple_Check(kind.ptr())) return is_of_one_kind(dtype, kind);
  bool found = false;
  for (const nb::handle item : kind) found = is_of_one_kind(dtype, item) || found;
  return found;
}

bool can_cast(nb::handle from, Dtype to) {
  const nb::object dtype = nb::getattr(from, "dtype", from);
  if (!nb::isinstance<DtypeObject>(dtype))
    throw nb::type_error("[can_cast] the source must be an array or a dtype");
  return promote_types(nb::cast<Dtype>(dtype), to) == to;
}

struct NamespaceInfo {};

nb::dict capabilities(NamespaceInfo /*self*/) {
  nb::dict answers;
  answers["boolean indexing"] = false;
  answers["data-dependent shapes"] = false;
  answers["max dimensions"] = max_rank;
  return answers;
}

nb::dict default_dtypes(NamespaceInfo /*self*/, nb::handle /*device*/) {
  nb::dict dtypes;
  dtypes["real floating"] = Dtype::float32;
  dtypes["complex floating"] = Dtype::complex64;
  dtypes["integral"] = Dtype::int32;
  dtypes["indexing"] = Dtype::int32;
  return dtypes;
}

nb::dict standard_dtypes(NamespaceInfo /*self*/, nb::handle /*device*/, nb::handle kind) {
  nb::dict dtypes;
  for (int i = 0; i < dtype_count; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    if (!is_half(dtype) && (kind.is_none() || isdtype(dtype, kind))) dtypes[name_of(dtype)] = dtype;
  }
  return dtypes;
}

nb::tuple devices(NamespaceInfo /*self*/) {
  nb::list found;
  for (const DeviceType type : {DeviceType::cpu, DeviceType::gpu}) {
    for (int index = 0; index < device_count(type); ++index) found.append(Device{type, index});
  }
  return nb::tuple(found);
}

void bind_info(nb::module_& core) {
  const auto none = nb::none();
  nb::class_<NamespaceInfo>(core, "__array_namespace_info__",
                            "What this module offers of the array API standard.")
      .def(nb::init<>())
      .def("capabilities", capabilities, "Returns which optional parts of the standard are there.")
      .def(
          "default_device", [](NamespaceInfo /*self*/) { return default_device(); },
          "Returns the device that new arrays are computed on.")
      .def("default_dtypes", default_dtypes, nb::kw_only(), "device"_a = none,
           Docstring("The dtype that each kind of value takes by default.")
               .arg("device", "It makes no difference.")
               .returns("A dict by kind.")
               .c_str())
      .def("dtypes", standard_dtypes, nb::kw_only(), "device"_a = none, "kind"_a = none,
           Docstring("The standard's dtypes.")
               .arg("device", "It makes no difference.")
               .arg("kind", "If it is given, only those that `isdtype` accepts.")
               .returns("A dict by name.")
               .c_str())
      .def("devices", devices, "Returns the devices that are available.");
}

}  // namespace

void bind_array_api(nb::module_& core) {
  core.attr("__array_api_version__") = *std::rbegin(versions);
  array_class().def(
      "__array_namespace__",
      [module = nb::handle(core)](const Array& /*a*/, const std::optional<std::string>& version) {
        if (version && std::ranges::find(versions, *version) == std::end(versions)) {
          throw std::invalid_argument("[array_namespace] the version must be one from " +
                                      std::string(versions[0]) + " to " + *std::rbegin(versions) +
                                      ", got '" + *version + "'");
        }
        return nb::borrow(module);
      },
      "api_version"_a = nb::none(),
      nb::sig("def __array_namespace__(self, api_version: str | None = None) -> typing.Any"),
      "The module with the functions of the array API standard.");
  core.def("isdtype", isdtype, "dtype"_a, "kind"_a,
           Docstring("Tests what kind a dtype is of.")
               .arg("dtype", "The dtype.")
               .arg("kind",
                    "A dtype; 'bool', 'signed integer', 'unsigned integer', 'integral', 'real "
                    "floating', 'complex floating' or 'numeric'; or a tuple of these.")
               .returns("Whether it is of that kind, or of one in the tuple.")
               .c_str());
  core.def("can_cast", can_cast, "from_"_a, "to"_a,
           Docstring("Tests a conversion against the rules of promotion.")
               .arg("from_", "An array or a dtype.")
               .arg("to", "A dtype.")
               .returns("Whether both promote to `to`.")
               .c_str());
  bind_info(core);
}

}  // namespace treadle::python
