#include <mutex>
#include <utility>

#include "base/error.h"
#include "io/file.h"
#include "treadle/profile.h"

namespace treadle {
namespace {

struct Capture {
  std::mutex mutex;
  std::unique_ptr<Profile> profile;
  std::string path;
};

Capture& the_capture() {
  static auto* const capture = new Capture;
  return *capture;
}

}  // namespace

void start_capture(const std::string& path) {
  Capture& capture = the_capture();
  const std::lock_guard lock(capture.mutex);
  require<std::runtime_error>(!capture.profile, "start_capture",
                              "a capture to '{}' is already running", capture.path);
  const OutputFile trial("start_capture", path);  // A bad path shows now, before the work is done.
  capture.path = path;
  capture.profile = std::make_unique<Profile>();
}

void stop_capture() {
  Capture& capture = the_capture();
  const std::lock_guard lock(capture.mutex);
  const std::unique_ptr<Profile> profile = std::move(capture.profile);
  if (!profile) return;
  profile->stop();
  profile->save_trace(capture.path);
}

}  // namespace treadle
