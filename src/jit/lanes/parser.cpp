#include "jit/lanes/parser.h"

#include <algorithm>
#include <utility>

#include "jit/lanes/forms.h"
#include "jit/lanes/variables.h"

namespace treadle::jit::lanes {
namespace {

using Kind = Statement::Kind;
using Storage = Variable::Storage;
using Type = Variable::Type;

// These bound the recursion and the time that any source can take.
constexpr int most_depth = 100;
constexpr int most_statements = 4000;
constexpr int longest_expression = 1000;

constexpr std::string_view unknown_words =
    "switch goto struct class union enum typedef using namespace template operator decltype new "
    "delete this try asm if else for while do return break continue static_assert _Pragma "
    "__LINE__ __COUNTER__ this_grid this_thread_block";
constexpr std::string_view function_words =
    "inline static constexpr METAL_FUNC __device__ __host__ __forceinline__ __inline__ "
    "__noinline__";

struct Range {
  int first, last;
};

// The kernel's body, or a helper that is being inlined.
struct Function {
  const Tokens* tokens;
  Blocks blocks = {{}};
  std::vector<int> loops = {};
  int number = 0;
  Variable* result = nullptr;
};

class Parser {
 public:
  Parser(const Source& source, const Header& header, const Tokens& body, const Names& waiting,
         Tree& tree)
      : language_(source.language),
        header_(header),
        waiting_(waiting),
        tree_(tree),
        variables_(source, tree, tree.body),
        function_{&body} {}

  void parse() {
    Block body;
    statements({0, tokens().size()}, body);
    tree_.body.insert(tree_.body.end(), body.begin(), body.end());
  }

 private:
  const Tokens& tokens() const { return *function_.tokens; }
  bool is(int i, std::string_view choices) const { return tokens().is(i, choices); }
  const std::string& text(int i) const { return tokens()[i].text; }

  Range inside(int open, std::string_view bracket) const {
    demand(is(open, bracket) && tokens()[open].partner > open);
    return {open + 1, tokens()[open].partner};
  }

  Variable* local(int i) const {
    for (auto block = function_.blocks.rbegin(); block != function_.blocks.rend(); ++block) {
      if (const auto found = block->find(text(i)); found != block->end()) return found->second;
    }
    return nullptr;
  }

  // Whether token `i` names something with a value, and so no type, function or template.
  bool is_value(int i) const {
    if (const Variable* variable = local(i)) return !variable->is_alias;
    if (function_.number == 0 && variables_.is_argument(text(i)))
      return variables_.argument(text(i)) != nullptr;
    return variables_.is_position(text(i));
  }

  // The position after token `i`, and after the brackets or template arguments that it opens.
  int after(int i) const {
    if (!is(i, "<") || !tokens().is_name(i - 1) || is_value(i - 1)) return tokens().after(i);
    const int end = tokens().after_angles(i);
    return is(end, "( :: {") ? end : i + 1;
  }

  std::vector<Range> split(Range range, std::string_view separator) const {
    std::vector<Range> parts;
    int first = range.first;
    for (int i = first; i < range.last; i = after(i)) {
      if (!is(i, separator)) continue;
      parts.push_back({first, i});
      first = i + 1;
    }
    if (range.last > range.first) parts.push_back({first, range.last});
    return parts;
  }

  int semicolon(int i) const {
    for (; !is(i, ";"); i = tokens().after(i)) demand(!tokens().is_end(i) && !is(i, "} ) ]"));
    return i;
  }

  // The variable that the name at `i` stands for, if any. Moves `i` over a position's axis.
  Variable* resolve(int& i) {
    if (!tokens().is_name(i) || is(i - 1, ". ->")) return nullptr;
    std::string name = text(i);
    if (is(i - 1, "::")) return nullptr;
    if (Variable* variable = local(i)) {
      if (is(i + 1, "::") && !variable->is_alias) return nullptr;
      if (variable->stands_for.empty()) return variable;
      name = variable->stands_for;
    } else if (variables_.is_argument(name)) {
      demand(function_.number == 0);  // It would hide what the helper means.
      return is(i + 1, "::") ? nullptr : variables_.argument(name);
    } else if (!variables_.is_position(name)) {
      return nullptr;
    } else {
      demand(function_.number == 0 || language_ == Language::cuda);
      demand(!header_.definitions.all.contains(name));
    }
    const bool has_axis = variables_.has_axes(name) && is(i + 1, ".") && is(i + 2, "x y z");
    if (has_axis) i += 2;
    return &variables_.position(name, has_axis ? text(i) : "");
  }

  // The text with its variables renamed. What waits in it goes to `out` first.
  std::string expression(Range range, Block& out) {
    demand(range.last - range.first <= longest_expression && ++depth_ <= most_depth);
    std::string result;
    for (int i = range.first; i < range.last; ++i) {
      demand(!is(i, unknown_words) && !is(i, ";") && !text(i).starts_with('#'));
      demand(!text(i).starts_with("treadle"));
      demand(!is(i, "& &&") || !is(i + 1, ") > ,"));                       // A cast to a reference.
      demand(!is(i, "[") || tokens().is_name(i - 1) || is(i - 1, ") ]"));  // A lambda.
      demand(!is(i, "[") || !is(i - 1, "auto return"));
      if (!tokens()[i].space.empty()) result += ' ';
      const int start = i;
      if (is(i, "metal") && is(i + 1, "::") && waiting_.contains(text(i + 2))) i += 2;
      if (const Variable* variable = resolve(i)) {
        result += variable->name;
      } else if (waiting_.contains(text(i))) {
        demand(!is(start - 1, ". -> ::") && is_unconditional(range, start));
        result += call(i, out);
      } else {
        result += text(i);
      }
    }
    --depth_;
    return result;
  }

  // Whether every lane that computes `range` computes the call at `call`, with nothing due before.
  bool is_unconditional(Range range, int call) const {
    for (int i = range.first; i<call; i = after(i)> call ? i + 1 : after(i)) {
      const int outer = tokens()[i].outer;
      const bool is_argument = outer >= range.first && tokens().is_name(outer - 1);
      if (is(i, "? && || and or sizeof") && !(is(i, "sizeof") && after(i + 1) <= call))
        return false;
      if (is(i, "++ --") || (is(i, ",") && !is_argument)) return false;
    }
    return true;
  }

  // Gives the call's result, and moves `i` from its name to its end.
  std::string call(int& i, Block& out) {
    const int name = i;
    const int open = is(i + 1, "<") ? tokens().after_angles(i + 1) : i + 1;
    const Range passed = inside(open, "(");
    i = passed.last;
    std::vector<std::string> arguments;
    for (const Range part : split(passed, ",")) arguments.push_back(expression(part, out));
    if (const auto helper = header_.helpers.find(text(name)); helper != header_.helpers.end()) {
      std::vector<std::string> named;
      for (const Range part : split({name + 2, open - 1}, ","))
        named.push_back(expression(part, out));
      return inline_helper(helper->second, named, arguments, out);
    }
    demand(open == name + 1);
    if (is(name, "threadgroup_barrier __syncthreads")) {
      demand(arguments.size() == (language_ == Language::metal ? 1 : 0));
      tree_.has_barriers = true;
      const int site = 2 * tokens()[name].line + (function_.number == 0);
      out.push_back({.kind = Kind::barrier, .number = site});
      return "0";
    }
    const std::optional<Meeting> meeting = find_meeting(text(name), language_);
    if (!meeting) throw Unproven();
    Variable& result = variables_.add(text(name));
    result.storage = meeting->is_uniform ? Storage::uniform : Storage::each;
    out.push_back({.kind = Kind::meeting, .variable = &result, .callee = meeting->callee});
    for (const std::string& argument : arguments) out.back().arguments.emplace_back(argument);
    return result.name;
  }

  std::string inline_helper(const Helper& helper, const std::vector<std::string>& named,
                            const std::vector<std::string>& arguments, Block& out) {
    const bool is_first_use = inlined_.insert(helper.name).second;
    const Function caller =
        std::exchange(function_, {.tokens = &header_.tokens, .number = ++count_});
    // A second copy would have memory of its own.
    demand(is_first_use || !tokens().mentions({"static", "__shared__", "threadgroup"}, helper.body,
                                              tokens().after(helper.body)));
    const std::vector<Range> parameters = split(inside(helper.name + 1, "("), ",");
    demand(parameters.size() == arguments.size());
    int first = helper.first;
    if (is(first, "template")) {
      const int end = tokens().after_angles(first + 1);
      bind_template(split({first + 2, end - 1}, ","), named, parameters, arguments, out);
      first = end;
    } else {
      demand(named.empty());
    }
    while (is(first, function_words)) ++first;
    if (!is(first, "void") || first + 1 != helper.name) {
      demand(!tokens().mentions({"auto"}, first, helper.name));
      function_.result = &declare({first, helper.name}, {}, "result", out);
      out.push_back({Kind::declaration, function_.result});
    }
    for (std::size_t k = 0; k < parameters.size(); ++k) bind(parameters[k], "", arguments[k], out);
    Statement inlined{.kind = Kind::call, .number = function_.number};
    statements(inside(helper.body, "{"), inlined.body);
    out.push_back(std::move(inlined));
    const Variable* result = std::exchange(function_, caller).result;
    return result != nullptr ? result->name : "0";
  }

  void bind(Range parameter, const std::string& prefix, const std::string& value, Block& out) {
    const int name = parameter.last - 1;
    demand(name > parameter.first && tokens().is_name(name));
    Variable& variable = declare({parameter.first, name}, {}, text(name), out, prefix);
    function_.blocks.back()[text(name)] = &variable;
    out.push_back({Kind::declaration, &variable, Tokens("= " + value)});
  }

  void bind_template(const std::vector<Range>& wanted, const std::vector<std::string>& named,
                     const std::vector<Range>& parameters,
                     const std::vector<std::string>& arguments, Block& out) {
    demand(named.size() <= wanted.size());
    for (std::size_t k = 0; k < wanted.size(); ++k) {
      const int name = wanted[k].first + 1;
      demand(wanted[k].last == name + 1);
      if (!is(name - 1, "typename class")) {
        demand(k < named.size());
        bind(wanted[k], "constexpr ", named[k], out);
        continue;
      }
      std::string type = k < named.size() ? named[k] : "";
      for (std::size_t p = 0; type.empty() && p < parameters.size(); ++p) {
        const int first = parameters[p].first + is(parameters[p].first, "const");
        if (text(first) == text(name) && parameters[p].last == first + 2)
          type = "std::decay_t<decltype(" + arguments[p] + ")>";
      }
      demand(!type.empty());
      alias(text(name), type, out);
    }
  }

  void alias(const std::string& name, const std::string& type, Block& out) {
    Variable& variable = variables_.add(name);
    variable.before = Tokens("using");
    variable.storage = Storage::shared;
    variable.is_alias = true;
    if (!header_.definitions.types.empty()) variable.type = Type::own;
    function_.blocks.back()[name] = &variable;
    out.push_back({Kind::declaration, &variable, Tokens("= " + type)});
  }

  // A variable of the type that the two ranges spell. It is in no scope yet.
  Variable& declare(Range specifiers, Range stars, const std::string& name, Block& out,
                    const std::string& prefix = "") {
    Variable& variable = variables_.add(name);
    std::string type = prefix + expression(specifiers, out);
    type += expression(stars, out);
    const Tokens& words = variable.before = Tokens(type);
    const auto has = [&](const Names& names) { return words.mentions(names, 0, words.size()); };
    if (is_integer_type(words, 0, words.size())) variable.type = Type::integer;
    if (has({"auto"})) variable.type = Type::deduced;
    if (has(header_.definitions.types)) variable.type = Type::own;
    for (int i = 0; i < words.size();
         i = words.is(i, "<") ? words.after_angles(i) : words.after(i)) {
      demand(!words.is(i, "& && ="));
      const Variable* named = tree_.variable_at(words, i);
      if (named != nullptr && named->type == Type::own) variable.type = Type::own;
      if (words.is(i, "*")) variable.type = Type::pointer;
    }
    const bool is_pointer = variable.type == Type::pointer;
    const bool is_constant = has({"constexpr"}) || (!is_pointer && has({"constant"}));
    variable.is_memory =
        !is_constant && (has({"static", "__shared__"}) || (!is_pointer && has({"threadgroup"})));
    if (is_constant || variable.is_memory) variable.storage = Storage::shared;
    demand(variable.storage == Storage::shared || !has({"alignas", "__attribute__", "__align__"}));
    return variable;
  }

  // The position after the type that starts a declaration, or negative if this is none.
  int end_of_type(Range range) const {
    if (!tokens().is_name(range.first) || is_value(range.first)) return -1;
    int i = range.first;
    int last_word = i;
    while (tokens().is_name(i) || is(i, ":: <")) {
      last_word = i;
      if (is(i, "alignas __attribute__ __align__")) ++i;
      i = is(i, "<") ? tokens().after_angles(i) : tokens().after(i);
    }
    if (is(i, "* & &&")) return i;
    const bool has_name =
        last_word > range.first && tokens().is_name(last_word) && !is(last_word - 1, "::");
    return has_name ? last_word : -1;
  }

  void declarator(Range specifiers, Range range, Block& out) {
    int name = range.first;
    while (is(name, "* const volatile __restrict __restrict__")) ++name;
    demand(tokens().is_name(name));
    Variable& variable = declare(specifiers, {range.first, name}, text(name), out);
    int i = name + 1;
    for (; is(i, "["); i = tokens().after(i)) {
      demand(variable.storage == Storage::shared || !is(i + 1, "]"));
      ++variable.rank;
    }
    variable.after = Tokens(expression({name + 1, i}, out));
    demand(i == range.last || is(i, "= ( {") || variable.storage == Storage::shared);
    demand(!is(i, "(") || !is(i + 1, ")"));
    for (int at = i; at < range.last; ++at) demand(text(at) != text(name) || is(at - 1, ". -> ::"));
    const bool copies_position = range.last == i + 2 && variables_.has_axes(text(i + 1)) &&
                                 local(i + 1) == nullptr && !variables_.is_argument(text(i + 1));
    if (copies_position && language_ == Language::metal && is(name - 1, "uint3 auto")) {
      variable.stands_for = text(i + 1);
    } else {
      const Tokens value(expression({i, range.last}, out));
      variable.is_located = variable.is_memory && value.size() == 0;
      const bool may_point = variable.type == Type::deduced || variable.type == Type::pointer;
      if (may_point && variable.rank == 0 && is_pointer_sum(tree_, value)) {
        variable.type = Type::pointer;
        variable.origin = tree_.variable_at(value, 1);
      }
      out.push_back({Kind::declaration, &variable, value});
    }
    demand(function_.blocks.back().emplace(text(name), &variable).second);
  }

  void expressions(Range range, Block& out) {
    for (const Range part : split(range, ",")) {
      // It could be a declaration with parentheses around its name.
      const bool starts_as_call = !is_value(part.first) && is(part.first + 1, "(");
      demand(!starts_as_call || !is(tokens().after(part.first + 1), "= [") ||
             header_.definitions.functions.contains(text(part.first)));
      const Tokens value(expression(part, out));
      if (value.size() > 1 || !waits(part)) out.push_back({Kind::expression, nullptr, value});
    }
  }

  bool waits(Range range) const { return tokens().mentions(waiting_, range.first, range.last); }

  void simple(Range range, Block& out) {
    const int first = range.first;
    if (is(first, "using typedef")) {
      const bool is_using = is(first, "using");
      demand(is_using ? is(first + 2, "=") : tokens().is_name(range.last - 1));
      demand(!is(range.last - 1, "& && ]") && !is(range.last - 2, "& &&"));
      const Range type = is_using ? Range{first + 3, range.last} : Range{first + 1, range.last - 1};
      alias(text(is_using ? first + 1 : range.last - 1), expression(type, out), out);
    } else if (is(first, "static_assert")) {
      Range test = inside(first + 1, "(");
      if (is(test.last - 2, ",")) test.last -= 2;
      alias("static_assert", "std::enable_if_t<bool(" + expression(test, out) + ")>", out);
    } else if (const int end = end_of_type(range); end >= 0) {
      for (const Range part : split({end, range.last}, ",")) declarator({first, end}, part, out);
    } else {
      expressions(range, out);
    }
  }

  void statements(Range range, Block& out) {
    for (int i = range.first; i < range.last && !tokens().is_end(i);) i = statement(i, out);
  }

  // A statement with a scope of its own.
  int nested(int i, Block& out) {
    demand(++depth_ <= most_depth);
    function_.blocks.emplace_back();
    if (is(i, "{")) statements(inside(i, "{"), out);
    const int end = is(i, "{") ? tokens().after(i) : statement(i, out);
    function_.blocks.pop_back();
    --depth_;
    return end;
  }

  Tokens condition(Range range, Block& out) {
    demand(end_of_type(range) < 0 || !is(end_of_type(range) + 1, "= {"));
    return Tokens(range.first == range.last ? "true" : expression(range, out));
  }

  // Gives the position after it.
  int statement(int i, Block& out) {
    demand(++count_ <= most_statements);
    if (tokens()[i].kind == Token::Kind::directive) {
      demand(text(i).find("pragma") != std::string::npos);
      return is(i + 1, "}") || tokens().is_end(i + 1) ? i + 1 : statement(i + 1, out);
    }
    if (is(i, "_Pragma")) return statement(inside(i + 1, "(").last + 1, out);
    if (is(i, "if")) return branch(i, out);
    if (is(i, "for while do")) return loop(i, out);
    if (is(i, "{")) {
      out.push_back({Kind::block});
      return nested(i, out.back().body);
    }
    const int end = semicolon(i);
    if (is(i, "break continue")) {
      demand(end == i + 1 && !function_.loops.empty());
      out.push_back({.kind = is(i, "break") ? Kind::leave : Kind::next_turn,
                     .number = function_.loops.back()});
    } else if (is(i, "return")) {
      demand((end > i + 1) == (function_.result != nullptr));
      if (function_.result != nullptr) {
        const Tokens store(function_.result->name + " = (" + expression({i + 1, end}, out) + ")");
        out.push_back({Kind::expression, nullptr, store});
      }
      out.push_back({.kind = Kind::leave, .number = function_.number});
    } else {
      simple({i, end}, out);
    }
    return end + 1;
  }

  int branch(int i, Block& out) {
    Statement branch{.kind = Kind::branch, .is_constexpr = is(i + 1, "constexpr")};
    const Range test = inside(i + 1 + branch.is_constexpr, "(");
    branch.expression = condition(test, out);
    i = nested(test.last + 1, branch.body);
    if (is(i, "else")) i = nested(i + 1, branch.otherwise);
    out.push_back(std::move(branch));
    return i;
  }

  // A block, with what a `for` declares and then the loop.
  int loop(int i, Block& out) {
    Statement around{Kind::block};
    Statement loop{.kind = Kind::loop, .number = ++count_, .tests_last = is(i, "do")};
    function_.blocks.emplace_back();
    if (is(i, "for")) {
      const std::vector<Range> parts = split(inside(i + 1, "("), ";");
      demand(parts.size() == 3);
      simple(parts[0], around.body);
      for (const auto& [name, variable] : function_.blocks.back()) variable->is_counter = true;
      if (function_.blocks.back().size() == 1)
        loop.variable = function_.blocks.back().begin()->second;
      loop.expression = condition(parts[1], loop.test);
      expressions(parts[2], loop.otherwise);
    } else if (is(i, "while")) {
      loop.expression = condition(inside(i + 1, "("), loop.test);
    }
    function_.loops.push_back(loop.number);
    i = nested(loop.tests_last ? i + 1 : tokens().after(i + 1), loop.body);
    function_.loops.pop_back();
    if (loop.tests_last) {
      const Range test = inside(i + 1, "(");
      demand(is(i, "while") && is(test.last + 1, ";"));
      loop.expression = condition(test, loop.test);
      i = test.last + 2;
    }
    function_.blocks.pop_back();
    around.body.push_back(std::move(loop));
    out.push_back(std::move(around));
    return i;
  }

  Language language_;
  const Header& header_;
  const Names& waiting_;
  Tree& tree_;
  mutable Variables variables_;  // Looking an argument up declares it.
  Function function_;
  std::set<int> inlined_;
  int count_ = 0;
  int depth_ = 0;
};

}  // namespace

void parse(const Source& source, const Header& header, const Tokens& body, const Names& waiting,
           Tree& tree) {
  tree.definitions = header.definitions;
  Parser(source, header, body, waiting, tree).parse();
}

}  // namespace treadle::jit::lanes
