#include "ops/linalg/matmul.h"

#include <algorithm>

#include "backends/cuda/backend.h"

namespace treadle::cuda {
namespace {

// (matrices, rows, columns).
View stacked(const View& view) { return merged(view, 0, view.rank() - 2); }

// The matrices that `indices` pick from `operand`, a piece at a time. They keep their layout.
class Picker {
 public:
  Picker(const char* op, const View& operand, const Node& indices, const Shape& batch, Index piece)
      : turns_(operand.stride(-2) == 1),
        matrices_(stacked(turns_ ? operand.transposed() : operand)),
        offsets_(checked_numbers(op, indices, batch, 0, matrices_.length(0), matrices_.stride(0))),
        picked_(temporary(join({piece}, part(matrices_.shape, 1)), operand.dtype)) {}

  View from(Index first) const {
    const View offsets = offsets_.slice(0, first, picked_.length(0));
    const View picked = picked_.slice(0, 0, offsets.size());
    gather_entries(picked, matrices_, offsets);
    return turns_ ? picked.transposed() : picked;
  }

 private:
  bool turns_;
  View matrices_;
  View offsets_;
  View picked_;
};

void matmul(const Matmul& op, const Call& call) {
  if (!is_inexact(call.out().dtype)) throw Unsupported();
  const View a = on_device(call.in(0));
  const View b = on_device(call.in(1));
  if (!op.has_addend) return multiply_batches(allocate_on_device(call.out()), a, b);
  const Node& addend = call.in(2);
  const View out = allocate_on_device(call.out());
  const bool is_bias = op.beta == 1 && addend.dtype == out.dtype && !addend.shape.empty() &&
                       addend.shape.back() == out.length(-1) && addend.size == out.length(-1);
  if (is_bias) {
    const View bias = dense(on_device(addend));
    return multiply_batches(out, a, b, {op.alpha, 0, bias.reshaped({bias.size()})});
  }
  copy_into(out, addend);
  multiply_batches(out, a, b, {op.alpha, op.beta});
}

void gather_matmul(const GatherMatmul& /*op*/, const Call& call) {
  multiply_picked("gather_mm", allocate_on_device(call.out()), on_device(call.in(0)),
                  on_device(call.in(1)), call.in(2), call.in(3));
}

}  // namespace

void multiply_batches(const View& out, const View& a, const View& b, const Epilogue& epilogue) {
  if (a.size() == 0) throw Unsupported();
  const Shape batch = part(out.shape, 0, -2);
  const View left = a.broadcast(join(batch, part(a.shape, -2)));
  const View right = stacked(b.broadcast(join(batch, part(b.shape, -2))));
  if (right.length(0) > 1 && right.stride(0) != 0)
    return multiply(stacked(out), stacked(left), right, epilogue);
  // With one right operand, all the rows make one matrix.
  const auto as_one = [](const View& view) { return stacked(merged(view, 0, view.rank() - 1)); };
  multiply(as_one(out), as_one(left), right.slice(0, 0, 1), epilogue);
}

void multiply_picked(const char* op, const View& out, const View& a, const View& b,
                     const Node& a_indices, const Node& b_indices) {
  if (a.size() == 0 || b.size() == 0) throw Unsupported();
  const Shape batch = part(out.shape, 0, -2);
  const View results = stacked(out);
  const Index pair_bytes = (a.length(-2) + b.length(-1)) * a.length(-1) * a.item_size();
  const Index piece = std::clamp<Index>(scratch_bytes() / pair_bytes, 1, results.length(0));
  const Picker left(op, a, a_indices, batch, piece);
  const Picker right(op, b, b_indices, batch, piece);
  for (Index first = 0; first < results.length(0); first += piece)
    multiply(results.slice(0, first, piece), left.from(first), right.from(first));
}

void add_matmul(Routines& routines) {
  routines.add<Matmul, matmul>();
  routines.add<GatherMatmul, gather_matmul>();
}

}  // namespace treadle::cuda
