#include "backends/cuda/compiler.h"

#include <bit>
#include <unordered_map>

#include "base/error.h"
#include "jit/cache.h"

namespace treadle::cuda {
namespace {

// The files of kernels/, as `kernel_file_names` and `kernel_file_texts`.
#include "cuda_kernels.inc"

const std::string& digest_of_files() {
  static const std::string digest = [] {
    std::string all;
    for (const char* text : kernel_file_texts) all += text;
    return jit::digest_of(all);
  }();
  return digest;
}

bool compiles_to_ptx() { return driver().compiled_capability != driver().capability; }

std::string machine_code(const char* op, const std::string& name, const std::string& source,
                         const std::vector<std::string>& options) {
  const Driver& nvrtc = driver();
  Handle program = nullptr;
  api::Status status =
      nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", std::size(kernel_file_names),
                               kernel_file_texts, kernel_file_names);
  std::string output;
  if (status == 0) {
    std::vector<const char*> words;
    for (const std::string& option : options) words.push_back(option.c_str());
    status = nvrtc.nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
    const auto [measure, fetch] =
        status != 0         ? std::pair(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        : compiles_to_ptx() ? std::pair(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
                            : std::pair(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
    std::size_t size = 0;
    measure(program, &size);
    output.resize(size);
    fetch(program, output.data());
    nvrtc.nvrtcDestroyProgram(&program);
  }
  if (status != 0) {
    fail<std::runtime_error>(op, "kernel '{}' does not compile ({}):\n{}", name,
                             nvrtc.nvrtcGetErrorString(status), output.c_str());
  }
  return output;
}

// The cache only saves time, so a kernel still runs if it cannot be kept.
std::string cached_machine_code(const char* op, const std::string& name, const std::string& source,
                                const std::vector<std::string>& options) {
  std::string identity = digest_of_files() + driver().nvrtc_folder.native() +
                         std::to_string(driver().nvrtc_version) + source;
  for (const std::string& option : options) identity += '\n' + option;
  std::string code;
  try {
    const std::filesystem::path entry =
        jit::cache_folder(op) / (jit::digest_of(identity) + ".cubin");
    if (code = jit::read_entry(entry); !code.empty()) return code;
    code = machine_code(op, name, source, options);
    const jit::WorkFolder work(op, entry.parent_path());
    jit::write_file(op, work / "kernel.cubin", code);
    jit::store_entry(op, work / "kernel.cubin", entry);
  } catch (const FileError&) {
    if (code.empty()) code = machine_code(op, name, source, options);
  }
  return code;
}

void append_instance(std::string& text, const char* name, std::initializer_list<Argument> all) {
  text += name;
  for (const Argument& argument : all) {
    text += &argument == all.begin() ? '<' : ',';
    argument.text != nullptr ? text += argument.text : text += std::to_string(argument.number);
  }
  if (all.size() > 0) text += '>';
}

}  // namespace

Kernel load(const std::string& name, const std::string& code, int shared_bytes) {
  Handle loaded = nullptr;
  Kernel result;
  check(driver().cuModuleLoadData(&loaded, code.data()),
        ("load the code of kernel '" + name + "'").c_str());
  check(driver().cuModuleGetFunction(&result.function, loaded, name.c_str()),
        ("find kernel '" + name + "' in its code").c_str());
  if (shared_bytes > 0) {
    check(driver().cuFuncSetAttribute(result.function, api::dynamic_shared_limit, shared_bytes),
          "give a kernel its shared memory");
  }
  return result;
}

Kernel compile(const char* op, const std::string& name, const std::string& source,
               const std::vector<std::string>& options, int shared_bytes) {
  const std::string target =
      (compiles_to_ptx() ? "compute_" : "sm_") + std::to_string(driver().compiled_capability);
  std::vector<std::string> all{"--gpu-architecture=" + target, "--std=c++20",
                               "--device-as-default-execution-space"};
  all.insert(all.end(), options.begin(), options.end());
  return load(name, cached_machine_code(op, name, source, all), shared_bytes);
}

Kernel compile_function(const std::string& definitions, const std::string& function,
                        int most_threads, int shared_bytes) {
  const std::string name = "treadle_" + function.substr(0, function.find('<'));
  std::string text = definitions + "\nnamespace treadle::cuda {\n";
  text += "using Given = Arguments<decltype(parameters_of(" + function + "))>;\n";
  text += "extern \"C\" __global__ void __launch_bounds__(" + std::to_string(most_threads) + ") ";
  text += name + "(const __grid_constant__ Given given) {\n  enter(given);\n  ";
  text += function + "(given.parameters);\n  leave(given.ordering);\n}\n}\n";
  // As on the CPU, a result never depends on what the compiler chose to fuse.
  return compile("cuda", name, text, {"--fmad=false"}, shared_bytes);
}

const char* type_name(Dtype dtype) {
  switch (dtype) {
    case Dtype::bool_: return "Bool8";
    case Dtype::float16: return "Float16";
    case Dtype::bfloat16: return "BFloat16";
    case Dtype::float32: return "float";
    case Dtype::float64: return "double";
    default: return name_of(dtype);
  }
}

const char* unit_name(Index bytes) {
  constexpr const char* names[] = {"uint8", "uint16", "uint32", "uint64"};
  return names[std::countr_zero(static_cast<std::size_t>(bytes))];
}

std::string instance(const char* name, std::initializer_list<Argument> arguments) {
  std::string text;
  append_instance(text, name, arguments);
  return text;
}

const Kernel& kernel(const char* file, const char* function,
                     std::initializer_list<Argument> arguments, int most_threads,
                     int shared_bytes) {
  static auto& known = *new std::unordered_map<std::string, Kernel>;
  static auto& key = *new std::string;
  key.clear();
  append_instance(key, function, arguments);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  const std::string include = "#include \"" + std::string(file) + ".cuh\"";
  return known[key] = compile_function(include, key, most_threads, shared_bytes);
}

}  // namespace treadle::cuda
