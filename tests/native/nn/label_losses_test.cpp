#include "treadle/nn/losses.h"

#include "support.h"
#include "treadle/transforms.h"

namespace treadle::test {
namespace {

using namespace nn::losses;

constexpr Index steps = 5;
constexpr Index classes = 3;

/// Tries every path. Class zero is the blank.
double probability_of(const Values& word, const Dense& logs) {
  double total = 0;
  for (Index path = 0; path < std::lround(std::pow(classes, steps)); ++path) {
    Values spelled;
    double log_probability = 0;
    Index last = 0;
    for (Index step = 0, rest = path; step < steps; ++step, rest /= classes) {
      const Index label = rest % classes;
      log_probability += logs[step * classes + label];
      if (label != 0 && label != last) spelled.push_back(static_cast<double>(label));
      last = label;
    }
    if (spelled == word) total += std::exp(log_probability);
  }
  return total;
}

Array loss_of(const Values& word, const Array& logs) {
  const Array target = expand_dims(vector_of(word, Dtype::int32), 0);
  return ctc_loss(logs, target, {steps}, {std::ssize(word)}).losses;
}

TEST(CtcLoss, SumsAllPathsThatSpellTheTarget) {
  const Array logs = random_array({steps, 1, classes}, Dtype::float64, {.low = -4, .high = -1});
  for (const Values& word : {Values{}, {2}, {1, 1}, {1, 2, 2, 1}, {1, 1, 1, 1}}) {
    const Dense expected({1}, {-std::log(probability_of(word, logs))});
    EXPECT_TRUE(close(loss_of(word, logs), expected, ulps(Dtype::float64, 32)));
  }
}

TEST(CtcLoss, HasAGradientOfMinusOneForEachStep) {
  const Array logs = random_array({steps, 1, classes}, Dtype::float64, {.low = -4, .high = -1});
  const auto loss = [](const Arrays& in) { return Arrays{loss_of({1, 2}, in[0])}; };
  const Array gradient = vjp(loss, {logs}, {ones({1}, Dtype::float64)}).gradients[0];
  EXPECT_TRUE(close(sum(gradient, {1, 2}), full({steps}, -1), ulps(Dtype::float64, 32)));
}

TEST(MarginLosses, CountOnlyTheOtherClasses) {
  const Array scores = reshape(vector_of({1, 0.5, 2, -1}), {1, 4});
  const Array labels = reshape(vector_of({0, 1, -1, 3}, Dtype::int32), {1, 4});
  EXPECT_TRUE(close(multi_margin_loss(scores, zeros({1}, Dtype::int32), 2), Dense({1}, {1.0625})));
  EXPECT_TRUE(close(multilabel_margin_loss(scores, labels), Dense({1}, {1.125})));
}

}  // namespace
}  // namespace treadle::test
