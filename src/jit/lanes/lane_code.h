#pragma once

// Writes expressions and statements as one lane runs them.

#include "jit/lanes/tree.h"

namespace treadle::jit::lanes {

/// Whether the loop is unrolled.
bool is_short(const Statement& loop);

/// A lambda of the lane.
std::string of_lane(const char* capture, const std::string& body);

class LaneCode {
 public:
  LaneCode(const Tree& tree, bool has_short_arrays) : tree_(tree), uses_ramps_(has_short_arrays) {}

  /// From now on the variable is an array, with an axis for the lanes. That is its last unless it
  /// escapes.
  void spread(const Variable& variable) { spread_.insert(&variable); }
  bool is_spread(const Variable& variable) const { return spread_.contains(&variable); }

  std::string text(const Tokens& tokens) const;
  std::string text(const Tokens& tokens, int first, int last, const std::string& lane) const;
  /// The subscript that opens at `open` as a `Ramp`, if it grows evenly with the lane.
  std::optional<std::string> ramp(const Tokens& tokens, int open, const std::string& lane) const;

  /// The statement must not wait, nor jump out of itself.
  std::string code(const Statement& statement);
  std::string declaration(const Statement& statement, const std::string& name) const;
  /// A lambda of the lane that gives what a declaration starts its variable with.
  std::string initial_value(const Statement& statement, const char* capture) const;
  std::string if_head(const Statement& branch) const;
  std::string for_head(const Statement& loop) const;

 private:
  static std::string formula(const Variable& variable, const std::string& lane);
  /// The element of an input that starts at `i`, if its value alone is wanted.
  std::optional<std::string> word_load(const Tokens& tokens, int i, const std::string& lane) const;
  std::string effect(const Tokens& tokens) const;
  std::string block(const Block& statements);
  std::string own_loop(const Statement& loop);

  const Tree& tree_;
  bool uses_ramps_;
  std::set<const Variable*> spread_;
};

}  // namespace treadle::jit::lanes
