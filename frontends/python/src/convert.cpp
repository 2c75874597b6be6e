#include "convert.h"

#include "bindings.h"
#include "foreign.h"
#include "treadle/ops.h"

namespace treadle::python {
namespace {

bool is_nested(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

[[noreturn]] void refuse(const std::string& reason) {
  throw std::invalid_argument("[array] " + reason);
}

// Programs compare this whole message, so the details are a note, which tracebacks show.
[[noreturn]] void refuse_ragged(std::size_t depth, const std::string& one,
                                const std::string& other) {
  const nb::object error =
      nb::handle(PyExc_ValueError)("Initialization encountered non-uniform length.");
  nb::list notes;
  notes.append(nb::str("[array] at depth {} of the nested lists, one item has {} and another {}")
                   .format(depth, one, other));
  error.attr("__notes__") = notes;
  PyErr_SetObject(PyExc_ValueError, error.ptr());
  throw nb::python_error();
}

std::string shape_text(const Array& array) {
  return std::string("shape ") + nb::repr(nb::cast(array.shape())).c_str();
}

// Anything but numbers and nested lists.
Array converted(nb::handle object, std::optional<Dtype> dtype) {
  const char* op = "array";
  if (const Array* array = as_array(object)) return astype(*array, dtype.value_or(array->dtype()));
  if (nb::hasattr(object, "__mlx_array__")) {
    const nb::object provided = object.attr("__mlx_array__")();
    if (as_array(provided) != nullptr) return converted(provided, dtype);
    refuse(std::string("__mlx_array__ must give an array, got ") + nb::inst_name(provided).c_str());
  }
  if (PyObject_CheckBuffer(object.ptr()) != 0) return copy_of(*borrow_buffer(op, object), dtype);
  if (nb::hasattr(object, "__dlpack__")) return copy_of(*borrow_dlpack(op, object), dtype);
  if (nb::hasattr(object, "__array__"))
    return copy_of(*borrow_buffer(op, object.attr("__array__")()), dtype);
  if (PyLong_Check(object.ptr()))
    refuse("the integer " + std::string(nb::str(object).c_str()) + " does not fit in 64 bits");
  refuse(std::string("cannot make an array from a value of type ") + nb::inst_name(object).c_str());
}

// The leaves of nested lists. Depth is bounded by the most axes that an array may have.
class NestedValues {
 public:
  NestedValues(nb::handle object, std::optional<Dtype> dtype) : wanted_(dtype) {
    nb::object first = nb::borrow(object);
    while (is_nested(first)) {
      if (shape_.size() == max_rank)
        refuse("the lists nest more than " + std::to_string(max_rank) + " deep");
      shape_.push_back(static_cast<Index>(nb::len(first)));
      if (shape_.back() == 0) break;
      first = first[0];
    }
    if (!collect_numbers(object, 0)) stacked_ = stack_all(object, 0);
  }

  Array result() const {
    if (stacked_) return *stacked_;
    const Dtype dtype = wanted_.value_or(numbers_.empty() ? Dtype::float32 : natural_);
    std::vector<char> bytes(numbers_.size() * size_of(dtype));
    for (std::size_t i = 0; i < numbers_.size(); ++i) {
      if (!numbers_[i].fits(dtype)) return Array(numbers_[i], dtype);  // Throws the engine's error.
      numbers_[i].store(dtype, bytes.data() + i * size_of(dtype));
    }
    return Array::copy_of(bytes.data(), shape_, dtype);
  }

 private:
  // False unless every leaf is a plain number, and all lie equally deep.
  bool collect_numbers(nb::handle object, std::size_t axis) {
    if (!is_nested(object)) {
      const std::optional<Scalar> number = as_scalar(object);
      if (!number || axis != shape_.size()) return false;
      const Dtype dtype = number->default_dtype();
      natural_ = dtype == Dtype::uint64 && !is_inexact(natural_)  ? dtype
                 : natural_ == Dtype::uint64 && is_integer(dtype) ? natural_
                                                                  : promote_types(natural_, dtype);
      numbers_.push_back(*number);
      return true;
    }
    const Index length = PySequence_Fast_GET_SIZE(object.ptr());
    if (axis == shape_.size()) return false;
    if (length != shape_[axis])
      refuse_ragged(axis, "length " + std::to_string(shape_[axis]), std::to_string(length));
    for (Index i = 0; i < length; ++i) {
      if (!collect_numbers(PySequence_Fast_GET_ITEM(object.ptr(), i), axis + 1)) return false;
    }
    return true;
  }

  Array stack_all(nb::handle object, int depth) const {
    if (!is_nested(object) || nb::len(object) == 0) return to_array(object, wanted_);
    if (depth == max_rank) refuse("the lists nest more than " + std::to_string(max_rank) + " deep");
    Arrays items;
    for (const nb::handle item : nb::tuple(object)) {
      items.push_back(stack_all(item, depth + 1));
      if (items.back().shape() != items[0].shape())
        refuse_ragged(depth + 1, shape_text(items[0]), shape_text(items.back()));
    }
    return stack(items);
  }

  std::optional<Dtype> wanted_;
  Shape shape_;
  Dtype natural_ = Dtype::bool_;
  std::vector<Scalar> numbers_;
  OptionalArray stacked_;
};

nb::object list_from(const Array& array, const char* data, int axis) {
  if (axis == array.ndim()) return to_python(Scalar::load(array.dtype(), data));
  const Index stride = array.strides()[axis] * static_cast<Index>(array.itemsize());
  nb::object items = nb::steal(PyList_New(array.shape()[axis]));
  if (!items.is_valid()) throw nb::python_error();
  for (Index i = 0; i < array.shape()[axis]; ++i) {
    nb::object item = list_from(array, data + i * stride, axis + 1);
    if (!item.is_valid()) throw nb::python_error();
    PyList_SET_ITEM(items.ptr(), i, item.release().ptr());
  }
  return items;
}

}  // namespace

Array to_array(nb::handle object, std::optional<Dtype> dtype) {
  if (const std::optional<Scalar> number = as_scalar(object)) return Array(*number, dtype);
  return is_nested(object) ? NestedValues(object, dtype).result() : converted(object, dtype);
}

nb::object to_list(const Array& array) {
  const Array ready = evaluated(array);
  return list_from(ready, static_cast<const char*>(ready.data()), 0);
}

}  // namespace treadle::python
