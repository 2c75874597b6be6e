#include "messages.h"

#include <cstdio>

namespace treadle::graph {

std::string Piece::text() const {
  if (tensor_ != nullptr)
    return joined({"'", tensor_->label(), "' (", tensor_->dtype(), " ", tensor_->shape(), ")"});
  if (is_number_) {
    char digits[32];
    std::snprintf(digits, sizeof digits, "%.15g", number_);
    return digits;
  }
  if (shape_ == nullptr) return std::string(text_);
  std::string list = "[";
  for (const Index length : *shape_)
    list.append(list.size() > 1 ? ", " : "").append(std::to_string(length));
  return list + "]";
}

std::string joined(Pieces pieces) {
  std::string text;
  for (const Piece& piece : pieces) text += piece.text();
  return text;
}

void fail(std::string_view subject, Pieces pieces) {
  throw std::invalid_argument(joined({"[", subject, "] ", joined(pieces)}));
}

}  // namespace treadle::graph
