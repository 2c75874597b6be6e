#include "casters.h"

#include <complex>

#include "convert.h"
#include "treadle/extension/devices.h"

namespace treadle::python {
namespace {

// Runs `convert`, and turns any failure into "does not fit this parameter".
template <class F>
auto or_nothing(F convert) noexcept -> decltype(convert()) {
  try {
    return convert();
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::optional<Index> as_integer(nb::handle object) {
  if (PyIndex_Check(object.ptr()) == 0) return std::nullopt;
  const Index value = PyNumber_AsSsize_t(object.ptr(), PyExc_OverflowError);
  if (value != -1 || PyErr_Occurred() == nullptr) return value;
  PyErr_Clear();
  return std::nullopt;
}

}  // namespace

Array* as_array(nb::handle object) noexcept {
  static auto* const type = reinterpret_cast<PyTypeObject*>(nb::type<Array>().ptr());
  return PyObject_TypeCheck(object.ptr(), type) != 0 && nb::inst_ready(object)
             ? nb::inst_ptr<Array>(object)
             : nullptr;
}

bool is_array_like(nb::handle object) noexcept {
  PyObject* p = object.ptr();
  if (PyLong_Check(p) || PyFloat_Check(p) || PyComplex_Check(p)) return true;
  return PyObject_CheckBuffer(p) != 0 || nb::hasattr(object, "__mlx_array__") ||
         nb::hasattr(object.type(), "__dlpack__");
}

std::optional<Scalar> as_scalar(nb::handle object) noexcept {
  PyObject* p = object.ptr();
  if (PyBool_Check(p)) return p == Py_True;
  if (PyLong_Check(p)) {
    int overflow = 0;
    const long long value = PyLong_AsLongLongAndOverflow(p, &overflow);
    if (overflow == 0) return value;
    const unsigned long long large = PyLong_AsUnsignedLongLong(p);
    if (PyErr_Occurred() == nullptr) return large;
    PyErr_Clear();
    return std::nullopt;
  }
  if (PyFloat_Check(p)) return PyFloat_AS_DOUBLE(p);
  if (PyComplex_Check(p)) return std::complex(PyComplex_RealAsDouble(p), PyComplex_ImagAsDouble(p));
  return std::nullopt;
}

std::optional<Stream> as_stream(nb::handle object, std::exception_ptr& refusal) noexcept {
  try {
    if (nb::isinstance<StreamObject>(object)) {
      const auto& [stream, owner] = nb::cast<const StreamObject&>(object);
      if (owner == 0 || owner == PyThread_get_thread_ident()) return stream;
      throw std::runtime_error(
          nb::str("[stream] There is no Stream({}, {}) in current thread. It belongs to the thread "
                  "that called new_stream; for a stream that threads share, use "
                  "new_thread_unsafe_stream")
              .format(stream.device().type == DeviceType::gpu ? "gpu" : "cpu", stream.index())
              .c_str());
    }
    if (nb::isinstance<ThreadLocalStream>(object))
      return nb::cast<const ThreadLocalStream&>(object);
    Device device;
    return nb::try_cast(object, device) ? std::optional(Stream(serving_device(device)))
                                        : std::nullopt;
  } catch (const std::exception&) {
    refusal = std::current_exception();
    return Stream();
  }
}

std::optional<Shape> as_integers(nb::handle object) noexcept {
  return or_nothing([&]() -> std::optional<Shape> {
    if (!PyTuple_Check(object.ptr()) && !PyList_Check(object.ptr())) {
      if (const std::optional<Index> single = as_integer(object)) return Shape{*single};
      if (PySequence_Check(object.ptr()) == 0 || PyUnicode_Check(object.ptr())) return std::nullopt;
    }
    Shape values;
    for (const nb::handle item : nb::tuple(object)) {
      const std::optional<Index> value = as_integer(item);
      if (!value) return std::nullopt;
      values.push_back(*value);
    }
    return values;
  });
}

std::optional<Axes> as_axes(nb::handle object) noexcept {
  const std::optional<Shape> values = as_integers(object);
  if (!values) return std::nullopt;
  Axes axes;
  for (const Index value : *values) {
    if (!std::in_range<int>(value)) return std::nullopt;
    axes.push_back(static_cast<int>(value));
  }
  return axes;
}

std::optional<Operand> as_operand(nb::handle object, nb::detail::cleanup_list* cleanup) noexcept {
  if (const Array* array = as_array(object)) return *array;
  if (const std::optional<Scalar> number = as_scalar(object)) return *number;
  if (cleanup == nullptr || !is_array_like(object)) return std::nullopt;
  return or_nothing([&]() -> std::optional<Operand> {
    const nb::handle converted = nb::cast(to_array(object)).release();
    cleanup->append(converted.ptr());
    return *nb::inst_ptr<Array>(converted);
  });
}

nb::object to_python(const Scalar& number) {
  switch (number.kind()) {
    case Scalar::Kind::boolean: return nb::bool_(number.bits() != 0);
    case Scalar::Kind::real: return nb::steal(PyFloat_FromDouble(number.real()));
    case Scalar::Kind::complex:
      return nb::steal(PyComplex_FromDoubles(number.real(), number.imag()));
    default:
      return nb::steal(number.real() < 0
                           ? PyLong_FromLongLong(static_cast<long long>(number.bits()))
                           : PyLong_FromUnsignedLongLong(number.bits()));
  }
}

}  // namespace treadle::python

// A NumPy scalar or an array of one element serves as a number too.
bool nb::detail::type_caster<treadle::Scalar>::from_python(handle source, uint32_t /*flags*/,
                                                           cleanup_list* /*cleanup*/) noexcept {
  using namespace treadle::python;
  return accept(as_scalar(source)) ||
         (hasattr(source, "item") &&
          accept(or_nothing([&] { return as_scalar(source.attr("item")()); })));
}
