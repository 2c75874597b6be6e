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
  std::size_t depth = 0;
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
    value != nullptr ? meet(value, {container, key, position - 1, stack.size()}) : stack.pop_back();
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

bool is_sequence(nb::handle x) { return PyList_Check(x.ptr()) || PyTuple_Check(x.ptr()); }

nb::object tuple_of_class(nb::handle type, nb::handle items) {
  if (type.is(reinterpret_cast<PyObject*>(&PyTuple_Type)))
    return checked(PySequence_Tuple(items.ptr()));
  return nb::hasattr(type, "_fields") ? type(*items) : type(items);
}

// These two pass by the methods of a subclass. `keys` are those of a dict, or None for a list.
nb::handle item_at(nb::handle container, nb::handle keys, Py_ssize_t i) {
  PyObject* p = container.ptr();
  if (!keys.is_none()) return PyDict_GetItem(p, PyList_GET_ITEM(keys.ptr(), i));
  return i < PyList_GET_SIZE(p) ? PyList_GET_ITEM(p, i) : nullptr;
}

void set_item_at(nb::handle container, nb::handle keys, Py_ssize_t i, nb::handle item) {
  const int status =
      keys.is_none() ? PyList_SetItem(container.ptr(), i, item.inc_ref().ptr())
                     : PyDict_SetItem(container.ptr(), PyList_GET_ITEM(keys.ptr(), i), item.ptr());
  if (status != 0) throw nb::python_error();
}

Py_ssize_t size_of_container(PyObject* p) {
  return PyDict_Check(p) ? PyDict_Size(p) : PySequence_Fast_GET_SIZE(p);
}

void replace_contents(nb::handle container, nb::handle items) {
  PyObject* p = container.ptr();
  if (PyDict_Check(p)) PyDict_Clear(p);
  const int status = PyDict_Check(p) ? PyDict_Update(p, items.ptr())
                                     : PyList_SetSlice(p, 0, PY_SSIZE_T_MAX, items.ptr());
  if (status != 0) throw nb::python_error();
}

}  // namespace

void collect_arrays(nb::handle tree, Arrays& arrays) {
  walk(tree, [&](nb::handle value, const Place& /*place*/) {
    if (OptionalArray array = array_in(value)) arrays.push_back(*std::move(array));
  });
}

std::optional<std::vector<nb::object>> counterparts(nb::handle tree, nb::handle other) {
  std::vector<nb::object> found;
  std::vector<std::pair<nb::object, nb::object>> pending{{nb::borrow(tree), nb::borrow(other)}};
  while (!pending.empty()) {
    const auto [part, match] = std::move(pending.back());
    pending.pop_back();
    if (!is_container(match.ptr())) {
      Arrays arrays;
      collect_arrays(part, arrays);
      if (arrays.size() > 1 && !match.is_none() && !PyLong_Check(match.ptr())) return std::nullopt;
      found.insert(found.end(), arrays.size(), match);
    } else if (PyDict_Check(part.ptr()) && PyDict_Check(match.ptr()) &&
               nb::len(part) == nb::len(match)) {
      const nb::object keys = checked(PyDict_Keys(part.ptr()));
      for (Py_ssize_t i = PyList_GET_SIZE(keys.ptr()); i-- > 0;) {
        const nb::handle item = item_at(match, keys, i);
        if (!item.is_valid()) return std::nullopt;
        pending.emplace_back(nb::borrow(item_at(part, keys, i)), nb::borrow(item));
      }
    } else if (is_sequence(part) && is_sequence(match) && nb::len(part) == nb::len(match)) {
      for (std::size_t i = nb::len(part); i-- > 0;) pending.emplace_back(part[i], match[i]);
    } else {
      return std::nullopt;
    }
  }
  return found;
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
template <class Leaf>
nb::object Skeleton::build(Leaf leaf) const {
  SmallVector<nb::object, 16> built;
  for (auto token = tokens_.rbegin(); token != tokens_.rend(); ++token) {
    if (token->kind == Kind::array || token->kind == Kind::leaf) {
      built.push_back(leaf(*token));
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
    built.push_back(token->kind == Kind::tuple ? tuple_of_class(token->value, container)
                                               : container);
  }
  return built.back();
}

nb::object Skeleton::fill(const Array*& next) const {
  next += std::ranges::count(tokens_, Kind::array, &Token::kind);
  return build([array = next](const Token& token) mutable {
    return token.kind == Kind::leaf ? token.value : nb::cast(*--array, nb::rv_policy::copy);
  });
}

nb::object Skeleton::fill(const Arrays& arrays) const {
  const Array* next = arrays.data();
  return fill(next);
}

nb::object Skeleton::annotate(const std::vector<nb::object>& objects) const {
  return build([next = objects.rbegin()](const Token& token) mutable {
    return token.kind == Kind::leaf ? nb::object(nb::none()) : *next++;
  });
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
    if (!array && !is_container(value.ptr())) return;
    const nb::object key = place.key.is_valid() ? nb::borrow(place.key) : nb::int_(place.position);
    paths_.steps_.push_back({place.depth, key});
    if (array)
      slots_.push_back({nb::borrow(place.container), key, nb::borrow(value), *std::move(array)});
  });
}

bool Slots::Paths::operator==(const Paths& other) const {
  return std::ranges::equal(steps_, other.steps_, [](const PathKey& a, const PathKey& b) {
    return a.depth == b.depth && is_same_value(a.key, b.key);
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

Substitution::Substitution(nb::handle tree, const Arrays& arrays) {
  std::vector<nb::object> values;
  walk(tree,
       [&](nb::handle value, const Place& /*place*/) { values.push_back(nb::borrow(value)); });
  std::vector<Item> built;  // As in `Skeleton::build`.
  auto next = arrays.rbegin();
  for (auto value = values.rbegin(); value != values.rend(); ++value) {
    PyObject* p = value->ptr();
    if (!is_container(p)) {
      const OptionalArray array = as_array(p) != nullptr ? OptionalArray(*next++) : std::nullopt;
      built.push_back({*value, array ? nb::cast(*array, nb::rv_policy::copy) : *value, array});
      continue;
    }
    Container container{*value, *value, PyDict_Check(p) ? checked(PyDict_Keys(p)) : nb::none(), {}};
    if (PyDict_CheckExact(p)) container.given = checked(PyDict_Copy(p));
    if (PyList_CheckExact(p) || PyTuple_Check(p)) container.given = checked(PySequence_List(p));
    for (Py_ssize_t i = 0; i < size_of_container(p); ++i, built.pop_back()) {
      set_item_at(container.given, container.keys, i, built.back().given);
      container.items.push_back(std::move(built.back()));
    }
    built.push_back(
        {*value,
         PyTuple_Check(p) ? tuple_of_class(value->type(), container.given) : container.given,
         {}});
    if (!PyTuple_Check(p)) containers_.push_back(std::move(container));
  }
  tree_ = built.back().given;
}

// Puts the original back wherever the call left an item alone. True if it left all alone.
bool Substitution::take_back(const Container& container) {
  bool is_untouched = size_of_container(container.given.ptr()) == std::ssize(container.items);
  for (Py_ssize_t i = 0; i < std::ssize(container.items); ++i) {
    const auto& [original, given, value] = container.items[i];
    if (item_at(container.given, container.keys, i).is(given) &&
        (!value || as_array(given)->id() == value->id())) {
      set_item_at(container.given, container.keys, i, original);
    } else {
      is_untouched = false;
    }
  }
  return is_untouched;
}

void Substitution::finish() const {
  for (const Container& container : containers_) {
    if (!take_back(container) && !container.given.is(container.original))
      replace_contents(container.original, container.given);
  }
}

Snapshot::Snapshot(nb::handle tree) {
  walk(tree, [&](nb::handle value, const Place& /*place*/) {
    PyObject* p = value.ptr();
    if (PyDict_Check(p)) contents_.emplace_back(nb::borrow(value), checked(PyDict_Copy(p)));
    if (PyList_Check(p)) contents_.emplace_back(nb::borrow(value), checked(PySequence_List(p)));
  });
}

void Snapshot::restore() const {
  for (const auto& [container, items] : contents_) replace_contents(container, items);
}

}  // namespace treadle::python
