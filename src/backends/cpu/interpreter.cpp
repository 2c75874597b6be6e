#include "backends/cpu/interpreter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace treadle::cpu {
namespace {

using Op = kernels::Link::Op;

// A cheaper link, if the other operand is the number `y`.
Op link_with_number(Op op, float y) {
  if (op == Op::maximum && std::bit_cast<std::uint32_t>(y) == 0) return Op::rectify;
  if (y == 0 || std::isnan(y)) return op;
  if (op == Op::maximum || op == Op::maximum_with) return Op::at_least;
  return op == Op::minimum || op == Op::minimum_with ? Op::at_most : op;
}

bool is_dense(const Node& in, Index size) {
  return in.size == size && is_row_major(in.shape, in.strides);
}

// Fills `count` lanes from the first `period` of them.
void repeat_lanes(char* lanes, Index period, Index count, Index lane_size) {
  for (Index done = period; done < count; done *= 2)
    std::memcpy(lanes + done * lane_size, lanes, std::min(done, count - done) * lane_size);
}

}  // namespace

Interpreter::Interpreter(const Call& call, Scratch& scratch, const Role& role)
    : program_(static_cast<const Program&>(call.primitive)),
      call_(call),
      size_(call.out().size),
      is_epilogue_(role.is_epilogue),
      code_(program_, call.inputs.size(), {.rounds_outputs = role.streamed != none}) {
  // One pass from memory to memory has no slots that must stay in cache, so it takes long runs.
  const auto is_in_place = [this](const Array& array) {
    const bool is_lane = lane_dtype(array.dtype()) == array.dtype();
    return array.size() == 1 || (is_lane && is_dense(node(array), size_));
  };
  if (code_.passes.size() == 1 && !is_epilogue_ && role.streamed == none && size_ >= 16 * tile &&
      lane_dtype(call.out().dtype) == call.out().dtype &&
      std::ranges::all_of(call.inputs, is_in_place))
    longest_run_ = 4 * tile;
  for (const Program::Instruction& instruction : program_.instructions) {
    if (size_of(instruction.dtype) == 8 || size_of(instruction.operand_dtype) == 8) lane_size_ = 8;
  }
  if (role.streamed != none) {
    streamed_value_ = static_cast<int>(call.inputs.size()) + program_.outputs[role.streamed];
    streamed_size_ = static_cast<Index>(size_of(lane_dtype(call.out(role.streamed).dtype)));
    code_.last_use[streamed_value_] = Program::most_instructions;
  }
  for (const Array& input : call.inputs) inputs_.push_back(read(node(input), role, scratch));
  for (auto& [op, operand] : code_.links) {
    if (op < Op::square && operand < inputs_.size() && inputs_[operand].period == 1)
      op = link_with_number(op, *reinterpret_cast<const float*>(inputs_[operand].lanes));
  }
  slots_ = static_cast<int>(readers_.size());
  place_results(role);
}

// A number, or a row that repeats as a scale for each channel does, is read once: far enough for a
// tile to start anywhere in it.
Interpreter::Input Interpreter::read(const Node& in, const Role& role, Scratch& scratch) {
  constexpr Index longest_period = 4096;
  const Dtype lane = lane_dtype(in.dtype);
  const int lane_size = static_cast<int>(size_of(lane));
  if (lane == in.dtype && role.order.empty() && is_dense(in, size_))
    return {in.data, 0, lane_size, none};
  const Shape& shape = call_.out().shape;
  const Strides strides = broadcast_strides(in.shape, in.strides, shape);
  Reader reader = role.order.empty() ? Reader(in.data, in.dtype, shape, strides)
                                     : Reader(in.data, in.dtype, permuted(shape, role.order),
                                              permuted(strides, role.order));
  const Layout& layout = reader.layout();
  const bool has_rows = layout.shape.size() == 2 && layout.strides[0] == 0;
  const Index period = size_ > 1 && layout.is_constant() ? 1 : has_rows ? layout.shape[1] : 0;
  if (period == 0 || period > longest_period) {
    readers_.push_back(std::move(reader));
    return {nullptr, 0, lane_size, static_cast<int>(readers_.size()) - 1};
  }
  const Index count = std::min(size_, longest_run_ + period);
  char* lanes = scratch.take(count * lane_size);
  const void* first = reader.lanes(0, period, static_cast<void*>(lanes));
  if (first != lanes) std::memcpy(lanes, first, period * lane_size);
  repeat_lanes(lanes, period, count, lane_size);
  return {lanes, period, lane_size, none};
}

void Interpreter::place_results(const Role& role) {
  const int inputs = static_cast<int>(inputs_.size());
  SmallVector<int, 16> free_slots;
  SmallVector<int, 32> slot_of(code_.last_use.size(), none);
  std::size_t outputs = 0;
  int first = 0;
  for (const Pass& pass : code_.passes) {
    const int last = pass.last_instruction;
    const int lane_size = static_cast<int>(size_of(lane_dtype(program_.instructions[last].dtype)));
    steps_.push_back({inputs + last, lane_size, none, none});
    Destination& step = steps_.back();
    if (free_slots.empty()) free_slots.push_back(slots_++);
    slot_of[step.result] = step.slot = free_slots.back();
    free_slots.pop_back();
    if (outputs < program_.outputs.size() && program_.outputs[outputs] == last) {
      Node& out = call_.out(outputs++);
      if (step.result != streamed_value_ || role.stores_streamed) {
        if (!donate(out, last)) {
          allocate(out);
          for (int i = 0; i < inputs && !is_epilogue_; ++i) {
            if (code_.last_use[i] <= last &&
                call_.inputs[i].nbytes() == call_.outputs[outputs - 1].nbytes() &&
                !call_.in(i).buffer.is_exclusive())
              note_lost_donation(out, call_.inputs[i]);
          }
        }
        step.writer = static_cast<int>(writers_.size());
        writers_.push_back({out.data, out.dtype});
      }
    }
    for (int i = std::exchange(first, last + 1); i <= last; ++i) {
      const Program::Instruction& instruction = program_.instructions[i];
      for (int j = 0; j < info(instruction.fn).arity; ++j) {
        const int operand = instruction.operands[j];
        if (slot_of[operand] != none && code_.last_use[operand] == i)
          free_slots.push_back(std::exchange(slot_of[operand], none));
      }
    }
  }
}

bool Interpreter::donate(Node& out, int after_instruction) const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Node& in = call_.in(i);
    if (code_.last_use[i] > after_instruction || item_size(in) != item_size(out) ||
        !is_dense(in, size_))
      continue;
    const bool is_unfinished = in.state.load(std::memory_order_relaxed) == State::scheduled;
    if (is_epilogue_ ? is_unfinished && is_private(call_.inputs[i]) && in.buffer.is_exclusive()
                     : is_donatable(call_.inputs[i])) {
      share(out, in, row_major_strides(out.shape));
      return true;
    }
  }
  return false;
}

bool Interpreter::gathers() const {
  return std::ranges::any_of(readers_, [](const Reader& in) {
    const Layout& layout = in.layout();
    return !layout.is_contiguous() && lane_dtype(in.dtype()) == in.dtype() &&
           (layout.strides.back() == 0 || layout.strides.back() == 1);
  });
}

// Rows stay apart if that lets them share the operands that repeat from row to row.
void prefetch_runs(const Node& array, Index start, Index count, Index rows, Index stride) {
  const Index size = item_size(array);
  for (const char* run = array.data + start * size; rows > 0; --rows, run += stride * size) {
    for (Index at = 0; at < count * size; at += 64) __builtin_prefetch(run + at, 0, 2);
  }
}

void Interpreter::prefetch(Index start, Index count, Index rows, Index stride) const {
  for (const std::span<const Array> arrays : {call_.inputs, call_.outputs}) {
    for (const Array& array : arrays) {
      if (is_dense(node(array), size_)) prefetch_runs(node(array), start, count, rows, stride);
    }
  }
}

void Interpreter::run(Index start, Index count, Index rows, Index stride, void* streamed) const {
  constexpr Index most_lanes = 2 * tile;
  constexpr Index narrowest = 16;
  bool are_alike = rows >= kernels::chained_rows && count >= narrowest;
  bool has_period = false;
  for (const Input& input : inputs_) {
    has_period |= input.period > 1;
    are_alike = are_alike && (input.period <= 1 || stride % input.period == 0);
  }
  if (stride == count && !(are_alike && has_period)) count *= std::exchange(rows, 1);
  are_alike = are_alike && rows > 1;
  // One chain from memory to memory has no slots that must stay in cache.
  const bool has_slots = steps_.size() > 1 || !readers_.empty() || is_half(call_.out().dtype) ||
                         code_.passes[0].compute != nullptr;
  const Index width =
      std::min(count, are_alike && has_slots ? most_lanes / kernels::chained_rows : longest_run_);
  const Index most_rows = most_lanes / kernels::chained_rows / width * kernels::chained_rows;
  const Index height = !are_alike ? 1 : has_slots ? most_rows : rows;
  // The extra line keeps slots from falling into the same cache sets.
  const Index slot_bytes = has_slots ? round_up(height * width * lane_size_, 64) + 64 : 0;
  Scratch scratch;
  char* const slots = scratch.take(slots_ * slot_bytes);
  for (Index row = 0; row < rows; row += height) {
    for (Index column = 0; column < count; column += width) {
      run_tile({start + row * stride + column, std::min(width, count - column),
                std::min(height, rows - row), stride},
               slots, slot_bytes,
               static_cast<char*>(streamed) + (streamed ? column * streamed_size_ : 0));
    }
  }
}

void Interpreter::run_tile(const Tile& part, char* slots, Index slot_bytes, char* streamed) const {
  const auto [start, columns, rows, stride] = part;
  kernels::LaneRows values[Program::most_values];
  Index period = 1;
  Index phase = 0;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = inputs_[i];
    if (input.reader != none) {
      values[i] = read_tile(readers_[input.reader], part, slots + input.reader * slot_bytes);
    } else if (input.period == 0) {
      values[i] = {input.lanes + start * input.lane_size, stride * input.lane_size, false};
    } else {
      if (input.period > 1 && input.period != period) phase = start % (period = input.period);
      values[i] = {input.lanes + (input.period > 1 ? phase * input.lane_size : 0), 0, false};
    }
  }
  const Pass* pass = code_.passes.begin();
  for (const Destination& step : steps_) {
    const Writer* writer = step.writer != none ? &writers_[step.writer] : nullptr;
    char* const slot = step.result == streamed_value_ ? streamed : slots + step.slot * slot_bytes;
    char* const out = writer != nullptr && slot != streamed ? writer->target(start, slot) : slot;
    const Index out_stride = (out == slot ? columns : stride) * step.lane_size;
    (pass++)->run(out, out_stride, values, code_.links.data(), rows, columns);
    for (Index row = 0; writer != nullptr && out == slot && row < rows; ++row)
      writer->write(start + row * stride, columns, out + row * out_stride);
    values[step.result] = {out, out_stride, false};
  }
}

kernels::LaneRows Interpreter::read_tile(const Reader& in, const Tile& part, char* slot) {
  const Index row_bytes = part.columns * in.lane_size();
  for (Index row = 0; row < part.rows; ++row) {
    char* const own = slot + row * row_bytes;
    const char* lanes = in.lanes(part.start + row * part.stride, part.columns, own);
    if (part.rows == 1) return {lanes, 0, false};
    if (lanes != own) std::memcpy(own, lanes, row_bytes);
  }
  return {slot, row_bytes, false};
}

Source::Source(const Node& in, const Prologue* prologue, const Axes& order, Scratch& scratch)
    : dtype_(in.dtype) {
  if (prologue != nullptr) {
    program_.emplace(prologue->call, scratch,
                     Interpreter::Role{false, prologue->output, prologue->is_shared, order});
  } else if (order.empty()) {
    reader_ = reader(in);
  } else {
    reader_.emplace(in.data, in.dtype, permuted(in.shape, order), permuted(in.strides, order));
  }
}

}  // namespace treadle::cpu
