#include "transforms/script.h"

#include "base/error.h"

namespace treadle {

Arrays Script::run(Arrays values) const {
  values.insert(values.end(), constants.begin(), constants.end());
  const auto fetch = [&](const std::vector<Index>& numbers) {
    Arrays found;
    for (const Index number : numbers) {
      require(number >= 0 && number < std::ssize(values), "import_function",
              "value {} is used before it is made", number);
      found.push_back(values[number]);
    }
    return found;
  };
  for (const Step& step : steps) {
    for (Array& result : build(step.recipe, fetch(step.sources)))
      values.push_back(std::move(result));
  }
  return fetch(outputs);
}

}  // namespace treadle
