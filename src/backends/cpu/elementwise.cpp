// Interprets a fused program over tiles that stay in L1.

#include <algorithm>

#include "backends/cpu/backend.h"
#include "core/program.h"

namespace treadle::cpu {
namespace {

constexpr Index tile = 512;

// Whether a result is sure to be a value of its dtype, even though it was computed in a wider lane.
bool needs_no_rounding(const Program::Instruction& instruction) {
  const Fn fn = instruction.fn;
  return lane_dtype(instruction.dtype) == instruction.dtype || info(fn).result == Result::truth ||
         info(fn).domain == Domain::boolean || fn == Fn::astype || fn == Fn::full ||
         fn == Fn::where || fn == Fn::maximum || fn == Fn::minimum;
}

/// The length of the one short row that an operand repeats, as a gain for each channel does, or
/// zero.
Index period_of(const Layout& layout) {
  const bool repeats = layout.shape.size() == 2 && layout.strides[0] == 0;
  return repeats && layout.shape[1] <= tile ? layout.shape[1] : 0;
}

class Interpreter {
 public:
  Interpreter(const Program& program, const Call& call)
      : program_(program), call_(call), size_(call.out().size) {
    const std::size_t inputs = call.inputs.size();
    last_use_.resize(inputs + program.instructions.size(), -1);
    for (int i = 0; i < std::ssize(program.instructions); ++i) {
      const Program::Instruction& instruction = program.instructions[i];
      for (int j = 0; j < info(instruction.fn).arity; ++j) last_use_[instruction.operands[j]] = i;
      if (size_of(instruction.dtype) == 8 || size_of(instruction.operand_dtype) == 8)
        lane_size_ = 8;
    }
    for (const Array& input : call.inputs)
      readers_.push_back(reader(node(input), call.out().shape));
    slots_ = static_cast<int>(inputs);
    translate();
  }

  void run() const {
    const Index cost = tile * static_cast<Index>(steps_.size() + readers_.size());
    parallel_ranges(ceil_div(size_, tile), cost, [this](Index begin, Index end) {
      run_range(begin * tile, std::min(size_, end * tile));
    });
  }

 private:
  struct Step {
    kernels::Loop compute;
    kernels::Loop round;
    int slot;
    int writer;
  };

  void translate() {
    const kernels::ElementwiseKernels& loops = *kernels::active().elementwise;
    const int inputs = static_cast<int>(readers_.size());
    SmallVector<int, 16> free_slots;
    for (int i = 0; i < std::ssize(program_.instructions); ++i) {
      const Program::Instruction& instruction = program_.instructions[i];
      Step step{instruction.fn == Fn::astype
                    ? loops.cast(instruction.dtype, instruction.operand_dtype)
                    : loops.function(instruction.fn, instruction.operand_dtype),
                nullptr, 0, -1};
      if (last_use_[inputs + i] >= 0 && !needs_no_rounding(instruction)) {
        step.round = loops.cast(instruction.dtype, instruction.dtype);
      }
      if (free_slots.empty()) free_slots.push_back(slots_++);
      step.slot = free_slots.back();
      free_slots.pop_back();
      if (writers_.size() < program_.outputs.size() && program_.outputs[writers_.size()] == i) {
        step.writer = static_cast<int>(writers_.size());
        writers_.push_back(place(call_.out(writers_.size()), i));
      }
      steps_.push_back(step);
      for (int j = 0; j < info(instruction.fn).arity; ++j) {
        const int operand = instruction.operands[j];
        if (operand < inputs || last_use_[operand] != i) continue;
        free_slots.push_back(steps_[operand - inputs].slot);
        last_use_[operand] = -1;
      }
    }
  }

  // An output may overwrite an input that no later instruction reads.
  Writer place(Node& out, int instruction) {
    for (std::size_t i = 0; i < readers_.size(); ++i) {
      const Node& in = call_.in(i);
      if (last_use_[i] <= instruction && in.size == size_ && item_size(in) == item_size(out) &&
          readers_[i].layout().is_contiguous() && is_donatable(call_.inputs[i])) {
        share(out, in, row_major_strides(out.shape));
        return {out.data, out.dtype};
      }
    }
    const Writer fresh = writer(out);
    for (std::size_t i = 0; i < readers_.size(); ++i) {
      if (last_use_[i] <= instruction && call_.in(i).size == size_ &&
          item_size(call_.in(i)) == item_size(out) && !call_.in(i).buffer.is_exclusive())
        note_lost_donation(out, call_.inputs[i]);
    }
    return fresh;
  }

  void run_range(Index begin, Index end) const {
    // The extra line keeps slots from falling into the same cache sets.
    const Index slot_bytes = round_up(std::min(tile, size_) * lane_size_, 64) + 64;
    Scratch scratch;
    char* const memory = scratch.take(slots_ * slot_bytes);
    const void* values[Program::most_values];
    const std::size_t inputs = readers_.size();
    // A repeated row is read once, far enough for a tile to start anywhere in it.
    const char* repeats[Program::most_values];
    for (std::size_t i = 0; i < inputs; ++i) {
      const Index period = period_of(readers_[i].layout());
      repeats[i] = nullptr;
      if (period == 0) continue;
      const Index count = std::min(size_, tile + period);
      void* const buffer = scratch.take(count * readers_[i].lane_size());
      repeats[i] = static_cast<const char*>(readers_[i].lanes(0, count, buffer));
    }
    for (Index start = begin; start < end; start += tile) {
      const Index count = std::min(tile, end - start);
      for (std::size_t i = 0; i < inputs; ++i) {
        const Reader& input = readers_[i];
        if (repeats[i] != nullptr) {
          values[i] = repeats[i] + start % input.layout().shape[1] * input.lane_size();
        } else if (start == begin || !input.layout().is_constant()) {
          values[i] = input.lanes(start, count, static_cast<void*>(memory + i * slot_bytes));
        }
      }
      for (std::size_t i = 0; i < steps_.size(); ++i) {
        const Step& step = steps_[i];
        const std::uint8_t* operands = program_.instructions[i].operands;
        void* out = memory + step.slot * slot_bytes;
        if (step.writer >= 0) out = writers_[step.writer].target(start, out);
        step.compute(out, values[operands[0]], values[operands[1]], values[operands[2]], count);
        if (step.round != nullptr) step.round(out, out, nullptr, nullptr, count);
        if (step.writer >= 0) writers_[step.writer].write(start, count, out);
        values[inputs + i] = out;
      }
    }
  }

  const Program& program_;
  const Call& call_;
  Index size_;
  Index lane_size_ = 4;
  int slots_ = 0;
  SmallVector<int, 32> last_use_;
  SmallVector<Reader, 8> readers_;
  SmallVector<Writer, 4> writers_;
  SmallVector<Step, 16> steps_;
};

// One function of one tile of lanes, all in order, needs no interpreter.
bool run_directly(const Program& program, const Call& call) {
  Node& out = call.out();
  const auto is_plain = [&](const Array& input) {
    const Node& in = node(input);
    return in.dtype == out.dtype && in.size == out.size && is_row_major(in.shape, in.strides);
  };
  const Program::Instruction& only = program.instructions[0];
  if (program.instructions.size() > 1 || out.size > tile || only.fn == Fn::astype ||
      lane_dtype(out.dtype) != out.dtype || !std::ranges::all_of(call.inputs, is_plain))
    return false;
  const auto donor = std::ranges::find_if(call.inputs, is_donatable);
  donor != call.inputs.end() ? share(out, node(*donor), row_major_strides(out.shape))
                             : allocate(out);
  const auto operand = [&](int i) { return call.in(only.operands[i]).data; };
  kernels::active().elementwise->function(only.fn, out.dtype)(out.data, operand(0), operand(1),
                                                              operand(2), out.size);
  return true;
}

void run_program(const Program& program, const Call& call) {
  if (!run_directly(program, call)) Interpreter(program, call).run();
}

}  // namespace

void add_elementwise(Routines& routines) { routines.add<Program, run_program>(); }

}  // namespace treadle::cpu
