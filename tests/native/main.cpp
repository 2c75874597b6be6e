#include <cstdio>
#include <cstdlib>

#include "support.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (const char* wanted = std::getenv("TREADLE_ISA")) {
    const std::vector<std::string> supported = treadle::supported_instruction_sets();
    if (std::ranges::find(supported, wanted) == supported.end()) {
      std::printf("Skipped: this processor does not run %s.\n", wanted);
      return 77;  // SKIP_RETURN_CODE in CMakeLists.txt.
    }
    if (treadle::instruction_set() != wanted) {
      std::printf("TREADLE_ISA is %s, but %s runs.\n", wanted, treadle::instruction_set().c_str());
      return 1;
    }
  }
  return RUN_ALL_TESTS();
}
