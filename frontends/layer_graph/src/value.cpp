#include "value.h"

#include "treadle/ops/layout.h"

namespace treadle::graph {
namespace {

Shape channels_first(const Shape& shape) { return {shape[0], shape[3], shape[1], shape[2]}; }

}  // namespace

Value Value::of_image(Array channels_last) {
  Shape lengths = channels_first(channels_last.shape());
  return {std::move(channels_last), std::move(lengths), true};
}

Array Value::plain() const {
  return reshape(is_channels_last ? transpose(array, {0, 3, 1, 2}) : array, shape);
}

Shape Value::packing() const { return is_channels_last ? channels_first(array.shape()) : Shape{}; }

Value Value::packed_as(const Shape& wanted) const {
  if (wanted.empty()) return plain();
  if (wanted == packing()) return *this;
  return {transpose(reshape(plain(), wanted), {0, 2, 3, 1}), shape, true};
}

}  // namespace treadle::graph
