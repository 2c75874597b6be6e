#include "ops/nn/softmax.h"

#include "backends/cuda/backend.h"
#include "base/element.h"

namespace treadle::cuda {
namespace {

void run_on_rows(const char* function, const View& out, const View& x, const View& targets = {},
                 const View& cotangents = {}) {
  const Index length = x.length(-1);
  const int width = out.shape == x.shape ? pack_width({&x, &out}) : pack_width({&x});
  Launch launch;
  launch.run(kernel("softmax", function, {x.dtype, width}, most_row_threads),
             grid_for_rows(x.size() / length, length / width),
             SoftmaxParameters{{launch.reads(x), walk_of(x, 0, -1)},
                               launch.writes(out),
                               launch.reads<Index>(targets),
                               launch.reads(cotangents),
                               x.size() / length,
                               length});
}

void softmax(const Softmax& /*op*/, const Call& call) {
  const View x = with_adjacent_rows(on_device(call.in()));
  run_on_rows("softmax", overwrite_or_allocate(call.out(), call.inputs[0]), x);
}

void logsumexp(const LogSumExp& /*op*/, const Call& call) {
  fold_last_axis(allocate_on_device(call.out()), on_device(call.in()), "logsumexp");
}

View checked_targets(const Call& call) {
  const Shape& shape = call.in(1).shape;
  return checked_numbers("cross_entropy", call.in(1), shape, static_cast<int>(shape.size()),
                         call.in().shape.back());
}

void cross_entropy(const CrossEntropy& /*op*/, const Call& call) {
  const View targets = checked_targets(call);
  run_on_rows("cross_entropy", allocate_on_device(call.out()),
              with_adjacent_rows(on_device(call.in())), targets);
}

void cross_entropy_gradient(const CrossEntropyGradient& /*op*/, const Call& call) {
  const View targets = checked_targets(call);
  const View x = with_adjacent_rows(on_device(call.in()));
  const View cotangents = dense(on_device(call.in(2)), lane_dtype(x.dtype));
  run_on_rows("softmax", overwrite_or_allocate(call.out(), call.inputs[0]), x, targets, cotangents);
}

}  // namespace

void add_softmax(Routines& routines) {
  routines.add<Softmax, softmax>();
  routines.add<LogSumExp, logsumexp>();
  routines.add<CrossEntropy, cross_entropy>();
  routines.add<CrossEntropyGradient, cross_entropy_gradient>();
}

}  // namespace treadle::cuda
