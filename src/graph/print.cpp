#include <cmath>
#include <cstdio>
#include <ostream>

#include "base/error.h"
#include "treadle/array.h"

namespace treadle {
namespace {

constexpr Index edge_items = 3;
constexpr int most_precision = 1074;  // No double has a digit beyond.

std::atomic<int> shared_precision{PrintOptions().precision};

std::string fixed_text(const char* format, int precision, double value) {
  char text[most_precision + 320];
  std::snprintf(text, sizeof text, format, precision, std::isnan(value) ? std::fabs(value) : value);
  return text;
}

std::string element_text(const Scalar& number, int precision) {
  if (precision < 0 || number.kind() < Scalar::Kind::real) return Shown(number).text();
  const bool has_imag = number.kind() == Scalar::Kind::complex;
  return fixed_text("%.*f", precision, number.real()) +
         (has_imag ? fixed_text("%+.*fj", precision, number.imag()) : "");
}

void append(std::string& text, const Array& array, Index offset, int axis, int precision) {
  if (axis == array.ndim()) {
    const char* data = static_cast<const char*>(array.data());
    const auto size = static_cast<Index>(array.itemsize());
    text += element_text(Scalar::load(array.dtype(), data + offset * size), precision);
    return;
  }
  const Index length = array.shape()[axis];
  const std::size_t indent = sizeof "array(" + axis;
  const std::string separator = axis + 1 == array.ndim() ? ", " : ",\n" + std::string(indent, ' ');
  text += '[';
  for (Index i = 0; i < length; ++i) {
    if (i > 0) text += separator;
    if (i == edge_items && length > 2 * edge_items) {
      text += "..." + separator;
      i = length - edge_items;
    }
    append(text, array, offset + i * array.strides()[axis], axis + 1, precision);
  }
  text += ']';
}

}  // namespace

PrintOptions get_printoptions() { return {shared_precision}; }

void set_printoptions(PrintOptions options) {
  require(options.precision <= most_precision, "set_printoptions",
          "the precision must be at most {}, got {}", most_precision, options.precision);
  shared_precision = options.precision;
}

std::string to_string(const Array& array) {
  std::string text = "array(";
  append(text, array, 0, 0, shared_precision);
  return text + ", dtype=" + name_of(array.dtype()) + ")";
}

std::ostream& operator<<(std::ostream& out, const Array& array) { return out << to_string(array); }

}  // namespace treadle
