#include "ops/linalg/einsum_plan.h"

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <queue>

#include "base/error.h"
#include "treadle/ops/matmul.h"

namespace treadle {
namespace {

// Planning takes time and memory for each pair of operands.
constexpr std::size_t most_operands = 1024;

// The subscripts of one operand, or of the output.
struct Written {
  Labels letters;
  std::optional<std::size_t> ellipsis;  // The letters before it.

  // The ellipsis stands for the last `count` of `total` unnamed axes.
  Labels spelt_out(int count, int total) const {
    Labels labels = letters;
    for (int i = 1; ellipsis && i <= count; ++i)
      labels.insert_at(*ellipsis, first_unnamed + total - i);
    return labels;
  }
};

struct Parsed {
  std::vector<Written> inputs;
  std::optional<Written> output;
};

Parsed parse(const char* op, std::string_view text) {
  Parsed parsed{{Written{}}, {}};
  for (std::size_t i = 0; i < text.size(); ++i) {
    Written& current = parsed.output ? *parsed.output : parsed.inputs.back();
    const char c = text[i];
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      current.letters.push_back(c);
    } else if (text.substr(i).starts_with("...")) {
      require(!current.ellipsis, op, "a term may have only one ellipsis, got '{}'", text);
      current.ellipsis = current.letters.size();
      i += 2;
    } else if (c == ',' && !parsed.output) {
      parsed.inputs.emplace_back();
    } else if (text.substr(i).starts_with("->") && !parsed.output) {
      parsed.output.emplace();
      ++i;
    } else {
      require(c == ' ', op,
              "subscripts must be terms of letters and '...' between commas, then perhaps '->' and "
              "one more term, but '{}' breaks that at position {}",
              text, i);
    }
  }
  return parsed;
}

std::string name_of_label(int label) {
  return label < first_unnamed ? std::string(1, static_cast<char>(label)) : "...";
}

// The unnamed axes, and then in alphabetical order the letters that occur once.
Written implicit_output(const std::vector<Written>& inputs) {
  std::array<int, first_unnamed> uses{};
  for (const Written& input : inputs) {
    for (const int letter : input.letters) ++uses[letter];
  }
  Written output{{}, 0};
  for (int letter = 0; letter < first_unnamed; ++letter) {
    if (uses[letter] == 1) output.letters.push_back(letter);
  }
  return output;
}

// Ranks pairs of terms. The rank of a pair does not change when others are contracted, since their
// product keeps every label that the pair shares with them.
class Planner {
 public:
  explicit Planner(const Equation& equation) : equation_(equation) {
    for (const int label : equation.output) ++holders_[label];
    for (const Labels& labels : equation.inputs) add_term(set_of(labels));
    for (int term = 0; term < std::ssize(terms_); ++term) rank_pairs_with(term);
  }

  ContractionStep take_best() {
    while (used_[pairs_.top().left] || used_[pairs_.top().right]) pairs_.pop();
    const ContractionStep step = step_for(pairs_.top().left, pairs_.top().right);
    for (const int term : {step.left, step.right}) {
      used_[term] = true;
      for (int label = 0; label < label_count; ++label) holders_[label] -= terms_[term][label];
    }
    add_term(step.kept);
    rank_pairs_with(static_cast<int>(terms_.size()) - 1);
    return step;
  }

 private:
  // The least is the best.
  struct Pair {
    bool is_outer_product;
    double growth;
    double work;
    int left;
    int right;
    auto operator<=>(const Pair&) const = default;
  };

  void add_term(const LabelSet& labels) {
    terms_.push_back(labels);
    sizes_.push_back(equation_.size_of(labels));
    used_.push_back(false);
    for (int label = 0; label < label_count; ++label) {
      holders_[label] += labels[label];
      held_twice_[label] = holders_[label] >= 2;
      held_thrice_[label] = holders_[label] >= 3;
    }
  }

  ContractionStep step_for(int left, int right) const {
    const LabelSet& a = terms_[left];
    const LabelSet& b = terms_[right];
    return {left, right, a | b, ((a ^ b) & held_twice_) | (a & b & held_thrice_)};
  }

  void rank_pairs_with(int right) {
    for (int left = 0; left < right; ++left) {
      if (used_[left]) continue;
      const ContractionStep step = step_for(left, right);
      pairs_.push({(terms_[left] & terms_[right]).none(),
                   equation_.size_of(step.kept) - sizes_[left] - sizes_[right],
                   equation_.size_of(step.involved), left, right});
    }
  }

  const Equation& equation_;
  std::vector<LabelSet> terms_;
  std::vector<double> sizes_;
  std::vector<bool> used_;
  // How many of the unused terms and the output have each label.
  std::array<int, label_count> holders_{};
  LabelSet held_twice_;
  LabelSet held_thrice_;
  std::priority_queue<Pair, std::vector<Pair>, std::greater<>> pairs_;
};

std::string cost_line(const char* title, std::size_t loops, double terms) {
  std::array<char, 96> line{};
  std::snprintf(line.data(), line.size(), "%s: %zu nested loops, %.6g multiply-adds\n", title,
                loops, terms);
  return line.data();
}

}  // namespace

LabelSet set_of(const Labels& labels) {
  LabelSet set;
  for (const int label : labels) set.set(label);
  return set;
}

Equation::Equation(const char* op, std::string_view subscripts, const Arrays& operands) {
  require(!operands.empty() && operands.size() <= most_operands, op,
          "there must be from 1 to {} operands, got {}", most_operands, operands.size());
  const Parsed parsed = parse(op, subscripts);
  require(parsed.inputs.size() == operands.size(), op, "'{}' names {} operands, got {}", subscripts,
          parsed.inputs.size(), operands.size());
  const auto unnamed_in = [&](std::size_t i) {
    const Index count = operands[i].ndim() - std::ssize(parsed.inputs[i].letters);
    require(count == 0 || (count > 0 && parsed.inputs[i].ellipsis), op,
            "'{}' gives operand {} {} subscripts, but its shape is {}", subscripts, i,
            parsed.inputs[i].letters.size(), operands[i].shape());
    return static_cast<int>(count);
  };
  int unnamed = 0;
  for (std::size_t i = 0; i < operands.size(); ++i) unnamed = std::max(unnamed, unnamed_in(i));

  lengths.fill(1);
  LabelSet known;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Labels& labels = inputs.emplace_back(parsed.inputs[i].spelt_out(unnamed_in(i), unnamed));
    const Shape& shape = operands[i].shape();
    for (std::size_t axis = 0; axis < labels.size(); ++axis) {
      const int label = labels[axis];
      const Index first = shape[std::ranges::find(labels, label) - labels.begin()];
      require(shape[axis] == first, op,
              "the axes that '{}' repeats over must be equally long, got shape {} for operand {} "
              "of '{}'",
              name_of_label(label), shape, i, subscripts);
      require(first == lengths[label] || first == 1 || lengths[label] == 1, op,
              "'{}' has length {} in operand {} of '{}', but {} in an earlier one",
              name_of_label(label), first, i, subscripts, lengths[label]);
      if (first != 1) lengths[label] = first;
      known.set(label);
    }
  }

  output =
      (parsed.output ? *parsed.output : implicit_output(parsed.inputs)).spelt_out(unnamed, unnamed);
  require(set_of(output).count() == output.size(), op,
          "the output must not repeat a subscript, got '{}'", subscripts);
  for (const int label : output) {
    require(known[label], op, "the output's '{}' occurs in no input of '{}'", name_of_label(label),
            subscripts);
  }
}

double Equation::size_of(const LabelSet& labels) const {
  constexpr double most = 1e200;  // Stays finite, so that sizes can be subtracted.
  double size = 1;
  for (int label = 'A'; label < label_count; ++label) {
    if (labels[label]) size = std::min(most, size * static_cast<double>(lengths[label]));
  }
  return size;
}

std::vector<ContractionStep> plan_contractions(const Equation& equation) {
  Planner planner(equation);
  std::vector<ContractionStep> steps;
  while (steps.size() + 1 < equation.inputs.size()) steps.push_back(planner.take_best());
  return steps;
}

EinsumPath einsum_path(std::string_view subscripts, const Arrays& operands) {
  const Equation equation("einsum_path", subscripts, operands);
  LabelSet all;
  for (const Labels& labels : equation.inputs) all |= set_of(labels);
  EinsumPath path;
  std::size_t loops = 0;
  double work = 0;
  if (operands.size() == 1) {
    path.steps.push_back({0});
    loops = all.count();
    work = equation.size_of(all);
  }
  std::vector<int> list(operands.size());
  std::iota(list.begin(), list.end(), 0);
  const auto position = [&](int term) {
    return static_cast<int>(std::ranges::find(list, term) - list.begin());
  };
  for (const ContractionStep& step : plan_contractions(equation)) {
    path.steps.push_back({position(step.left), position(step.right)});
    list.push_back(list.back() + 1);
    std::erase(list, step.left);
    std::erase(list, step.right);
    loops = std::max(loops, step.involved.count());
    work += equation.size_of(step.involved);
  }
  const auto products = static_cast<double>(path.steps.size());
  path.summary = "Equation: " + std::string(subscripts) + "\n" +
                 cost_line("All at once", all.count(), products * equation.size_of(all)) +
                 cost_line("As planned", loops, work);
  return path;
}

}  // namespace treadle
