#include "bindings.h"
#include "records.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/reduce.h"

namespace treadle::graph::python {
namespace {

using Numbers = std::vector<Index>;

Numbers numbers_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// `view` is a memoryview of contiguous bytes, which `owner` holds and never releases.
Data borrow(nb::handle view, nb::handle owner, std::optional<std::string_view> dtype_name) {
  if (PyMemoryView_Check(view.ptr()) == 0) throw nb::type_error("expected a memoryview");
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.ptr());
  const auto size = static_cast<std::size_t>(buffer.len);
  const auto dtype = dtype_name ? std::optional(detail::dtype_named(*dtype_name)) : std::nullopt;
  if (buffer.readonly == 0) return {buffer.buf, size, dtype, shared(owner)};
  return {static_cast<const void*>(buffer.buf), size, dtype, shared(owner)};
}

TensorDescriptor describe(const Numbers& shape, std::string_view dtype, const Numbers& lengths,
                          bool is_sorted) {
  TensorDescriptor descriptor(Shape(shape.begin(), shape.end()), detail::dtype_named(dtype));
  descriptor.sequence_lengths = Shape(lengths.begin(), lengths.end());
  descriptor.sorted_sequences = is_sorted;
  descriptor.validate();
  return descriptor;
}

/// The bytes of each array that `fetch` gives.
nb::list bytes_of(const std::function<Arrays()>& fetch) {
  Arrays arrays;
  {
    const WithoutGil released;
    arrays = fetch();
  }
  nb::list all;
  for (const Array& array : arrays) {
    const nb::object bytes =
        nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(array.nbytes())));
    if (!bytes.is_valid()) throw nb::python_error();
    all.append(bytes);
    const WithoutGil released;
    array.copy_to(PyBytes_AS_STRING(bytes.ptr()), array.dtype());
  }
  return all;
}

nb::object value_of(const Tensor& tensor) {
  const nb::list found = bytes_of([&] {
    const OptionalArray value = tensor.value_if_any();
    return value ? Arrays{*value} : Arrays{};
  });
  return found.empty() ? nb::none() : nb::object(found[0]);
}

bool is_finite(const Tensor& tensor) {
  const OptionalArray value = tensor.value_if_any();
  const StreamScope scope(tensor.device().value_or(Device{}));
  return !value || all(isfinite(*value)).item<bool>();
}

Tensor filled(const TensorDescriptor& descriptor, nb::handle number) {
  const Scalar value = scalar_from(number);
  const WithoutGil released;
  return Tensor::filled(descriptor, value);
}

}  // namespace

void bind_tensors(nb::module_& module) {
  module.def("set_seed", set_seed);
  module.def("gpu_count", [] { return device_count(DeviceType::gpu); }, Waits());
  module.attr("max_tensor_rank") = max_tensor_rank;

  nb::class_<Data>(module, "Data")
      .def_static("borrow", borrow, nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<TensorDescriptor>(module, "Descriptor")
      .def_static("make", describe)
      .def("shape", [](const TensorDescriptor& self) { return numbers_of(self.shape); })
      .def("dtype", [](const TensorDescriptor& self) { return name_of(self.dtype); })
      .def("itemsize", [](const TensorDescriptor& self) { return size_of(self.dtype); })
      .def("lengths",
           [](const TensorDescriptor& self) { return numbers_of(self.sequence_lengths); })
      .def("is_sorted", [](const TensorDescriptor& self) { return self.sorted_sequences; });

  nb::class_<Tensor>(module, "Tensor")
      .def_static("placeholder", Tensor::placeholder)
      .def_static("filled", filled, nb::arg(), nb::arg().none())
      .def_static(
          "random",
          [](const TensorDescriptor& descriptor, std::uint8_t initializer) {
            return Tensor::random(descriptor, static_cast<Initializer>(initializer));
          },
          Waits())
      .def_static("borrowing", Tensor::borrowing)
      .def("__bool__", [](const Tensor& self) { return static_cast<bool>(self); })
      .def("clone", &Tensor::clone, Waits())
      .def("id", &Tensor::id)
      .def("descriptor", &Tensor::descriptor)
      .def("label", &Tensor::label)
      .def("set_label", &Tensor::set_label)
      .def(
          "device", [](const Tensor& self) { return number_of(self.device()); }, Waits())
      .def("value", value_of)
      .def("is_finite", is_finite, Waits())
      .def("read", &Tensor::read, Waits())
      .def("bind", &Tensor::bind, Waits())
      .def("synchronize", &Tensor::synchronize, Waits())
      .def("is_updatable", &Tensor::is_updatable, Waits())
      .def("set_updatable", &Tensor::set_updatable, Waits())
      .def("optimizer_state",
           [](const Tensor& self) { return bytes_of([&] { return self.optimizer_state(); }); })
      .def("bind_optimizer_state", &Tensor::bind_optimizer_state, Waits())
      .def(
          "quantized",
          [](const Tensor& self, std::string_view dtype, const Tensor& scale, const Tensor& zero,
             int axis) { return self.quantized(detail::dtype_named(dtype), scale, zero, axis); },
          Waits())
      .def("dequantized", &Tensor::dequantized, Waits());
}

}  // namespace treadle::graph::python
