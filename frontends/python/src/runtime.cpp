// Devices, streams and memory.

#include "treadle/runtime.h"

#include <memory>

#include "bindings.h"
#include "treadle/extension/devices.h"
#include "treadle/memory.h"
#include "tree.h"

namespace treadle::python {
namespace {

std::string describe(Device device) {
  return std::string("Device(") + (device.type == DeviceType::cpu ? "cpu, " : "gpu, ") +
         std::to_string(device.index) + ")";
}

nb::dict device_info(std::optional<Device> device) {
  const DeviceProperties properties =
      properties_of(serving_device(device.value_or(default_device())));
  nb::dict info;
  info["architecture"] = properties.architecture;
  info["device_name"] = properties.name;
  info["memory_size"] = properties.memory_size;
  // Programs from a Mac size their batches and caches by these two.
  info["max_buffer_length"] = properties.memory_size;
  info["max_recommended_working_set_size"] = properties.memory_size / 4 * 3;
  return info;
}

void bind_devices(nb::module_& core) {
  auto device_class = nb::class_<Device>(core, "Device",
                                         Docstring("A place to compute.")
                                             .arg("type", "Its kind: `cpu` or `gpu`.")
                                             .arg("index", "Its number among those of that kind.")
                                             .c_str());
  const auto equals = [](Device self, nb::handle other) {
    Device converted;
    return !other.is_none() && nb::try_cast(other, converted) && self == converted;
  };
  nb::enum_<DeviceType>(core, "DeviceType",
                        "A kind of device. It stands for the first of that kind.")
      .value("cpu", DeviceType::cpu)
      .value("gpu", DeviceType::gpu)
      .export_values();
  device_class
      .def(
          "__init__",
          [](Device* self, DeviceType type, int index) { new (self) Device{type, index}; },
          "type"_a, "index"_a = 0)
      .def_ro("type", &Device::type)
      .def("__repr__", describe)
      .def("__eq__", equals, "other"_a.none())
      .def("__hash__", [](Device self) { return nb::hash(nb::cast(self.type)) + self.index; });
  nb::implicitly_convertible<DeviceType, Device>();

  core.def("default_device", default_device,
           "Returns the device that ops run on unless they are given a stream.");
  core.def(
      "set_default_device", [](Device device) { set_default_device(serving_device(device)); },
      "device"_a, Docstring("Changes the default device.").arg("device", "The new one.").c_str());
  core.def("is_available", is_available, "device"_a,
           Docstring("Looks for a device.")
               .arg("device", "The device, or its kind.")
               .returns("Whether it is there.")
               .c_str());
  core.def("device_count", device_count, "device_type"_a,
           Docstring("Counts devices.")
               .arg("device_type", "`cpu` or `gpu`.")
               .returns("How many there are of that kind.")
               .c_str());
  core.def(
      "device_info", device_info, "d"_a = nb::none(),
      Docstring("Describes a device.")
          .arg("d", "The device; by default the default one.")
          .returns("A dict, with its 'architecture', 'device_name' and 'memory_size' among others.")
          .c_str());
}

// `with mx.stream(s):`. It may be entered again while it is open.
struct StreamContext {
  nb::object stream;
  std::vector<std::shared_ptr<StreamScope>> open;
};

Stream stream_of(nb::handle object) {
  std::exception_ptr refusal;
  const std::optional<Stream> stream = as_stream(object, refusal);
  if (refusal) std::rethrow_exception(refusal);
  if (stream) return *stream;
  throw nb::type_error(
      nb::str("[stream] expected a stream or a device, got {!r}").format(object).c_str());
}

void bind_streams(nb::module_& core) {
  nb::class_<StreamObject>(core, "Stream", "A queue of ops on one device.")
      .def_prop_ro("device", [](const StreamObject& self) { return self.stream.device(); })
      .def("__repr__",
           [](const StreamObject& self) {
             return nb::str("Stream({}, {})").format(self.stream.device(), self.stream.index());
           })
      .def(
          "__eq__",
          [](const StreamObject& self, const StreamObject& other) {
            return self.stream == other.stream;
          },
          nb::is_operator())
      .def("__hash__", [](const StreamObject& self) { return self.stream.index(); });
  nb::class_<ThreadLocalStream>(core, "ThreadLocalStream",
                                "One stream for each thread that uses it.")
      .def_prop_ro("device", &ThreadLocalStream::device)
      .def("__repr__", [](const ThreadLocalStream& self) {
        return nb::str("ThreadLocalStream({}, {})").format(self.device(), self.index());
      });
  nb::class_<StreamContext>(core, "StreamContext",
                            Docstring("Makes a stream the default inside a `with` block.")
                                .arg("s", "A stream, or a device for its default one.")
                                .c_str())
      .def(
          "__init__",
          [](StreamContext* self, nb::object s) { new (self) StreamContext{std::move(s), {}}; },
          "s"_a)
      .def("__enter__",
           [](StreamContext& self) {
             self.open.push_back(std::make_shared<StreamScope>(stream_of(self.stream)));
           })
      .def("__exit__", [](StreamContext& self, const nb::args& /*error*/) {
        if (!self.open.empty()) self.open.pop_back();
      });

  core.def(
      "stream", [](nb::object s) { return StreamContext{std::move(s), {}}; }, "s"_a,
      Docstring("Makes a stream the default inside a `with` block.")
          .arg("s", "A stream, or a device for its default one.")
          .returns("The context manager.")
          .example("with mx.stream(mx.cpu): y = mx.ones(3) * 2")
          .c_str());
  core.def(
      "default_stream", [](Device device) { return default_stream(serving_device(device)); },
      "device"_a,
      Docstring("Looks up the calling thread's default stream.")
          .arg("device", "The device that it is on.")
          .returns("The stream.")
          .c_str());
  core.def("set_default_stream", set_default_stream, "stream"_a,
           Docstring("Makes a stream its device's default for the calling thread.")
               .arg("stream", "The new default.")
               .c_str());
  core.def(
      "new_stream",
      [](Device device) {
        return StreamObject{new_stream(serving_device(device)), PyThread_get_thread_ident()};
      },
      "device"_a,
      Docstring("Makes a stream for the calling thread alone. Its results may go anywhere.")
          .arg("device", "Where its ops run.")
          .returns("The stream.")
          .c_str());
  core.def(
      "new_thread_unsafe_stream", [](Device device) { return new_stream(serving_device(device)); },
      "device"_a,
      Docstring("Makes a stream for any thread. In spite of the name, it needs no lock.")
          .arg("device", "Where its ops run.")
          .returns("The stream.")
          .c_str());
  core.def(
      "clear_streams", [] {},
      "Has no effect: a stream holds no thread or memory, so there is nothing to free.");
  core.def(
      "new_thread_local_stream",
      [](Device device) { return ThreadLocalStream(serving_device(device)); }, "device"_a,
      Docstring("Makes a stream for each thread that uses the result.")
          .arg("device", "Where their ops run.")
          .returns("What stands for the calling thread's stream.")
          .c_str());
  core.def(
      "synchronize", [](Stream s) { without_gil([&] { synchronize(s); }); },
      "stream"_a = nb::none(),
      Docstring("Waits for all that `async_eval` has queued.")
          .arg("stream", "The stream or device to wait for; by default the current one.")
          .c_str());
}

void bind_memory(nb::module_& m) {
  m.def("get_active_memory", get_active_memory, "Returns the bytes that live arrays hold.");
  m.def("get_peak_memory", get_peak_memory,
        "Returns the most bytes that were active since the start or the last reset.");
  m.def("reset_peak_memory", reset_peak_memory, "Sets the peak to zero.");
  m.def("get_cache_memory", get_cache_memory,
        "Returns the bytes of freed memory and packed weights that are kept for reuse.");
  m.def("clear_cache", clear_cache, "Gives the cache back to the system.");
  m.def("set_cache_limit", set_cache_limit, "limit"_a,
        Docstring("Bounds the cache of freed memory.")
            .arg("limit", "In bytes. Zero turns it off.")
            .returns("The previous limit.")
            .c_str());
  m.def("get_memory_limit", get_memory_limit, "Returns the limit of `set_memory_limit`, in bytes.");
  m.def("set_memory_limit", set_memory_limit, "limit"_a,
        Docstring("Gives up the cache to keep active and cached memory under a limit. Arrays may "
                  "exceed it.")
            .arg("limit", "In bytes.")
            .returns("The previous limit.")
            .c_str());
  m.def(
      "set_wired_limit", [](std::size_t /*limit*/) { return 0; }, "limit"_a,
      Docstring("Has no effect: wired memory exists on macOS alone.")
          .arg("limit", "In bytes.")
          .returns("Zero.")
          .c_str());
}

}  // namespace

void bind_runtime(nb::module_& core) {
  bind_devices(core);
  bind_streams(core);
  bind_memory(core);
  core.def(
      "get_array_buffer_size",
      [](const nb::args& trees) {
        Arrays arrays;
        collect_arrays(trees, arrays);
        return get_array_buffer_size(arrays);
      },
      Docstring("Measures the memory that arrays keep alive. What several share counts once.")
          .arg("*args", "Evaluated arrays, or lists, tuples and dicts of them.")
          .returns("The bytes.")
          .c_str());

  nb::module_ metal = core.def_submodule("metal", "Apple's GPUs, which Treadle does not use.");
  metal.def("is_available", [] { return false; }, "Returns False.");
  metal.def("is_nax_available", [] { return false; }, "Returns False.");
  metal.def(
      "device_info", [] { return device_info(Device{DeviceType::gpu}); },
      "Returns `device_info(gpu)`.");
  bind_memory(metal);

  nb::module_ cuda = core.def_submodule("cuda", "NVIDIA's GPUs.");
  cuda.def(
      "is_available", [] { return is_available({DeviceType::gpu}); },
      "Returns whether a GPU can be used.");
  cuda.def(
      "get_arch_list", [] { return std::vector<std::string>(); },
      "Returns an empty list: no GPU code is compiled ahead of time.");

  nb::module_ runtime = core.def_submodule("_runtime");
  runtime.def("version", version, "Returns Treadle's own version.");
  runtime.def("instruction_set", instruction_set,
              "Returns the name of the kernels in use: the best for this processor, or those of "
              "TREADLE_ISA.");
  runtime.def("supported_instruction_sets", supported_instruction_sets,
              "Returns the sets that this processor runs, from the plainest to the best.");
  runtime.def("processor_name", processor_name, "Returns the processor's model name.");
  runtime.def("thread_count", thread_count, "Returns the number of threads that share an op.");
  runtime.def(
      "set_thread_count", set_thread_count, "count"_a,
      Docstring("Changes the number of threads that share an op. Results do not depend on it.")
          .arg("count", "The new number.")
          .c_str());
}

}  // namespace treadle::python
