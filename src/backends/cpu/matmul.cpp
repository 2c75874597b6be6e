#include "ops/linalg/matmul.h"

#include "backends/cpu/joined.h"
#include "backends/cpu/matmul_operands.h"
#include "backends/cpu/small_matmul.h"
#include "ops/quantized/quantized.h"

namespace treadle::cpu {
namespace {

// A task is a row of the result within a panel of `b`, which stays in cache for the rows after it.
void integer_matmul(const Call& call) {
  constexpr Index panel = 256;
  Node& out = call.out();
  allocate(out);
  const Array a = with_adjacent_rows(call.inputs[0]);
  const Array b = with_adjacent_rows(call.inputs[1]);
  const Shape batch = part(out.shape, 0, -2);
  const auto matrices = [&](const Array& x) {
    return Layout(batch,
                  broadcast_strides(part(x.shape(), 0, -2), part(node(x).strides, 0, -2), batch));
  };
  const Layout a_matrices = matrices(a);
  const Layout b_matrices = matrices(b);
  const Index a_stride = node(a).strides[a.ndim() - 2];
  const Index b_stride = node(b).strides[b.ndim() - 2];
  const Index rows = a.shape(-2);
  const Index depth = a.shape(-1);
  const Index columns = b.shape(-1);
  const Index panels = ceil_div(columns, panel);
  const Index size = item_size(out);
  const Index tasks = element_count(batch) * panels * rows;
  parallel_ranges(tasks, depth * std::min(panel, columns) + 64, [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      const Index row = task % rows;
      const Index column = task / rows % panels * panel;
      const Index matrix = task / rows / panels;
      kernels::active().fold->combine_rows(
          out.dtype, out.data + ((matrix * rows + row) * columns + column) * size,
          node(a).data + (a_matrices.offset(matrix) + row * a_stride) * size,
          node(b).data + (b_matrices.offset(matrix) + column) * size, b_stride, depth,
          std::min(panel, columns - column));
    }
  });
}

template <class P>
void matmul(const P& /*op*/, const Call& call) {
  if (is_small_batch(call)) return multiply_small_batch(call);
  if (!multiply_together({&call, 1})) integer_matmul(call);
}

}  // namespace

MatmulProblem matmul_problem(const Call& call) {
  const Index depth = call.in().shape.back();
  if (typeid(call.primitive) == typeid(QuantizedMatmul)) {
    const auto& op = static_cast<const QuantizedMatmul&>(call.primitive);
    return {op.gathered ? "gather_qmm" : "quantized_matmul",
            {with_adjacent_rows(call.inputs[0]), false},
            {call.inputs.subspan(1, op.packing.parts()), op.packing, op.transpose},
            depth,
            op.gathered ? &call.in(call.inputs.size() - 2) : nullptr,
            op.gathered ? &node(call.inputs.back()) : nullptr};
  }
  MatmulProblem problem{"gather_mm", {call.inputs[0], false}, {call.inputs[1], true}, depth};
  if (typeid(call.primitive) == typeid(GatherMatmul)) {
    problem.a_indices = &call.in(2);
    problem.b_indices = &call.in(3);
    return problem;
  }
  const auto& op = static_cast<const Matmul&>(call.primitive);
  problem.op = "matmul";
  problem.addend = op.has_addend ? &call.in(2) : nullptr;
  problem.alpha = op.alpha;
  problem.beta = op.beta;
  return problem;
}

void add_matmul(Routines& routines) {
  routines.add<Matmul, matmul<Matmul>>();
  routines.add<GatherMatmul, matmul<GatherMatmul>>();
  routines.add<QuantizedMatmul, matmul<QuantizedMatmul>>();
}

}  // namespace treadle::cpu
