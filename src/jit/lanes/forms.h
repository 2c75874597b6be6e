#pragma once

// What an expression's tokens show of its value, and of what it does to variables.

#include "jit/lanes/tree.h"

namespace treadle::jit::lanes {

/// A value that may be anything in each lane. So is whatever has an effect.
inline Form varying() { return {.step = std::nullopt}; }

struct Operator {
  int position = -1;  ///< Negative if there is none.
  std::string text = {};
  int end = -1;
};
/// The binary operator that is applied last to the tokens from `first` up to `last`.
Operator loosest_operator(const Tree& tree, const Tokens& tokens, int first, int last);

/// Of the tokens from `first` up to `last`, by the present forms of the variables.
Form form_of(const Tree& tree, const Tokens& tokens, int first, int last);

/// `form` once it is converted to an integer type.
Form as_integer(const Form& form);

enum class Use : std::uint8_t { read, write, escape };

/// How the variable at `i` is used. With `binds`, the whole expression may meet a reference.
Use use_of(const Tree& tree, const Tokens& tokens, int i, bool binds);

/// Whether an initialiser, with its `=`, starts with a pointer or an array and only adds to it.
bool is_pointer_sum(const Tree& tree, const Tokens& value);

/// The variable that a statement such as `v += ...` or `++v` changes as a whole, or null.
const Variable* updated_by(const Tree& tree, const Tokens& tokens);

}  // namespace treadle::jit::lanes
