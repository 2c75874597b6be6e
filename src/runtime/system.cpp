#include "runtime/system.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "treadle/memory.h"
#include "treadle/runtime.h"

namespace treadle {

std::vector<std::string> control_groups(const std::string& controller, const std::string& root) {
  std::vector<std::string> folders;
  std::ifstream membership(root + "/proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
    const bool unified = controllers == ",,";
    if (!unified && controllers.find("," + controller + ",") == std::string::npos) continue;
    const std::string top = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller);
    std::string path = line.substr(second + 1);
    for (; path.find('/') != std::string::npos; path.resize(path.rfind('/'))) {
      folders.push_back(top + path);
    }
    folders.push_back(top);
  }
  return folders;
}

double limit_in(const std::string& path, int position) {
  std::ifstream file(path);
  double value = 0;
  for (int i = 0; i <= position; ++i) file >> value;
  return file && value > 0 ? value : HUGE_VAL;
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool environment_flag(const char* name) {
  const std::string value = environment(name);
  return !value.empty() && value != "0";
}

std::size_t system_memory() {
  static const std::size_t bytes = [] {
    struct sysinfo info{};
    sysinfo(&info);
    double total = static_cast<double>(info.totalram + info.totalswap) * info.mem_unit;
    for (const std::string& folder : control_groups("memory")) {
      total = std::min(
          {total, limit_in(folder + "/memory.max"), limit_in(folder + "/memory.limit_in_bytes")});
    }
    return static_cast<std::size_t>(total);
  }();
  return bytes;
}

std::string processor_name() {
  std::ifstream description("/proc/cpuinfo");
  for (std::string line; std::getline(description, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

}  // namespace treadle
