#include "ops/nn/pooling.h"

#include "backends/cuda/backend.h"
#include "backends/cuda/windows.h"
#include "base/element.h"

namespace treadle::cuda {
namespace {

// The kernels of windows.cuh for one pool.
class Pooler {
 public:
  Pooler(const PoolShape& pool, const Shape& input, const Shape& result, Dtype dtype)
      : windows_(windows_between(input, result)),
        rank_(static_cast<int>(pool.window.size())),
        channels_(input.back()),
        dtype_(dtype) {
    if (element_count(input) == 0 || element_count(result) == 0 || pool.is_dilated())
      throw Unsupported();
    for (int i = 0; i < rank_; ++i) {
      WindowAxis& axis = windows_.axes[3 - rank_ + i];
      axis.taps = divisor(pool.window[i]);
      axis.stride = divisor(pool.stride[i]);
      axis.start = -pool.padding[i];
    }
  }

  void run(const char* function, bool takes_maximum, const View& out, const View& image,
           const View& result = {}, const View& cotangent = {}) const {
    const int widest = widest_pack(size_of(dtype_));
    const int width = channels_ % widest == 0 ? widest : 1;
    Launch launch;
    launch.run(kernel("windows", function, {dtype_, width, rank_, takes_maximum}),
               threads(out.size() / width),
               PoolParameters{launch.reads(image), launch.reads(result), launch.reads(cotangent),
                              launch.writes(out), windows_, divisor(channels_), out.size()});
  }

 private:
  Windows windows_;
  int rank_;
  Index channels_;
  Dtype dtype_;
};

void pool(const Pool& op, const Call& call) {
  const Pooler pooler(op.shape, call.in().shape, call.out().shape, call.out().dtype);
  pooler.run("pool", op.takes_maximum, allocate_on_device(call.out()), dense(on_device(call.in())));
}

void pool_gradient(const PoolGradient& op, const Call& call) {
  const Dtype dtype = call.out().dtype;
  const Pooler pooler(op.shape, call.out().shape, call.in().shape, dtype);
  const View cotangent = dense(on_device(call.in(0)), dtype);
  const View out = allocate_on_device(call.out());
  if (!op.takes_maximum) return pooler.run("pool_gradient", false, out, {}, {}, cotangent);
  const View image = dense(on_device(call.in(1)));
  const View result = dense(on_device(call.in(2)));
  if (op.shape.first_wins) {
    const View firsts = temporary(result.shape, Dtype::int64);
    pooler.run("find_first_maxima", true, firsts, image, result);
    return pooler.run("first_maximum_gradient", true, out, {}, firsts, cotangent);
  }
  const View shares = temporary(result.shape, lane_dtype(dtype));
  pooler.run("share_among_ties", true, shares, image, result, cotangent);
  pooler.run("pool_gradient", true, out, image, result, shares);
}

}  // namespace

void add_pooling(Routines& routines) {
  routines.add<Pool, pool>();
  routines.add<PoolGradient, pool_gradient>();
}

}  // namespace treadle::cuda
