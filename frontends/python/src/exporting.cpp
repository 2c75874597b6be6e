// Functions as files, and graphs as pictures.

#include "treadle/exporting.h"

#include <sstream>

#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include "array_lists.h"
#include "bindings.h"
#include "transformed.h"
#include "tree.h"

namespace treadle::python {
namespace {

std::string path_of(nb::handle file) {
  const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(file));
  return {bytes.c_str(), bytes.size()};
}

bool is_sequence(nb::handle x) { return PyList_Check(x.ptr()) || PyTuple_Check(x.ptr()); }

const Array& only_array(const char* op, const char* role, nb::handle value) {
  if (const Array* array = as_array(value)) return *array;
  refuse(nb::str("[{}] each {} must be an array, got {}").format(op, role, nb::inst_name(value)));
}

NamedArrays named_arrays(const char* op, nb::handle dict) {
  NamedArrays named;
  for (const auto [name, value] : nb::borrow<nb::dict>(dict)) {
    if (!nb::isinstance<nb::str>(name))
      refuse(nb::str("[{}] a keyword must be a string, got {!r}").format(op, name));
    named.emplace(nb::cast<std::string>(name), only_array(op, "keyword argument", value));
  }
  return named;
}

// Arrays that were given one by one, or else as a sequence, a dict, or a sequence and a dict.
struct Arguments {
  Arrays positional;
  NamedArrays named;

  Arguments(const char* op, const nb::args& args, const nb::kwargs& kwargs) {
    std::size_t count = args.size();
    const bool ends_with_dict = count > 0 && kwargs.size() == 0 &&
                                nb::isinstance<nb::dict>(args[count - 1]) &&
                                (count == 1 || (count == 2 && is_sequence(args[0])));
    named = named_arrays(op, ends_with_dict ? nb::handle(args[--count]) : nb::handle(kwargs));
    if (count == 1 && is_sequence(args[0])) {
      for (const nb::handle value : args[0])
        positional.push_back(only_array(op, "argument", value));
      return;
    }
    for (std::size_t i = 0; i < count; ++i)
      positional.push_back(only_array(op, "argument", args[i]));
  }
};

// The result does not keep `function` alive.
KeywordFunction to_native(const char* op, nb::handle function) {
  return [=](const Arrays& args, const NamedArrays& kwargs) {
    const RuleScope rules;  // So that the graph shows where they would apply.
    const nb::object result = function(*to_tuple(args), **nb::cast(kwargs, nb::rv_policy::copy));
    Arrays outputs;
    for (const nb::handle output :
         is_sequence(result) ? result : nb::object(nb::make_tuple(result)))
      outputs.push_back(only_array(op, "result", output));
    return outputs;
  };
}

nb::list describe(const std::vector<GraphListing::Value>& values) {
  nb::list described;
  for (const auto& [name, shape, dtype] : values)
    described.append(nb::make_tuple(name, shape, dtype));
  return described;
}

void report_graph(nb::handle callback, nb::handle function, const Arguments& arguments) {
  const GraphListing graph =
      list_graph(to_native("export_function", function), arguments.positional, arguments.named);
  const auto report = [&](const char* type, const char* key, nb::handle value) {
    const nb::dict entry;
    entry["type"] = type;
    entry[key] = value;
    callback(entry);
  };
  nb::list keywords;
  std::size_t input = arguments.positional.size();
  for (const auto& [name, array] : arguments.named)
    keywords.append(nb::make_tuple(name, graph.inputs[input++].name));
  report("inputs", "inputs", describe(graph.inputs));
  report("keyword_inputs", "keywords", keywords);
  report("outputs", "outputs", describe(graph.outputs));
  report("constants", "constants", nb::cast(graph.constants, nb::rv_policy::copy));
  for (const GraphListing::Op& step : graph.steps) {
    const nb::dict entry;
    entry["type"] = "primitive";
    entry["name"] = step.name;
    entry["inputs"] = describe(step.inputs);
    entry["outputs"] = describe(step.outputs);
    entry["arguments"] = nb::cast(step.arguments, nb::rv_policy::copy);
    callback(entry);
  }
}

// The function is an attribute of the Python object, for the garbage collector to see.
class Exporter {
 public:
  Exporter(nb::handle file, bool shapeless, const std::optional<std::string>& metadata)
      : path_(path_of(file)),
        traces_(std::make_shared<FunctionExporter>(shapeless, metadata.value_or(""))) {}

  void add(const char* op, nb::handle function, const Arguments& arguments) {
    const std::shared_ptr<FunctionExporter> traces = traces_;
    if (!traces) throw std::runtime_error("[exporter] the exporter has been closed");
    traces->add(to_native(op, function), arguments.positional, arguments.named);
    if (!is_in_block_) traces->save(path_);
  }
  void enter() { is_in_block_ = true; }
  void close(bool save) {
    const std::shared_ptr<FunctionExporter> traces = std::exchange(traces_, nullptr);
    if (traces && save && is_in_block_) without_gil([&] { traces->save(path_); });
  }

 private:
  std::string path_;
  std::shared_ptr<FunctionExporter>
      traces_;  // Null once closed, which a call in progress survives.
  bool is_in_block_ = false;
};

void export_function(nb::handle target, const nb::callable& function, const nb::args& args,
                     bool shapeless, const std::optional<std::string>& metadata,
                     const nb::kwargs& kwargs) {
  const Arguments arguments("export_function", args, kwargs);
  if (PyCallable_Check(target.ptr()) != 0) {
    if (metadata)
      refuse(nb::str("[export_function] metadata can go to a file, but not to a callback"));
    return report_graph(target, function, arguments);
  }
  Exporter exporter(target, shapeless, metadata);
  exporter.enter();
  exporter.add("export_function", function, arguments);
  exporter.close(true);
}

nb::any import_from(nb::handle file, bool return_metadata) {
  const ImportedFunction imported = import_function(path_of(file));
  const nb::object function =
      nb::cpp_function([run = imported.function](const nb::args& args, const nb::kwargs& kwargs) {
        const Arguments arguments("import_function", args, kwargs);
        return to_tuple(run(arguments.positional, arguments.named));
      });
  if (!return_metadata) return nb::borrow<nb::any>(function);
  return nb::borrow<nb::any>(nb::make_tuple(function, imported.metadata));
}

void write_dot(nb::handle file, const nb::args& args, const nb::kwargs& kwargs) {
  Arrays outputs;
  collect_arrays(args, outputs);
  std::ostringstream text;
  export_to_dot(text, outputs, named_arrays("export_to_dot", kwargs));
  if (nb::hasattr(file, "write")) {
    file.attr("write")(text.str());
  } else {
    const nb::object name = nb::module_::import_("os").attr("fsdecode")(file);
    nb::module_::import_("pathlib").attr("Path")(name).attr("write_text")(text.str(), "utf-8");
  }
}

}  // namespace

void bind_exporting(nb::module_& core) {
  using Self = nb::pointer_and_handle<Exporter>;
  nb::class_<Exporter>(core, "FunctionExporter", "Exports a trace for each call. See `exporter`.",
                       nb::dynamic_attr())
      .def("__call__",
           [](Self self, const nb::args& args, const nb::kwargs& kwargs) {
             const nb::object function = self.h.attr("_function");
             self.p->add("exporter", function, Arguments("exporter", args, kwargs));
           })
      .def(
          "close", [](Exporter& self) { self.close(true); }, "Completes the file.")
      .def(
          "__enter__",
          [](Exporter& self) -> Exporter& {
            self.enter();
            return self;
          },
          nb::rv_policy::none)
      .def("__exit__", [](Exporter& self, const nb::args& error) {
        self.close(error.size() == 0 || error[0].is_none());
      });
  core.def(
      "exporter",
      [](nb::handle file, const nb::callable& function, bool shapeless,
         const std::optional<std::string>& metadata) {
        const nb::object exporter = nb::cast(Exporter(file, shapeless, metadata));
        exporter.attr("_function") = function;
        return nb::borrow<nb::typed<nb::object, Exporter>>(exporter);
      },
      "file"_a, "fun"_a, nb::kw_only(), "shapeless"_a = false, "metadata"_a = nb::none(),
      Docstring("Exports several traces of a function to one file.\n\nIn a `with` block the file "
                "is written at the end, unless the block fails; otherwise, after each call.")
          .arg("file", "Its path.")
          .arg("fun", "A function that returns arrays.")
          .arg("shapeless",
               "Whether the file serves other lengths too, unless an op fixed one in the graph.")
          .arg("metadata", "A text to store with it.")
          .returns("An object to call on example arguments, once for each form that the file is to "
                   "serve.")
          .c_str());
  core.def(
      "export_function", export_function, "file_or_callback"_a, "fun"_a, "args"_a,
      "shapeless"_a = false, "metadata"_a = nb::none(), "kwargs"_a,
      Docstring("Traces a function, and stores its graph and the arrays that it captures.")
          .arg("file_or_callback",
               "A path; or a function that gets their description, in a series of dicts.")
          .arg("fun", "A function that returns arrays.")
          .arg("*args", "Example arrays to trace it on.")
          .arg("shapeless",
               "Whether the file serves other lengths too, unless an op fixed one in the graph.")
          .arg("metadata", "A text to store with it.")
          .arg("**kwargs", "Example arrays for its keywords.")
          .c_str());
  core.def(
      "import_function", import_from, "file"_a, "return_metadata"_a = false,
      Docstring("Reads a function that Treadle exported.")
          .arg("file", "Its path.")
          .arg("return_metadata", "Whether to give the text that was stored with it.")
          .returns(
              "The function, which returns a tuple of arrays; or the pair of it and that text.")
          .c_str());
  core.def("export_to_dot", write_dot, "file"_a, "args"_a, "kwargs"_a,
           Docstring("Writes the graph that is still to be computed, in Graphviz's DOT language.")
               .arg("file", "A path or a text file.")
               .arg("*args", "The arrays whose graph it is.")
               .arg("**kwargs", "Further arrays, which are labelled with their keywords.")
               .c_str());
}

}  // namespace treadle::python
