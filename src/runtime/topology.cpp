#include "runtime/topology.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <numeric>
#include <set>
#include <sstream>

#include "runtime/system.h"

namespace treadle {
namespace {

// A list such as "0-3,8". Empty if the file is missing.
std::vector<int> numbers_in(const std::string& path) {
  std::vector<int> numbers;
  std::ifstream file(path);
  for (std::string range; std::getline(file, range, ',');) {
    std::istringstream ends(range);
    int first = 0;
    int last = 0;
    char dash = 0;
    if (!(ends >> first)) break;
    if (!(ends >> dash >> last)) last = first;
    for (int number = first; number <= last; ++number) numbers.push_back(number);
  }
  return numbers;
}

// Zero if the file is missing.
double number_in(const std::string& path) {
  double number = 0;
  std::ifstream(path) >> number;
  return number;
}

Processor read_processor(const std::string& root, int number) {
  const std::string folder = root + "/sys/devices/system/cpu/cpu" + std::to_string(number);
  const std::vector<int> siblings = numbers_in(folder + "/topology/thread_siblings_list");
  Processor processor{number, siblings.empty() ? number : siblings[0]};
  processor.speed = number_in(folder + "/cpu_capacity");
  if (processor.speed == 0) processor.speed = number_in(folder + "/cpufreq/cpuinfo_max_freq");
  for (int index = 0; index < 4; ++index) {
    const std::string cache = folder + "/cache/index" + std::to_string(index);
    if (number_in(cache + "/level") != 2) continue;
    const std::size_t cores =
        numbers_in(cache + "/shared_cpu_list").size() / std::max<std::size_t>(siblings.size(), 1);
    processor.cache_bytes = static_cast<Index>(number_in(cache + "/size")) * 1024 /
                            static_cast<Index>(std::max<std::size_t>(cores, 1));
  }
  return processor;
}

int read_quota(const std::string& root) {
  double quota = HUGE_VAL;
  const auto limit_to = [&](double time, double period) {
    if (std::isfinite(period)) quota = std::min(quota, std::ceil(time / period));
  };
  for (const std::string& folder : control_groups("cpu", root)) {
    limit_to(limit_in(folder + "/cpu.max"), limit_in(folder + "/cpu.max", 1));
    limit_to(limit_in(folder + "/cpu.cfs_quota_us"), limit_in(folder + "/cpu.cfs_period_us"));
  }
  return std::isfinite(quota) ? static_cast<int>(quota) : 0;
}

// The others would hold up every stage that they take part in.
bool is_fast_enough(const Processor& processor) { return processor.speed > 0.55; }

}  // namespace

Topology Topology::read(const std::string& root, const std::vector<int>& allowed) {
  std::map<int, int> nodes;
  const std::string node_folder = root + "/sys/devices/system/node";
  for (const int node : numbers_in(node_folder + "/online")) {
    for (const int number : numbers_in(node_folder + "/node" + std::to_string(node) + "/cpulist"))
      nodes[number] = node;
  }
  Topology topology{{}, read_quota(root)};
  double fastest = 0;
  std::map<int, int> taken;  // By core.
  std::map<int, int> turns;  // By processor: how many of its siblings come before it.
  for (const int number : allowed) {
    Processor& processor = topology.processors.emplace_back(read_processor(root, number));
    processor.node = nodes[number];
    fastest = std::max(fastest, processor.speed);
    turns[number] = taken[processor.core]++;
  }
  for (Processor& processor : topology.processors)
    processor.speed = processor.speed > 0 ? processor.speed / fastest : 1;
  std::ranges::stable_sort(topology.processors, {}, [&](const Processor& processor) {
    return std::tuple(!is_fast_enough(processor), turns[processor.number], processor.node,
                      -processor.speed);
  });
  return topology;
}

Topology Topology::current() {
  std::vector<int> allowed;
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) {
    for (int number = 0; number < CPU_SETSIZE; ++number) {
      if (CPU_ISSET(number, &mask)) allowed.push_back(number);
    }
  } else {  // The machine has more processors than a mask.
    allowed.resize(get_nprocs());
    std::iota(allowed.begin(), allowed.end(), 0);
  }
  return read("", allowed);
}

int Topology::usable_processors() const {
  const int allowed = std::max(1, static_cast<int>(processors.size()));
  return quota > 0 ? std::min(quota, allowed) : allowed;
}

int Topology::default_threads() const {
  constexpr std::size_t few_cores = 4;
  std::set<int> cores;
  int siblings = 0;
  for (const Processor& processor : processors) {
    if (is_fast_enough(processor)) siblings += cores.insert(processor.core).second ? 0 : 1;
  }
  const int wanted = static_cast<int>(cores.size()) + (cores.size() <= few_cores ? siblings : 0);
  return std::clamp(wanted, 1, usable_processors());
}

std::vector<int> Topology::placement(int index) const {
  std::vector<int> numbers;
  for (const Processor& processor : processors) {
    if (processor.node == processors[index % processors.size()].node)
      numbers.push_back(processor.number);
  }
  if (numbers.size() == processors.size()) numbers.clear();
  std::ranges::sort(numbers);
  return numbers;
}

Index Topology::cache_bytes() const {
  constexpr Index usual = 512 << 10;
  const auto used = std::min<std::size_t>(default_threads(), processors.size());
  Index least = 0;
  for (std::size_t i = 0; i < used; ++i) {
    const auto threads =
        std::count_if(processors.begin(), processors.begin() + used,
                      [&](const Processor& p) { return p.core == processors[i].core; });
    const Index share = processors[i].cache_bytes / threads;
    least = i == 0 ? share : std::min(least, share);
  }
  return least > 0 ? least : usual;
}

Index thread_cache_bytes() {
  static const Index bytes = Topology::current().cache_bytes();
  return bytes;
}

}  // namespace treadle
