// The norms and RoPE, which prepare rows of features for attention.

#include "ops/nn/normalization.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cuda/backend.h"
#include "base/element.h"
#include "ops/nn/rope.h"

namespace treadle::cuda {
namespace {

NormParameters parameters_for(Launch& launch, const NormKind& kind, const View& x) {
  NormParameters parameters{};
  parameters.x = {launch.reads(x), walk_of(x, 0, -1)};
  parameters.length = x.length(-1);
  parameters.rows = x.size() / parameters.length;
  parameters.is_centered = kind.centered;
  parameters.eps = kind.eps;
  return parameters;
}

void norm(const Norm& op, const Call& call) {
  const View x = with_adjacent_rows(on_device(call.in()));
  const View out = overwrite_or_allocate(call.out(), call.inputs[0]);
  const View weight = op.kind.has_weight ? dense(on_device(call.in(1)), out.dtype) : View{};
  const View bias =
      op.kind.has_bias ? dense(on_device(node(call.inputs.back())), out.dtype) : View{};
  const int width = pack_width({&x, &out});
  Launch launch;
  NormParameters parameters = parameters_for(launch, op.kind, x);
  parameters.weight = launch.reads(weight);
  parameters.bias = launch.reads(bias);
  parameters.out = launch.writes(out);
  launch.run(kernel("normalization", "normalize", {x.dtype, out.dtype, width}, most_row_threads),
             grid_for_rows(parameters.rows, parameters.length / width), parameters);
}

void norm_gradient(const NormGradient& op, const Call& call) {
  const auto as_matrix = [](const View& view) {
    return with_adjacent_rows(merged(view, 0, view.rank() - 1));
  };
  const View x = as_matrix(on_device(call.in(0)));
  const View cotangent = as_matrix(on_device(call.in(1)));
  const View weight = op.kind.has_weight ? dense(on_device(call.in(2)), cotangent.dtype) : View{};
  const Index rows = x.length(0);
  const Index length = x.length(1);
  const Dtype lane = lane_dtype(x.dtype);
  const View moments = call.outputs.size() > 1 ? temporary({rows, 2}, lane) : View{};
  const View out = allocate_on_device(call.out(0));
  const int width = pack_width({&x, &cotangent});

  Launch launch;
  NormParameters parameters = parameters_for(launch, op.kind, x);
  parameters.cotangent = {launch.reads(cotangent), walk_of(cotangent, 0, -1)};
  parameters.weight = launch.reads(weight);
  parameters.moments = launch.writes(moments);
  parameters.out = launch.writes(out);
  launch.run(kernel("normalization", "normalize_gradient", {x.dtype, cotangent.dtype, width},
                    most_row_threads),
             grid_for_rows(rows, length / width), parameters);
  if (call.outputs.size() == 1) return;

  parameters.part_rows = std::max<Index>(16, ceil_div(rows, 1024));
  const View parts = temporary({ceil_div(rows, parameters.part_rows), length}, lane);
  const int columns = power_of_two(length / width / 4, warp_size, usual_threads);
  Launch summing;
  for (const View* read : {&x, &cotangent, &moments}) summing.reads(*read);
  parameters.out = summing.writes(parts);
  summing.run(kernel("normalization", "weight_gradient_parts", {x.dtype, cotangent.dtype, width}),
              {dimensions(ceil_div(length / width, columns), parts.length(0)), dimensions(columns)},
              parameters);
  fold_last_axis(allocate_on_device(call.out(1)), parts.transposed(), "add");
}

void rope(const Rope& op, const Call& call) {
  const View x = with_adjacent_rows(on_device(call.in()));
  const Node& offset = call.in(1);
  const bool is_by_value = offset.size == 1 && !offset.buffer.is_on_device();
  const View offsets = is_by_value ? View{} : on_device(offset);
  const View periods = call.inputs.size() > 2 ? dense(on_device(call.in(2))) : View{};
  const Index pairs = op.dims / 2;
  const Index columns = x.length(-1) - pairs;
  const Index heads = element_count(part(x.shape, 1, -2));
  // Angles are costly, so a thread keeps its own for as many heads as leave the GPU full.
  const Index each = std::clamp<Index>(x.size() / 2 / resident_threads(), 1, heads);
  const Index total = x.length(0) * x.length(-2) * ceil_div(heads, each) * columns;

  Launch launch;
  RopeParameters parameters{launch.reads(x),
                            launch.writes(allocate_on_device(call.out())),
                            launch.reads<Index>(offsets),
                            launch.reads<double>(periods),
                            walk_of(x, 1, -2),
                            x.stride(0),
                            x.stride(-2),
                            0,
                            offset.size > 1 ? offset.strides[0] : 0,
                            heads,
                            each,
                            x.length(-1),
                            pairs,
                            op.traditional,
                            total,
                            divisor(columns),
                            divisor(x.length(-2)),
                            divisor(ceil_div(heads, each)),
                            op.scale,
                            -std::log2(op.base) / static_cast<double>(pairs)};
  if (is_by_value) std::memcpy(&parameters.offset, offset.data, sizeof(Index));
  launch.run(kernel("rope", "rope", {x.dtype}), threads(total), parameters);
}

}  // namespace

void add_normalization(Routines& routines) {
  routines.add<Norm, norm>();
  routines.add<NormGradient, norm_gradient>();
  routines.add<Rope, rope>();
}

}  // namespace treadle::cuda
