#include "backends/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "runtime/system.h"

namespace treadle::cuda {
namespace {

namespace fs = std::filesystem;

bool has_forked = false;

struct Absence {
  std::string clause;
};

std::string version_text(int version) {
  return std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
}

std::string reason_for(const Driver& calls, api::Status status) {
  const char* reason = nullptr;
  calls.cuGetErrorString(status, &reason);
  return reason != nullptr ? reason : "error " + std::to_string(status);
}

fs::path folder_holding(const void* symbol) {
  Dl_info found{};
  return dladdr(symbol, &found) != 0 ? fs::path(found.dli_fname).parent_path() : fs::path();
}

// An empty folder stands for the loader's own search.
std::vector<fs::path> library_folders() {
  if (const std::string chosen = environment("TREADLE_CUDA_LIBRARIES"); !chosen.empty())
    return {chosen};
  const fs::path wheels = folder_holding(&has_forked) / "../../nvidia";
  std::vector<fs::path> folders{"", wheels / "cu13/lib", wheels / "cuda_nvrtc/lib",
                                wheels / "cublas/lib"};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const fs::path home = environment(variable); !home.empty())
      folders.push_back(home / "lib64");
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

void* open_library(const std::string& name) {
  for (const fs::path& folder : library_folders()) {
    if (void* library = dlopen((folder / name).c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
  }
  return nullptr;
}

// The newest major version that the driver can run.
void* open_toolkit_library(const std::string& name, int driver_version) {
  for (int major = std::min(13, driver_version / 1000); major >= 12; --major) {
    if (void* library = open_library(name + ".so." + std::to_string(major))) return library;
  }
  throw Absence{name + " of CUDA 12 or 13 was not found; install the CUDA toolkit, or the " +
                "packages nvidia-cuda-nvrtc-cu12 and nvidia-cublas-cu12"};
}

template <class Function>
void find(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, symbol));
  if (function == nullptr)
    throw Absence{std::string("NVIDIA's libraries are too old: they lack ") + symbol};
}

#define TREADLE_FIND(symbol, ...) find(library, #symbol, found.symbol);

int load_driver(Driver& found) {
  void* library = open_library("libcuda.so.1");
  if (library == nullptr) throw Absence{"no NVIDIA driver is installed (libcuda.so.1)"};
  int version = 0;
  TREADLE_FIND(cuDriverGetVersion)
  found.cuDriverGetVersion(&version);
  if (version < api::oldest_driver) {
    throw Absence{"the NVIDIA driver is too old: it runs CUDA " + version_text(version) + ", and " +
                  version_text(api::oldest_driver) + " is needed"};
  }
  TREADLE_DRIVER_CALLS(TREADLE_FIND)
  return version;
}

void find_device(Driver& found) {
  const auto require_success = [&](api::Status status) {
    if (status != 0) throw Absence{"the NVIDIA driver says: " + reason_for(found, status)};
  };
  const auto attribute = [&](int which) {
    int value = 0;
    require_success(found.cuDeviceGetAttribute(&value, which, found.device));
    return value;
  };
  pthread_atfork(nullptr, nullptr, [] { has_forked = true; });
  require_success(found.cuInit(0));
  require_success(found.cuDeviceGet(&found.device, 0));
  char name[256] = {};
  require_success(found.cuDeviceGetName(name, sizeof name - 1, found.device));
  require_success(found.cuDeviceTotalMem_v2(&found.properties.memory_size, found.device));
  found.capability = 10 * attribute(api::capability_major) + attribute(api::capability_minor);
  found.multiprocessors = attribute(api::multiprocessor_count);
  found.most_shared_bytes = attribute(api::most_shared_bytes);
  found.properties.name = name;
  found.properties.architecture = "sm_" + std::to_string(found.capability);
  if (found.capability < 80) {
    throw Absence{"the " + found.properties.name + " is " + found.properties.architecture +
                  ", and sm_80 or later is needed"};
  }
}

int newest_known_capability(const Driver& found) {
  int count = 0;
  found.nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  found.nvrtcGetSupportedArchs(known.data());
  std::erase_if(known, [&](int capability) { return capability > found.capability; });
  if (known.empty()) throw Absence{"NVRTC no longer compiles for " + found.properties.architecture};
  return std::ranges::max(known);
}

void load_toolkit(Driver& found, int driver_version) {
  void* library = open_toolkit_library("libnvrtc", driver_version);
  TREADLE_NVRTC_CALLS(TREADLE_FIND)
  int major = 0;
  int minor = 0;
  found.nvrtcVersion(&major, &minor);
  found.nvrtc_version = 1000 * major + 10 * minor;
  found.compiled_capability = newest_known_capability(found);
  found.nvrtc_folder = folder_holding(reinterpret_cast<const void*>(found.nvrtcVersion));
  // NVRTC opens this by its bare name, which fails in a folder that the loader does not search.
  const fs::path builtins = "libnvrtc-builtins.so." + version_text(found.nvrtc_version);
  dlopen((found.nvrtc_folder / builtins).c_str(), RTLD_LAZY | RTLD_LOCAL);

  library = open_toolkit_library("libcublasLt", driver_version);
  TREADLE_BLAS_CALLS(TREADLE_FIND)
}

#undef TREADLE_FIND

}  // namespace

const Driver& driver() {
  static const Driver* const instance = [] {
    auto* found = new Driver;
    try {
      if (environment("TREADLE_CUDA") != "1") throw Absence{"TREADLE_CUDA is not 1"};
      const int version = load_driver(*found);
      find_device(*found);
      load_toolkit(*found, version);
    } catch (const Absence& absence) {
      found->absence = absence.clause;
    }
    return found;
  }();
  return *instance;
}

std::string notable_absence() {
  const std::string wish = environment("TREADLE_CUDA");
  if (wish == "1") return driver().absence;
  if (wish == "0" || open_library("libcuda.so.1") == nullptr) return {};
  return "NVIDIA's GPU is not turned on; TREADLE_CUDA=1 turns it on, and TREADLE_CUDA=0 keeps it "
         "off without this notice";
}

bool is_forked() { return has_forked; }

void check(api::Status status, const char* action) {
  if (status != 0)
    fail<std::runtime_error>("cuda", "cannot {}: {}", action, reason_for(driver(), status));
}

ContextScope::ContextScope() {
  require<std::runtime_error>(!has_forked, "cuda",
                              "an array on the GPU cannot be used in a process made by fork");
  static const Handle context = [] {
    Handle primary = nullptr;
    check(driver().cuDevicePrimaryCtxRetain(&primary, driver().device), "start the GPU");
    return primary;
  }();
  check(driver().cuCtxPushCurrent_v2(context), "use the GPU");
}

ContextScope::~ContextScope() {
  Handle popped = nullptr;
  driver().cuCtxPopCurrent_v2(&popped);
}

}  // namespace treadle::cuda
