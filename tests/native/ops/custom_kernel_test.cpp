#include "treadle/custom_kernel.h"

#include <cstdlib>
#include <filesystem>

#include "support.h"

namespace treadle::test {
namespace {

// Each instruction set has its own flags, and its own registers to keep across a wait.
TEST(CustomKernel, FibersKeepTheirValuesAcrossWaits) {
  std::string cache = testing::TempDir() + "kernels-XXXXXX";
  ASSERT_NE(mkdtemp(cache.data()), nullptr);
  setenv("TREADLE_KERNEL_CACHE", cache.c_str(), 1);
  const fast::CustomKernel centre = fast::metal_kernel({"centre", {"x"}, {"out"}, R"(
      threadgroup float sums[2];
      const uint first = 16 * thread_position_in_grid.x;
      float own[16], total = 0;
      for (int i = 0; i < 16; ++i) total += own[i] = half(x[first + i]);
      sums[simdgroup_index_in_threadgroup] = simd_sum(total);
      threadgroup_barrier(mem_flags::mem_threadgroup);
      for (int i = 0; i < 16; ++i) out[first + i] = own[i] - (sums[0] + sums[1]);)"});
  const Array x = reshape(arange(0, 2048, 1, Dtype::float32), {2, 1024});
  const Array out = centre({x}, {{x.shape()}, {x.dtype()}, {128, 1, 1}, {64, 1, 1}})[0];
  EXPECT_TRUE(identical(out, x - sum(x, 1, true)));
  unsetenv("TREADLE_KERNEL_CACHE");
  std::filesystem::remove_all(cache);
}

}  // namespace
}  // namespace treadle::test
