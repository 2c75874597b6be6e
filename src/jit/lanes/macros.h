#pragma once

#include <optional>
#include <string>

namespace treadle::jit {

struct KernelText {
  std::string header;
  std::string body;
};

/// The text with its own macros expanded, and every line keeping its number. Nothing if it has
/// conditional directives, or macros that paste, quote, recur or take any number of arguments.
std::optional<KernelText> expand_macros(const KernelText& text);

}  // namespace treadle::jit
