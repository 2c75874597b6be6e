#include "base/system.h"

#include <sched.h>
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
namespace {

// The folders of this process's control group and its ancestors, for version 2 and version 1.
std::vector<std::string> control_groups(const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream membership("/proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
    const bool unified = controllers == ",,";
    if (!unified && controllers.find("," + controller + ",") == std::string::npos) continue;
    const std::string root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller;
    std::string path = line.substr(second + 1);
    for (; path.find('/') != std::string::npos; path.resize(path.rfind('/'))) {
      folders.push_back(root + path);
    }
    folders.push_back(root);
  }
  return folders;
}

// The file's word at `position` as a positive number, or infinity for "max", -1 or no file.
double limit_in(const std::string& path, int position = 0) {
  std::ifstream file(path);
  double value = 0;
  for (int i = 0; i <= position; ++i) file >> value;
  return file && value > 0 ? value : HUGE_VAL;
}

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool environment_flag(const char* name) {
  const std::string value = environment(name);
  return !value.empty() && value != "0";
}

int usable_processors() {
  cpu_set_t mask;
  const bool has_mask = sched_getaffinity(0, sizeof mask, &mask) == 0;
  double count = has_mask ? CPU_COUNT(&mask) : get_nprocs();
  const auto limit_to = [&](double quota, double period) {
    if (std::isfinite(period)) count = std::min(count, std::ceil(quota / period));
  };
  for (const std::string& folder : control_groups("cpu")) {
    limit_to(limit_in(folder + "/cpu.max"), limit_in(folder + "/cpu.max", 1));
    limit_to(limit_in(folder + "/cpu.cfs_quota_us"), limit_in(folder + "/cpu.cfs_period_us"));
  }
  return std::max(1, static_cast<int>(count));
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
