#pragma once

// Nests of lists, tuples and dicts. No walk recurses, and a nest that contains itself is an error.

#include <vector>

#include "casters.h"

namespace treadle::python {

/// `random.state`. In a tree it counts as the calling thread's key.
struct RandomState {};

/// Appends the arrays in `tree`, and passes over other leaves.
void collect_arrays(nb::handle tree, Arrays& arrays);

/// For each array of `tree`, what stands in its place in `other`; dicts are matched by key. None or
/// an integer may stand for a whole branch. Nothing if the structures differ.
std::optional<std::vector<nb::object>> counterparts(nb::handle tree, nb::handle other);

/// A tree with its arrays taken out.
class Skeleton {
 public:
  /// Appends the arrays of `tree` to `arrays`.
  Skeleton(nb::handle tree, Arrays& arrays);

  /// The tree again, with arrays from `next` on, which it moves past them. A dict of any class
  /// comes back as a plain one.
  nb::object fill(const Array*& next) const;
  nb::object fill(const Arrays& arrays) const;
  /// The same structure with `objects` for the arrays, and None for the other leaves.
  nb::object annotate(const std::vector<nb::object>& objects) const;
  /// The first leaf that is no array and for which `accepts` is false, or an invalid handle.
  nb::handle find_leaf(bool (*accepts)(nb::handle)) const;
  /// Whether the structures and keys agree, and the other leaves have equal types and values.
  bool operator==(const Skeleton& other) const;

 private:
  enum class Kind : std::uint8_t { array, leaf, list, tuple, dict };
  struct Token {
    Kind kind;
    Py_ssize_t children;
    nb::object value;  ///< A leaf, a tuple's class or a dict's keys.
  };

  /// Calls `leaf(token)` for each array and each other leaf, from the last to the first.
  template <class Leaf>
  nb::object build(Leaf leaf) const;

  std::vector<Token> tokens_;  // Each before its children.
};

/// The places in a tree that hold arrays, so that they can be given others.
class Slots {
 public:
  explicit Slots(nb::handle tree);

  std::size_t size() const { return slots_.size(); }
  /// The way to each place, in the order of the places.
  class Paths {
   public:
    bool operator==(const Paths& other) const;

   private:
    friend Slots;
    struct PathKey {
      std::size_t depth;
      nb::object key;
    };
    std::vector<PathKey> steps_;  // For each place and each container.
  };
  const Paths& paths() const { return paths_; }
  /// Appends what the places held when they were found.
  void read(Arrays& arrays) const;
  /// Takes arrays from `next` on, and moves it past them.
  void write(const Array*& next) const;
  /// Puts back the objects that the places held when they were found.
  void restore() const;

 private:
  struct Slot {
    nb::object container;
    nb::object key;
    nb::object original;
    Array value;
  };
  static void put(const Slot& slot, const Array& value, nb::handle object);

  std::vector<Slot> slots_;
  Paths paths_;
};

/// A tree with other arrays in the place of its own, for the length of one call. Plain containers
/// are copied, so that other threads never see those arrays. A list or dict of another class, such
/// as a module, is more than its items, and so is lent as it is.
class Substitution {
 public:
  Substitution(nb::handle tree, const Arrays& arrays);

  nb::handle tree() const { return tree_; }
  /// Gives the original tree its own arrays back, and whatever the call has changed in it.
  void finish() const;

 private:
  struct Item {
    nb::object original;
    nb::object given;
    OptionalArray value;  ///< Of `given`, which the call may assign to.
  };
  struct Container {
    nb::object original;
    nb::object given;
    nb::object keys;  ///< None for a list.
    std::vector<Item> items;
  };
  static bool take_back(const Container& container);

  nb::object tree_;
  std::vector<Container> containers_;
};

/// Remembers what every list and dict in a tree holds, to undo whatever is done to them.
class Snapshot {
 public:
  explicit Snapshot(nb::handle tree);
  void restore() const;

 private:
  std::vector<std::pair<nb::object, nb::object>> contents_;
};

}  // namespace treadle::python
