#pragma once

// How to make a node again through the ops, with all their checks. Exported functions are stored as
// recipes, so an op's name and the order of its attributes are part of that file format.

#include <string>
#include <variant>
#include <vector>

#include "graph/node.h"

namespace treadle {

using Attribute = std::variant<Index, double, Shape>;

struct Recipe {
  std::string op;
  std::vector<Attribute> attributes;
};

/// A recipe's inputs and attributes, as its builder reads them. Each accessor throws if the entry
/// is missing or of another kind, since a file may say anything.
class Ingredients {
 public:
  Ingredients(const Recipe& recipe, const Arrays& inputs) : recipe_(recipe), inputs_(inputs) {}

  const Array& input(std::size_t i) const;
  OptionalArray optional_input(std::size_t i) const;
  /// From input `first` on.
  Arrays inputs(std::size_t first = 0) const;

  Index index(std::size_t i) const;
  int integer(std::size_t i) const;
  bool flag(std::size_t i) const { return index(i) != 0; }
  double real(std::size_t i) const;
  const Shape& shape(std::size_t i) const;
  Axes axes(std::size_t i) const;
  Dtype dtype(std::size_t i) const;

 private:
  template <class T>
  const T& attribute(std::size_t i) const;

  const Recipe& recipe_;
  const Arrays& inputs_;
};

inline Attribute attribute(const Axes& axes) { return Shape(axes.begin(), axes.end()); }
inline Attribute attribute(Dtype dtype) { return static_cast<Index>(dtype); }

/// One at namespace scope for each kind of recipe.
struct Builder {
  using Build = Arrays (*)(const Ingredients&);
  Builder(const char* op, Build build) noexcept;

  const char* op;
  Build build;
  const Builder* next;
};

/// The results of `recipe` on `inputs`. Throws if no builder has its name.
Arrays build(const Recipe& recipe, const Arrays& inputs);

}  // namespace treadle
