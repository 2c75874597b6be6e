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
  std::vector<Stream> streams;
  std::size_t wired_limit = 0;
  std::string metallib_path;
  std::atomic<bool> is_capturing = false;
};

// Never destroyed, since other threads may still call at exit.
Settings& settings() {
  static auto* shared = new Settings;
  return *shared;
}

}  // namespace

Device serving(Device device) {
  const bool has_no_gpu = device_count(DeviceType::gpu) == 0;
  return has_no_gpu ? Device{DeviceType::cpu, device.index} : device;
}

int served_count(DeviceType type) { return device_count(serving({type}).type); }

DeviceInfo info_of(Device device) {
  if (!is_available(serving(device))) refuse("there is no " + describe(device));
  const DeviceProperties properties = properties_of(serving(device));
  return {{"architecture", properties.architecture},
          {"device_name", properties.name},
          {"memory_size", properties.memory_size},
          {"max_recommended_working_set_size", properties.memory_size / 4 * 3}};
}

std::string describe(Device device) {
  const std::string start = device.type == DeviceType::gpu ? "Device(gpu, " : "Device(cpu, ";
  return start + std::to_string(device.index) + ")";
}

std::string describe(Stream stream) {
  return "Stream(" + describe(stream.device()) + ", " + std::to_string(stream.index()) + ")";
}

Stream remembered(Stream stream) {
  const std::lock_guard lock(settings().mutex);
  std::vector<Stream>& streams = settings().streams;
  const auto place = std::ranges::lower_bound(streams, stream.index(), {}, &Stream::index);
  if (place == streams.end() || *place != stream) streams.insert(place, stream);
  return stream;
}

std::vector<Stream> known_streams() {
  remembered(Stream().resolved());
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
