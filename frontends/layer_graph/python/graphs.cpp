#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "bindings.h"

namespace treadle::graph::python {
namespace {

std::string text_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  }
}

/// Calls `handler(result, error, seconds)`, of whose first two arguments one is None.
void complete(PyObject* handler, const Completion& completion) {
  const std::string error = completion.error ? text_of(completion.error) : "";
  with_gil([&] {
    PyObject* result = completion.error
                           ? nb::none().release().ptr()
                           : nb::cast(completion.result, nb::rv_policy::copy).release().ptr();
    PyObject* returned = PyObject_CallFunction(
        handler, "Nyd", result, completion.error ? error.c_str() : nullptr, completion.seconds);
    if (returned == nullptr) PyErr_WriteUnraisable(handler);
    Py_XDECREF(returned);
  });
}

RunOptions run_options(Index batch_size, NamedData outputs, bool reuses_inputs, bool for_inference,
                       bool profiles_layers, bool is_asynchronous, nb::handle handler) {
  return {batch_size,
          std::move(outputs),
          reuses_inputs,
          for_inference,
          profiles_layers,
          is_asynchronous,
          [held = shared(handler)](const Completion& done) { complete(held.get(), done); }};
}

void compile(RunnableGraph& graph, int device, bool fuse_layers, bool debug_layers,
             bool link_graphs, bool input_gradients) {
  graph.compile({device_numbered(device), fuse_layers, debug_layers, link_graphs, input_gradients});
}

void run(RunnableGraph& graph, NamedData inputs, NamedData labels, NamedData label_weights,
         const RunOptions& options) {
  graph.run({std::move(inputs), std::move(labels), std::move(label_weights)}, options);
}

}  // namespace

void bind_graphs(nb::module_& module) {
  module.def("wait_for_runs", wait_for_runs, Waits());
  nb::class_<RunOptions>(module, "RunOptions").def_static("make", run_options);
  nb::class_<LayerTiming>(module, "LayerTiming")
      .def("layer", [](const LayerTiming& self) { return self.layer; })
      .def("is_gradient", [](const LayerTiming& self) { return self.is_gradient; })
      .def("seconds", [](const LayerTiming& self) { return self.seconds; });

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def_static("load", Graph::load, Waits())
      .def("save", &Graph::save, Waits())
      .def(
          "add",
          [](Graph& self, const Layer& layer, const Tensors& sources, bool is_frozen) {
            return self.add_with_results(layer, sources, {is_frozen});
          },
          Waits())
      .def("layers", &Graph::layers, Waits())
      .def("sources_of", &Graph::sources_of, Waits())
      .def("results_of", &Graph::results_of, Waits())
      .def("dot", &Graph::dot, Waits())
      .def("write", &Graph::write, Waits());

  nb::class_<RunnableGraph, Graph>(module, "RunnableGraph")
      .def("add_inputs", &RunnableGraph::add_inputs, Waits())
      .def("add_outputs", &RunnableGraph::add_outputs, Waits())
      .def("inputs", &RunnableGraph::inputs, Waits())
      .def("labels", &RunnableGraph::labels, Waits())
      .def("outputs", &RunnableGraph::outputs, Waits())
      .def("compile", compile, Waits())
      .def("link", &RunnableGraph::link, Waits())
      .def("run", run, Waits())
      .def("device_memory_size", &RunnableGraph::device_memory_size, Waits())
      .def("layer_timings", &RunnableGraph::layer_timings, Waits());

  nb::class_<InferenceGraph, RunnableGraph>(module, "InferenceGraph")
      .def(nb::init<>(), Waits())
      .def_static(
          "make", [](const std::vector<Graph>& graphs) { return InferenceGraph(graphs); }, Waits())
      .def_static("load", InferenceGraph::load, Waits());

  nb::class_<TrainingGraph, RunnableGraph>(module, "TrainingGraph")
      .def(nb::init<>(), Waits())
      .def_static(
          "make",
          [](const std::vector<Graph>& graphs, const std::optional<Layer>& loss) {
            return TrainingGraph(graphs, loss);
          },
          nb::arg(), nb::arg().none(), Waits())
      .def_static("load", TrainingGraph::load, Waits())
      .def("optimizer", &TrainingGraph::optimizer)
      .def("set_optimizer", &TrainingGraph::set_optimizer, Waits())
      .def("set_parameters", &TrainingGraph::set_parameters, Waits())
      .def("stop_gradients", &TrainingGraph::stop_gradients, Waits())
      .def(
          "forward",
          [](TrainingGraph& self, const RunOptions& options) { self.forward({}, options); },
          Waits())
      .def("backward", &TrainingGraph::backward, Waits())
      .def("update", &TrainingGraph::update, Waits())
      .def("gradient_of", &TrainingGraph::gradient_of, Waits())
      .def("user_gradient_of", &TrainingGraph::user_gradient_of, Waits())
      .def("synchronize", &TrainingGraph::synchronize, Waits());
}

}  // namespace treadle::graph::python
