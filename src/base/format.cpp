#include "treadle/extension/format.h"

#include <charconv>
#include <cmath>

namespace treadle {
namespace {

std::string c_string_text(const void* value, Notation /*notation*/) {
  return static_cast<const char*>(value);
}

template <class T>
std::string string_text(const void* value, Notation /*notation*/) {
  return std::string(*static_cast<const T*>(value));
}

template <class List>
std::string list_text(const void* value, Notation notation) {
  const auto& list = *static_cast<const List*>(value);
  std::string text;
  for (const auto item : list) text += (text.empty() ? "" : ", ") + std::to_string(item);
  if (notation.has_brackets) return "[" + text + "]";
  return "(" + text + (list.size() == 1 ? ",)" : ")");
}

std::string real_text(double x, int digits) {
  if (std::isnan(x)) return "nan";
  char text[32];
  char* end = text + sizeof text;
  if (digits == 0) return {text, std::to_chars(text, end, x).ptr};
  return {text, std::to_chars(text, end, x, std::chars_format::general, digits).ptr};
}

std::string scalar_text(const void* value, Notation notation) {
  const auto& number = *static_cast<const Scalar*>(value);
  if (number.kind() == Scalar::Kind::boolean) return number.bits() != 0 ? "True" : "False";
  if (number.kind() == Scalar::Kind::integer) {
    return number.real() < 0 ? std::to_string(static_cast<std::int64_t>(number.bits()))
                             : std::to_string(number.bits());
  }
  std::string real = real_text(number.real(), notation.digits);
  if (number.kind() == Scalar::Kind::real) return real;
  const std::string imaginary = real_text(number.imag(), notation.digits);
  return real + (imaginary[0] == '-' ? "" : "+") + imaginary + "j";
}

}  // namespace

Shown::Shown(const char* text) : value_(text), text_(c_string_text) {}
Shown::Shown(const std::string& text) : value_(&text), text_(string_text<std::string>) {}
Shown::Shown(const std::string_view& text) : value_(&text), text_(string_text<std::string_view>) {}
Shown::Shown(const Scalar& number) : value_(&number), text_(scalar_text) {}
Shown::Shown(const Dtype& dtype) : Shown(name_of(dtype)) {}
Shown::Shown(const Shape& shape) : value_(&shape), text_(list_text<Shape>) {}
Shown::Shown(const Axes& axes) : value_(&axes), text_(list_text<Axes>) {}

std::string formatted(const char* pattern, std::initializer_list<Shown> values, Notation notation) {
  std::string text;
  std::string_view rest = pattern;
  for (const Shown& value : values) {
    const std::size_t place = rest.find("{}");
    text.append(rest.substr(0, place)).append(value.text(notation));
    rest.remove_prefix(place == std::string_view::npos ? rest.size() : place + 2);
  }
  return text.append(rest);
}

}  // namespace treadle
