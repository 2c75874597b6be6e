// The subset of Python in which PyTorch saves TorchScript. An operator becomes a call of its op.

#include <algorithm>
#include <charconv>

#include "script/syntax.h"

namespace treadle::torch::script {
namespace {

using Is = Node::Is;
using Kind = Token::Kind;

// Of expressions and blocks together. All that walks a tree recurses.
constexpr int deepest = 200;

struct Infix {
  std::string_view symbol;
  int strength;
  const char* op;
};
constexpr int not_strength = 3;
constexpr int sign_strength = 7;
constexpr Infix infixes[] = {
    {"or", 1, nullptr}, {"and", 2, nullptr}, {"is", 4, "__is__"},   {"in", 4, "__contains__"},
    {"==", 4, "eq"},    {"!=", 4, "ne"},     {"<", 4, "lt"},        {"<=", 4, "le"},
    {">", 4, "gt"},     {">=", 4, "ge"},     {"+", 5, "add"},       {"-", 5, "sub"},
    {"*", 6, "mul"},    {"/", 6, "div"},     {"//", 6, "floordiv"}, {"%", 6, "remainder"},
};
constexpr std::string_view unsupported_words[] = {"assert", "async", "await",  "class",
                                                  "def",    "from",  "global", "import",
                                                  "lambda", "raise", "try",    "yield"};

class Parser {
 public:
  Parser(std::string_view source, const std::string& module, Definitions& definitions)
      : tokens_(tokens_of(source, module, definitions.token_count)),
        module_(module),
        definitions_(definitions) {}

  void read_module() {
    while (next().kind != Kind::end) {
      if (accept("class")) {
        read_class();
      } else if (accept("def")) {
        read_function(module_);
      } else {  // The legacy layout starts so.
        expect("op_version_set");
        expect("=");
        take(Kind::number);
        take(Kind::newline);
      }
    }
  }

 private:
  const Token& next() const { return tokens_[position_]; }
  bool sees(std::string_view spelling) const {
    return next().kind != Kind::text && next().spelling == spelling;
  }
  bool accept(std::string_view spelling) { return sees(spelling) && ++position_ > 0; }
  bool accept(Kind kind) { return next().kind == kind && ++position_ > 0; }
  void expect(std::string_view spelling) {
    if (!accept(spelling)) refuse();
  }
  const std::string& take(Kind kind) {
    if (!accept(kind)) refuse();
    return tokens_[position_ - 1].spelling;
  }

  [[noreturn]] void refuse() const {
    const std::string found = "'" + next().spelling.substr(0, 80) + "'";
    fail("{} is not supported at line {} of {}",
         next().spelling.empty() ? "the layout of the code" : found, next().line, module_);
  }
  void check_depth(int depth) const {
    require(depth <= deepest, "the code nests more than {} deep at line {} of {}", deepest,
            next().line, module_);
  }

  void adopt(Node& parent, Node child) const {
    parent.depth = std::max(parent.depth, child.depth + 1);
    check_depth(parent.depth);
    parent.children.push_back(std::move(child));
  }
  template <class... Children>
  Node make(Is is, Children... children) const {
    Node node;
    node.is = is;
    node.line = tokens_[position_ - 1].line;
    (adopt(node, std::move(children)), ...);
    return node;
  }
  static Node named(Node node, std::string name) {
    node.name = std::move(name);
    return node;
  }
  Node constant(Value value) const {
    Node node = make(Is::constant);
    node.value = std::move(value);
    return node;
  }
  template <class... Arguments>
  Node op_call(const std::string& op, Arguments... arguments) const {
    return make(Is::call, named(make(Is::name), "torch." + op), std::move(arguments)...);
  }

  // Calls `read` for each item up to `closer`, after which a comma is optional.
  template <class Read>
  void read_items(std::string_view closer, Read read) {
    while (!accept(closer)) {
      read();
      if (!sees(closer)) expect(",");
    }
  }

  void open_block() {
    expect(":");
    take(Kind::newline);
    take(Kind::indent);
  }

  void read_class() {
    const std::string name = module_ + "." + take(Kind::word);
    Class& defined = definitions_.classes[name];
    if (accept("(")) read_items(")", [&] { defined.base = dotted_name(expression()); });
    open_block();
    while (!accept(Kind::dedent)) {
      if (accept("def")) {
        read_function(name);
        continue;
      }
      const Node target = expression();
      if (accept(":")) expression();
      if (accept("=")) defined.constants[target.name] = expression();
      take(Kind::newline);
    }
  }

  void read_function(const std::string& owner) {
    Function function;
    function.name = owner + "." + take(Kind::word);
    expect("(");
    read_items(")", [&] {
      if (accept("*")) return;
      Function::Parameter& parameter = function.parameters.emplace_back();
      parameter.name = take(Kind::word);
      if (accept(":")) parameter.type = expression();
      if (accept("=")) parameter.fallback = expression();
    });
    if (accept("->")) expression();
    function.body = block();
    const std::string name = function.name;
    definitions_.functions.emplace(name, std::move(function));
  }

  Node block() {
    check_depth(++nesting_);
    open_block();
    Node statements = make(Is::block);
    while (!accept(Kind::dedent)) adopt(statements, statement());
    --nesting_;
    return statements;
  }

  Node statement() {
    if (accept("if")) return branch();
    Node node;
    const int line = next().line;
    if (accept("while")) {
      node = make(Is::while_, expression());
    } else if (accept("for")) {
      node = make(Is::for_, expressions(sign_strength));
      expect("in");
      adopt(node, expression());
    } else if (accept("with")) {
      node = make(Is::with, expression());
      adopt(node, accept("as") ? expression() : named(make(Is::name), "_"));
    } else {
      node = simple_statement();
      node.line = line;
      take(Kind::newline);
      return node;
    }
    adopt(node, block());
    return node;
  }

  Node branch() {
    Node node = make(Is::if_, expression());
    adopt(node, block());
    if (accept("elif")) {
      check_depth(++nesting_);
      adopt(node, make(Is::block, branch()));
      --nesting_;
    } else {
      adopt(node, accept("else") ? block() : make(Is::block));
    }
    return node;
  }

  Node simple_statement() {
    if (accept("pass")) return make(Is::block);
    if (accept("break")) return make(Is::break_);
    if (accept("continue")) return make(Is::continue_);
    if (accept("return"))
      return make(Is::return_, next().kind == Kind::newline ? constant({}) : expressions());
    Node first = expressions();
    if (accept(":")) expression();
    return accept("=") ? make(Is::assign, std::move(first), expressions()) : std::move(first);
  }

  // One expression, or with a comma, a tuple.
  Node expressions(int strength = 0) {
    Node first = expression(strength);
    if (!sees(",")) return first;
    Node tuple = make(Is::tuple, std::move(first));
    while (accept(",") && !sees("=") && !sees(")") && !sees("in") && next().kind != Kind::newline)
      adopt(tuple, expression(strength));
    return tuple;
  }

  // It takes in the operators that bind more strongly than `strength`.
  Node expression(int strength = 0) {
    check_depth(++nesting_);
    Node left = prefixed();
    while (true) {
      const auto* infix = std::ranges::find_if(infixes, [&](auto& i) { return sees(i.symbol); });
      if (infix == std::end(infixes) || infix->strength <= strength) break;
      ++position_;
      const bool is_negated = infix->symbol == "is" && accept("not");
      Node right = expression(infix->strength);
      if (infix->symbol == "in") std::swap(left, right);
      const Is logical = infix->symbol == "or" ? Is::either : Is::both;
      left = infix->op == nullptr
                 ? make(logical, std::move(left), std::move(right))
                 : op_call(is_negated ? "__isnot__" : infix->op, std::move(left), std::move(right));
    }
    --nesting_;
    return left;
  }

  Node prefixed() {
    if (accept("not")) return op_call("__not__", expression(not_strength));
    if (!accept("-")) return suffixed(atom());
    return next().kind == Kind::number ? number("-") : op_call("neg", expression(sign_strength));
  }

  Node suffixed(Node node) {
    while (true) {
      if (accept(".")) {
        node = named(make(Is::attribute, std::move(node)), take(Kind::word));
      } else if (accept("(")) {
        node = make(Is::call, std::move(node));
        read_items(")", [&] { adopt(node, argument()); });
      } else if (accept("[")) {
        node = make(Is::subscript, std::move(node));
        read_items("]", [&] { adopt(node, expression()); });
      } else {
        return node;
      }
    }
  }

  Node argument() {
    Node first = expression();
    if (first.is != Is::name || !accept("=")) return first;
    return named(make(Is::keyword, expression()), first.name);
  }

  Node number(const std::string& sign) {
    const std::string text = sign + next().spelling;
    const char* end = text.data() + text.size();
    Index integer = 0;
    double real = 0;
    const bool is_real = text.find_first_of(".eE") != std::string::npos;
    const std::from_chars_result read = is_real ? std::from_chars(text.data(), end, real)
                                                : std::from_chars(text.data(), end, integer);
    if (read.ptr != end || read.ec != std::errc()) refuse();
    ++position_;
    return constant(is_real ? Value(real) : Value(integer));
  }

  Node atom() {
    if (next().kind == Kind::number) return number("");
    if (next().kind == Kind::text) return constant(Value(take(Kind::text)));
    if (accept("None")) return constant({});
    if (accept("True")) return constant(Value(true));
    if (accept("False")) return constant(Value(false));
    if (accept("(")) {
      Node inner = sees(")") ? make(Is::tuple) : expressions();
      expect(")");
      return inner;
    }
    if (accept("[")) {
      Node list = make(Is::list);
      read_items("]", [&] { adopt(list, expression()); });
      return list;
    }
    if (accept("{")) {
      Node dict = make(Is::dict);
      read_items("}", [&] {
        adopt(dict, expression());
        expect(":");
        adopt(dict, expression());
      });
      return dict;
    }
    if (std::ranges::count(unsupported_words, next().spelling) > 0) refuse();
    const std::string& word = take(Kind::word);
    return named(make(Is::name), word);
  }

  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int nesting_ = 0;
  const std::string& module_;
  Definitions& definitions_;
};

}  // namespace

void parse(std::string_view source, const std::string& module, Definitions& definitions) {
  Parser(source, module, definitions).read_module();
}

std::string dotted_name(const Node& node) {
  if (node.is == Is::name) return node.name;
  const std::string start = node.is == Is::attribute ? dotted_name(node.children[0]) : "";
  return start.empty() ? start : start + "." + node.name;
}

}  // namespace treadle::torch::script
