#include "runtime/topology.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <numeric>

namespace treadle {
namespace {

std::vector<int> numbers(int first, int count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

std::string range(int first, int last) {
  return std::to_string(first) + "-" + std::to_string(last);
}

// A folder with the files in which Linux describes a machine.
class Machine : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& line) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << line << '\n';
  }

  struct Core {
    std::string siblings;
    std::string cache_sharers;
    std::string cache_size;
    int kilohertz;
  };
  void add_processor(int number, const Core& core) const {
    const std::string folder = "sys/devices/system/cpu/cpu" + std::to_string(number);
    write(folder + "/topology/thread_siblings_list", core.siblings);
    write(folder + "/cpufreq/cpuinfo_max_freq", std::to_string(core.kilohertz));
    write(folder + "/cache/index0/level", "1");
    write(folder + "/cache/index0/size", "48K");
    write(folder + "/cache/index2/level", "2");
    write(folder + "/cache/index2/size", core.cache_size);
    write(folder + "/cache/index2/shared_cpu_list", core.cache_sharers);
  }

  // Two sockets of 16 cores. The siblings are numbered from 32.
  void describe_server() const {
    for (const int number : numbers(0, 64)) {
      const std::string pair = std::to_string(number % 32) + "," + std::to_string(number % 32 + 32);
      add_processor(number, {pair, pair, "1280K", 3'500'000});
    }
    write("sys/devices/system/node/online", "0-1");
    write("sys/devices/system/node/node0/cpulist", "0-15,32-47");
    write("sys/devices/system/node/node1/cpulist", "16-31,48-63");
  }

  // Six fast cores with siblings, two clusters of four slower ones, and two that only save power.
  void describe_laptop() const {
    for (const int number : numbers(0, 12)) {
      const std::string pair = range(number / 2 * 2, number / 2 * 2 + 1);
      add_processor(number, {pair, pair, "2048K", 4'800'000});
    }
    for (const int number : numbers(12, 8)) {
      const std::string cluster = range(number / 4 * 4, number / 4 * 4 + 3);
      add_processor(number, {std::to_string(number), cluster, "2048K", 3'800'000});
    }
    for (const int number : numbers(20, 2))
      add_processor(number, {std::to_string(number), "20-21", "2048K", 2'500'000});
  }

  Topology read(const std::vector<int>& allowed) const { return Topology::read(root_, allowed); }

 private:
  std::filesystem::path root_ = testing::TempDir() + "topology" + std::to_string(getpid());
};

TEST_F(Machine, AServerGetsAThreadForEachCoreAndFillsOneSocketFirst) {
  describe_server();
  const Topology topology = read(numbers(0, 64));
  EXPECT_EQ(topology.default_threads(), 32);
  EXPECT_EQ(topology.cache_bytes(), 1280 << 10);
  for (int thread = 0; thread < 32; ++thread) {
    std::vector<int> socket = numbers(thread / 16 * 16, 16);
    for (const int sibling : numbers(socket[0] + 32, 16)) socket.push_back(sibling);
    EXPECT_EQ(topology.placement(thread), socket) << thread;
  }
}

TEST_F(Machine, AnAffinityMaskWins) {
  describe_server();
  const Topology topology = read({3, 20, 52});
  EXPECT_EQ(topology.default_threads(), 3);
  EXPECT_EQ(topology.placement(0), std::vector{3});
  EXPECT_EQ(topology.placement(1), (std::vector{20, 52}));
  EXPECT_EQ(topology.cache_bytes(), 640 << 10);
  EXPECT_TRUE(read(numbers(0, 16)).placement(5).empty());
}

TEST_F(Machine, AHybridLaptopLeavesOutItsSiblingsAndItsSlowestCores) {
  describe_laptop();
  const Topology topology = read(numbers(0, 22));
  EXPECT_EQ(topology.default_threads(), 14);
  EXPECT_EQ(topology.cache_bytes(), 512 << 10);
  std::vector<int> order;
  for (const Processor& processor : topology.processors) order.push_back(processor.number);
  EXPECT_EQ(order, (std::vector{0,  2,  4,  6, 8, 10, 12, 13, 14, 15, 16,
                                17, 18, 19, 1, 3, 5,  7,  9,  11, 20, 21}));
  EXPECT_EQ(read({20, 21}).default_threads(), 2);
}

TEST_F(Machine, AContainerKeepsToTheLeastQuotaAboveIt) {
  describe_server();
  write("proc/self/cgroup", "0::/pods/one");
  write("sys/fs/cgroup/pods/one/cpu.max", "max 100000");
  EXPECT_EQ(read(numbers(0, 64)).default_threads(), 32);
  write("sys/fs/cgroup/pods/cpu.max", "250000 100000");
  EXPECT_EQ(read(numbers(0, 64)).default_threads(), 3);
  EXPECT_EQ(read({7}).default_threads(), 1);
}

TEST_F(Machine, AnOlderContainerKeepsToItsQuota) {
  describe_server();
  write("proc/self/cgroup", "5:memory:/box\n4:cpu,cpuacct:/box");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "600000");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(read(numbers(0, 64)).default_threads(), 6);
}

TEST_F(Machine, WithNoDescriptionEachProcessorIsACore) {
  const Topology topology = read(numbers(0, 12));
  EXPECT_EQ(topology.default_threads(), 12);
  EXPECT_EQ(topology.cache_bytes(), 512 << 10);
  EXPECT_TRUE(topology.placement(3).empty());
}

}  // namespace
}  // namespace treadle
