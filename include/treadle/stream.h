#pragma once

#include <cstdint>
#include <string>

#include "treadle/extension/visibility.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

enum class DeviceType : std::uint8_t { cpu, gpu };

struct Device {
  DeviceType type = DeviceType::cpu;
  int index = 0;

  friend bool operator==(const Device&, const Device&) = default;
};

/// Where an op runs. `Stream{}` stands for the calling thread's default stream, and a device for
/// its default stream. Any thread may use any stream.
class Stream {
 public:
  Stream() = default;
  Stream(Device device);
  Stream(DeviceType type) : Stream(Device{type}) {}

  /// This stream, or the one that `Stream{}` stands for now.
  Stream resolved() const;
  Device device() const { return index_ < 0 ? resolved().device_ : device_; }
  int index() const { return index_ < 0 ? resolved().index_ : index_; }

  friend bool operator==(const Stream& a, const Stream& b) { return a.index() == b.index(); }

 private:
  friend Stream new_stream(Device device);
  friend Stream default_stream(Device device);
  Stream(Device device, int index) : device_(device), index_(index) {}

  Device device_;
  int index_ = -1;
};

bool is_available(Device device);
int device_count(DeviceType type);
struct DeviceProperties {
  std::string name;
  /// Such as "x86_64" or "sm_90".
  std::string architecture;
  std::size_t memory_size = 0;
};
/// Throws if there is no such device, and says why.
DeviceProperties properties_of(Device device);
/// At first the GPU, if there is one.
Device default_device();
void set_default_device(Device device);

Stream new_stream(Device device);
/// The calling thread's default stream on `device`.
Stream default_stream(Device device);
void set_default_stream(Stream stream);
/// Waits for all that `async_eval` has queued, and throws the first error there that no `eval` has.
void synchronize(Stream stream = {});

/// One stream for each thread that uses it.
class ThreadLocalStream {
 public:
  explicit ThreadLocalStream(Device device);
  Device device() const { return device_; }
  int index() const { return index_; }
  operator Stream() const;

 private:
  Device device_;
  int index_;
};

/// Makes `stream` and its device the calling thread's defaults while it lives.
class StreamScope {
 public:
  explicit StreamScope(Stream stream);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  Stream outer_;
  Stream replaced_;
};

}  // namespace treadle
TREADLE_PUBLIC_END
