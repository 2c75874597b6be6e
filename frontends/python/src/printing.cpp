#include "treadle/array.h"

#include "bindings.h"
#include "convert.h"

namespace treadle::python {
namespace {

// `with mx.printoptions(...):`. It may be entered again while it is open.
struct PrintOptionsContext {
  PrintOptions options;
  std::vector<PrintOptions> outer;

  PrintOptionsContext& enter() {
    const PrintOptions current = get_printoptions();
    set_printoptions(options);
    outer.push_back(current);
    return *this;
  }
  void leave(const nb::args& /*error*/) {
    if (outer.empty()) return;
    set_printoptions(outer.back());
    outer.pop_back();
  }
};

}  // namespace

void bind_printing(nb::module_& core) {
  const int usual = PrintOptions().precision;
  nb::class_<PrintOptions>(
      core, "PrintOptions",
      Docstring("How arrays are shown.")
          .arg("precision", "The digits after the point; if negative, six significant digits.")
          .c_str())
      .def(nb::init<int>(), "precision"_a = usual)
      .def_rw("precision", &PrintOptions::precision,
              "Digits after the point; if negative, six significant digits.");
  nb::class_<PrintOptionsContext>(core, "_PrintOptionsContext", "What `printoptions` gives.")
      .def("__enter__", &PrintOptionsContext::enter, nb::rv_policy::reference)
      .def("__exit__", &PrintOptionsContext::leave);
  core.def("get_printoptions", get_printoptions, "Returns how arrays are shown now.");
  core.def(
      "set_printoptions", [](int precision) { set_printoptions({precision}); },
      "precision"_a = usual,
      Docstring("Changes how arrays show their floats.")
          .arg("precision", "The digits after the point; if negative, six significant digits.")
          .c_str());
  core.def(
      "printoptions", [](int precision) { return PrintOptionsContext{{precision}, {}}; },
      "precision"_a = usual,
      Docstring("`set_printoptions` for the length of a `with` block.")
          .arg("precision", "The digits after the point; if negative, six significant digits.")
          .returns("The context manager.")
          .c_str());
}

}  // namespace treadle::python
