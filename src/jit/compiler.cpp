#include "jit/compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "jit/cache.h"
#include "jit/diagnostics.h"
#include "jit/prelude/abi.h"
#include "runtime/system.h"
#include "treadle/runtime.h"

namespace treadle::jit {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr abi::Word most_local_bytes = abi::stack_bytes / 2;

Words split(std::string_view text, char separator) {
  Words words;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(separator));
    if (!word.empty()) words.emplace_back(word);
    text.remove_prefix(std::min(text.size(), word.size() + 1));
  }
  return words;
}

bool is_program(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         access(path.c_str(), X_OK) == 0;
}

// Empty if there is none.
std::string find_program(const std::string& name) {
  if (name.find('/') != name.npos) return is_program(name) ? name : "";
  for (const std::string& folder : split(environment("PATH"), ':')) {
    std::string path = fs::path(folder) / name;
    if (is_program(path)) return path;
  }
  return {};
}

// The program's path, and any arguments that the user gave it.
Words find_compiler(const char* op) {
  for (const char* variable : {"TREADLE_CXX", "CXX"}) {
    const std::string value = environment(variable);
    Words command = is_program(value) ? Words{value} : split(value, ' ');
    if (command.empty()) continue;
    command[0] = find_program(command[0]);
    require<std::runtime_error>(
        !command[0].empty(), op,
        "custom kernels need a C++ compiler, and {} names '{}', which is not a program", variable,
        value);
    return command;
  }
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (const std::string path = find_program(name); !path.empty()) return {path};
  }
  fail<std::runtime_error>(
      op,
      "custom kernels need a C++ compiler, and there is no c++, g++ or clang++ "
      "on the PATH; install one, or name it in TREADLE_CXX");
}

// Changes when a program of the command is replaced, and takes no process to find out.
std::string identity_of(const Words& command) {
  std::string identity;
  for (const std::string& word : command) {
    identity += word + '\n';
    struct stat status{};
    if (word.starts_with('-') || stat(find_program(word).c_str(), &status) != 0) continue;
    identity += std::to_string(status.st_size) + ' ' + std::to_string(status.st_mtime) + '\n';
  }
  return identity;
}

Words flags_for(const Source& source) {
  const Math math = source.math;
  std::string flags =
      "-std=c++20 -shared -fPIC -pipe -fvisibility=hidden -fno-exceptions -fno-rtti "
      "-fno-strict-aliasing -fno-math-errno -fno-trapping-math -ffp-contract=fast "
      "-fno-stack-protector -fdiagnostics-color=never -Wno-narrowing -Wno-attributes -Wno-psabi "
      "-Wl,--as-needed -Wframe-larger-than=" +
      std::to_string(most_local_bytes) + (source.is_optimized ? " -O3" : " -O0");
  const std::string set = instruction_set();
  if (set.starts_with("avx")) flags += " -mavx2 -mfma -mf16c";
  if (set.starts_with("avx512"))
    flags += " -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512";
  // Reassociation would break the prelude's functions, and -ffast-math changes the whole process.
  if (math != Math::safe) flags += " -freciprocal-math -fno-signed-zeros";
  if (math == Math::fast) flags += " -D__FAST_MATH__=1";
  return split(flags, ' ');
}

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Runs `command` with no shell, and sends what it prints to `log`. False if it fails.
bool run(const char* op, Words command, const fs::path& log) {
  Words variables = {"LC_ALL=C"};  // The messages are read by a program.
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LC_ALL=")) variables.emplace_back(*entry);
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, 1, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, 1, 2);
  pid_t child = 0;
  const int error = posix_spawn(&child, command[0].c_str(), &files, nullptr,
                                pointers_to(command).data(), pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&files);
  require<std::runtime_error>(error == 0, op, "cannot start the compiler '{}': {}", command[0],
                              std::strerror(error));
  int status = 0;  // Stays so if the process ignores SIGCHLD; then the missing output tells.
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

void build(const Source& source, const std::string& text, Words command, const fs::path& entry) {
  const char* op = op_name(source.language);
  const WorkFolder work(op, entry.parent_path());
  write_file(op, work / "kernel.cpp", text);
  command.insert(command.end(), {work / "kernel.cpp", "-o", work / "kernel.so"});
  const bool has_succeeded = run(op, command, work / "log") && fs::exists(work / "kernel.so");
  const std::string log = read_file(work / "log");
  require<std::runtime_error>(has_succeeded || !log.empty(), op,
                              "the compiler '{}' failed on kernel '{}' and gave no reason",
                              command[0], source.name);
  if (!has_succeeded) {
    fail<CompileError>(op, "kernel '{}' does not compile:{}", source.name,
                       summarize_errors(log, source));
  }
  require<CompileError>(log.find("[-Wframe-larger-than") == log.npos, op,
                        "kernel '{}' needs more than the {} bytes of stack that a thread has",
                        source.name, most_local_bytes);
  store_entry(op, work / "kernel.so", entry);
}

}  // namespace

void* compile_and_load(const Source& source, const Translation& translation) {
  const char* op = op_name(source.language);
  Words command = find_compiler(op);
  const Words flags = flags_for(source);
  command.insert(command.end(), flags.begin(), flags.end());
  const std::string text = translation.prelude + translation.code;
  const fs::path entry = cache_folder(op) / (digest_of(identity_of(command) + text) + ".so");
  if (read_entry(entry).empty()) build(source, text, command, entry);
  void* library = dlopen(entry.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, entry_name) : nullptr;
  if (function == nullptr)
    fail<std::runtime_error>(op, "kernel '{}' cannot be loaded: {}", source.name, dlerror());
  return function;
}

}  // namespace treadle::jit
