#include <charconv>

#include "script/syntax.h"

namespace treadle::torch::script {
namespace {

using Kind = Token::Kind;

constexpr Index most_tokens = 5'000'000;

// Each function keeps a copy of its class's name and its module's.
void check_name(std::string_view name) {
  constexpr Index longest = 1000;
  require(std::ssize(name) <= longest, "a name has over {} bytes", longest);
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0;
}

class Lexer {
 public:
  Lexer(std::string_view source, const std::string& file, Index& count)
      : rest_(source), file_(file), count_(count) {
    check_name(file);
  }

  std::vector<Token> tokens() && {
    while (!rest_.empty()) read_line();
    for (std::size_t i = 1; i < indents_.size(); ++i) add(Kind::dedent);
    add(Kind::end);
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void refuse(const char* fault) const {
    fail("{} at line {} of {}", fault, line_, file_);
  }
  void add(Kind kind, std::string_view spelling = {}) {
    require(++count_ <= most_tokens, "the code has over {} tokens", most_tokens);
    if (kind == Kind::word) check_name(spelling);
    tokens_.push_back({kind, std::string(spelling), line_});
  }
  char peek(std::size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\n'; }
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void indent_to(std::size_t column) {
    if (column > indents_.back()) {
      indents_.push_back(column);
      add(Kind::indent);
    }
    for (; column < indents_.back(); indents_.pop_back()) add(Kind::dedent);
    if (column != indents_.back()) refuse("the indentation is uneven");
  }

  // A line goes on while a bracket is open.
  void read_line() {
    const std::size_t column = take(rest_.find_first_not_of(' ')).size();
    const bool is_blank = peek() == '\n' || peek() == '\r' || peek() == '#';
    if (!is_blank) indent_to(column);
    while (!rest_.empty() && (peek() != '\n' || open_brackets_ > 0)) read_token();
    if (!is_blank) add(Kind::newline);
    take(1);
    ++line_;
  }

  void read_token() {
    const char c = peek();
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') {
      line_ += take(1) == "\n" ? 1 : 0;
    } else if (c == '#') {
      take(rest_.find('\n'));
    } else if (c == '"' || c == '\'') {
      read_text();
    } else if (is_digit(c) || is_letter(c) || (c == '.' && is_digit(peek(1)))) {
      read_word(!is_letter(c));
    } else {
      read_symbol();
    }
  }

  void read_word(bool is_number) {
    const auto belongs = [&](std::size_t i) {
      const char c = peek(i);
      const bool is_sign = (c == '-' || c == '+') && (peek(i - 1) == 'e' || peek(i - 1) == 'E');
      return is_digit(c) || is_letter(c) || (is_number && (c == '.' || is_sign));
    };
    std::size_t length = 1;
    while (belongs(length)) ++length;
    add(is_number ? Kind::number : Kind::word, take(length));
  }

  void read_symbol() {
    for (const std::string_view pair : {"->", "==", "!=", "<=", ">=", "//", "**"}) {
      if (rest_.starts_with(pair)) return add(Kind::symbol, take(2));
    }
    const char c = peek();
    if (c == '(' || c == '[' || c == '{') ++open_brackets_;
    if (c == ')' || c == ']' || c == '}') --open_brackets_;
    add(Kind::symbol, take(1));
  }

  void read_text() {
    const char quote = take(1)[0];
    std::string text;
    while (peek() != quote) {
      if (peek() == '\n') refuse("a string does not end");
      const char c = take(1)[0];
      text += c == '\\' ? escaped() : c;
    }
    take(1);
    add(Kind::text, text);
  }

  char escaped() {
    constexpr std::string_view letters = "\\'\"abfnrtv";
    constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
    if (const std::size_t found = letters.find(peek()); found != std::string_view::npos) {
      take(1);
      return meanings[found];
    }
    const std::string_view digits = take(3);
    const char* end = digits.data() + digits.size();
    unsigned char code = 0;
    const std::from_chars_result read = std::from_chars(digits.data(), end, code, 8);
    if (read.ec != std::errc() || read.ptr != end) refuse("a string has an unknown escape");
    return static_cast<char>(code);
  }

  std::string_view rest_;
  const std::string& file_;
  Index& count_;
  std::vector<Token> tokens_;
  std::vector<std::size_t> indents_{0};
  int line_ = 1;
  int open_brackets_ = 0;
};

}  // namespace

std::vector<Token> tokens_of(std::string_view source, const std::string& file, Index& count) {
  return Lexer(source, file, count).tokens();
}

}  // namespace treadle::torch::script
