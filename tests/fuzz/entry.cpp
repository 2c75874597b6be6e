// libFuzzer's entry points. It passes over arguments that start with two dashes: --target=NAME.

#include <algorithm>
#include <cstdint>
#include <random>
#include <span>

#include "targets.h"

namespace {

treadle::fuzz::Target target = nullptr;

// Small, or near a power of two.
std::string telling_number(std::minstd_rand& random) {
  constexpr int exponents[] = {5, 6, 8, 16, 24, 30, 31, 32, 40, 59, 61, 62, 63};
  if (random() % 3 != 0) return std::to_string(static_cast<int>(random() % 11) - 2);
  const std::uint64_t near =
      (1ULL << exponents[random() % std::size(exponents)]) + random() % 3 - 1;
  return std::to_string(static_cast<std::int64_t>(random() % 4 == 0 ? -near : near));
}

// Changing bytes seldom turns one decimal number into another and leaves the syntax whole.
bool replace_a_number(std::string& text, std::minstd_rand& random) {
  constexpr const char* numeral = "-0123456789";
  const std::size_t inside = text.find_first_of(numeral, random() % (text.size() + 1));
  if (inside == std::string::npos) return false;
  const std::size_t start = text.find_last_not_of(numeral, inside) + 1;
  text.replace(start, text.find_first_not_of(numeral, inside) - start, telling_number(random));
  return true;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

int LLVMFuzzerInitialize(int* count, char*** arguments) {
  constexpr std::string_view option = "--target=";
  std::string_view name;
  for (const std::string_view argument : std::span(*arguments, *count)) {
    if (argument.starts_with(option)) name = argument.substr(option.size());
  }
  target = treadle::fuzz::target_named(name);
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const bool is_accepted = target({reinterpret_cast<const char*>(data), size});
  // These two would fill their corpus with broken JSON, and seldom reach the ops and layers.
  const bool keeps_only_accepted =
      target == treadle::fuzz::exported_function || target == treadle::fuzz::saved_graph;
  return keeps_only_accepted && !is_accepted ? -1 : 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                    unsigned seed) {
  std::minstd_rand random(seed);
  std::string text(data, data + size);
  if (random() % 2 == 0 || !replace_a_number(text, random) || text.size() > most)
    return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(text, data);
  return text.size();
}
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
