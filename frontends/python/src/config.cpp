// MLX's store of named integers. They tune its GPU kernels, and Treadle's ops read none.

#include <charconv>
#include <cstdlib>
#include <map>

#include <nanobind/stl/map.h>

#include "bindings.h"

namespace treadle::python {
namespace {

using Settings = std::map<std::string, Index>;

Settings process_settings;  // Guarded by the GIL.
thread_local Settings thread_settings;

struct ScopedUpdate {
  Settings settings;
  std::vector<Settings> outer;  ///< One for each time that it has been entered.
};

Index get(const std::string& name, Index default_value) {
  for (const Settings* settings : {&thread_settings, &process_settings}) {
    if (settings->contains(name)) return settings->at(name);
  }
  const char* variable = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe)
  if (variable == nullptr) return default_value;
  const std::string_view text = variable;
  Index value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end()) return value;
  throw std::invalid_argument("[config] the variable " + name + " must hold an integer");
}

ScopedUpdate scoped_update(const nb::kwargs& given) {
  ScopedUpdate update;
  if (nb::try_cast(given, update.settings)) return update;
  throw nb::type_error(
      nb::str("[config] settings must be integers, got {!r}").format(given).c_str());
}

}  // namespace

void bind_config(nb::module_& core) {
  nb::module_ m = core.def_submodule("config", "MLX's named settings. Treadle's ops read none.");
  nb::class_<ScopedUpdate>(m, "ScopedUpdate", "Settings for one thread, inside a `with` block.")
      .def("__enter__",
           [](ScopedUpdate& self) {
             self.outer.push_back(thread_settings);
             for (const auto& [name, value] : self.settings) thread_settings[name] = value;
           })
      .def("__exit__", [](ScopedUpdate& self, const nb::args& /*error*/) {
        if (self.outer.empty()) return;
        thread_settings = std::move(self.outer.back());
        self.outer.pop_back();
      });
  m.def("get", get, "name"_a, "default_value"_a,
        Docstring("Looks a setting up: in `scoped_update`, else `update`, else the environment.")
            .arg("name", "The setting.")
            .arg("default_value", "What serves if none of those has it.")
            .returns("Its integer value.")
            .c_str());
  m.def(
      "update", [](const std::string& name, Index value) { process_settings[name] = value; },
      "name"_a, "value"_a,
      Docstring("Changes a setting for all threads.")
          .arg("name", "The setting.")
          .arg("value", "An integer.")
          .c_str());
  m.def("scoped_update", scoped_update,
        Docstring("Changes settings for the calling thread, inside a `with` block.")
            .arg("**kwargs", "An integer for each name.")
            .returns("The context manager.")
            .c_str());
}

}  // namespace treadle::python
