#pragma once

// A GPU for tests: NVIDIA's driver, NVRTC and cuBLASLt, on the host. Work is queued, and runs only
// when somebody waits for it. Device memory is out of the process's reach at all other times.
//
// STAND_IN_FAULT makes it misbehave: "old_driver", "no_device", "slow_compiler", or a call's name
// and a count, such as "cuLaunchKernelEx 3" to refuse the third launch, or "kernel 3" to have the
// third kernel crash. STAND_IN_CAPABILITY is its compute capability, 90 by default. Its NVRTC knows
// those up to that. STAND_IN_IDLE=1 makes it as large as an H100, which checks each launch and runs
// none. STAND_IN_LOG names a file that gets a line for each compilation, kernel loaded, graph
// launched and product.

#include <functional>
#include <span>
#include <string>

#include "backends/cuda/api.h"

using namespace treadle::cuda::api;

#pragma GCC visibility push(default)
extern "C" {
#define DECLARE(symbol, Result, ...) Result symbol(__VA_ARGS__);
TREADLE_DRIVER_CALLS(DECLARE)
TREADLE_NVRTC_CALLS(DECLARE)
TREADLE_BLAS_CALLS(DECLARE)
#undef DECLARE
}
#pragma GCC visibility pop

namespace stand_in {

inline constexpr Status no_device = 100;
inline constexpr Status invalid_context = 201;
inline constexpr Status illegal_address = 700;
inline constexpr Status out_of_resources = 701;

inline constexpr int shared_capacity = 227 << 10;

/// Whether STAND_IN_FAULT asks for this call of `name` to fail.
bool is_sabotaged(const std::string& name);
bool is_idle();
int capability();
void log(const std::string& line);
bool has_context();

/// Whether the bytes lie within one allocation.
bool is_allocated(const void* start, std::size_t bytes);

/// Opens device memory to the process while it lives.
struct Access {
  Access();
  ~Access();
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
};

/// What it throws is the GPU's crash, after which every call fails.
using Work = std::function<void()>;
Status enqueue(Handle stream, Work work);

/// Empty if the launch is not valid.
Work launch_of(Handle function, Dimensions blocks, Dimensions threads, unsigned shared_bytes,
               void** extra);

}  // namespace stand_in
