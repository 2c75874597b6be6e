#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::jit {

using Names = std::set<std::string, std::less<>>;

/// Whether `word` is one of the words of `list`, which spaces separate.
bool is_among(std::string_view word, std::string_view list);
bool is_identifier(std::string_view text);

struct Token {
  enum class Kind : std::uint8_t {
    name,
    number,
    symbol,     ///< A string or a character too.
    define,     ///< "#define". The macro's own tokens follow, and then an `end`.
    directive,  ///< Any other, whole.
    end,
  };

  Kind kind = Kind::end;
  std::string space;  ///< Before it, with any comments.
  std::string text;
  std::string output;  ///< What is written in its place; at first, `text`.
  int line = 0;
  int partner = -1;  ///< Of a bracket, the matching one.
  int outer = -1;    ///< The innermost opening bracket or `define` around it.
};

/// Source that can be rewritten token by token, with every line keeping its number. Positions out
/// of range hold an `end`, and unbalanced brackets are left for the compiler to report.
class Tokens {
 public:
  explicit Tokens(std::string_view source = {});

  int size() const { return static_cast<int>(tokens_.size()); }
  const Token& operator[](int i) const { return i >= 0 && i < size() ? tokens_[i] : end_; }
  bool is(int i, std::string_view choices) const { return is_among((*this)[i].text, choices); }
  bool is_name(int i) const { return (*this)[i].kind == Token::Kind::name; }
  bool is_end(int i) const { return (*this)[i].kind == Token::Kind::end; }
  /// The position after token `i`, or after its partner if it opens a bracket.
  int after(int i) const { return std::max(i, (*this)[i].partner) + 1; }
  /// The position after the `>` that closes the `<` at `i`, or after `i` if there is none.
  int after_angles(int i) const;
  /// Whether one of `names` is at `first` or later, and before `last`.
  bool mentions(const Names& names, int first, int last) const;
  /// The source from `first` up to `last`, on one line and without comments.
  std::string text(int first, int last) const;

  void replace(int i, std::string output) { tokens_[i].output = std::move(output); }
  void prepend(int i, const std::string& text) { tokens_[i].output.insert(0, text); }
  void append(int i, const std::string& text) { tokens_[i].output += text; }
  std::string output() const;

 private:
  void match_brackets();

  std::vector<Token> tokens_;
  Token end_;
};

}  // namespace treadle::jit
