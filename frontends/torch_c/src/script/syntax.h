#pragma once

// TorchScript's source, as tokens and as trees.

#include <map>

#include "value.h"

namespace treadle::torch::script {

struct Token {
  enum class Kind : std::uint8_t { word, number, text, symbol, newline, indent, dedent, end };
  Kind kind;
  /// Of a text, with its escapes undone.
  std::string spelling;
  int line;
};

/// The last is `end`. Messages call the source `file`. `count` is of the tokens of all files so
/// far.
std::vector<Token> tokens_of(std::string_view source, const std::string& file, Index& count);

struct Function;
struct Operation;

/// An expression, a type or a statement. The comments list the children.
struct Node {
  enum class Is : std::uint8_t {
    constant,
    name,
    attribute,  ///< The object.
    call,       ///< What is called, and the arguments.
    keyword,    ///< The argument.
    subscript,  ///< The object, and the indexes.
    list,
    tuple,
    dict,    ///< Keys and values in turn.
    both,    ///< The sides of `and`.
    either,  ///< The sides of `or`.

    // Linking leaves these in place of names, calls and subscripts.
    local,
    operation,      ///< The arguments.
    function_call,  ///< The arguments.
    method_call,    ///< The object, and the arguments.
    new_instance,
    is_instance,  ///< The value, and the type.

    block,
    assign,  ///< The target, and the value.
    if_,     ///< The condition, and two blocks.
    for_,    ///< The target, the sequence, and a block.
    while_,  ///< The condition, and a block.
    with,    ///< The context, the target, and a block.
    return_,
    break_,
    continue_,
  };

  Is is = Is::constant;
  int line = 0;
  int depth = 1;
  /// Of a local variable.
  int slot = 0;
  std::string name;
  Value value;
  std::vector<Node> children;
  const Function* function = nullptr;
  const Operation* operation = nullptr;
};

struct Function {
  struct Parameter {
    std::string name;
    Node type;
    std::optional<Node> fallback;
  };

  /// With its module or class, as in "__torch__.Net.forward".
  std::string name;
  std::vector<Parameter> parameters;
  Node body;
  /// How many local variables it has once it is linked. The parameters come first.
  std::optional<int> slots;
};

struct Class {
  /// Such as "Module", "NamedTuple" or "Enum".
  std::string base;
  /// What its body assigns, such as `__parameters__`, constants and an enum's members.
  std::map<std::string, Node> constants;
};

/// By their full names. A method is a function whose name starts with that of its class.
struct Definitions {
  std::multimap<std::string, Function> functions;
  std::map<std::string, Class> classes;
  Index token_count = 0;
};

/// Adds what `source` defines, with `module` and a dot in front of each name.
void parse(std::string_view source, const std::string& module, Definitions& definitions);

/// Such as "torch.nn.Linear" for those attributes of that name, or else an empty string.
std::string dotted_name(const Node& node);

}  // namespace treadle::torch::script
