#pragma once

// The text of error messages, for the engine and every front end.

#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#include "treadle/scalar.h"
#include "treadle/shape.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// How a front end's users write values. The default is NumPy's way.
struct Notation {
  /// Shapes as `[2, 3]`, and not as `(2, 3)`.
  bool has_brackets = false;
  /// The significant digits of a real number. With zero, the fewest that identify it.
  int digits = 6;
};

/// A value that a message can show. It refers to the value, and so lives only as an argument.
/// Another type joins in with a function `std::string text_in_message(const T&)` in its namespace.
class Shown {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  Shown(const T& number) : value_(&number), text_(&number_text<T>) {}
  template <class T>
    requires requires(const T& value) { text_in_message(value); }
  Shown(const T& value) : value_(&value), text_(&own_text<T>) {}
  Shown(const char* text);
  Shown(const std::string& text);
  Shown(const std::string_view& text);
  Shown(const Scalar& number);
  Shown(const Dtype& dtype);
  Shown(const Shape& shape);
  Shown(const Axes& axes);

  std::string text(Notation notation = {}) const { return text_(value_, notation); }

 private:
  template <class T>
  static std::string number_text(const void* value, Notation notation) {
    return Shown(Scalar(*static_cast<const T*>(value))).text(notation);
  }
  template <class T>
  static std::string own_text(const void* value, Notation /*notation*/) {
    return text_in_message(*static_cast<const T*>(value));
  }

  const void* value_;
  std::string (*text_)(const void*, Notation);
};

/// `pattern`, with each "{}" replaced by the next value. Any further values follow it.
std::string formatted(const char* pattern, std::initializer_list<Shown> values,
                      Notation notation = {});

}  // namespace treadle
TREADLE_PUBLIC_END
