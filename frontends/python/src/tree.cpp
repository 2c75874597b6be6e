#include "tree.h"

#include <algorithm>
#include <bit>

#include "treadle/random.h"

namespace treadle::python {
namespace {

bool is_container(PyObject* p) { return PyDict_Check(p) || PyList_Check(p) || PyTuple_Check(p); }

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Where a value stands: under `key` of a dict, or else at `position` of a list or tuple.
struct Place {
  nb::handle container;
  nb::handle key;
  Py_ssize_t position = 0;
};

// Calls `visit(value, place)` for `tree` and all in it, each container before its children.
template <class Visit>
void walk(nb::handle tree, Visit visit) {
  struct Frame {
    nb::object container;
    Py_ssize_t position;
  };
  SmallVector<Frame, 16> stack;
  const auto meet = [&](nb::handle value, const Place& place) {
    visit(value, place);
    if (!is_container(value.ptr())) return;
    // A cycle makes the stack grow for ever, so it is enough to look now and then.
    const auto is_value = [&](const Frame& frame) { return frame.container.is(value); };
    if (stack.size() >= 16 && std::has_single_bit(stack.size()) &&
        std::ranges::any_of(stack, is_value)) {
      throw std::invalid_argument("[tree] a list or dict contains itself");
    }
    stack.push_back({nb::borrow(value), 0});
  };
  meet(tree, {});
  while (!stack.empty()) {
    PyObject* container = stack.back().container.ptr();
    Py_ssize_t& position = stack.back().position;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    if (PyDict_Check(container)) {
      if (PyDict_Next(container, &position, &key, &value) == 0) value = nullptr;
    } else if (position < PySequence_Fast_GET_SIZE(container)) {
      value = PySequence_Fast_GET_ITEM(container, position++);
    }
    value != nullptr ? meet(value, {container, key, position - 1}) : stack.pop_back();
  }
}

OptionalArray array_in(nb::handle value) {
  if (const Array* array = as_array(value)) return *array;
  return !is_container(value.ptr()) && nb::isinstance<RandomState>(value)
             ? OptionalArray(random::state())
             : std::nullopt;
}

bool is_same_value(nb::handle a, nb::handle b) {
  if (a.is(b)) return true;
  if (!a.type().is(b.type())) return false;
  if (PyFloat_Check(a.ptr())) {  // By their bits, since -0.0 == 0.0 and NaN != NaN.
    return std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(a.ptr())) ==
           std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(b.ptr()));
  }
  const int equal = PyObject_RichCompareBool(a.ptr(), b.ptr(), Py_EQ);
  if (equal < 0) PyErr_Clear();
  return equal == 1;
}

}  // namespace

void collect_arrays(nb::handle tree, Arrays& arrays) {
  walk(tree, [&](nb::handle value, const Place& /*place*/) {
    if (OptionalArray array = array_in(value)) arrays.push_back(*std::move(array));
  });
}

Skeleton::Skeleton(nb::handle tree, Arrays& arrays) {
  tokens_.reserve(8);
  walk(tree, [&](nb::handle value, const Place& /*place*/) {
    PyObject* p = value.ptr();
    if (const Array* array = as_array(value)) {
      arrays.push_back(*array);
      tokens_.push_back({Kind::array, 0, nb::none()});
    } else if (PyDict_Check(p)) {
      tokens_.push_back({Kind::dict, PyDict_Size(p), checked(PyDict_Keys(p))});
    } else if (PyList_Check(p)) {
      tokens_.push_back({Kind::list, PyList_GET_SIZE(p), nb::none()});
    } else if (PyTuple_Check(p)) {
      tokens_.push_back({Kind::tuple, PyTuple_GET_SIZE(p), nb::borrow(value.type())});
    } else {
      tokens_.push_back({Kind::leaf, 0, nb::borrow(value)});
    }
  });
}

// Read backwards, a container finds its children on top of the stack, the first uppermost.
nb::object Skeleton::fill(const Array*& next) const {
  next += std::ranges::count(tokens_, Kind::array, &Token::kind);
  const Array* array = next;
  SmallVector<nb::object, 16> built;
  for (auto token = tokens_.rbegin(); token != tokens_.rend(); ++token) {
    if (token->kind == Kind::array || token->kind == Kind::leaf) {
      built.push_back(token->kind == Kind::leaf ? token->value
                                                : nb::cast(*--array, nb::rv_policy::copy));
      continue;
    }
    nb::object container =
        token->kind == Kind::dict ? nb::object(nb::dict()) : nb::object(nb::list());
    for (Py_ssize_t i = 0; i < token->children; ++i, built.pop_back()) {
      if (token->kind == Kind::dict) {
        container[token->value[i]] = built.back();
      } else {
        nb::borrow<nb::list>(container).append(built.back());
      }
    }
    if (token->kind == Kind::tuple) {
      const bool is_named = !token->value.is(reinterpret_cast<PyObject*>(&PyTuple_Type)) &&
                            nb::hasattr(token->value, "_fields");
      container = is_named ? token->value(*container) : nb::tuple(container);
    }
    built.push_back(std::move(container));
  }
  return built.back();
}

nb::handle Skeleton::find_leaf(bool (*accepts)(nb::handle)) const {
  const auto found = std::ranges::find_if(
      tokens_, [&](const Token& t) { return t.kind == Kind::leaf && !accepts(t.value); });
  return found != tokens_.end() ? nb::handle(found->value) : nb::handle();
}

bool Skeleton::operator==(const Skeleton& other) const {
  return std::ranges::equal(tokens_, other.tokens_, [](const Token& a, const Token& b) {
    return a.kind == b.kind && a.children == b.children && is_same_value(a.value, b.value);
  });
}

Slots::Slots(nb::handle tree) {
  if (tree.is_none()) return;
  walk(tree, [&](nb::handle value, const Place& place) {
    OptionalArray array = array_in(value);
    if (!array) return;
    slots_.push_back({nb::borrow(place.container),
                      place.key.is_valid() ? nb::borrow(place.key) : nb::int_(place.position),
                      nb::borrow(value), *std::move(array)});
  });
}

void Slots::read(Arrays& arrays) const {
  for (const Slot& slot : slots_) arrays.push_back(slot.value);
}

// Where there is no list or dict to change, the array object itself takes the value.
void Slots::put(const Slot& slot, const Array& value, nb::handle object) {
  Array* original = as_array(slot.original);
  PyObject* container = slot.container.ptr();
  if (original == nullptr) return random::set_state(value);
  if (container == nullptr || PyTuple_Check(container)) {
    *original = value;
    return;
  }
  const nb::object item =
      object.is_valid() ? nb::borrow(object) : nb::cast(value, nb::rv_policy::copy);
  const bool is_there = PyDict_Check(container)
                            ? PyDict_Contains(container, slot.key.ptr()) == 1
                            : nb::cast<Py_ssize_t>(slot.key) < PyList_GET_SIZE(container);
  if (is_there) slot.container[slot.key] = item;
}

void Slots::write(const Array*& next) const {
  for (const Slot& slot : slots_) put(slot, *next++, {});
}

void Slots::restore() const {
  for (const Slot& slot : slots_) put(slot, slot.value, slot.original);
}

Snapshot::Snapshot(nb::handle tree) {
  walk(tree, [&](nb::handle value, const Place& /*place*/) {
    PyObject* p = value.ptr();
    if (PyDict_Check(p)) contents_.emplace_back(nb::borrow(value), checked(PyDict_Copy(p)));
    if (PyList_Check(p)) contents_.emplace_back(nb::borrow(value), checked(PySequence_List(p)));
  });
}

void Snapshot::restore() const {
  for (const auto& [container, items] : contents_) {
    PyObject* p = container.ptr();
    if (PyDict_Check(p)) PyDict_Clear(p);
    const int status = PyDict_Check(p) ? PyDict_Update(p, items.ptr())
                                       : PyList_SetSlice(p, 0, PY_SSIZE_T_MAX, items.ptr());
    if (status != 0) throw nb::python_error();
  }
}

}  // namespace treadle::python
