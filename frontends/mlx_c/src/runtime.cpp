#include "runtime.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "treadle/memory.h"
#include "treadle/profile.h"
#include "treadle/runtime.h"

namespace treadle::mlxc {
namespace {

struct Settings {
  std::mutex mutex;
  std::vector<HeldStream> streams;
  Device named_default{DeviceType::gpu};  // As in MLX, wherever a GPU is available.
  std::size_t wired_limit = 0;
  std::string metallib_path;
  std::atomic<bool> is_capturing = false;
};

// Never destroyed, since other threads may still call at exit.
Settings& settings() {
  static auto* shared = new Settings;
  return *shared;
}

DeviceProperties served_properties(Device device) {
  if (!is_available(serving_device(device))) refuse("there is no " + describe(device));
  return properties_of(serving_device(device));
}

std::size_t working_set(const DeviceProperties& device) { return device.memory_size / 4 * 3; }

}  // namespace

int served_count(DeviceType type) { return device_count(serving_device({type}).type); }

DeviceInfo info_of(Device device) {
  const DeviceProperties properties = served_properties(device);
  return {{"architecture", properties.architecture},
          {"device_name", properties.name},
          {"memory_size", properties.memory_size},
          {"max_recommended_working_set_size", working_set(properties)}};
}

mlx_metal_device_info_t gpu_info() {
  const DeviceProperties properties = served_properties({DeviceType::gpu});
  mlx_metal_device_info_t info{.architecture = {},
                               .max_buffer_length = properties.memory_size,
                               .max_recommended_working_set_size = working_set(properties),
                               .memory_size = properties.memory_size};
  properties.architecture.copy(info.architecture, sizeof info.architecture - 1);
  return info;
}

std::string describe(Device device) {
  const std::string start = device.type == DeviceType::gpu ? "Device(gpu, " : "Device(cpu, ";
  return start + std::to_string(device.index) + ")";
}

std::string describe(const HeldStream& stream) {
  return "Stream(" + describe(stream.named_device()) + ", " + std::to_string(stream.index()) + ")";
}

void use_as_default(Device device) {
  set_default_device(serving_device(device));
  const std::lock_guard lock(settings().mutex);
  settings().named_default = device;
}

Device reported_default_device() {
  const Device actual = default_device();
  const std::lock_guard lock(settings().mutex);
  return serving_device(settings().named_default) == actual ? settings().named_default : actual;
}

HeldStream default_stream_on(Device device) {
  return {default_stream(serving_device(device)), device};
}

HeldStream remembered(const HeldStream& stream) {
  const std::lock_guard lock(settings().mutex);
  std::vector<HeldStream>& streams = settings().streams;
  const auto place = std::ranges::lower_bound(streams, stream.index(), {}, &Stream::index);
  if (place == streams.end() || place->index() != stream.index()) streams.insert(place, stream);
  return stream;
}

std::vector<HeldStream> known_streams() {
  remembered(default_stream_on(reported_default_device()));
  const std::lock_guard lock(settings().mutex);
  return settings().streams;
}

void forget_streams() {
  synchronize();
  const std::lock_guard lock(settings().mutex);
  settings().streams.clear();
}

std::size_t exchange_wired_limit(std::size_t limit) {
  const std::lock_guard lock(settings().mutex);
  return std::exchange(settings().wired_limit, limit);
}

std::string metallib_path() {
  const std::lock_guard lock(settings().mutex);
  return settings().metallib_path;
}

void set_metallib_path(const std::string& path) {
  const std::lock_guard lock(settings().mutex);
  settings().metallib_path = path;
}

void start_capture(const std::string& path) {
  treadle::start_capture(path);
  settings().is_capturing = true;
}

void stop_capture() {
  if (!settings().is_capturing.exchange(false)) refuse("no capture is running");
  treadle::stop_capture();
}

}  // namespace treadle::mlxc
