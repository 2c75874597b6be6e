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
      core, "ArrayAt",
      Docstring("Updates part of an array. Unlike assignment, repeated indices all count.")
          .example("mx.zeros(3).at[mx.array([0, 0, 2])].add(1)", "array([2, 0, 1], dtype=float32)")
          .c_str());
  const auto of_update = [](Docstring doc) {
    return doc.arg("value", "A number, or an array that broadcasts to the part.")
        .returns("The whole array with that part changed. The original stays as it is.");
  };
  at.def(
      "__getitem__",
      [](const ArrayAt& self, nb::handle key) { return ArrayAt{self.array, to_subscripts(key)}; },
      "key"_a.none());
  const auto def_update = [&](const char* name, Update mode, Array (*prepare)(const Array&, Stream),
                              const char* summary) {
    at.def(
        name,
        [=](const ArrayAt& self, nb::handle value) {
          const Array operand = to_array(value, self.array.dtype());
          return self.updated(prepare != nullptr ? prepare(operand, {}) : operand, mode);
        },
        "value"_a, of_update(summary).c_str());
  };
  def_update("add", Update::add, nullptr, "Adds to the part.");
  def_update("subtract", Update::add, negative, "Subtracts from the part.");
  def_update("multiply", Update::multiply, nullptr, "Multiplies the part.");
  def_update("maximum", Update::maximum, nullptr, "Raises the part to at least a value.");
  def_update("minimum", Update::minimum, nullptr, "Lowers the part to at most a value.");
  at.def(
      "divide",
      [](const ArrayAt& self, nb::handle value) {
        const Array& a = self.array;
        const Dtype exact = is_inexact(a.dtype()) ? a.dtype() : Dtype::float64;
        const Array divisors = ArrayAt{ones_like(a, exact), self.subscripts}.updated(
            to_array(value, exact), Update::multiply);
        return where(equal(divisors, 1), a, astype(a / divisors, a.dtype()));
      },
      "value"_a, of_update("Divides the part.").c_str());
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
         Docstring("Picks entries by their positions. A negative one counts from the end.")
             .arg("a", "The input.")
             .arg("indices", "An integer, or an array of them.")
             .arg("axis", "The axis to pick along; by default the array is flattened.")
             .returns("An array with the axes of `indices` in place of `axis`.")
             .example("mx.take(mx.array([[1, 2], [3, 4]]), mx.array([1, 1]), axis=1).tolist()",
                      "[[2, 2], [4, 4]]"),
         "a"_a, "indices"_a, "axis"_a = none);
  def_op(core, "take_along_axis", take_along_axis,
         Docstring("Picks elements by their positions along an axis, apart for each lane.")
             .arg("a", "The input.")
             .arg("indices", "With as many axes as `a`. Those other than `axis` broadcast.")
             .arg("axis", "The axis to pick along; with None, the array is flattened.")
             .returns("An element for each index.")
             .example(
                 "mx.take_along_axis(mx.array([[1, 2], [3, 4]]), mx.array([[1], [0]]), 1).tolist()",
                 "[[2], [3]]"),
         "a"_a, "indices"_a, "axis"_a.none() = -1);
  def_op(core, "put_along_axis", put_along_axis,
         Docstring("Writes elements where `take_along_axis` reads them.")
             .arg("a", "The input.")
             .arg("indices", "With as many axes as `a`. Those other than `axis` broadcast.")
             .arg("values", "They broadcast to the indices.")
             .arg("axis", "The axis that the indices count along; with None, the flattened array.")
             .returns("A new array like `a`."),
         "a"_a, "indices"_a, "values"_a, "axis"_a = none);
  // MLX takes this op's stream by position too.
  Docstring reads_diagonal("Reads a diagonal of two axes.");
  reads_diagonal.arg("a", "The input.")
      .arg("offset", "The diagonal: 0 is the main one, and positive ones lie above it.")
      .arg("axis1", "The axis of the rows.")
      .arg("axis2", "That of the columns.")
      .stream()
      .returns("An array with the other axes, and then the diagonal.");
  core.def("diagonal", diagonal, "a"_a, "offset"_a = 0, "axis1"_a = 0, "axis2"_a = 1,
           "stream"_a = none, reads_diagonal.c_str());
  array_class().def("diagonal", diagonal, "offset"_a = 0, "axis1"_a = 0, "axis2"_a = 1,
                    "stream"_a = none, reads_diagonal.without("a").c_str());
  def_op_and_method(
      core, "diag", diag,
      Docstring("Reads a matrix's diagonal, or makes a matrix from one.")
          .arg("a", "A matrix or a vector.")
          .arg("k", "The diagonal: 0 is the main one, and positive ones lie above it.")
          .returns(
              "That diagonal of a matrix; or for a vector, the square matrix that has it there."),
      "k"_a = 0);
}

}  // namespace treadle::python
