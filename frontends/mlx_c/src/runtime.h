#pragma once

// Devices, streams and process-wide settings.

#include "treadle/distributed.h"
#include "treadle/extension/devices.h"
#include "values.h"

namespace treadle::mlxc {

using DeviceInfo = std::map<std::string, std::variant<std::string, std::size_t>>;

/// A stream, with the device that the client asked for it on, for which the CPU may stand in.
class HeldStream : public Stream {
 public:
  HeldStream(Stream stream, Device named) : Stream(stream), named_(named) {}
  Device named_device() const { return named_; }

  friend bool operator==(const HeldStream& a, const HeldStream& b) {
    return a.index() == b.index() && a.named_ == b.named_;
  }

 private:
  Device named_;
};

struct HeldLocalStream {
  ThreadLocalStream streams;
  Device device;
};

TREADLE_HANDLE(mlx_device, Device);
TREADLE_HANDLE(mlx_device_info, DeviceInfo);
TREADLE_HANDLE(mlx_stream, HeldStream);
TREADLE_HANDLE(mlx_stream_thread_local, HeldLocalStream);
TREADLE_HANDLE(mlx_vector_stream, std::vector<HeldStream>);
TREADLE_HANDLE(mlx_distributed_group, distributed::Group);

int served_count(DeviceType type);
DeviceInfo info_of(Device device);
mlx_metal_device_info_t gpu_info();
std::string describe(Device device);
std::string describe(const HeldStream& stream);

void use_as_default(Device device);
/// The default device, which is called the GPU if the CPU stands in for that.
Device reported_default_device();
HeldStream default_stream_on(Device device);

/// Adds `stream` to `known_streams`.
HeldStream remembered(const HeldStream& stream);
/// The default stream, and those made since `forget_streams`.
std::vector<HeldStream> known_streams();
void forget_streams();

// Settings that only macOS acts on. They are kept for the client to read back.
std::size_t exchange_wired_limit(std::size_t limit);
std::string metallib_path();
void set_metallib_path(const std::string& path);

/// Profiles all ops until `stop_capture`, which writes the trace to `path`.
void start_capture(const std::string& path);
void stop_capture();

}  // namespace treadle::mlxc
