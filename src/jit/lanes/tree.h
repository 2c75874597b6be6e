#pragma once

// A kernel as a tree of statements. Each variable has a name of its own, helpers that wait are
// inlined, and each barrier or SIMD-group call is a statement. Expressions stay tokens.

#include <map>
#include <optional>

#include "jit/tokens.h"
#include "treadle/dtype.h"

namespace treadle::jit::lanes {

/// Thrown for source that cannot be shown to mean the same as loops.
struct Unproven {};

inline void demand(bool condition) {
  if (!condition) throw Unproven();
}

/// A short loop runs inside the loop over lanes, unrolled, so that what neighbouring lanes read in
/// its turns is one run of memory.
inline constexpr long most_short_turns = 8;

/// What is known of a value in the active lanes of one SIMD group.
struct Form {
  /// By how much it grows from each lane to the next, modulo 2^32. Zero means that all are equal.
  std::optional<long> step = 0;
  std::optional<long> constant = {};
  /// Its multiples of the counters of short loops, and of "1". Only speed depends on them.
  std::map<std::string, long> counters = {};
  bool is_integer = false;
  bool is_natural = false;  ///< Made of positions and constants, with no subtraction.
  bool is_aligned = false;  ///< A multiple of 32 in the first lane.
  bool loads = false;       ///< It reads memory that may change.

  bool is_uniform() const { return step == 0; }
};

struct Variable {
  enum class Type : std::uint8_t {
    integer,  ///< Of 32 bits or more.
    pointer,
    deduced,
    value,  ///< Any other type of the language.
    own,    ///< It may be one of the kernel's structs.
  };
  /// In order of cost.
  enum class Storage : std::uint8_t {
    shared,   ///< A constant, an alias or threadgroup memory, declared as it was written.
    uniform,  ///< One value for all lanes.
    formula,  ///< A function of the lane, plus whatever is added to all lanes later.
    each,     ///< One value for each lane.
  };

  std::string name;
  Tokens before = Tokens();  ///< What stands before the name in its declaration,
  Tokens after = Tokens();   ///< and what after it: an array's lengths.
  int rank = 0;
  Type type = Type::value;
  Storage storage = Storage::uniform;
  bool is_alias = false;
  bool is_memory = false;   ///< Other threads write to it.
  bool is_located = false;  ///< It is such memory, and is reached through a pointer of its name.
  bool is_input = false;    ///< It points to memory that nothing writes.
  std::optional<Dtype> element = {};  ///< What that memory holds.
  bool is_position = false;           ///< It is a part of the thread's place.
  bool is_counter = false;            ///< A `for` declares it.
  std::string stands_for = {};        ///< The position of which it is a plain copy.
  std::optional<Form> given = {};
  const Variable* origin = nullptr;  ///< The pointer to which its initialiser adds.

  // What the analysis finds.
  int writes = 0;
  bool escapes = false;         ///< Its address may be taken.
  bool is_reassigned = false;   ///< It is changed other than by adding to it.
  bool is_only_operand = true;  ///< Every use is in arithmetic, which promotes a short integer.
  std::size_t depth = 0;        ///< The branches, loops and calls around its declaration.
  Form start = {};
  Form form = {};
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind : std::uint8_t {
    declaration,  ///< Of `variable`. `expression` is its initialiser, with any `=`.
    expression,
    meeting,  ///< `variable` is `callee` of `arguments`.
    barrier,  ///< `number` is its `abi::Thread::site`.
    block,
    branch,  ///< Runs `body` or `otherwise`.
    loop,    ///< Repeats `test`, `expression`, `body` and `otherwise`. `variable` is its counter.
    call,    ///< The `body` of a helper.
    leave,   ///< Leaves the loop or call of its `number`, or with zero the kernel.
    next_turn,
  };

  Kind kind;
  Variable* variable = nullptr;
  Tokens expression = Tokens();
  Block body = {};
  Block otherwise = {};
  Block test = {};
  std::string callee = {};
  std::vector<Tokens> arguments = {};
  int number = 0;
  bool is_constexpr = false;
  bool tests_last = false;

  // What the analysis finds.
  Form form = {};             ///< Of `expression`.
  bool is_divergent = false;  ///< Lanes may take different ways through it.
  long turns = 0;             ///< Of a short loop; otherwise zero.
};

/// The names that a kernel's header defines.
struct Definitions {
  Names all;        ///< Any name that stands in it outside functions.
  Names functions;  ///< Structs too.
  Names binding;    ///< The functions that may take a reference.
  Names types;
};

struct Tree {
  Block body;
  std::map<std::string, Variable, std::less<>> variables;
  Definitions definitions;
  bool has_barriers = false;

  /// Null if token `i` is no variable.
  const Variable* variable_at(const Tokens& tokens, int i) const {
    const auto found = variables.find(tokens[i].text);
    return found == variables.end() ? nullptr : &found->second;
  }
  Variable* variable_at(const Tokens& tokens, int i) {
    const auto found = variables.find(tokens[i].text);
    return found == variables.end() ? nullptr : &found->second;
  }
};

/// The variable that holds the lane's number.
inline constexpr const char* lane_name = "treadle_lane";
inline constexpr std::string_view assignments = "= += -= *= /= %= &= |= ^= <<= >>=";

/// Whether these are the words of an integer type of 32 bits or more.
inline bool is_integer_type(const Tokens& tokens, int first, int last) {
  for (int i = first; i < last; ++i) {
    if (!tokens.is(i,
                   "const constexpr constant static thread int unsigned signed long uint ulong "
                   "size_t ptrdiff_t int32_t uint32_t int64_t uint64_t"))
      return false;
  }
  return first < last;
}

}  // namespace treadle::jit::lanes
