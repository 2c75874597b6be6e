// NVRTC and modules. A "cubin" is the source with its includes filled in, which the custom-kernel
// executor then runs.

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "jit/cache.h"
#include "jit/kernel.h"
#include "stand_in.h"
#include "treadle/runtime.h"

// The executor asks the engine for this. Without fused multiply-adds it rounds as the GPU is told
// to.
std::string treadle::instruction_set() { return "baseline"; }

namespace stand_in {
namespace {

namespace jit = treadle::jit;

constexpr Status invalid_option = 5;
constexpr Status does_not_compile = 6;
constexpr Status no_binary_for_gpu = 209;
constexpr int known_capabilities[] = {80, 86, 89, 90};
constexpr int usual_shared_limit = 48 << 10;
constexpr std::size_t most_parameter_bytes = 4096;

struct Program {
  std::string source;
  std::map<std::string, std::string> files;
  std::string output = {};
  bool is_ptx = false;
};

// As NVRTC does, it registers a handler for `exit` once it is at work, after which it must not run.
class Compiling {
 public:
  Compiling() {
    [[maybe_unused]] static const int is_registered = std::atexit([] {
      if (count > 0) std::abort();
    });
    ++count;
    log("compiling");
    if (is_sabotaged("slow_compiler")) std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
  ~Compiling() { --count; }
  Compiling(const Compiling&) = delete;
  Compiling& operator=(const Compiling&) = delete;

 private:
  static inline std::atomic<int> count = 0;
};

std::string first_line_for(const std::string& target) { return "// " + target + '\n'; }

// A file in the stand-in's folder replaces the one of that name.
void expand(const std::string& text, Program& program, std::set<std::string>& included) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::string directive = "#include \"";
    if (!line.starts_with(directive)) {
      if (line != "#pragma once" && !line.starts_with("#line")) program.output += line + '\n';
      continue;
    }
    const std::string name = line.substr(directive.size(), line.size() - directive.size() - 1);
    const std::string own = jit::read_file(STAND_IN_FOLDER "/" + name);
    if (included.insert(name).second)
      expand(own.empty() ? program.files.at(name) : own, program, included);
  }
}

#ifdef REAL_NVRTC
// The real compiler's log, if it fails.
std::optional<std::string> objection(const Program& program, std::vector<const char*> options) {
  static const Calls real = [] {
    const std::filesystem::path path = REAL_NVRTC;
    for (const auto& file : std::filesystem::directory_iterator(path.parent_path())) {
      if (file.path().filename().native().starts_with("libnvrtc-builtins.so"))
        dlopen(file.path().c_str(), RTLD_LAZY);
    }
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_DEEPBIND);
    Calls found;
#define FIND(symbol, ...) \
  found.symbol = reinterpret_cast<decltype(&symbol)>(dlsym(library, #symbol));
    TREADLE_NVRTC_CALLS(FIND)
#undef FIND
    return found;
  }();
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : program.files) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  for (const char* target : {"--gpu-architecture=sm_80", "--gpu-architecture=sm_90"}) {
    options.at(0) = target;
    Handle built = nullptr;
    real.nvrtcCreateProgram(&built, program.source.c_str(), "kernel.cu",
                            static_cast<int>(names.size()), texts.data(), names.data());
    const Status status =
        real.nvrtcCompileProgram(built, static_cast<int>(options.size()), options.data());
    std::size_t size = 0;
    real.nvrtcGetProgramLogSize(built, &size);
    std::string report(size, '\0');
    real.nvrtcGetProgramLog(built, report.data());
    real.nvrtcDestroyProgram(&built);
    if (status != 0) return report;
  }
  return std::nullopt;
}
#else
std::optional<std::string> objection(const Program&, const std::vector<const char*>&) { return {}; }
#endif

// What follows a module's text. Parameters lie one after the other, each at its own alignment.
constexpr const char* launcher = R"(
template <class T> unsigned long stand_in_place(unsigned long& end) {
  end = (end + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
  return end - sizeof(T);
}
// Braces evaluate their arguments in order.
struct StandInCall {
  template <class... T> StandInCall(void (*kernel)(T...), const T*... given) { kernel(*given...); }
};
template <class... T> void stand_in_call(void (*kernel)(T...), const void* bytes) {
  unsigned long end = 0;
  StandInCall{kernel, (const T*)((const char*)bytes + stand_in_place<T>(end))...};
}
template <class... T> void stand_in_describe(void (*)(T...), void* table) {
  unsigned long end = 0;
  unsigned long* next = (unsigned long*)table;
  ((*next++ = stand_in_place<T>(end), *next++ = sizeof(T)), ...);
}
)";

struct Slot {
  std::size_t offset = 0;
  std::size_t size = 0;
};

struct Function {
  std::string text;
  std::string name = {};
  int shared_limit = usual_shared_limit;
  std::optional<jit::Kernel> kernel = {};
  /// Empty until somebody has asked for them.
  std::vector<Slot> parameters = {};

  unsigned most_threads() const {
    const std::string bound = "__launch_bounds__(";
    const std::size_t at = text.rfind(bound);
    return at == text.npos ? 1024 : std::stoi(text.substr(at + bound.size(), 8));
  }

  // A kernel that calls one of the launcher's functions on this one.
  jit::Source source_for(const std::string& action, jit::Parameter::Kind bytes) const {
    const std::string entry = (name.starts_with("treadle_") ? "treadle::cuda::" : "") + name;
    return {.language = jit::Language::cuda,
            .name = "entry",
            .header = text + launcher,
            .body = action + "(" + entry + ", bytes);",
            .parameters = {{"bytes", bytes, treadle::Dtype::uint8}},
            .shared_bytes = shared_limit,
            .is_optimized = false};
  }

  void find_parameters() {
    std::vector<Slot> slots(most_parameter_bytes);
    void* const table = slots.data();
    jit::Kernel(source_for("stand_in_describe", jit::Parameter::Kind::output))
        .run({{1, 1, 1}, {1, 1, 1}}, {&table, 1});
    std::erase_if(slots, [](const Slot& slot) { return slot.size == 0; });
    parameters = std::move(slots);
  }

  bool takes(std::size_t bytes) const {
    return parameters.empty() ? bytes <= most_parameter_bytes
                              : bytes == parameters.back().offset + parameters.back().size;
  }

  void run(const jit::Grid& grid, void* arguments) {
    if (!kernel) kernel.emplace(source_for("stand_in_call", jit::Parameter::Kind::input));
    if (is_sabotaged("kernel")) throw std::runtime_error("crashing as asked");
    kernel->run(grid, {&arguments, 1});
  }
};

}  // namespace

Work launch_of(Handle handle, Dimensions blocks, Dimensions threads, unsigned shared_bytes,
               void** extra) {
  auto* function = static_cast<Function*>(handle);
  const std::size_t bytes = *static_cast<std::size_t*>(extra[3]);
  const unsigned block_threads = threads.x * threads.y * threads.z;
  if (reinterpret_cast<std::uintptr_t>(extra[0]) != parameter_buffer ||
      reinterpret_cast<std::uintptr_t>(extra[2]) != parameter_size || extra[4] != nullptr ||
      !function->takes(bytes) || block_threads == 0 || block_threads > function->most_threads() ||
      blocks.x == 0 || blocks.y - 1 >= 65535 || blocks.z - 1 >= 65535 ||
      shared_bytes > function->shared_limit) {
    return nullptr;
  }
  const auto along = [](treadle::Index count, unsigned each) { return count * each; };
  const jit::Grid grid{
      {along(blocks.x, threads.x), along(blocks.y, threads.y), along(blocks.z, threads.z)},
      {threads.x, threads.y, threads.z}};
  const auto* first = static_cast<const char*>(extra[1]);
  return [=, arguments = std::vector(first, first + bytes)]() mutable {
    function->run(grid, arguments.data());
  };
}

}  // namespace stand_in

using namespace stand_in;

Status nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return 0;
}

Status nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(known_capabilities);
  return 0;
}

Status nvrtcGetSupportedArchs(int* capabilities) {
  std::ranges::copy(known_capabilities, capabilities);
  return 0;
}

const char* nvrtcGetErrorString(Status /*status*/) { return "NVRTC_ERROR_COMPILATION"; }

Status nvrtcCreateProgram(Handle* handle, const char* source, const char* /*name*/, int count,
                          const char* const* texts, const char* const* names) {
  auto* program = new Program{source, {}};
  for (int i = 0; i < count; ++i) program->files[names[i]] = texts[i];
  *handle = program;
  return 0;
}

Status nvrtcCompileProgram(Handle handle, int count, const char* const* options) {
  auto& program = *static_cast<Program*>(handle);
  const Compiling compiling;
  const std::string target = std::strchr(options[0], '=') + 1;
  if (std::ranges::count(known_capabilities, std::stoi(target.substr(target.find('_') + 1))) == 0)
    return invalid_option;
  if (const auto report =
          is_idle() ? std::nullopt : objection(program, {options, options + count})) {
    program.output = *report;
    return does_not_compile;
  }
  program.is_ptx = target.starts_with("compute_");
  program.output = first_line_for(program.is_ptx ? "PTX" : target);
  std::set<std::string> included;
  expand(program.source, program, included);
  return 0;
}

Status nvrtcGetProgramLogSize(Handle program, std::size_t* size) {
  *size = static_cast<Program*>(program)->output.size() + 1;
  return 0;
}

Status nvrtcGetProgramLog(Handle program, char* text) {
  const std::string& output = static_cast<Program*>(program)->output;
  std::memcpy(text, output.c_str(), output.size() + 1);
  return 0;
}

Status nvrtcGetPTXSize(Handle program, std::size_t* size) {
  return nvrtcGetProgramLogSize(program, size);
}

Status nvrtcGetPTX(Handle program, char* text) { return nvrtcGetProgramLog(program, text); }

// A virtual architecture gives an empty cubin.
Status nvrtcGetCUBINSize(Handle program, std::size_t* size) {
  *size = 0;
  return static_cast<Program*>(program)->is_ptx ? 0 : nvrtcGetPTXSize(program, size);
}

Status nvrtcGetCUBIN(Handle program, char* text) {
  return static_cast<Program*>(program)->is_ptx ? 0 : nvrtcGetPTX(program, text);
}

Status nvrtcDestroyProgram(Handle* program) {
  delete static_cast<Program*>(std::exchange(*program, nullptr));
  return 0;
}

Status cuModuleLoadData(Handle* module, const void* image) {
  const std::string text = static_cast<const char*>(image);
  if (!text.starts_with(first_line_for("PTX")) &&
      !text.starts_with(first_line_for("sm_" + std::to_string(capability()))))
    return no_binary_for_gpu;
  *module = new Function{text.substr(text.find('\n') + 1)};
  return has_context() ? 0 : invalid_context;
}

Status cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  auto* only = static_cast<Function*>(module);
  only->name = name;
  *function = only;
  stand_in::log(name);
  return only->text.find(' ' + only->name + '(') != std::string::npos ? 0 : invalid_value;
}

Status cuFuncGetParamInfo(Handle handle, std::size_t index, std::size_t* offset,
                          std::size_t* size) {
  auto& function = *static_cast<Function*>(handle);
  if (function.parameters.empty()) function.find_parameters();
  if (index >= function.parameters.size()) return invalid_value;
  *offset = function.parameters[index].offset;
  *size = function.parameters[index].size;
  return 0;
}

Status cuFuncSetAttribute(Handle function, int attribute, int value) {
  if (attribute != dynamic_shared_limit || value > shared_capacity) return invalid_value;
  static_cast<Function*>(function)->shared_limit = value;
  return 0;
}
