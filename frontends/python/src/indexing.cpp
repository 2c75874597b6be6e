#include "treadle/ops/indexing.h"

#include <algorithm>

#include "bindings.h"
#include "convert.h"
#include "random_state.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/elementwise.h"

namespace treadle::python {
namespace {

// Values beyond 64 bits are clamped: they are out of bounds either way.
Index to_index(PyObject* object) {
  const Index value = PyNumber_AsSsize_t(object, nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

std::optional<Index> to_bound(PyObject* object) {
  if (object == Py_None) return std::nullopt;
  const Array* array = as_array(object);
  if (array != nullptr && array->size() == 1 && is_integer(array->dtype()))
    return evaluated(*array).item<Index>();
  if (array == nullptr && PyIndex_Check(object) != 0) return to_index(object);
  throw std::invalid_argument(nb::str("[getitem] a slice takes integers or None, got {!r}")
                                  .format(nb::handle(object))
                                  .c_str());
}

Subscript to_subscript(nb::handle object) {
  PyObject* p = object.ptr();
  if (PySlice_Check(p)) {
    const auto* range = reinterpret_cast<PySliceObject*>(p);
    return Range{to_bound(range->start), to_bound(range->stop), to_bound(range->step).value_or(1)};
  }
  if (p == Py_Ellipsis) return Ellipsis{};
  if (p == Py_None) return NewAxis{};
  if (const Array* array = as_array(object)) return *array;
  if (PyIndex_Check(p) != 0 && !PyBool_Check(p) && PySequence_Check(p) == 0) return to_index(p);
  const bool is_listed = PyList_Check(p) || PyTuple_Check(p);
  if (!is_listed && !is_array_like(object)) {
    throw std::invalid_argument(std::string("[getitem] an index cannot be of type ") +
                                nb::inst_name(object).c_str());
  }
  const Array indices = to_array(object);
  return is_listed && indices.size() == 0 ? astype(indices, Dtype::int32) : indices;
}

Subscripts to_subscripts(nb::handle key) {
  if (!PyTuple_Check(key.ptr())) return {to_subscript(key)};
  Subscripts subscripts;
  subscripts.reserve(nb::len(key));
  for (const nb::handle item : nb::borrow<nb::tuple>(key)) subscripts.push_back(to_subscript(item));
  return subscripts;
}

// MLX refuses positions beyond 32 bits. That is kept for arrays with no axis so long.
void refuse_far_position(const Array& a, const Subscript& entry) {
  const auto* range = std::get_if<Range>(&entry);
  const auto* index = std::get_if<Index>(&entry);
  const Index position = index != nullptr ? *index : range != nullptr ? range->stop.value_or(0) : 0;
  if (position <= INT32_MAX ||
      std::ranges::any_of(a.shape(), [](Index length) { return length >= INT32_MAX; }))
    return;
  throw std::invalid_argument(
      nb::str("[getitem] {} is far beyond shape {}; to slice up to the end, give no stop")
          .format(position, a.shape())
          .c_str());
}

// `a.at`, and `a.at[key]`.
struct ArrayAt {
  Array array;
  std::optional<Subscripts> subscripts;

  Array updated(const Array& value, Update mode) const {
    if (!subscripts)
      throw std::invalid_argument("[at] an index must come first, as in a.at[0].add(1)");
    return subscript_update(array, *subscripts, value, mode);
  }
};

void bind_at(nb::module_& core) {
  nb::class_<ArrayAt> at(
      core, "ArrayAt", "Updates part of an array. Unlike assignment, repeated indices all count.");
  at.def(
      "__getitem__",
      [](const ArrayAt& self, nb::handle key) { return ArrayAt{self.array, to_subscripts(key)}; },
      "key"_a.none());
  const auto def_update = [&](const char* name, Update mode,
                              Array (*prepare)(const Array&, Stream)) {
    at.def(
        name,
        [=](const ArrayAt& self, nb::handle value) {
          const Array operand = to_array(value, self.array.dtype());
          return self.updated(prepare != nullptr ? prepare(operand, {}) : operand, mode);
        },
        "value"_a);
  };
  def_update("add", Update::add, nullptr);
  def_update("subtract", Update::add, negative);
  def_update("multiply", Update::multiply, nullptr);
  def_update("maximum", Update::maximum, nullptr);
  def_update("minimum", Update::minimum, nullptr);
  at.def(
      "divide",
      [](const ArrayAt& self, nb::handle value) {
        const Array& a = self.array;
        const Dtype exact = is_inexact(a.dtype()) ? a.dtype() : Dtype::float64;
        const Array divisors = ArrayAt{ones_like(a, exact), self.subscripts}.updated(
            to_array(value, exact), Update::multiply);
        return where(equal(divisors, 1), a, astype(a / divisors, a.dtype()));
      },
      "value"_a);
  array_class().def_prop_ro(
      "at", [](const Array& a) { return ArrayAt{a, {}}; },
      "For updates such as `a.at[indices].add(1)`.");
}

}  // namespace

void bind_indexing(nb::module_& core) {
  const auto none = nb::none();
  array_class()
      .def(
          "__getitem__",
          [](const Array& a, nb::handle key) {
            const Subscripts subscripts = to_subscripts(key);
            for (const Subscript& entry : subscripts) {
              refuse_far_position(a, entry);
              const auto* mask = std::get_if<Array>(&entry);
              // The engine would evaluate it with the GIL held.
              if (mask != nullptr && mask->dtype() == Dtype::bool_) evaluated(*mask);
            }
            return subscript(a, subscripts);
          },
          "key"_a.none())
      .def(
          "__setitem__",
          [](Array& a, nb::handle key, nb::handle value) {
            const Subscripts subscripts = to_subscripts(key);
            const Array update = to_array(value, a.dtype());
            assign(a, subscript_update(a, subscripts, update));
          },
          "key"_a.none(), "value"_a);
  bind_at(core);
  def_op(core, "take", take,
         "The entries at `indices` along an axis; with None, of the flattened array.", "a"_a,
         "indices"_a, "axis"_a = none);
  def_op(core, "take_along_axis", take_along_axis,
         "For each position of `indices`, the element that it names along the axis.", "a"_a,
         "indices"_a, "axis"_a.none() = -1);
  def_op(core, "put_along_axis", put_along_axis,
         "The array with `values` written where `take_along_axis` reads.", "a"_a, "indices"_a,
         "values"_a, "axis"_a = none);
  def_op_and_method(core, "diagonal", diagonal, "A diagonal of two axes, as a new last axis.",
                    "offset"_a = 0, "axis1"_a = 0, "axis2"_a = 1);
  def_op_and_method(core, "diag", diag,
                    "Diagonal `k` of a matrix, or the matrix that has a vector there.", "k"_a = 0);
}

}  // namespace treadle::python
