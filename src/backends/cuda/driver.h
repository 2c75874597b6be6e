#pragma once

// Finds NVIDIA's libraries and the first GPU.

#include <filesystem>
#include <string>

#include "backends/cuda/api.h"
#include "treadle/stream.h"

namespace treadle::cuda {

using api::Handle;

struct Driver : api::Calls {
  /// Why there is no GPU, as a clause. If it is not empty, nothing else is valid.
  std::string absence;
  int device = 0;
  DeviceProperties properties;
  int capability = 0;  ///< Such as 90.
  /// What kernels are compiled for. If NVRTC does not know the GPU, this is an older capability,
  /// and the driver finishes their PTX.
  int compiled_capability = 0;
  int multiprocessors = 0;
  int most_shared_bytes = 0;
  int nvrtc_version = 0;
  std::filesystem::path nvrtc_folder;
};

/// Loads the libraries at the first call.
const Driver& driver();

/// Why there is no GPU, if the user has asked for one, or has a driver and has not decided.
std::string notable_absence();

/// Whether this process was forked after that, and so must not call the driver.
bool is_forked();

/// Throws `std::runtime_error` with the driver's reason. `action` follows "cannot".
void check(api::Status status, const char* action);

/// Makes the GPU's primary context the thread's own while it lives.
class ContextScope {
 public:
  ContextScope();
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
};

}  // namespace treadle::cuda
