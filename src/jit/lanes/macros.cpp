#include "jit/lanes/macros.h"

#include <algorithm>
#include <map>

#include "jit/tokens.h"

namespace treadle::jit {
namespace {

using Kind = Token::Kind;

constexpr std::size_t longest_expansion = 1 << 18;

struct Macro {
  bool takes_arguments = false;
  std::vector<std::string> parameters;
  std::string replacement;
};

std::string line_breaks(const Tokens& tokens, int first, int last) {
  std::string breaks;
  for (int i = first; i < last; ++i)
    breaks.append(std::ranges::count(tokens[i].space + tokens[i].text, '\n'), '\n');
  return breaks;
}

class Expander {
 public:
  bool has_failed() const { return has_failed_; }

  std::string expand(const std::string& source) {
    const Tokens tokens(source);
    std::string text;
    for (int i = 0; i < tokens.size() && !has_failed_;) {
      const int first = i;
      const auto macro = macros_.find(tokens[i].text);
      text += tokens[i].space;
      if (tokens[i].kind == Kind::define) {
        i = define(tokens, i);
      } else if (macro != macros_.end()) {
        i = macro->second.takes_arguments ? tokens.after(i + 1) : i + 1;
        text += ' ' + use(tokens, first, macro->second) + ' ';
      } else {
        has_failed_ |= tokens[i].kind == Kind::directive &&
                       !Tokens(tokens[i].text.substr(1)).is(0, "include pragma");
        text += tokens[i++].text;
      }
      text += line_breaks(tokens, first + 1, i);
      has_failed_ |= text.size() > longest_expansion;
    }
    return text;
  }

 private:
  // Gives the position after the definition.
  int define(const Tokens& tokens, int i) {
    const int end = tokens[i].partner;
    has_failed_ |= end < i + 2;
    if (has_failed_) return i + 1;
    Macro macro;
    macro.takes_arguments = tokens.is(i + 2, "(") && tokens[i + 2].space.empty();
    const int start = macro.takes_arguments ? tokens.after(i + 2) : i + 2;
    for (int at = i + 2; at < end; ++at) {
      has_failed_ |= tokens.is(at, "# ## ...");
      if (at < start && tokens.is_name(at)) macro.parameters.push_back(tokens[at].text);
    }
    macro.replacement = tokens.text(start, end);
    macros_[tokens[i + 1].text] = std::move(macro);
    return end + 1;
  }

  std::string use(const Tokens& tokens, int name, const Macro& macro) {
    std::vector<std::string> arguments;
    if (macro.takes_arguments) {
      const int close = tokens.is(name + 1, "(") ? tokens[name + 1].partner : -1;
      has_failed_ |= close < 0;
      for (int first = name + 2, at = first; at <= close && close > name + 2; ++at) {
        if (at < close && !(tokens.is(at, ",") && tokens[at].outer == name + 1)) continue;
        arguments.push_back(expand(tokens.text(first, at)));
        first = at + 1;
      }
    }
    has_failed_ |= arguments.size() != macro.parameters.size();
    has_failed_ |= !expanding_.insert(tokens[name].text).second;
    if (has_failed_) return {};
    Tokens replacement(macro.replacement);
    for (int i = 0; i < replacement.size(); ++i) {
      const auto parameter = std::ranges::find(macro.parameters, replacement[i].text);
      if (parameter != macro.parameters.end())
        replacement.replace(i, ' ' + arguments[parameter - macro.parameters.begin()] + ' ');
    }
    std::string text = expand(replacement.output());
    expanding_.erase(tokens[name].text);
    return text;
  }

  std::map<std::string, Macro> macros_;
  Names expanding_;
  bool has_failed_ = false;
};

}  // namespace

std::optional<KernelText> expand_macros(const KernelText& text) {
  Expander expander;
  KernelText expanded{expander.expand(text.header), expander.expand(text.body)};
  if (expander.has_failed()) return std::nullopt;
  return expanded;
}

}  // namespace treadle::jit
