// A thread keeps the same units of the state from step to step. Their rows of the weight stay in
// its cache, their gates go through the cell at once, and the team waits once a step.

#include "ops/nn/recurrence.h"

#include <cstring>
#include <deque>

#include "backends/cpu/interpreter.h"
#include "backends/cpu/matmul_kernels.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

// Some units of some sequences, with a dense array for each input and output of the cell.
class Units {
 public:
  Units(const Recurrence& op, const Call& call, const kernels::Block& block, Scratch& scratch)
      : call_(call),
        block_(block),
        gates_(call.in(1).shape[0] / block.depth),
        inputs_(cell_inputs(op)),
        outputs_(cell_outputs()),
        cell_call_{op.program, inputs_, outputs_},
        cell_(cell_call_, scratch, {.is_epilogue = true}) {}

  /// `jobs` multiply the last state by each gate's rows of the weight.
  template <class T>
  void advance(const Node& terms, Index step, std::span<const Job> jobs) const {
    const Index size = block_.rows * block_.columns;
    Scratch scratch;
    T* buffer = scratch.take<T>(size);
    for (Index turn = 0; turn < gates_; ++turn) {
      // Going back and forth meets first the rows that are still in cache.
      const Index gate = step % 2 == 0 ? turn : gates_ - 1 - turn;
      prefetch(terms, step, gate * block_.depth);
      if (gate < std::ssize(outputs_)) prefetch(call_.out(gate), step, 0);
      const Writer recalled(data(inputs_[gates_ + gate]), terms.dtype);
      T* sums = recalled.target(0, buffer);
      compute_block<T>({sums, block_.columns, jobs[gate], block_, 0, [](Index, Index) {}});
      recalled.write(0, size, sums);
      for (Index row = 0; row < block_.rows; ++row) {
        std::memcpy(data(inputs_[gate]) + row * row_bytes(),
                    place(terms, row, step, gate * block_.depth), row_bytes());
      }
    }
    cell_.run(0, size);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const char* state = data(outputs_[i]);
      std::memcpy(data(inputs_[2 * gates_ + i]), state, outputs_[i].nbytes());
      for (Index row = 0; row < block_.rows; ++row)
        std::memcpy(place(call_.out(i), row, step, 0), state + row * row_bytes(), row_bytes());
    }
  }

 private:
  static char* data(const Array& array) { return node(array).data; }
  Index row_bytes() const { return block_.columns * item_size(call_.in()); }
  Array new_array() const {
    return make_uninitialized({block_.rows, block_.columns}, call_.in().dtype);
  }

  char* place(const Node& sequences, Index row, Index step, Index first_unit) const {
    const Index offset = (block_.row + row) * sequences.strides[0] + step * sequences.strides[1] +
                         first_unit + block_.column;
    return sequences.data + offset * item_size(sequences);
  }

  void prefetch(const Node& sequences, Index step, Index first_unit) const {
    for (Index row = 0; row < block_.rows; ++row) {
      const char* first = place(sequences, row, step, first_unit);
      for (Index at = 0; at < row_bytes(); at += 64) __builtin_prefetch(first + at);
    }
  }

  Arrays cell_inputs(const Recurrence& op) const {
    Arrays inputs;
    while (std::ssize(inputs) < 2 * gates_) inputs.push_back(new_array());
    for (const Array& whole : call_.inputs.subspan(2)) {
      const Reader values = reader(node(whole), call_.in(2).shape);
      inputs.push_back(new_array());
      for (Index row = 0; row < block_.rows; ++row) {
        char* own = data(inputs.back()) + row * row_bytes();
        const Index start = (block_.row + row) * block_.depth + block_.column;
        std::memmove(own, values.elements(start, block_.columns, own), row_bytes());
      }
    }
    inputs.insert(inputs.end(), op.constants.begin(), op.constants.end());
    return inputs;
  }

  Arrays cell_outputs() const {
    Arrays outputs;
    while (outputs.size() < call_.outputs.size()) outputs.push_back(new_array());
    return outputs;
  }

  const Call& call_;
  kernels::Block block_;
  Index gates_;
  Arrays inputs_;
  Arrays outputs_;
  Call cell_call_;
  Interpreter cell_;
};

void recur(const Recurrence& op, const Call& call) {
  const Array terms = with_adjacent_rows(call.inputs[0]);
  const Array weight = with_adjacent_rows(call.inputs[1]);
  const Array first = with_adjacent_rows(call.inputs[1 + call.outputs.size()]);
  const Index batch = terms.shape(0);
  const Index width = weight.shape(1);
  const Index size = item_size(node(terms));
  for (const Array& history : call.outputs) allocate(node(history));
  const Node& hidden = node(call.outputs.back());

  SmallVector<Job, 4> jobs;
  for (Index row = 0; row < weight.shape(0); row += width) {
    const Index stride = node(weight).strides[0];
    jobs.push_back({{node(first).data, terms.dtype(), node(first).strides[0]},
                    {node(weight).data + row * stride * size, terms.dtype(), stride},
                    0,
                    batch});
    choose_kernel(jobs.back(), nullptr, width, width);
  }
  Cut rows{batch, row_step};
  Cut units{width, jobs[0].kernel->column_step};
  rows.limit_to(20 * row_step);
  units.limit_to(kernels::packed_columns);
  const Index wanted = task_count(weight.size(), 1 + batch / 8);
  cut_for_threads(rows, units, std::min<Index>(wanted, thread_count()), 2);
  Scratch scratch;
  std::deque<Units> parts;
  for (Index column = 0; column < units.pieces; ++column) {
    for (Index row = 0; row < rows.pieces; ++row) {
      const kernels::Block block{rows.start(row), rows.size(row), units.start(column),
                                 units.size(column), width};
      parts.emplace_back(op, call, block, scratch);
    }
  }

  for (Index step = 0; step < terms.shape(1); ++step) {
    stop_flags().throw_if_raised();
    for (Job& job : jobs) {
      if (step > 0)
        job.a = {hidden.data + (step - 1) * width * size, hidden.dtype, hidden.strides[0]};
      if (!job.panels) choose_kernel(job, &node(weight), width, width);
    }
    parallel_for(std::ssize(parts), [&](Index i) {
      visit_precision(hidden.dtype,
                      [&]<class T>(T) { parts[i].advance<T>(node(terms), step, jobs); });
    });
  }
}

}  // namespace

void add_recurrence(Routines& routines) { routines.add<Recurrence, recur>(); }

}  // namespace treadle::cpu
