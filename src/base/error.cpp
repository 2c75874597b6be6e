#include "base/error.h"

#include <cstdio>

namespace treadle {
namespace {

template <class T>
std::string string_text(const void* value) {
  return std::string(*static_cast<const T*>(value));
}

template <class List>
std::string tuple_text(const void* value) {
  const auto& list = *static_cast<const List*>(value);
  std::string text;
  for (const auto item : list) text += (text.empty() ? "" : ", ") + std::to_string(item);
  return "(" + text + (list.size() == 1 ? ",)" : ")");
}

std::string scalar_text(const void* value) {
  const auto& number = *static_cast<const Scalar*>(value);
  if (number.kind() == Scalar::Kind::boolean) return number.bits() != 0 ? "True" : "False";
  if (number.kind() == Scalar::Kind::integer) {
    return number.real() < 0 ? std::to_string(static_cast<std::int64_t>(number.bits()))
                             : std::to_string(number.bits());
  }
  const auto part = [](const char* format, double x) {
    char text[32];
    std::snprintf(text, sizeof text, format, x != x ? __builtin_nan("") : x);
    return std::string(text);
  };
  const std::string real = part("%g", number.real());
  return number.kind() == Scalar::Kind::real ? real : real + part("%+gj", number.imag());
}

}  // namespace

Shown::Shown(const char* text)
    : value_(text), text_([](const void* v) { return std::string(static_cast<const char*>(v)); }) {}
Shown::Shown(const std::string& text) : value_(&text), text_(string_text<std::string>) {}
Shown::Shown(const std::string_view& text) : value_(&text), text_(string_text<std::string_view>) {}
Shown::Shown(const Scalar& number) : value_(&number), text_(scalar_text) {}
Shown::Shown(const Dtype& dtype) : Shown(name_of(dtype)) {}
Shown::Shown(const Shape& shape) : value_(&shape), text_(tuple_text<Shape>) {}
Shown::Shown(const Axes& axes) : value_(&axes), text_(tuple_text<Axes>) {}

std::string message(const char* op, const char* pattern, std::initializer_list<Shown> values) {
  std::string text = std::string("[") + op + "] ";
  const Shown* next = values.begin();
  for (const char* c = pattern; *c != '\0'; ++c) {
    if (c[0] == '{' && c[1] == '}' && next != values.end()) {
      text += next++->text();
      ++c;
    } else {
      text += *c;
    }
  }
  return text;
}

}  // namespace treadle
