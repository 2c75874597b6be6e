#pragma once

// Reading an einsum equation, and choosing the order of its contractions.

#include <array>
#include <bitset>
#include <string_view>

#include "treadle/array.h"

namespace treadle {

/// A label is the character code of a letter, or `first_unnamed` and up for the axes under an
/// ellipsis.
inline constexpr int first_unnamed = 128;
inline constexpr int label_count = first_unnamed + max_rank;
using Labels = Axes;
using LabelSet = std::bitset<label_count>;

LabelSet set_of(const Labels& labels);

struct Equation {
  /// Throws unless `subscripts` is well formed and fits the operands.
  Equation(const char* op, std::string_view subscripts, const Arrays& operands);

  /// The elements of an array with these labels.
  double size_of(const LabelSet& labels) const;

  std::vector<Labels> inputs;  ///< A label for each axis.
  Labels output;
  std::array<Index, label_count> lengths;
};

/// Terms are numbered: first the operands, then the result of each step.
struct ContractionStep {
  int left;
  int right;
  LabelSet involved;
  LabelSet kept;
};

/// One step fewer than there are operands.
std::vector<ContractionStep> plan_contractions(const Equation& equation);

}  // namespace treadle
