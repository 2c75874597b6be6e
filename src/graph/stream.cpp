#include "treadle/stream.h"

#include <atomic>
#include <cstdio>
#include <map>
#include <mutex>

#include "base/error.h"
#include "graph/primitive.h"
#include "treadle/extension/devices.h"

namespace treadle {
namespace {

constexpr int device_types = 2;

// The first stream of each kind of device has the index of that kind.
std::atomic<int> next_stream{device_types};
std::atomic<int> next_thread_local_stream{0};

std::atomic<Device>& process_device() {
  static std::atomic<Device> device{
      Device{device_count(DeviceType::gpu) > 0 ? DeviceType::gpu : DeviceType::cpu}};
  return device;
}

struct Defaults {
  std::optional<Stream> streams[device_types];
  /// Overrides `process_device` inside a `StreamScope`.
  std::optional<Device> device;
  int open_scopes = 0;
};
thread_local Defaults defaults;

// Empty if the user neither has nor wants such a device.
std::string absence_of(DeviceType type) {
  const Backend* backend = backend_for(type);
  return backend != nullptr ? backend->absence() : "";
}

void require_available(const char* op, Device device) {
  if (is_available(device)) return;
  const std::string cause = absence_of(device.type);
  fail(op, "there is no {} device with index {}{}{}",
       device.type == DeviceType::gpu ? "gpu" : "cpu", device.index, cause.empty() ? "" : ": ",
       cause);
}

}  // namespace

int device_count(DeviceType type) {
  const Backend* backend = backend_for(type);
  return backend != nullptr ? backend->device_count() : 0;
}

bool is_available(Device device) {
  return device.index >= 0 && device.index < device_count(device.type);
}

Device serving_device(Device device) {
  if (device != Device{DeviceType::gpu} || is_available(device)) return device;
  static std::once_flag is_said;
  std::call_once(is_said, [] {
    const std::string cause = absence_of(DeviceType::gpu);
    if (!cause.empty())
      std::fprintf(stderr, "treadle: work for the GPU runs on the CPU, since %s\n", cause.c_str());
  });
  return {DeviceType::cpu};
}

DeviceProperties properties_of(Device device) {
  require_available("device_info", device);
  return backend_for(device.type)->properties();
}

Device default_device() { return defaults.device.value_or(process_device().load()); }

void set_default_device(Device device) {
  require_available("set_default_device", device);
  if (defaults.device) {
    defaults.device = device;
  } else {
    process_device() = device;
  }
}

Stream new_stream(Device device) {
  require_available("new_stream", device);
  return {device, next_stream++};
}

Stream default_stream(Device device) {
  const int type = static_cast<int>(device.type);
  std::optional<Stream>& stream = defaults.streams[type];
  if (!stream || stream->device_ != device) {
    require_available("default_stream", device);
    stream = Stream(device, device.index == 0 ? type : next_stream++);
  }
  return *stream;
}

void set_default_stream(Stream stream) {
  defaults.streams[static_cast<int>(stream.device().type)] = stream.resolved();
}

Stream::Stream(Device device) : Stream(default_stream(device)) {}

Stream Stream::resolved() const { return index_ < 0 ? default_stream(default_device()) : *this; }

ThreadLocalStream::ThreadLocalStream(Device device)
    : device_(device), index_(next_thread_local_stream++) {
  require_available("new_thread_local_stream", device);
}

ThreadLocalStream::operator Stream() const {
  thread_local std::map<int, Stream> streams;
  const auto found = streams.find(index_);
  return found != streams.end() ? found->second : streams[index_] = new_stream(device_);
}

StreamScope::StreamScope(Stream stream)
    : outer_(Stream().resolved()), replaced_(default_stream(stream.device())) {
  defaults.device = stream.device();
  ++defaults.open_scopes;
  set_default_stream(stream);
}

StreamScope::~StreamScope() {
  set_default_stream(replaced_);
  defaults.device = outer_.device();
  if (--defaults.open_scopes <= 0) {
    defaults.open_scopes = 0;  // A generator may leave its scope on another thread.
    defaults.device.reset();
  }
}

}  // namespace treadle
