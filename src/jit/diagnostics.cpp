#include "jit/diagnostics.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace treadle::jit {
namespace {

constexpr std::size_t npos = std::string_view::npos;
constexpr std::size_t most_errors = 3;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

// Short, and in ASCII, so that cutting it leaves no half of a character.
std::string shortened(std::string_view text, std::size_t most) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  std::string kept(text.substr(0, most));
  std::ranges::replace_if(kept, [](char c) { return (c & 0x80) != 0; }, '?');
  return text.size() > most ? kept + "..." : kept;
}

struct Location {
  bool is_header;
  std::size_t line;
};

std::optional<Location> location_in(std::string_view line) {
  Location found{line.starts_with("header:"), 0};
  if (!found.is_header && !line.starts_with("source:")) return std::nullopt;
  std::from_chars(line.data() + 7, line.data() + line.size(), found.line);
  return found.line > 0 ? std::optional(found) : std::nullopt;
}

// For an error inside the prelude, GCC names the line that led there before it, and Clang after it.
std::optional<Location> location_of(const std::vector<std::string_view>& lines, std::size_t error) {
  if (const auto own = location_in(lines[error])) return own;
  for (std::size_t i = error; i-- > 0 && lines[i].find("error: ") == npos;) {
    if (lines[i].find("required from") != npos && location_in(lines[i]))
      return location_in(lines[i]);
  }
  for (std::size_t i = error + 1; i < lines.size() && lines[i].find("error: ") == npos; ++i) {
    if (const auto later = location_in(lines[i])) return later;
  }
  return std::nullopt;
}

std::string describe(std::string_view error, std::optional<Location> location,
                     const Source& source) {
  std::string text(error);
  for (const std::string_view noise : {"treadle::jit::", "functions::"}) {
    for (std::size_t at = 0; (at = text.find(noise, at)) != npos;) text.erase(at, noise.size());
  }
  text = shortened(text, 160);
  if (!location) return "\n  " + text;
  const auto lines = lines_of(location->is_header ? source.header : source.body);
  if (lines.empty()) return "\n  " + text;
  const std::size_t line = std::min(location->line, lines.size());
  return "\n  line " + std::to_string(line) +
         (location->is_header ? " of the header: " : " of the source: ") + text + "\n    " +
         shortened(lines[line - 1], 100);
}

}  // namespace

std::string summarize_errors(const std::string& output, const Source& source) {
  const std::vector<std::string_view> lines = lines_of(output);
  std::vector<std::string> errors;
  for (std::size_t i = 0; i < lines.size() && errors.size() < most_errors; ++i) {
    const std::size_t at = lines[i].find("error: ");
    if (at == npos || lines[i].starts_with(' ')) continue;
    const std::optional<Location> location = location_of(lines, i);
    if (!location && !errors.empty()) break;  // The generated code only echoes an earlier error.
    std::string error = describe(lines[i].substr(at + 7), location, source);
    if (!location && lines[i].starts_with("signature:"))
      error +=
          "\n    in the generated signature: is the header left open, or an argument misnamed?";
    if (std::ranges::count(errors, error) == 0) errors.push_back(std::move(error));
  }
  std::string summary;
  for (const std::string& error : errors) summary += error;
  return errors.empty() ? "\n  " + shortened(output, 400) : summary;
}

}  // namespace treadle::jit
