#include "printing.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <span>

namespace treadle::torch {
namespace {

using Numbers = std::span<const double>;

// How all the numbers of one vector or matrix are written.
class Style {
 public:
  explicit Style(Numbers numbers) {
    bool are_whole = true;
    double least = HUGE_VAL;
    double most = 0;
    for (const double number : numbers) {
      if (!std::isfinite(number)) continue;
      are_whole = are_whole && number == std::ceil(number);
      least = std::min(least, std::abs(number));
      most = std::max(most, std::abs(number));
    }
    const int digits = digits_of(most);
    const int fewest = digits_of(std::min(least, most));
    if (are_whole ? digits > 9 : digits - fewest > 4) {
      notation_ = 'e';
      width = !are_whole && std::max(std::abs(digits), std::abs(fewest)) > 99 ? 12 : 11;
    } else if (are_whole) {
      notation_ = 'g';
      width = digits + 1;
    } else if (digits > 5 || digits < 0) {
      scale = std::pow(10, digits - 1);
    } else {
      width = std::max(digits, 1) + 6;
    }
  }

  std::string number(double value) const {
    char text[64];
    std::snprintf(text, sizeof text,
                  notation_ == 'e'   ? "%*.4e"
                  : notation_ == 'f' ? "%*.4f"
                                     : "%*g",
                  width, value / scale);
    return text;
  }
  /// The line that names a common factor, if there is one.
  std::string factor() const { return scale == 1 ? "" : plain(scale) + " *\n"; }

  static std::string plain(double value) {
    char text[32];
    std::snprintf(text, sizeof text, "%g", value);
    return text;
  }

  int width = 7;
  double scale = 1;

 private:
  static int digits_of(double size) {
    return size == 0 ? 1 : static_cast<int>(std::floor(std::log10(size))) + 1;
  }

  char notation_ = 'f';
};

std::string vector_text(Numbers numbers) {
  const Style style(numbers);
  std::string text = style.factor();
  for (const double number : numbers) text += style.number(number) + "\n";
  return text;
}

std::string matrix_text(Numbers numbers, Index columns, int line_size, const std::string& indent) {
  const Style style(numbers);
  const Index rows = std::ssize(numbers) / columns;
  const Index fitting = std::max<Index>((line_size - std::ssize(indent)) / (style.width + 1), 1);
  std::string text = indent;
  for (Index first = 0; first < columns; first += fitting) {
    const Index end = std::min(first + fitting, columns);
    if (fitting < columns) {
      text += (first > 0 ? "\nColumns " : "Columns ") + std::to_string(first + 1) + " to " +
              std::to_string(end) + indent;
    }
    if (style.scale != 1) text += style.factor() + indent;
    for (Index row = 0; row < rows; ++row) {
      for (Index column = first; column < end; ++column)
        text += (column > first ? " " : "") + style.number(numbers[row * columns + column]);
      text += "\n";
      if (row + 1 < rows) text += style.scale != 1 ? indent + " " : indent;
    }
  }
  return text;
}

std::string matrices_text(Numbers numbers, const Shape& sizes, int line_size) {
  const std::size_t leading = sizes.size() - 2;
  const Index each = sizes[leading] * sizes.back();
  std::string text;
  for (Index matrix = 0; matrix * each < std::ssize(numbers); ++matrix) {
    // The first index changes fastest.
    Index rest = matrix;
    Index position = 0;
    text += matrix > 0 ? "\n(" : "(";
    for (std::size_t dim = 0; dim < leading; ++dim) {
      text += std::to_string(rest % sizes[dim] + 1) + ",";
      position = position * sizes[dim] + rest % sizes[dim];
      rest /= sizes[dim];
    }
    text += ".,.) = \n" +
            matrix_text(numbers.subspan(position * each, each), sizes.back(), line_size, " ");
  }
  return text;
}

std::string elements_text(const Tensor& tensor, int line_size) {
  const std::vector<double> numbers = tensor.array().to_vector<double>();
  if (numbers.empty()) return "";
  if (tensor.dim() == 0) return Style::plain(numbers[0]) + "\n";
  if (tensor.dim() == 1) return vector_text(numbers);
  if (tensor.dim() == 2) return matrix_text(numbers, tensor.size(1), line_size, "");
  return matrices_text(numbers, tensor.sizes(), line_size);
}

}  // namespace

std::string describe(const Tensor& tensor, int line_size) {
  if (!tensor.is_defined()) return "[ Tensor (undefined) ]";
  const DeviceScope scope(tensor.device());
  if (tensor.body().extension) return tensor.body().extension->describe(tensor, line_size);
  std::string sizes;
  for (const Index size : tensor.sizes())
    sizes += (sizes.empty() ? "" : ",") + std::to_string(size);
  return elements_text(tensor, line_size) + (tensor.device() == cpu ? "[ CPU" : "[ CUDA") +
         name_of(tensor.type()) + "Type{" + sizes + "} ]";
}

}  // namespace treadle::torch
