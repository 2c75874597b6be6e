#include "ops/nn/gated_delta.h"

#include "backends/cpu/backend.h"
#include "kernels/gated_delta.h"

namespace treadle::cpu {
namespace {

// A tile keeps some rows of one head's state in L1, through all positions.
template <class T>
void run_steps(const Call& call) {
  constexpr Index tile_rows = 32;
  const Index length = call.in(2).shape[1];
  const Index heads = call.in(2).shape[2];
  const Index rows = call.in(2).shape[3];
  const Index columns = call.in(0).shape[3];
  const Index sharing = heads / call.in(0).shape[2];
  const Index tiles = ceil_div(rows, tile_rows);
  Arrays operands;
  for (const Array& input : call.inputs.first(5)) operands.push_back(with_adjacent_rows(input));
  const Node* mask = call.inputs.size() > 6 ? &call.in(6) : nullptr;
  const Reader first_state = reader(call.in(5));
  allocate(call.out(0));
  allocate(call.out(1));
  const auto step = kernels::gated_delta_kernels().of<T>().step;

  const auto run_tile = [&](Index tile) {
    const Index batch = tile / tiles / heads;
    const Index head = tile / tiles % heads;
    const Index row = tile % tiles * tile_rows;
    const Index count = std::min(tile_rows, rows - row);
    const Index start = ((batch * heads + head) * rows + row) * columns;
    T* const state = reinterpret_cast<T*>(call.out(1).data) + start;
    Writer(call.out(1).data, call.out(1).dtype)
        .write(start, count * columns, first_state.lanes(start, count * columns, state));
    for (Index t = 0; t < length; ++t) {
      T* const out = reinterpret_cast<T*>(call.out(0).data) +
                     ((batch * length + t) * heads + head) * rows + row;
      if (mask != nullptr && mask->data[batch * mask->strides[0] + t * mask->strides[1]] == 0) {
        std::fill_n(out, count, T{0});
        continue;
      }
      const auto at = [&](int operand, Index own_head) {
        const Node& in = node(operands[operand]);
        return reinterpret_cast<const T*>(in.data) + batch * in.strides[0] + t * in.strides[1] +
               own_head * in.strides[2];
      };
      step(out, state,
           {at(0, head / sharing), at(1, head / sharing), at(2, head) + row, at(3, head),
            operands[3].ndim() == 3, *at(4, head)},
           count, columns);
    }
  };
  parallel_each(call.in(2).shape[0] * heads * tiles,
                3 * length * std::min(rows, tile_rows) * columns, run_tile);
}

void gated_delta(const GatedDelta& /*op*/, const Call& call) {
  visit_precision(call.out().dtype, [&]<class T>(T) { run_steps<T>(call); });
}

}  // namespace

void add_gated_delta(Routines& routines) { routines.add<GatedDelta, gated_delta>(); }

}  // namespace treadle::cpu
