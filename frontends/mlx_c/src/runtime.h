#pragma once

// Devices, streams and process-wide settings.

#include "treadle/distributed.h"
#include "treadle/stream.h"
#include "values.h"

namespace treadle::mlxc {

using DeviceInfo = std::map<std::string, std::variant<std::string, std::size_t>>;

TREADLE_HANDLE(mlx_device, Device);
TREADLE_HANDLE(mlx_device_info, DeviceInfo);
TREADLE_HANDLE(mlx_stream, Stream);
TREADLE_HANDLE(mlx_stream_thread_local, ThreadLocalStream);
TREADLE_HANDLE(mlx_vector_stream, std::vector<Stream>);
TREADLE_HANDLE(mlx_distributed_group, distributed::Group);

/// The device that does the work of `device`: the CPU stands in for a machine's missing GPU.
Device serving(Device device);
int served_count(DeviceType type);
DeviceInfo info_of(Device device);
std::string describe(Device device);
std::string describe(Stream stream);

/// Adds `stream` to `known_streams`.
Stream remembered(Stream stream);
/// The default stream, and those made since `forget_streams`.
std::vector<Stream> known_streams();
void forget_streams();

// Settings that only macOS acts on. They are kept for the client to read back.
std::size_t exchange_wired_limit(std::size_t limit);
std::string metallib_path();
void set_metallib_path(const std::string& path);

/// Profiles all ops until `stop_capture`, which writes the trace to `path`.
void start_capture(const std::string& path);
void stop_capture();

}  // namespace treadle::mlxc
