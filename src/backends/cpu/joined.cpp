#include "backends/cpu/joined.h"

#include "ops/nn/convolution.h"
#include "ops/nn/normalization.h"
#include "ops/reduce/reduce.h"

namespace treadle::cpu {
namespace {

// A program, perhaps a reshape, and the op that reads them.
bool run_with_prologue(std::span<const Call> calls) {
  const Call& program = calls.front();
  const Call& consumer = calls.back();
  const bool is_reshaped = calls.size() == 3;
  if (is_reshaped && !is_private(consumer.inputs[0])) return false;
  const auto is_unfinished = [](const Array& input) {
    return node(input).state.load(std::memory_order_relaxed) == State::scheduled;
  };
  if (std::ranges::any_of(consumer.inputs.subspan(1), is_unfinished)) return false;
  if (std::ranges::any_of(program.inputs, is_transposed, node)) return false;
  const Array& read = calls[1].inputs[0];
  const auto output = std::ranges::find(program.outputs, read.id(), &Array::id);
  const Prologue prologue{program, static_cast<int>(output - program.outputs.begin()),
                          !is_private(read)};
  if (typeid(consumer.primitive) == typeid(Reduce))
    return reduce_with_prologue(consumer, prologue, is_reshaped);
  if (consumer.in().shape.back() < shortest_streamed_run) return false;
  (typeid(consumer.primitive) == typeid(Norm) ? normalize_with_prologue : softmax_with_prologue)(
      consumer, prologue);
  return true;
}

}  // namespace

bool run_joined(std::span<const Call> calls) {
  const std::type_info& first = typeid(calls[0].primitive);
  const auto is_reduce = [](const Call& call) { return typeid(call.primitive) == typeid(Reduce); };
  if (std::ranges::any_of(calls.first(calls.size() - 1), is_reduce)) return run_by_slices(calls);
  if (first == typeid(Program)) return run_with_prologue(calls);
  if (first != typeid(Convolution)) return multiply_together(calls);
  convolve_with_epilogue(calls[0], calls[1]);
  return true;
}

}  // namespace treadle::cpu
