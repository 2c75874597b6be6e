#include <nanobind/stl/map.h>

#include "bindings.h"
#include "treadle/io.h"

namespace treadle::python {
namespace {

std::string path_of(nb::handle file) {
  const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(file));
  return {bytes.c_str(), bytes.size()};
}

nb::object load(nb::handle file, const std::optional<std::string>& format, bool return_metadata,
                Stream /*s*/) {
  if (format.value_or("safetensors") != "safetensors") {
    throw std::invalid_argument("[load] the format must be 'safetensors', got '" +
                                format.value_or("") + "'");
  }
  const Safetensors contents = load_safetensors(path_of(file));
  const nb::object arrays = nb::cast(contents.arrays, nb::rv_policy::copy);
  return return_metadata ? nb::make_tuple(arrays, contents.metadata) : arrays;
}

void save_tensors(nb::handle file, const NamedArrays& arrays, nb::handle metadata) {
  Metadata strings;
  if (!metadata.is_none() && !nb::try_cast(metadata, strings)) {
    throw std::invalid_argument("[save_safetensors] the metadata must be a dict of strings");
  }
  const std::string path = path_of(file);
  without_gil([&] { save_safetensors(path, arrays, strings); });
}

}  // namespace

void bind_files(nb::module_& core) {
  core.def("load", load, "file"_a, "format"_a = nb::none(), "return_metadata"_a = false,
           nb::kw_only(), "stream"_a = nb::none(),
           nb::sig("def load(file: object, format: str | None = None, return_metadata: bool = "
                   "False, *, stream: object = None) -> typing.Any"),
           "The arrays of a safetensors file, by name. Each is read when it is first needed.");
  core.def("save_safetensors", save_tensors, "file"_a, "arrays"_a, "metadata"_a = nb::none(),
           "Writes named arrays and string metadata. The file appears whole or not at all.");
}

}  // namespace treadle::python
