#include "graph/recipe.h"

#include "base/error.h"

namespace treadle {
namespace {

const Builder* first_builder = nullptr;

int narrowed(const Recipe& recipe, Index value) {
  require(std::in_range<int>(value), recipe.op.c_str(), "the attribute {} is out of range", value);
  return static_cast<int>(value);
}

}  // namespace

const Array& Ingredients::input(std::size_t i) const {
  require(i < inputs_.size(), recipe_.op.c_str(), "input {} is missing", i);
  return inputs_[i];
}

OptionalArray Ingredients::optional_input(std::size_t i) const {
  return i < inputs_.size() ? OptionalArray(inputs_[i]) : std::nullopt;
}

Arrays Ingredients::inputs(std::size_t first) const {
  require(first <= inputs_.size(), recipe_.op.c_str(), "input {} is missing", first);
  return {inputs_.begin() + static_cast<Index>(first), inputs_.end()};
}

template <class T>
const T& Ingredients::attribute(std::size_t i) const {
  const bool is_there =
      i < recipe_.attributes.size() && std::holds_alternative<T>(recipe_.attributes[i]);
  require(is_there, recipe_.op.c_str(), "attribute {} is missing or of the wrong kind", i);
  return std::get<T>(recipe_.attributes[i]);
}

Index Ingredients::index(std::size_t i) const { return attribute<Index>(i); }
int Ingredients::integer(std::size_t i) const { return narrowed(recipe_, index(i)); }
double Ingredients::real(std::size_t i) const { return attribute<double>(i); }
const Shape& Ingredients::shape(std::size_t i) const { return attribute<Shape>(i); }

Axes Ingredients::axes(std::size_t i) const {
  Axes axes;
  for (const Index axis : shape(i)) axes.push_back(narrowed(recipe_, axis));
  return axes;
}

Dtype Ingredients::dtype(std::size_t i) const {
  require(index(i) >= 0 && index(i) < dtype_count, recipe_.op.c_str(), "there is no dtype {}",
          index(i));
  return static_cast<Dtype>(index(i));
}

Builder::Builder(const char* name, Build function) noexcept
    : op(name), build(function), next(std::exchange(first_builder, this)) {}

Arrays build(const Recipe& recipe, const Arrays& inputs) {
  for (const Builder* builder = first_builder; builder != nullptr; builder = builder->next) {
    if (recipe.op == builder->op) return builder->build({recipe, inputs});
  }
  fail("import_function", "there is no op '{}'; the file may come from a later Treadle", recipe.op);
}

}  // namespace treadle
