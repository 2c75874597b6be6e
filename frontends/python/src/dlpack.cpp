// DLPack, in both directions. A tensor travels in a capsule, which its reader renames on taking it
// over. nanobind's own arrays would hide the read-only flag and the errors of the other side.

#include <nanobind/ndarray.h>

#include <algorithm>

#include "bindings.h"
#include "convert.h"
#include "foreign.h"
#include "treadle/extension/sharing.h"
#include "treadle/ops/creation.h"

namespace treadle::python {
namespace {

using nb::dlpack::dltensor;
using Code = nb::dlpack::dtype_code;
using IntegerPair = std::pair<int, int>;

constexpr IntegerPair host_device{nb::device::cpu::value, 0};
constexpr std::uint64_t read_only_flag = 1;
constexpr std::uint64_t copied_flag = 2;

// DLManagedTensor, from before version 1.
struct PlainTensor {
  static constexpr const char* fresh_name = "dltensor";
  static constexpr const char* used_name = "used_dltensor";
  dltensor tensor;
  void* context = nullptr;
  void (*deleter)(PlainTensor*) = nullptr;
};

// DLManagedTensorVersioned.
struct VersionedTensor {
  static constexpr const char* fresh_name = "dltensor_versioned";
  static constexpr const char* used_name = "used_dltensor_versioned";
  std::uint32_t major_version = 1;
  std::uint32_t minor_version = 0;
  void* context = nullptr;
  void (*deleter)(VersionedTensor*) = nullptr;
  std::uint64_t flags = 0;
  dltensor tensor;
};

nb::dlpack::dtype encoded(Dtype dtype) {
  const Code code = dtype == Dtype::bool_      ? Code::Bool
                    : dtype == Dtype::bfloat16 ? Code::Bfloat
                    : is_complex(dtype)        ? Code::Complex
                    : is_floating(dtype)       ? Code::Float
                    : is_signed(dtype)         ? Code::Int
                                               : Code::UInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

[[noreturn]] void refuse(const char* op, const std::string& reason) {
  throw std::invalid_argument(std::string("[") + op + "] " + reason);
}

Dtype decoded(const char* op, nb::dlpack::dtype type) {
  if (type == nb::dlpack::dtype{static_cast<std::uint8_t>(Code::Complex), 128, 1})
    return Dtype::complex64;
  for (int i = 0; i < dtype_count; ++i) {
    if (type == encoded(static_cast<Dtype>(i))) return static_cast<Dtype>(i);
  }
  refuse(op, "no dtype matches DLPack's type " + std::to_string(type.code) + " of " +
                 std::to_string(type.bits) + " bits");
}

bool has_negative_stride(const Shape& shape, const Strides& strides) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] < 0) return true;
  }
  return false;
}

// It holds no Python object, so any thread may delete it.
template <class Managed>
struct Export {
  std::optional<WritableView> writable;
  Array array;
  Shape shape;
  Strides strides;
  Managed managed;
};

template <class Managed>
nb::object capsule_of(const Array& array, std::optional<WritableView> writable, Managed fields) {
  auto* exported =
      new Export<Managed>{std::move(writable), array, array.shape(), array.strides(), fields};
  for (std::size_t axis = 0; axis < exported->shape.size(); ++axis) {
    if (exported->shape[axis] <= 1) exported->strides[axis] = std::abs(exported->strides[axis]);
  }
  Managed& managed = exported->managed;
  managed.tensor = {const_cast<void*>(array.data()),
                    {host_device.first, host_device.second},
                    array.ndim(),
                    encoded(array.dtype()),
                    exported->shape.data(),
                    exported->strides.data(),
                    0};
  managed.context = exported;
  managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->context); };
  PyObject* capsule = PyCapsule_New(&managed, Managed::fresh_name, [](PyObject* self) {
    if (PyCapsule_IsValid(self, Managed::fresh_name) == 0) return;
    auto* untaken = static_cast<Managed*>(PyCapsule_GetPointer(self, Managed::fresh_name));
    untaken->deleter(untaken);
  });
  if (capsule != nullptr) return nb::steal(capsule);
  delete exported;
  throw nb::python_error();
}

nb::object to_dlpack(Array& self, nb::handle /*stream*/, std::optional<IntegerPair> max_version,
                     std::optional<IntegerPair> device, std::optional<bool> copy) {
  if (device.value_or(host_device) != host_device)
    throw nb::buffer_error("[dlpack] an array can only be exported to the CPU");
  std::optional<WritableView> writable = copy == true ? std::nullopt : open_for_writing(self);
  Array array = evaluated(self);
  const bool is_versioned = max_version && max_version->first >= 1;
  const bool hides_read_only = !is_versioned && !writable;
  // PyTorch has no negative strides, and writes even to a tensor that is marked read-only.
  const bool needs_guard = !writable && !is_read_only(array);
  const bool copies = copy.value_or(hides_read_only || needs_guard ||
                                    has_negative_stride(array.shape(), array.strides()));
  if (hides_read_only && !copies)
    throw nb::buffer_error("[dlpack] sharing a read-only array takes DLPack 1.0 or later");
  VersionedTensor fields;
  fields.flags = copies ? copied_flag : writable ? 0 : read_only_flag;
  if (copies) {
    array = row_major_copy(array);
    writable.reset();
  }
  return is_versioned ? capsule_of(array, std::move(writable), fields)
                      : capsule_of(array, std::move(writable), PlainTensor());
}

// Null if the capsule holds no such tensor.
template <class Managed>
Managed* take_over(nb::handle capsule, ForeignMemory& memory) {
  if (PyCapsule_IsValid(capsule.ptr(), Managed::fresh_name) == 0) return nullptr;
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::fresh_name));
  PyCapsule_SetName(capsule.ptr(), Managed::used_name);
  if (managed->deleter != nullptr) memory.give_back = [managed] { managed->deleter(managed); };
  return managed;
}

nb::object capsule_from(const char* op, nb::handle object) {
  if (PyCapsule_CheckExact(object.ptr())) return nb::borrow(object);
  // PyTorch exports a lazily negated tensor without its sign, and none that records gradients.
  if (nb::hasattr(object, "resolve_neg") && object.attr("is_neg")().is(Py_True))
    refuse(op, "the tensor is lazily negated; call its resolve_neg() first");
  const bool records = nb::getattr(object, "requires_grad", nb::none()).is(Py_True);
  const nb::object source = records ? object.attr("detach")() : nb::borrow(object);
  try {
    return source.attr("__dlpack__")("max_version"_a = IntegerPair{1, 0});
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return source.attr("__dlpack__")();
}

void describe(const char* op, const dltensor& tensor, ForeignMemory& memory) {
  const int device = tensor.device.device_type;
  if (device != host_device.first && device != nb::device::cuda_host::value &&
      device != nb::device::rocm_host::value)
    refuse(op, "the tensor is on DLPack's device type " + std::to_string(device) +
                   "; move it to the CPU first");
  if (tensor.ndim < 0 || tensor.ndim > max_rank)
    refuse(op, "an array may have " + std::to_string(max_rank) + " axes, got " +
                   std::to_string(tensor.ndim));
  memory.dtype = decoded(op, tensor.dtype);
  memory.itemsize = tensor.dtype.bits / 8;
  memory.shape = Shape(tensor.shape, tensor.shape + tensor.ndim);
  if (tensor.data == nullptr && std::ranges::count(memory.shape, 0) == 0)
    refuse(op, "the tensor has no memory");
  memory.data = static_cast<const char*>(tensor.data) + tensor.byte_offset;
  memory.byte_strides = row_major_strides(memory.shape, memory.itemsize);
  for (int axis = 0; tensor.strides != nullptr && axis < tensor.ndim; ++axis)
    memory.byte_strides[axis] = tensor.strides[axis] * memory.itemsize;
}

Array from_dlpack(nb::handle object, std::optional<bool> copy) {
  const char* op = "from_dlpack";
  if (const Array* own = as_array(object)) return copy == true ? snapshot(*own) : *own;
  const bool has_tensor = PyCapsule_CheckExact(object.ptr()) || nb::hasattr(object, "__dlpack__");
  if (!has_tensor && PyObject_CheckBuffer(object.ptr()) == 0) {
    const std::string type = nb::inst_name(object).c_str();
    throw nb::type_error(
        ("[from_dlpack] " + type + " has neither __dlpack__ nor a buffer").c_str());
  }
  Loan memory = has_tensor ? borrow_dlpack(op, object) : borrow_buffer(op, object);
  if (copy == true) return copy_of(*memory, {});
  if (has_tensor && has_negative_stride(memory->shape, memory->byte_strides))
    refuse(op, "the tensor has a negative stride; pass copy=True, or share a memoryview of it");
  const char* obstacle = imported_dtype(memory->dtype) != memory->dtype
                             ? "is float64, which becomes float32"
                             : obstacle_to_sharing(*memory);
  if (obstacle == nullptr) return view_of(std::move(memory));
  if (copy == false) refuse(op, std::string("a copy is needed, since the memory ") + obstacle);
  return copy_of(*memory, {});
}

}  // namespace

Loan borrow_dlpack(const char* op, nb::handle object) {
  const nb::object capsule = capsule_from(op, object);
  auto memory = std::make_unique<ForeignMemory>();
  if (const auto* versioned = take_over<VersionedTensor>(capsule, *memory)) {
    if (versioned->major_version != 1)
      refuse(op, "DLPack 1 is read, got version " + std::to_string(versioned->major_version));
    memory->is_read_only = (versioned->flags & read_only_flag) != 0;
    describe(op, versioned->tensor, *memory);
  } else if (const auto* plain = take_over<PlainTensor>(capsule, *memory)) {
    describe(op, plain->tensor, *memory);
  } else {
    refuse(op, "the capsule holds no DLPack tensor, or has been used already");
  }
  return memory;
}

void bind_dlpack(nb::module_& core) {
  const auto none = nb::none();
  array_class()
      .def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = none, "max_version"_a = none,
           "dl_device"_a = none, "copy"_a = none,
           "A DLPack capsule that shares the array's memory, unless a stride is negative or "
           "several elements lie in one place.")
      .def(
          "__dlpack_device__", [](const Array& /*a*/) { return host_device; },
          "DLPack's device type and index.");
  core.def(
      "from_dlpack", from_dlpack, "x"_a, nb::kw_only(), "copy"_a = none,
      Docstring("Shares the memory of another library's array.\n\nLater writes to that memory show "
                "in the result, and in what is not yet evaluated of its uses.")
          .arg("x", "A DLPack tensor or a buffer.")
          .arg("copy",
               "With None it is copied only if it must be, with True always, and with False never.")
          .returns("An array over that memory.")
          .c_str());
}

}  // namespace treadle::python
