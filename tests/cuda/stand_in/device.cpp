// The device, its context and its memory.

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>

#include "base/shape.h"
#include "runtime/system.h"
#include "stand_in.h"

namespace stand_in {
namespace {

// Small, so that small arrays take the paths of large ones.
const std::size_t memory_size = is_idle() ? 80UL << 30 : 64 << 20;
const int multiprocessors = is_idle() ? 132 : 2;

thread_local int context_depth = 0;

struct Memory {
  char* start = static_cast<char*>(
      mmap(nullptr, memory_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<const char*, std::size_t> allocations;
  std::recursive_mutex mutex;
  int accesses = 0;
};
Memory& memory() {
  static auto* const instance = new Memory;
  return *instance;
}

}  // namespace

bool is_sabotaged(const std::string& name) {
  static std::atomic<int> calls = 0;
  const std::string fault = treadle::environment("STAND_IN_FAULT");
  return fault == name ||
         (fault.starts_with(name + ' ') && ++calls == std::stoi(fault.substr(name.size())));
}

bool is_idle() {
  static const bool idle = treadle::environment("STAND_IN_IDLE") == "1";
  return idle;
}

int capability() {
  const std::string text = treadle::environment("STAND_IN_CAPABILITY");
  return text.empty() ? 90 : std::stoi(text);
}

void log(const std::string& line) {
  if (FILE* file = std::fopen(treadle::environment("STAND_IN_LOG").c_str(), "a")) {
    std::fprintf(file, "%d %s\n", getpid(), line.c_str());
    std::fclose(file);
  }
}

bool has_context() { return context_depth > 0; }

bool is_allocated(const void* start, std::size_t bytes) {
  const std::lock_guard lock(memory().mutex);
  const auto* first = static_cast<const char*>(start);
  auto holder = memory().allocations.upper_bound(first);
  if (holder == memory().allocations.begin()) return false;
  --holder;
  return first + bytes <= holder->first + holder->second;
}

Access::Access() {
  memory().mutex.lock();
  if (memory().accesses++ == 0) mprotect(memory().start, memory_size, PROT_READ | PROT_WRITE);
}
Access::~Access() {
  if (--memory().accesses == 0 && !is_idle()) mprotect(memory().start, memory_size, PROT_NONE);
  memory().mutex.unlock();
}

}  // namespace stand_in

using namespace stand_in;

Status cuInit(unsigned /*flags*/) { return is_sabotaged("no_device") ? no_device : 0; }

Status cuDriverGetVersion(int* version) {
  *version = is_sabotaged("old_driver") ? 11080 : 13000;
  return 0;
}

Status cuGetErrorString(Status status, const char** text) {
  switch (status) {
    case no_device: *text = "the stand-in has no device"; break;
    case invalid_context: *text = "the thread has no context"; break;
    case illegal_address: *text = "a kernel has crashed"; break;
    case out_of_resources: *text = "the stand-in refuses"; break;
    default: *text = "an argument is not valid";
  }
  return 0;
}

Status cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 ? 0 : invalid_value;
}

Status cuDeviceGetName(char* name, int length, int /*device*/) {
  std::snprintf(name, length, "stand-in");
  return 0;
}

Status cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  switch (attribute) {
    case multiprocessor_count: *value = multiprocessors; break;
    case capability_major: *value = capability() / 10; break;
    case capability_minor: *value = capability() % 10; break;
    case most_shared_bytes: *value = shared_capacity; break;
    default: return invalid_value;
  }
  return 0;
}

Status cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  *bytes = memory_size;
  return 0;
}

Status cuDevicePrimaryCtxRetain(Handle* context, int /*device*/) {
  *context = &memory();
  return 0;
}

Status cuCtxPushCurrent_v2(Handle context) {
  if (context != &memory()) return invalid_context;
  ++context_depth;
  return 0;
}

Status cuCtxPopCurrent_v2(Handle* context) {
  if (!has_context()) return invalid_context;
  --context_depth;
  *context = &memory();
  return 0;
}

Status cuMemAlloc_v2(void** data, std::size_t bytes) {
  if (!has_context()) return invalid_context;
  if (bytes == 0) return invalid_value;
  const Access access;
  char* free = memory().start;
  for (const auto& [start, size] : memory().allocations) {
    if (free + bytes <= start) break;
    free = memory().start + treadle::round_up(start + size - memory().start, 256);
  }
  if (bytes > static_cast<std::size_t>(memory().start + memory_size - free)) return out_of_memory;
  memory().allocations[free] = bytes;
  *data = is_idle() ? free : std::memset(free, 0xff, bytes);  // NaN, so that reading it shows.
  return 0;
}

Status cuMemFree_v2(void* data) {
  if (!has_context()) return invalid_context;
  const std::lock_guard lock(memory().mutex);
  return memory().allocations.erase(static_cast<char*>(data)) == 1 ? 0 : invalid_value;
}

Status cuMemHostAlloc(void** data, std::size_t bytes, unsigned /*flags*/) {
  *data = std::malloc(bytes);
  return has_context() ? 0 : invalid_context;
}
