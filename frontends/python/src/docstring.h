#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace treadle::python {

/// What a function says of itself, laid out as the Python sources' docstrings are.
class Docstring {
 public:
  /// An empty line parts the summary's paragraphs.
  Docstring(const char* summary);

  Docstring& arg(const char* name, const char* description);
  /// Describes the argument `stream` of an op.
  Docstring& stream();
  /// For the method that goes with a function: leaves out the argument that is its `self`.
  Docstring& without(std::string_view name);
  Docstring& returns(const char* description);
  /// Adds a statement to the example, and what it shows. The tests run it, with `mx` imported.
  Docstring& example(const char* statement, const char* output = nullptr);

  /// The whole text, which is valid until this changes. nanobind copies it.
  const char* c_str();

 private:
  std::string summary_;
  std::vector<std::pair<std::string, std::string>> arguments_;
  std::string result_;
  std::string example_;
  std::string text_;
};

}  // namespace treadle::python
