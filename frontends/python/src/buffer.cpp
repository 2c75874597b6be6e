// The buffer protocol, in both directions.

#include <algorithm>
#include <memory>

#include "bindings.h"
#include "convert.h"
#include "treadle/ops/elementwise.h"
#include "treadle/ops/layout.h"

namespace treadle::python {
namespace {

// By dtype. The struct module has no code for bfloat16.
constexpr const char* formats[dtype_count] = {"?", "B", "H", "I", "L", "b",     "h",
                                              "i", "l", "e", "f", "d", nullptr, "Zf"};

// The exported memory stays as it is while this holds the array, whatever is assigned to the
// object.
struct Export {
  Array array;
  Shape shape;
  Strides byte_strides;
};

std::optional<Dtype> dtype_of_format(std::string_view code, Py_ssize_t size) {
  if (code == "Zf" || code == "Zd") return Dtype::complex64;
  for (int i = 0; i < dtype_count && code.size() == 1; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    const std::string_view family = is_signed(dtype)     ? "bhilqn"
                                    : is_unsigned(dtype) ? "BHILQNc"
                                    : is_floating(dtype) ? "efd"
                                                         : "?";
    if (family.find(code[0]) != std::string_view::npos &&
        static_cast<Py_ssize_t>(size_of(dtype)) == size)
      return dtype;
  }
  return std::nullopt;
}

// For memory that the engine cannot read in place: unaligned, big-endian or complex128.
Array copy_awkward(const Py_buffer& view, const Shape& shape, Dtype dtype, bool big_endian) {
  std::vector<double> storage(view.len / sizeof(double) + 1);
  auto* bytes = reinterpret_cast<char*>(storage.data());
  if (PyBuffer_ToContiguous(bytes, const_cast<Py_buffer*>(&view), view.len, 'C') != 0)
    throw nb::python_error();
  const Py_ssize_t part = view.itemsize / (is_complex(dtype) ? 2 : 1);
  for (Py_ssize_t i = 0; big_endian && i < view.len; i += part)
    std::reverse(bytes + i, bytes + i + part);
  if (static_cast<Py_ssize_t>(size_of(dtype)) == view.itemsize)
    return Array::copy_of(bytes, shape, dtype);
  const std::vector<float> parts(storage.begin(), storage.end());
  return Array::copy_of(parts.data(), shape, dtype);
}

}  // namespace

Array from_buffer(nb::handle object) {
  Py_buffer view;
  if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_RECORDS_RO) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
  const std::string_view format = view.format != nullptr ? view.format : "B";
  const std::optional<Dtype> dtype = dtype_of_format(
      format.substr(std::min(format.find_first_not_of("@=<>!"), format.size())), view.itemsize);
  if (!dtype)
    throw std::invalid_argument("[array] no dtype matches the buffer format '" +
                                std::string(format) + "'");

  const Shape shape(view.shape, view.shape + view.ndim);
  const bool big_endian = format[0] == '>' || format[0] == '!';
  const auto size = static_cast<Index>(size_of(*dtype));
  if (!big_endian && size == view.itemsize && PyBuffer_IsContiguous(&view, 'C') != 0)
    return Array::copy_of(view.buf, shape, *dtype);
  return copy_awkward(view, shape, *dtype, big_endian);
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) noexcept {
  view->obj = nullptr;
  try {
    Array array = evaluated(nb::cast<Array>(nb::handle(self)));
    const char* format = formats[static_cast<int>(array.dtype())];
    if (format == nullptr && (flags & PyBUF_FORMAT) != 0) {
      throw std::invalid_argument(
          "[buffer] bfloat16 has no buffer format; convert with astype(float32) first");
    }
    const bool wants_row_major = (flags & PyBUF_STRIDES) != PyBUF_STRIDES ||
                                 (flags & PyBUF_C_CONTIGUOUS) == PyBUF_C_CONTIGUOUS ||
                                 (flags & PyBUF_ANY_CONTIGUOUS) == PyBUF_ANY_CONTIGUOUS;
    if (wants_row_major) array = evaluated(contiguous(array));
    auto exported = std::make_unique<Export>(Export{array, array.shape(), array.strides()});
    for (Index& stride : exported->byte_strides) stride *= static_cast<Index>(array.itemsize());
    *view = {};
    view->buf = const_cast<void*>(array.data());
    view->len = static_cast<Py_ssize_t>(array.nbytes());
    view->itemsize = static_cast<Py_ssize_t>(array.itemsize());
    view->ndim = (flags & PyBUF_ND) != 0 ? array.ndim() : 1;
    view->format = (flags & PyBUF_FORMAT) != 0 ? const_cast<char*>(format) : nullptr;
    view->shape = (flags & PyBUF_ND) != 0 ? exported->shape.data() : nullptr;
    view->strides =
        (flags & PyBUF_STRIDES) == PyBUF_STRIDES ? exported->byte_strides.data() : nullptr;
    if ((flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS &&
        PyBuffer_IsContiguous(view, 'F') == 0) {
      throw std::invalid_argument("[buffer] the array is not in column-major order");
    }
    view->internal = exported.release();
    view->obj = Py_NewRef(self);
    return 0;
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_BufferError, error.what());
    return -1;
  }
}

void release_buffer(PyObject* /*self*/, Py_buffer* view) noexcept {
  delete static_cast<Export*>(view->internal);
}

}  // namespace treadle::python
