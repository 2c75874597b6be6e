#include "kernels/lapack.h"

#include <dlfcn.h>
#include <sched.h>

#include <string>

#include "base/error.h"
#include "runtime/system.h"

namespace treadle::lapack {
namespace {

// OpenBLAS starts a thread for each processor that it sees while it loads, so it is shown one.
void* open_without_threads(const std::string& path) {
  cpu_set_t allowed;
  cpu_set_t current;
  CPU_ZERO(&current);
  CPU_SET(sched_getcpu(), &current);
  const bool narrowed = sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
                        sched_setaffinity(0, sizeof current, &current) == 0;
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (narrowed) sched_setaffinity(0, sizeof allowed, &allowed);
  return handle;
}

std::string bundled_path() {
  Dl_info self{};
  const std::string path =
      dladdr(reinterpret_cast<void*>(&bundled_path), &self) != 0 ? self.dli_fname : "";
  return path.substr(0, path.rfind('/') + 1) + "libscipy_openblas.so";
}

class Library {
 public:
  Library() {
    const std::string chosen = environment("TREADLE_LAPACK");
    if (!chosen.empty()) {
      adopt(dlopen(chosen.c_str(), RTLD_NOW | RTLD_LOCAL));
    } else if (adopt(open_without_threads(bundled_path()))) {
      // No other code uses this copy, and `info` says all that its handler would print.
      using Handler = void (*)(const char*, const int*, std::size_t);
      if (const auto set = find<Handler(Handler)>("openblas_set_xerbla"))
        set([](const char*, const int*, std::size_t) {});
    } else {
      for (const char* name : {"liblapack.so.3", "libopenblas.so.0", "liblapack.so"}) {
        if (adopt(dlopen(name, RTLD_NOW | RTLD_LOCAL))) break;
      }
    }
  }

  template <class Function = void>
  Function* find(const std::string& name) const {
    return reinterpret_cast<Function*>(dlsym(handle_, (prefix_ + name).c_str()));
  }
  bool is_loaded() const { return handle_ != nullptr; }
  const std::string& failure() const { return failure_; }

  // Null unless it is OpenBLAS.
  int (*get_threads)() = nullptr;
  void (*set_threads)(int) = nullptr;

 private:
  bool adopt(void* handle) {
    if (handle == nullptr) {
      const char* reason = dlerror();
      failure_ = reason != nullptr ? reason : "it cannot be opened";
      return false;
    }
    prefix_ = dlsym(handle, "scipy_sgetrf_") != nullptr ? "scipy_" : "";
    if (dlsym(handle, (prefix_ + "sgetrf_").c_str()) == nullptr) {
      failure_ = "the library has no routine sgetrf_";
      return false;
    }
    handle_ = handle;
    set_threads = find<void(int)>("openblas_set_num_threads");
    if (set_threads != nullptr) get_threads = find<int()>("openblas_get_num_threads");
    return true;
  }

  void* handle_ = nullptr;
  std::string prefix_;
  std::string failure_;
};

// Never destroyed, since the evaluator's threads outlive `main`.
const Library& library(const char* op = "linalg") {
  static const Library* const instance = new Library;
  require<std::runtime_error>(
      instance->is_loaded(), op,
      "this op needs LAPACK, which could not be loaded: {}. Install it (on Debian and Ubuntu, "
      "libopenblas0 or liblapack3), or name a library with 32-bit integers in TREADLE_LAPACK",
      instance->failure());
  return *instance;
}

}  // namespace

void require_library(const char* op) { library(op); }

Serial::Serial() {
  if (library().get_threads != nullptr) threads_before_ = library().get_threads();
  if (threads_before_ != 1) library().set_threads(1);
}

Serial::~Serial() {
  if (threads_before_ != 1) library().set_threads(threads_before_);
}

Routine::Routine(Dtype dtype, const char* name) : name_(name) {
  const char* letter = is_complex(dtype) ? "c" : dtype == Dtype::float64 ? "d" : "s";
  const std::string symbol = std::string(letter) + name + "_";
  function_ = library().find(symbol);
  require<std::runtime_error>(function_ != nullptr, "linalg", "this LAPACK has no routine {}",
                              symbol);
}

void Routine::refuse(int argument) const {
  fail<std::runtime_error>("linalg", "LAPACK's {} refused argument {}", name_, argument);
}

}  // namespace treadle::lapack
