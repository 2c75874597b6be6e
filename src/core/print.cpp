#include <ostream>

#include "base/error.h"
#include "treadle/array.h"

namespace treadle {
namespace {

constexpr Index edge_items = 3;

void append(std::string& text, const Array& array, const char* data, int axis) {
  if (axis == array.ndim()) {
    text += Shown(Scalar::load(array.dtype(), data)).text();
    return;
  }
  const Index length = array.shape()[axis];
  const Index stride = array.strides()[axis] * static_cast<Index>(array.itemsize());
  const std::size_t indent = sizeof "array(" + axis;
  const std::string separator = axis + 1 == array.ndim() ? ", " : ",\n" + std::string(indent, ' ');
  text += '[';
  for (Index i = 0; i < length; ++i) {
    if (i > 0) text += separator;
    if (i == edge_items && length > 2 * edge_items) {
      text += "..." + separator;
      i = length - edge_items;
    }
    append(text, array, data + i * stride, axis + 1);
  }
  text += ']';
}

}  // namespace

std::string to_string(const Array& array) {
  std::string text = "array(";
  if (array.size() == 0) {
    text += "[]";
  } else {
    append(text, array, static_cast<const char*>(array.data()), 0);
  }
  return text + ", dtype=" + name_of(array.dtype()) + ")";
}

std::ostream& operator<<(std::ostream& out, const Array& array) { return out << to_string(array); }

}  // namespace treadle
