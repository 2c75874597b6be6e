#pragma once

#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

#include "treadle/graph/tensor.h"

namespace treadle::graph {

/// A part of a message. It refers to its value, and so lives only as an argument.
class Piece {
 public:
  Piece(const char* text) : text_(text) {}
  Piece(const std::string& text) : text_(text) {}
  Piece(std::string_view text) : text_(text) {}
  Piece(Dtype dtype) : text_(name_of(dtype)) {}
  Piece(const Shape& shape) : shape_(&shape) {}
  Piece(const Tensor& tensor) : tensor_(&tensor) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Piece(T number) : number_(static_cast<double>(number)), is_number_(true) {}

  std::string text() const;

 private:
  std::string_view text_;
  const Shape* shape_ = nullptr;
  const Tensor* tensor_ = nullptr;
  double number_ = 0;
  bool is_number_ = false;
};
using Pieces = std::initializer_list<Piece>;

std::string joined(Pieces pieces);
/// Throws `std::invalid_argument`, with "[subject] " before the pieces.
[[noreturn]] void fail(std::string_view subject, Pieces pieces);
inline void require(bool condition, std::string_view subject, Pieces pieces) {
  if (!condition) fail(subject, pieces);
}

}  // namespace treadle::graph
