// fuzz_replay TARGET FILE...: prints whether the target accepts each file. It needs no libFuzzer.

#include <fstream>
#include <iostream>
#include <iterator>

#include "targets.h"

int main(int count, char** arguments) {
  const treadle::fuzz::Target target = treadle::fuzz::target_named(count > 1 ? arguments[1] : "");
  for (int i = 2; i < count; ++i) {
    std::ifstream file(arguments[i], std::ios::binary);
    if (!file) {
      std::cerr << "Cannot open " << arguments[i] << ".\n";
      return 2;
    }
    const std::string input(std::istreambuf_iterator<char>(file), {});
    std::cout << (target(input) ? "accepted " : "refused ") << arguments[i] << '\n' << std::flush;
  }
}
