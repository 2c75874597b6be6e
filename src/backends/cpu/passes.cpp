#include "backends/cpu/passes.h"

#include <algorithm>
#include <optional>

#include "base/element.h"

namespace treadle::cpu {
namespace {

using Op = kernels::Link::Op;
static_assert(2 * Program::most_instructions <= kernels::most_links);

// Whether a result is sure to be a value of its dtype, even though it was computed in a wider lane.
bool needs_no_rounding(const Program::Instruction& instruction) {
  const Fn fn = instruction.fn;
  return lane_dtype(instruction.dtype) == instruction.dtype || info(fn).result == Result::truth ||
         info(fn).domain == Domain::boolean || fn == Fn::astype || fn == Fn::full ||
         fn == Fn::where || fn == Fn::maximum || fn == Fn::minimum;
}

// The link for `fn`, in which the chain's value is the first operand or the second.
std::optional<Op> link_for(Fn fn, bool is_first) {
  switch (fn) {
    case Fn::add: return Op::add;
    case Fn::multiply: return Op::multiply;
    case Fn::subtract: return is_first ? Op::subtract : Op::subtract_from;
    case Fn::divide: return is_first ? Op::divide : Op::divide_into;
    case Fn::maximum: return is_first ? Op::maximum : Op::maximum_with;
    case Fn::minimum: return is_first ? Op::minimum : Op::minimum_with;
    case Fn::square: return Op::square;
    case Fn::exp: return Op::exp;
    case Fn::erf: return Op::erf;
    case Fn::sigmoid: return Op::sigmoid;
    case Fn::tanh: return Op::tanh;
    default: return std::nullopt;
  }
}

}  // namespace

void Pass::run(char* out, Index out_stride, const kernels::LaneRows* values,
               const kernels::Link* links, Index rows, Index columns) const {
  const auto& [a, b, c] = operands;
  if (compute == nullptr) {
    return kernels::active().elementwise->chain(out, out_stride, values[a], links + first_link,
                                                link_count, values, rows, columns);
  }
  for (Index row = 0; row < rows; ++row) {
    const auto of = [&](int value) { return values[value].data + row * values[value].stride; };
    char* const own = out + row * out_stride;
    compute(own, of(a), of(b), of(c), columns);
    if (round != nullptr) round(own, own, nullptr, nullptr, columns);
  }
}

Translation::Translation(const Program& program, std::size_t inputs, const Options& options)
    : last_use(inputs + program.instructions.size(), unused),
      program_(program),
      inputs_(static_cast<int>(inputs)),
      options_(options) {
  const int count = static_cast<int>(program.instructions.size());
  for (int i = 0; i < count; ++i) {
    const Program::Instruction& instruction = program.instructions[i];
    for (int j = 0; j < info(instruction.fn).arity; ++j) last_use[instruction.operands[j]] = i;
  }
  for (int first = 0; first < count; first = passes.back().last_instruction + 1) add_pass(first);
}

bool Translation::is_read(int instruction) const {
  return options_.rounds_outputs || last_use[inputs_ + instruction] != unused;
}

// Appends the links that take `value` through an instruction. False if there are none such.
bool Translation::add_links(int instruction, int value) {
  const auto& [fn, dtype, operand_dtype, operands] = program_.instructions[instruction];
  if (lane_dtype(dtype) != Dtype::float32 || lane_dtype(operand_dtype) != Dtype::float32)
    return false;
  const bool is_first = operands[0] == value;
  const bool is_second = info(fn).arity == 2 && operands[1] == value;
  if (fn != Fn::astype) {
    const std::optional<Op> op = link_for(fn, is_first);
    if (!op || !(is_first || is_second) || (is_first && is_second && fn != Fn::multiply))
      return false;
    links.push_back(is_first && is_second ? kernels::Link{Op::square, 0}
                                          : kernels::Link{*op, operands[is_first ? 1 : 0]});
  } else if (!is_first) {
    return false;
  }
  if (is_half(dtype) && is_read(instruction) && fn != Fn::maximum && fn != Fn::minimum)
    links.push_back({dtype == Dtype::bfloat16 ? Op::round_to_bfloat16 : Op::round_to_float16, 0});
  return true;
}

// A chain goes on while nothing but the next instruction reads its value.
void Translation::add_pass(int first_instruction) {
  const Program::Instruction& first = program_.instructions[first_instruction];
  Pass pass{.operands = {first.operands[0], first.operands[1], first.operands[2]},
            .first_link = static_cast<int>(links.size())};
  int last = first_instruction;
  const auto is_handed_on = [&] {
    return last_use[inputs_ + last] == last + 1 && std::ranges::count(program_.outputs, last) == 0;
  };
  const bool prefers_chain = options_.always_chains || program_.instructions.size() > 1;
  if (prefers_chain && add_links(last, first.operands[0])) {
    while (is_handed_on() && add_links(last + 1, inputs_ + last)) ++last;
    pass.link_count = static_cast<int>(links.size()) - pass.first_link;
  } else {
    const kernels::ElementwiseKernels& loops = *kernels::active().elementwise;
    pass.compute = first.fn == Fn::astype ? loops.cast(first.dtype, first.operand_dtype)
                                          : loops.function(first.fn, first.operand_dtype);
    if (is_read(last) && !needs_no_rounding(first))
      pass.round = loops.cast(first.dtype, first.dtype);
  }
  pass.last_instruction = last;
  passes.push_back(pass);
}

}  // namespace treadle::cpu
