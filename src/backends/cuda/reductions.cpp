#include <algorithm>

#include "backends/cuda/backend.h"
#include "base/element.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/scan.h"

namespace treadle::cuda {
namespace {

// How threads share a fold of the last axis.
struct FoldPlan {
  bool is_across;
  int width = 1;
  int lanes;
  Index blocks;
  Index parts = 1;
  Index part_length;

  FoldPlan(const View& in, bool has_packs) {
    const Index length = in.length(-1);
    const Index outputs = in.size() / length;
    const Layout kept(part(in.shape, 0, -1), part(in.strides, 0, -1));
    is_across = outputs > 1 && std::abs(kept.strides.back()) < std::abs(in.stride(-1));
    const View adjacent =
        is_across ? in.with(join({length}, kept.shape), join({in.stride(-1)}, kept.strides)) : in;
    if (has_packs && in.size() >= 4096) width = pack_width({&adjacent});
    const Index columns = is_across ? outputs / width : outputs;
    const Index loads = is_across ? length : length / width;
    lanes =
        power_of_two(loads / 4, 1, usual_threads / (is_across ? power_of_two(columns, 1, 32) : 1));
    blocks = ceil_div(columns, usual_threads / lanes);
    // More parts fill the GPU, and keep each thread's running sum short.
    const Index each = loads / lanes;
    const Index filling = ceil_div(resident_threads() / usual_threads, blocks);
    if (each > 16) parts = std::min<Index>({std::max(filling, each / 256), each / 8, 65535});
    part_length = round_up(ceil_div(length, parts), width);
    parts = ceil_div(length, part_length);
  }
};

// A total takes at most 16 bytes. Views of totals count them as their elements.
void fold_in_passes(const View& out, const View& in, const std::string& fold, bool reads_totals) {
  const FoldPlan plan(in, !reads_totals);
  const bool is_last = plan.parts == 1;
  const View to = is_last ? out : temporary({plan.parts, out.size(), 2}, Dtype::uint64);
  const int others = usual_threads / plan.lanes;
  Launch launch;
  launch.run(kernel("reductions", "fold_axis",
                    {fold, reads_totals ? "void" : type_name(in.dtype),
                     is_last ? type_name(out.dtype) : "void", plan.width, plan.is_across}),
             {dimensions(plan.blocks, plan.parts),
              plan.is_across ? dimensions(others, plan.lanes) : dimensions(plan.lanes, others)},
             FoldParameters{launch.reads(in), launch.writes(to), walk_of(in, 0, -1), out.size(),
                            in.length(-1), in.stride(-1), plan.part_length});
  if (!is_last) fold_in_passes(out, to.with({out.size(), plan.parts}, {1, out.size()}), fold, true);
}

void reduce(const Reduce& op, const Call& call) {
  const View in = on_device(call.in());
  Axes order = other_axes(op.axes, in.rank());
  const int kept = static_cast<int>(order.size());
  // The order of the folded axes is free, and this one lets most of them merge.
  order.append(op.axes.begin(), op.axes.end());
  std::stable_sort(order.begin() + kept, order.end(),
                   [&](int a, int b) { return in.strides[a] > in.strides[b]; });
  fold_last_axis(allocate_on_device(call.out()), merged(in.permuted(order), kept, in.rank()),
                 info(op.fn).op);
}

void arg_reduce(const ArgReduce& op, const Call& call) {
  fold_last_axis(allocate_on_device(call.out()), on_device(call.in()),
                 std::string("arg") + info(op.fn).op);
}

void scan_last_axis(const View& out, const View& in, const std::string& fold) {
  const Index length = in.length(-1);
  const Index lines = in.size() / length;
  const Index chunks = ceil_div(length, scan_chunk);
  const bool by_lines = length <= 32 || (out.stride(-1) >= 32 && lines >= 4 * length);
  const auto pass = [&](const View& results, const View& totals, const View& carries) {
    Launch launch;
    launch.run(
        kernel("reductions", by_lines ? "scan_lines" : "scan_chunks", {fold, in.dtype, out.dtype}),
        threads(by_lines ? lines : lines * chunks * usual_threads),
        ScanParameters{launch.reads(in), launch.writes(results), launch.writes(totals),
                       launch.reads(carries), walk_of(in, 0, -1), walk_of(out, 0, -1), lines,
                       length, in.stride(-1), out.stride(-1), divisor(chunks)});
  };
  if (by_lines || chunks == 1) return pass(out, {}, {});
  const View totals = temporary({lines, chunks}, lane_dtype(in.dtype));
  const View carries = temporary(totals.shape, totals.dtype);
  pass({}, totals, {});
  scan_last_axis(carries, totals, fold);
  pass(out, {}, carries);
}

void scan(const Scan& op, const Call& call) {
  const View in = on_device(call.in());
  Axes order = other_axes({op.axis + in.rank()}, in.rank());
  order.push_back(op.axis + in.rank());
  scan_last_axis(allocate_on_device(call.out()).permuted(order), in.permuted(order),
                 fold_type(info(op.fn).op, in.dtype));
}

}  // namespace

std::string fold_type(const std::string& name, Dtype dtype) {
  return instance(("fold::" + name).c_str(), {lane_dtype(dtype)});
}

void fold_last_axis(const View& out, const View& in, const std::string& name) {
  if (in.size() == 0) throw Unsupported();
  fold_in_passes(out, in, fold_type(name, in.dtype), false);
}

void add_reductions(Routines& routines) {
  routines.add<Reduce, reduce>();
  routines.add<ArgReduce, arg_reduce>();
  routines.add<Scan, scan>();
}

}  // namespace treadle::cuda
