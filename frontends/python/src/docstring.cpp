#include "docstring.h"

#include <algorithm>

namespace treadle::python {
namespace {

constexpr std::size_t line_width = 88;

// Lines that break at spaces, each after its indent.
std::string wrapped(std::string_view text, std::size_t first_indent, std::size_t indent) {
  std::string lines;
  for (std::size_t margin = first_indent; !text.empty(); margin = indent) {
    std::size_t length = std::min(text.find('\n'), text.size());
    if (margin + length > line_width)
      length = std::min(length, text.rfind(' ', line_width - margin));
    lines.append(margin, ' ').append(text.substr(0, length)) += '\n';
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return lines;
}

}  // namespace

Docstring::Docstring(const char* summary) : summary_(summary) {}

Docstring& Docstring::arg(const char* name, const char* description) {
  arguments_.emplace_back(name, description);
  return *this;
}

Docstring& Docstring::stream() {
  return arg("stream", "The stream or device to run on; by default the current one.");
}

Docstring& Docstring::without(std::string_view name) {
  std::erase_if(arguments_, [&](const auto& argument) { return argument.first == name; });
  return *this;
}

Docstring& Docstring::returns(const char* description) {
  result_ = description;
  return *this;
}

Docstring& Docstring::example(const char* statement, const char* output) {
  example_ += std::string("    >>> ") + statement + '\n';
  if (output != nullptr) example_ += std::string("    ") + output + '\n';
  return *this;
}

const char* Docstring::c_str() {
  text_ = wrapped(summary_, 0, 0);
  if (!arguments_.empty()) text_ += "\nArgs:\n";
  for (const auto& [name, description] : arguments_)
    text_ += wrapped(name + ": " + description, 4, 8);
  if (!result_.empty()) text_ += "\nReturns:\n" + wrapped(result_, 4, 4);
  if (!example_.empty()) text_ += "\nExample:\n" + example_;
  text_.erase(text_.find_last_not_of('\n') + 1);
  return text_.c_str();
}

}  // namespace treadle::python
