// The walks over parameter trees that a training step makes several times. None calls back into a
// user's function, and none recurses.

#include <algorithm>
#include <bit>

#include "bindings.h"
#include "tree.h"

namespace treadle::python {
namespace {

bool is_dict(nb::handle value) { return PyDict_Check(value.ptr()); }
bool is_dict_or_list(nb::handle value) { return is_dict(value) || PyList_Check(value.ptr()); }
bool is_branch(nb::handle value) { return is_dict_or_list(value) || PyTuple_Check(value.ptr()); }

bool is_a(nb::handle value, nb::handle type) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

std::string text_of(nb::handle value) { return nb::str(value).c_str(); }
std::string class_of(nb::handle value) { return text_of(value.type().attr("__name__")); }

/// The way from a root down to the entry being visited.
class Descent {
 public:
  /// Goes into `branch`. `partner` is whatever the caller keeps beside it.
  void enter(nb::handle branch, nb::object partner = {}) {
    // A cycle makes the way grow for ever, so it is enough to look now and then.
    const auto is_again = [&](const Level& level) { return level.branch.is(branch); };
    if (levels_.size() >= 16 && std::has_single_bit(levels_.size()) &&
        std::ranges::any_of(levels_, is_again)) {
      throw std::invalid_argument("A tree must not contain itself, but a " + class_of(branch) +
                                  " in this one does.");
    }
    nb::object entries = nb::borrow(branch);
    if (is_dict(branch) && Py_TYPE(branch.ptr())->tp_iter != PyDict_Type.tp_iter) {
      entries = nb::dict().type()(branch);  // It has an order of its own, as `OrderedDict` does.
    }
    levels_.push_back({nb::borrow(branch), std::move(entries), std::move(partner)});
  }
  void leave() { levels_.pop_back(); }

  /// The next value in the innermost branch, or an invalid object at its end.
  nb::object next() {
    Level& level = levels_.back();
    PyObject* entries = level.entries.ptr();
    if (PyDict_Check(entries)) {
      PyObject* key = nullptr;
      PyObject* value = nullptr;
      if (PyDict_Next(entries, &level.position, &key, &value) == 0) return {};
      level.key = nb::borrow(key);
      return nb::borrow(value);
    }
    if (level.position >= PySequence_Fast_GET_SIZE(entries)) return {};
    level.key = nb::int_(level.position);
    return nb::borrow(PySequence_Fast_GET_ITEM(entries, level.position++));
  }

  std::size_t depth() const { return levels_.size(); }
  nb::handle partner() const { return levels_.back().partner; }
  nb::handle key() const { return levels_.back().key; }
  /// The keys from level `start` on, joined by dots.
  nb::object path(std::size_t start = 0) const {
    if (start + 1 == depth()) return nb::str(key());
    nb::list keys;
    for (std::size_t i = start; i < depth(); ++i) keys.append(nb::str(nb::handle(levels_[i].key)));
    return nb::str(".").attr("join")(keys);
  }

 private:
  struct Level {
    nb::object branch;
    nb::object entries;
    nb::object partner;
    nb::object key = {};
    Py_ssize_t position = 0;
  };
  std::vector<Level> levels_;
};

/// The branches of a tree, without its leaves.
class Outline {
 public:
  /// Appends to `rows` a tuple of each leaf and of what the `others` hold in its place.
  Outline(nb::handle tree, const nb::tuple& others, nb::list rows) {
    Descent descent;
    std::vector<Node> open;
    const auto meet = [&](nb::handle value, nb::list row) {
      if (is_branch(value)) {
        descent.enter(value, std::move(row));
        open.push_back(
            {nb::borrow(value.type()), is_dict(value) ? nb::object(nb::list()) : nb::object()});
      } else {
        row.insert(0, value);
        rows.append(nb::tuple(nb::handle(row)));
        nodes_.emplace_back();
      }
    };
    meet(tree, nb::list(nb::handle(others)));
    while (descent.depth() > 0) {
      if (const nb::object value = descent.next(); value.is_valid()) {
        Node& parent = open.back();
        ++parent.children;
        if (parent.keys.is_valid()) nb::borrow<nb::list>(parent.keys).append(descent.key());
        meet(value, partners_at(descent));
      } else {
        descent.leave();
        nodes_.push_back(std::move(open.back()));
        open.pop_back();
      }
    }
  }

  /// A tree like the first around new `leaves`. Every kind of dict becomes a plain one.
  nb::object fill(const nb::list& leaves) const {
    std::vector<nb::object> built;
    std::size_t used = 0;
    for (const Node& node : nodes_) {
      if (!node.type.is_valid()) {
        if (used == leaves.size()) throw std::invalid_argument("[tree] there are too few leaves");
        built.emplace_back(leaves[used++]);
        continue;
      }
      const std::size_t first = built.size() - node.children;
      nb::object branch = node.around(built.data() + first);
      built.resize(first);
      built.push_back(std::move(branch));
    }
    return built.back();
  }

 private:
  struct Node {
    nb::object around(const nb::object* items) const {
      if (keys.is_valid()) {
        nb::dict dict;
        for (const nb::handle key : nb::borrow<nb::list>(keys)) dict[key] = *items++;
        return dict;
      }
      nb::list list;
      for (std::size_t i = 0; i < children; ++i) list.append(items[i]);
      if (type.is(list.type())) return list;
      return nb::hasattr(type, "_fields") ? type(*list) : type(list);
    }

    nb::object type = {};  ///< Invalid for a leaf.
    nb::object keys = {};  ///< Valid for a dict.
    std::size_t children = 0;
  };

  static nb::list partners_at(const Descent& descent) {
    nb::list partners;
    try {
      for (const nb::handle other : nb::borrow<nb::list>(descent.partner())) {
        partners.append(other[descent.key()]);
      }
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_LookupError)) throw;
      const nb::object type = nb::borrow(error.type());
      nb::raise_from(error, type, "One of the other trees lacks '%s'.",
                     text_of(descent.path()).c_str());
    }
    return partners;
  }

  std::vector<Node> nodes_;  // Each after its children.
};

bool starts_with_underscore(nb::handle key) {
  const nb::str name(key);
  return PyUnicode_GetLength(name.ptr()) > 0 && PyUnicode_ReadChar(name.ptr(), 0) == '_';
}

/// `Module.filter_and_map` with the filter for parameters, or that for `trainable` ones.
nb::dict select_parameters(nb::handle root, nb::handle module_type, bool trainable) {
  struct Owner {
    std::size_t level;
    nb::object frozen;  ///< Invalid if nothing is left out.
  };
  std::vector<Owner> owners;
  Descent descent;
  const auto enter = [&](nb::handle branch, nb::object kept) {
    if (descent.depth() == 0 || is_a(branch, module_type)) {
      const nb::object frozen = trainable ? nb::getattr(branch, "_no_grad") : nb::object();
      owners.push_back({descent.depth(), trainable && nb::len(frozen) > 0 ? frozen : nb::object()});
    }
    descent.enter(branch, std::move(kept));
  };
  const auto is_frozen = [&](const Owner& owner) {
    if (!owner.frozen.is_valid()) return false;
    const int found = PySequence_Contains(owner.frozen.ptr(), descent.path(owner.level).ptr());
    if (found < 0) throw nb::python_error();
    return found == 1;
  };
  const auto keep = [&](nb::handle value) {
    if (is_dict(descent.partner())) {
      descent.partner()[descent.key()] = value;
    } else {
      nb::borrow<nb::list>(descent.partner()).append(value);
    }
  };

  nb::dict tree;
  enter(root, tree);
  while (descent.depth() > 0) {
    const bool in_module = owners.back().level + 1 == descent.depth();
    const nb::object value = descent.next();
    if (!value.is_valid()) {
      descent.leave();
      if (in_module) owners.pop_back();
    } else if ((as_array(value) == nullptr && !is_dict_or_list(value)) ||
               (in_module && starts_with_underscore(descent.key())) || is_frozen(owners.back())) {
      if (!in_module) keep(nb::dict());
    } else if (is_dict_or_list(value)) {
      const nb::object kept = is_dict(value) ? nb::object(nb::dict()) : nb::object(nb::list());
      keep(kept);
      enter(value, kept);
    } else {
      keep(value);
    }
  }
  return tree;
}

/// The key of `branch` that `key` stands for, and its value. That is invalid if there is none.
std::pair<nb::object, nb::object> entry_of(nb::handle branch, nb::handle key) {
  nb::object slot = nb::borrow(key);
  if (!is_dict(branch)) {
    const Py_ssize_t i = PyLong_Check(key.ptr()) ? PyNumber_AsSsize_t(key.ptr(), nullptr) : -1;
    if (i < 0 || i >= PySequence_Fast_GET_SIZE(branch.ptr())) return {};
    return {slot, nb::borrow(PySequence_Fast_GET_ITEM(branch.ptr(), i))};
  }
  PyObject* value = PyDict_GetItem(branch.ptr(), slot.ptr());
  if (value == nullptr) {  // A path does not tell "0" from 0.
    slot = nb::str(key);
    value = PyDict_GetItem(branch.ptr(), slot.ptr());
  }
  return {slot, nb::borrow(value)};
}

/// Puts the leaves of `tree` in the place of the module's items of type `kind`, or raises and
/// changes nothing.
void replace(nb::handle module, nb::handle tree, nb::handle kind, bool strict) {
  const bool of_arrays = kind.is(nb::type<Array>());
  const std::string op = of_arrays ? "[update] " : "[update_modules] ";
  const std::string noun = of_arrays ? "parameter" : "submodule";
  if (!is_dict_or_list(tree)) {
    throw std::invalid_argument(op + "needs a dict of " + noun + "s, got " + class_of(tree));
  }
  Descent descent;
  const auto misfit = [&](const std::string& problem) {
    return std::invalid_argument(op + class_of(module) + " " + problem + " at '" +
                                 text_of(descent.path()) + "'");
  };
  const auto unknown = [&] {
    return std::invalid_argument(op + "Module does not have " +
                                 (of_arrays ? "parameter" : "sub-module") + " named \"" +
                                 text_of(descent.key()) + "\". " + class_of(module) + " has no " +
                                 noun + " at '" + text_of(descent.path()) + "'");
  };
  struct Change {
    nb::object branch, key, value;
  };
  std::vector<Change> changes;
  const auto change = [&](const nb::object& key, const nb::object& value) {
    if (!is_dict_or_list(descent.partner())) throw misfit("cannot change its tuple");
    changes.push_back({nb::borrow(descent.partner()), key, value});
  };

  descent.enter(tree, nb::borrow(module));
  while (descent.depth() > 0) {
    const nb::object value = descent.next();
    if (!value.is_valid()) {
      descent.leave();
      continue;
    }
    const auto [key, old] = entry_of(descent.partner(), descent.key());
    const bool goes_on = is_dict_or_list(value) && !is_a(value, kind);
    if (!old.is_valid()) {
      if (strict) throw unknown();
    } else if (is_a(old, kind) && is_a(value, kind)) {
      change(key, value);
    } else if (goes_on && is_branch(old)) {
      descent.enter(value, old);
    } else if (!goes_on || nb::len(value) > 0) {  // An empty branch only holds a place.
      if (strict) throw misfit("cannot take a " + class_of(value) + " for its " + class_of(old));
      if (of_arrays && !goes_on && is_a(old, kind)) change(key, value);
    }
  }
  for (const auto& [branch, key, value] : changes) branch[key] = value;
}

}  // namespace

void bind_tree_walks(nb::module_& core) {
  nb::module_ m = core.def_submodule("_trees", "The walks behind treadle.utils and nn.Module.");
  // It hides the keys from the garbage collector, so it must be short-lived.
  nb::class_<Outline>(m, "Outline")
      .def(nb::init<nb::handle, const nb::tuple&, nb::list>(), "tree"_a.none(), "others"_a,
           "rows"_a)
      .def("fill", &Outline::fill);
  nb::class_<Snapshot>(m, "Snapshot")
      .def(nb::init<nb::handle>(), "tree"_a)
      .def("restore", &Snapshot::restore);
  m.def("select_parameters", &select_parameters);
  m.def("replace", &replace, "module"_a, "tree"_a.none(), "kind"_a, "strict"_a);
}

}  // namespace treadle::python
