// The buffer protocol, in both directions.

#include <algorithm>

#include "bindings.h"
#include "foreign.h"
#include "treadle/extension/sharing.h"

namespace treadle::python {
namespace {

thread_local const PyObject* interrupted_export = nullptr;

// By dtype. The struct module has no code for bfloat16, so a reader that refuses it shows its name.
constexpr const char* formats[dtype_count] = {"?", "B", "H", "I", "Q", "b",        "h",
                                              "i", "q", "e", "f", "d", "bfloat16", "Zf"};

std::optional<Dtype> dtype_of_format(std::string_view code, Py_ssize_t size) {
  if (code == "Zd" && size == 16) return Dtype::complex64;
  for (int i = 0; i < dtype_count; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    const std::string_view family = is_signed(dtype)     ? "bhilqn"
                                    : is_unsigned(dtype) ? "BHILQNc"
                                                         : "";
    const bool matches =
        code == formats[i] || (code.size() == 1 && family.find(code[0]) != std::string_view::npos);
    if (matches && static_cast<Py_ssize_t>(size_of(dtype)) == size) return dtype;
  }
  return std::nullopt;
}

// The exported memory stays as it is while this holds the array, whatever is assigned to the
// object.
struct Export {
  Export(std::optional<WritableView> opened, Array value)
      : writable(std::move(opened)),
        array(std::move(value)),
        shape(array.shape()),
        byte_strides(array.strides()) {
    for (Index& stride : byte_strides) stride *= static_cast<Index>(array.itemsize());
  }

  Py_buffer describe() {
    Py_buffer view{};
    view.buf = const_cast<void*>(array.data());
    view.len = static_cast<Py_ssize_t>(array.nbytes());
    view.itemsize = static_cast<Py_ssize_t>(array.itemsize());
    view.readonly = writable ? 0 : 1;
    view.ndim = array.ndim();
    view.format = const_cast<char*>(formats[static_cast<int>(array.dtype())]);
    view.shape = shape.data();
    view.strides = byte_strides.data();
    return view;
  }

  std::optional<WritableView> writable;
  Array array;
  Shape shape;
  Strides byte_strides;
};

// The order that a request with `flags` needs, as `PyBuffer_IsContiguous` names it.
std::optional<char> needed_order(int flags) {
  const auto has = [flags](int request) { return (flags & request) == request; };
  if (!has(PyBUF_STRIDES) || has(PyBUF_C_CONTIGUOUS)) return 'C';
  if (has(PyBUF_F_CONTIGUOUS)) return 'F';
  return has(PyBUF_ANY_CONTIGUOUS) ? std::optional('A') : std::nullopt;
}

Py_buffer export_buffer(Array& array, int flags) {
  std::optional<WritableView> writable = open_for_writing(array);
  auto exported = std::make_unique<Export>(std::move(writable), array);
  Py_buffer view = exported->describe();
  const std::optional<char> order = needed_order(flags);
  if (order && PyBuffer_IsContiguous(&view, *order) == 0) {
    if (order == 'F')
      throw std::invalid_argument("[buffer] the array is not in column-major order");
    // A write would not reach the array.
    exported = std::make_unique<Export>(std::nullopt, row_major_copy(array));
    view = exported->describe();
  }
  if (view.readonly != 0 && (flags & PyBUF_WRITABLE) != 0) {
    throw std::invalid_argument(
        "[buffer] the array is read-only, or would have to be copied for the order asked for");
  }
  if ((flags & PyBUF_FORMAT) == 0) view.format = nullptr;
  if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES) view.strides = nullptr;
  if ((flags & PyBUF_ND) == 0) {
    view.ndim = 1;
    view.shape = nullptr;
  }
  view.internal = exported.release();
  return view;
}

}  // namespace

Loan borrow_buffer(const char* op, nb::handle object) {
  const auto view = std::make_shared<Py_buffer>();
  auto memory = std::make_unique<ForeignMemory>();
  if (PyObject_GetBuffer(object.ptr(), view.get(), PyBUF_RECORDS_RO) != 0) throw nb::python_error();
  memory->give_back = [view] { PyBuffer_Release(view.get()); };

  const std::string_view format = view->format != nullptr ? view->format : "B";
  const std::optional<Dtype> dtype = dtype_of_format(
      format.substr(std::min(format.find_first_not_of("@=<>!"), format.size())), view->itemsize);
  if (!dtype) {
    throw std::invalid_argument(std::string("[") + op + "] no dtype matches the buffer format '" +
                                std::string(format) + "'");
  }
  memory->data = static_cast<const char*>(view->buf);
  memory->shape = Shape(view->shape, view->shape + view->ndim);
  memory->byte_strides = view->strides != nullptr
                             ? Strides(view->strides, view->strides + view->ndim)
                             : row_major_strides(memory->shape, view->itemsize);
  memory->dtype = *dtype;
  memory->itemsize = view->itemsize;
  memory->is_big_endian = format[0] == '>' || format[0] == '!';
  memory->is_read_only = view->readonly != 0;
  return memory;
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) noexcept {
  view->obj = nullptr;
  interrupted_export = nullptr;
  try {
    *view = export_buffer(*as_array(self), flags);
    view->obj = Py_NewRef(self);
    return 0;
  } catch (nb::python_error& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) interrupted_export = self;
    error.restore();
    return -1;
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_BufferError, error.what());
    return -1;
  }
}

bool take_interrupted_export(PyObject* self) {
  return std::exchange(interrupted_export, nullptr) == self;
}

void release_buffer(PyObject* /*self*/, Py_buffer* view) noexcept {
  delete static_cast<Export*>(view->internal);
}

}  // namespace treadle::python
