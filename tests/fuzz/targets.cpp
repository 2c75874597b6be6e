#include "targets.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>

// A valid input may ask for any amount of memory, and the engine refuses what exceeds the
// machine's. On a machine that seems small, only memory that escapes that check reaches the
// fuzzer's cap. NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int sysinfo(struct sysinfo* machine) noexcept {
  *machine = {};
  machine->totalram = 64;
  machine->mem_unit = 1 << 20;
  return 0;
}

namespace treadle::fuzz {

Target target_named(std::string_view name) {
  const std::map<std::string_view, Target> targets = {
      {"safetensors", safetensors},
      {"npy", npy},
      {"zip", zip},
      {"gguf", gguf},
      {"function", exported_function},
      {"graph", saved_graph},
      {"pickle", pickle},
      {"torchscript", torchscript},
      {"einsum", einsum_subscripts},
  };
  if (targets.contains(name)) return targets.at(name);
  std::fprintf(stderr, "There is no target '%s'.\n", std::string(name).c_str());
  std::_Exit(2);
}

const std::string& scratch_path() {
  struct File {
    ~File() { unlink(path.c_str()); }
    std::string path =
        std::filesystem::temp_directory_path() / ("treadle-fuzz-" + std::to_string(getpid()));
  };
  static const File file;
  return file.path;
}

}  // namespace treadle::fuzz
