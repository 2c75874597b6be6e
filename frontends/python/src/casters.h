#pragma once

// How Python values become the native API's parameter types, and back.

#include <nanobind/nanobind.h>

#include <exception>
#include <optional>

#include "treadle/array.h"

namespace nb = nanobind;

namespace treadle::python {

// Python's `Dtype` and `Stream` wrap these, which leaves the native types free to have casters.
struct DtypeObject {
  Dtype dtype;
};
struct StreamObject {
  Stream stream;
  /// The only Python thread that may use it, or zero for any.
  unsigned long owner = 0;
};
/// Anything that may stand where an array is expected.
struct ArrayLike {};

/// The array inside `object`, or null if it is none.
Array* as_array(nb::handle object) noexcept;
bool is_array_like(nb::handle object) noexcept;
std::optional<Scalar> as_scalar(nb::handle object) noexcept;
/// Sets `refusal` if `object` is of the right type but cannot be used.
std::optional<Stream> as_stream(nb::handle object, std::exception_ptr& refusal) noexcept;
/// An integer or a sequence of them.
std::optional<Shape> as_integers(nb::handle object) noexcept;
std::optional<Axes> as_axes(nb::handle object) noexcept;
/// `cleanup` keeps a converted array alive.
std::optional<Operand> as_operand(nb::handle object, nb::detail::cleanup_list* cleanup) noexcept;

nb::object to_python(const Scalar& number);
/// The one object for each dtype.
nb::handle to_python(Dtype dtype);

/// `object` as a `T`, or else a `TypeError`: "[op] `rule`, got TYPE".
template <class T>
T cast_or_refuse(nb::handle object, const char* op, const char* rule) {
  try {
    return nb::cast<T>(object);
  } catch (const nb::cast_error&) {
    throw nb::type_error(
        nb::str("[{}] {}, got {}").format(op, rule, nb::inst_name(object)).c_str());
  }
}

/// A caster for a type that has no default value.
template <class T>
struct CasterOf {
  using Value = T;
  template <class>
  using Cast = T;
  template <class>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator T() { return *std::move(value); }  // NOLINT(bugprone-unchecked-optional-access)
  bool accept(std::optional<T> converted) {
    value = std::move(converted);
    return value.has_value();
  }

  std::optional<T> value;
};

}  // namespace treadle::python

namespace nanobind::detail {

template <>
struct type_caster<treadle::Dtype> : treadle::python::CasterOf<treadle::Dtype> {
  static constexpr auto Name = const_name<treadle::python::DtypeObject>();
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    using treadle::python::DtypeObject;
    return isinstance<DtypeObject>(source) && accept(inst_ptr<DtypeObject>(source)->dtype);
  }
  static handle from_cpp(treadle::Dtype dtype, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return treadle::python::to_python(dtype).inc_ref();
  }
};

template <>
struct type_caster<treadle::Stream> : treadle::python::CasterOf<treadle::Stream> {
  static constexpr auto Name = io_name(
      "treadle.core.Stream | treadle.core.ThreadLocalStream | treadle.core.Device | "
      "treadle.core.DeviceType",
      "treadle.core.Stream");
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return accept(source.is_none() ? treadle::Stream()
                                   : treadle::python::as_stream(source, refusal));
  }
  template <class>
  bool can_cast() const {
    return !refusal;
  }
  // `from_python` could only report a wrong type, so any other error waits until here.
  explicit operator treadle::Stream() const {
    if (refusal) std::rethrow_exception(refusal);
    return value.value_or(treadle::Stream());
  }
  static handle from_cpp(treadle::Stream stream, rv_policy /*policy*/,
                         cleanup_list* cleanup) noexcept {
    using treadle::python::StreamObject;
    return make_caster<StreamObject>::from_cpp(StreamObject{stream.resolved()}, rv_policy::move,
                                               cleanup);
  }

  std::exception_ptr refusal;
};

template <>
struct type_caster<treadle::Shape> : treadle::python::CasterOf<treadle::Shape> {
  static constexpr auto Name = io_name("int | collections.abc.Sequence[int]", "tuple[int, ...]");
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return accept(treadle::python::as_integers(source));
  }
  static handle from_cpp(const treadle::Shape& shape, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    PyObject* lengths = PyTuple_New(std::ssize(shape));
    for (Py_ssize_t i = 0; lengths != nullptr && i < std::ssize(shape); ++i) {
      PyTuple_SET_ITEM(lengths, i, PyLong_FromLongLong(shape[i]));
    }
    return lengths;
  }
};

template <>
struct type_caster<treadle::Axes> : treadle::python::CasterOf<treadle::Axes> {
  static constexpr auto Name = const_name("int | collections.abc.Sequence[int]");
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return accept(treadle::python::as_axes(source));
  }
};

template <>
struct type_caster<treadle::AxisSet> : treadle::python::CasterOf<treadle::AxisSet> {
  static constexpr auto Name = const_name("int | collections.abc.Sequence[int]");
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return source.is_none() ? accept(treadle::AxisSet()) : accept(treadle::python::as_axes(source));
  }
};

template <>
struct type_caster<treadle::Scalar> : treadle::python::CasterOf<treadle::Scalar> {
  static constexpr auto Name = io_name("complex", "typing.Any");
  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept;
  static handle from_cpp(const treadle::Scalar& number, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return treadle::python::to_python(number).release();
  }
};

template <>
struct type_caster<treadle::Operand> : treadle::python::CasterOf<treadle::Operand> {
  static constexpr auto Name = const_name("treadle.core.array | complex");
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* cleanup) noexcept {
    return accept(treadle::python::as_operand(source, cleanup));
  }
};

template <>
struct type_caster<treadle::python::ArrayLike>
    : treadle::python::CasterOf<treadle::python::ArrayLike> {
  static constexpr auto Name = const_name("object");
  static bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return treadle::python::is_array_like(source);
  }
};

}  // namespace nanobind::detail
