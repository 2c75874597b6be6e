#include "jit/tokens.h"

#include <algorithm>

namespace treadle::jit {
namespace {

using Kind = Token::Kind;
constexpr std::size_t npos = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_part(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// Each of these gives the length of one thing at the start of `rest`.

std::size_t through(std::string_view rest, std::string_view closing, std::size_t from) {
  const std::size_t found = rest.find(closing, from);
  return found == npos ? rest.size() : found + closing.size();
}

// Of one blank, comment or line splice, or zero.
std::size_t gap_length(std::string_view rest) {
  if (rest.starts_with("/*")) return through(rest, "*/", 2);
  if (rest.starts_with("//")) return std::min(rest.find('\n'), rest.size());
  if (rest.starts_with("\\\n") || rest.starts_with("\\\r\n")) return through(rest, "\n", 0);
  return !rest.empty() && std::string_view(" \t\r\n\f\v").find(rest[0]) != npos;
}

std::size_t directive_length(std::string_view rest) {
  std::size_t length = 0;
  while (length < rest.size() && rest[length] != '\n')
    length += std::max<std::size_t>(1, gap_length(rest.substr(length)));
  return length;
}

std::size_t word_length(std::string_view rest) {
  return std::ranges::find_if_not(rest, is_word_part) - rest.begin();
}

std::size_t number_length(std::string_view rest) {
  std::size_t length = 1;
  for (; length < rest.size(); ++length) {
    const char c = rest[length];
    const bool is_sign = (c == '+' || c == '-') && is_among(rest.substr(length - 1, 1), "e E p P");
    if (!is_word_part(c) && c != '.' && c != '\'' && !is_sign) break;
  }
  return length;
}

std::size_t symbol_length(std::string_view rest) {
  if (rest[0] == '"' || rest[0] == '\'') {
    std::size_t length = 1;
    while (length < rest.size() && rest[length] != rest[0] && rest[length] != '\n')
      length += rest[length] == '\\' ? 2 : 1;
    return std::min(length + 1, rest.size());
  }
  // ">>" stays two tokens, since it may close two templates.
  if (is_among(rest.substr(0, 3), "<<= >>= ...")) return 3;
  return 1 +
         is_among(rest.substr(0, 2), ":: -> && || == != <= >= += -= *= /= %= &= |= ^= ++ -- << ##");
}

std::pair<Kind, std::size_t> next_token(std::string_view rest, bool in_macro) {
  if (rest.empty() || rest[0] == '\n') return {Kind::end, 0};
  if (rest[0] == '#' && !in_macro) {
    const std::size_t word = std::min(rest.find_first_not_of(" \t", 1), rest.size());
    if (rest.substr(word).starts_with("define")) return {Kind::define, word + 6};
    return {Kind::directive, directive_length(rest)};
  }
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1])))
    return {Kind::number, number_length(rest)};
  if (is_word_part(rest[0])) return {Kind::name, word_length(rest)};
  return {Kind::symbol, symbol_length(rest)};
}

}  // namespace

bool is_among(std::string_view word, std::string_view list) {
  if (word.empty() || word.find(' ') != npos) return false;
  for (std::size_t at = list.find(word); at != npos; at = list.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && word_length(text) == text.size();
}

Tokens::Tokens(std::string_view source) {
  int line = 1;
  const auto take = [&](std::size_t length) {
    std::string taken(source.substr(0, length));
    source.remove_prefix(length);
    line += static_cast<int>(std::ranges::count(taken, '\n'));
    return taken;
  };
  for (bool in_macro = false; in_macro || !source.empty();) {
    Token& token = tokens_.emplace_back();
    while (gap_length(source) > 0 && !(in_macro && source[0] == '\n'))
      token.space += take(gap_length(source));
    const auto [kind, length] = next_token(source, in_macro);
    token.kind = kind;
    token.line = line;
    token.output = token.text = take(length);
    if (kind == Kind::define || kind == Kind::end) in_macro = kind == Kind::define;
  }
  match_brackets();
}

void Tokens::match_brackets() {
  std::vector<int> open = {-1};
  for (int i = 0; i < size(); ++i) {
    while (is_end(i) && is(open.back(), "( [ {")) open.pop_back();
    const std::string pair = (*this)[open.back()].text + tokens_[i].text;
    if (is_end(i) ? open.size() > 1 : is_among(pair, "() [] {}")) {
      tokens_[i].partner = open.back();
      tokens_[open.back()].partner = i;
      open.pop_back();
    }
    tokens_[i].outer = open.back();
    if (is(i, "( [ {") || tokens_[i].kind == Kind::define) open.push_back(i);
  }
}

int Tokens::after_angles(int i) const {
  int depth = 0;
  for (int at = i; !is_end(at) && !is(at, "; { } ) ] ? && ||"); at = after(at)) {
    depth += is(at, "<") - is(at, ">");
    if (depth == 0) return at + 1;
  }
  return i + 1;
}

bool Tokens::mentions(const Names& names, int first, int last) const {
  for (int i = first; i < last; ++i) {
    if (is_name(i) && names.contains(tokens_[i].text)) return true;
  }
  return false;
}

std::string Tokens::text(int first, int last) const {
  std::string text;
  for (int i = first; i < last; ++i)
    text += ((*this)[i].space.empty() ? "" : " ") + (*this)[i].text;
  return text;
}

std::string Tokens::output() const {
  std::string text;
  for (const Token& token : tokens_) text += token.space + token.output;
  return text;
}

}  // namespace treadle::jit
