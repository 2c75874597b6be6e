#include "check.h"

#include <charconv>
#include <stdexcept>

namespace treadle::torch {

std::string shown(const char* text) { return text; }
std::string shown(const std::string& text) { return text; }
std::string shown(Dtype dtype) { return name_of(dtype); }

std::string shown(const Scalar& number) {
  if (number.kind() < Scalar::Kind::real) return std::to_string(static_cast<Index>(number.bits()));
  char text[32];
  return {text, std::to_chars(text, text + sizeof text, number.real()).ptr};
}

std::string shown(const Shape& sizes) {
  std::string text;
  for (const Index size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

void fail_with(const char* pattern, std::initializer_list<std::string> values) {
  std::string message = pattern;
  std::size_t position = 0;
  for (const std::string& value : values) {
    position = message.find("{}", position);
    if (position == std::string::npos) break;
    message.replace(position, 2, value);
    position += value.size();
  }
  throw std::invalid_argument(message);
}

}  // namespace treadle::torch
