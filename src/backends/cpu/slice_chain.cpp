// Every value of a chain is cut into the same number of slices, each a run of its row-major order,
// so that a slice needs only the same slice of the values before it. A tile takes one slice through
// all ops. A value that nothing else holds is only ever in the thread's scratch.

#include <cstring>
#include <numeric>
#include <vector>

#include "backends/cpu/joined.h"
#include "backends/cpu/reductions.h"
#include "ops/shape/views.h"

namespace treadle::cpu {
namespace {

using kernels::LaneRows;
using kernels::Link;

constexpr int none = -1;

struct Operand {
  int source;  // The op that computes it, or `none`.
  Dtype dtype;
  const char* data;  // Null while it is in scratch.
  Layout layout;     // Over all slices of the op that reads it.
  // As in `LaneRows`.
  Index stride = 0;
  bool is_column = false;
  Index gathered = none;  // The place of its copy, if it cannot be read where it is.
};

// A pass of a program, or a fold.
struct Op {
  Index size;  // The elements that it reads of each operand.
  Index result_size;
  Dtype dtype;
  Index lane_size;
  int first_operand;
  int operand_count = 0;
  Pass pass = {};
  std::optional<Fn> fold = std::nullopt;
  Extent extent = {};
  ProductSum product_sum = {};

  int readers = 0;
  bool is_dropped = false;
  Index columns = 0;
  Node* output = nullptr;  // If a call has it as one.
  Node* stored = nullptr;  // The same, if it or a view of it is held outside the chain.
  Index place = none;      // In scratch, unless the result is computed where it is stored.
};

// An output of a call: an op's result, or a view of one.
struct Result {
  const Call* call;
  Node* node;
  int op;
  int readers = 0;  // Among the calls.
};

// Hands out places in scratch. The latest that was freed is the likeliest to be in cache.
class Places {
 public:
  Index take(Index bytes) {
    for (std::size_t i = free_.size(); i-- > 0;) {
      if (free_[i].bytes != bytes) continue;
      const Index place = free_[i].place;
      free_.erase_at(i);
      return place;
    }
    // The extra line keeps places from falling into the same cache sets.
    return std::exchange(end_, end_ + round_up(bytes, 64) + 64);
  }
  void give_back(Index place, Index bytes) { free_.push_back({place, bytes}); }
  Index end() const { return end_; }

 private:
  struct Free {
    Index place;
    Index bytes;
  };
  SmallVector<Free, 16> free_;
  Index end_ = 0;
};

// Whole rows that stay in L1, and few enough that they lie at even steps in each operand.
Index slice_size_for(const Shape& shape) {
  constexpr Index least = 1024;
  constexpr Index most = 4096;
  Index size = 1;
  for (std::size_t axis = shape.size(); axis-- > 0 && size < least;) {
    Index length = size == 1 ? shape[axis] : std::min(shape[axis], most / size);
    while (shape[axis] % length != 0) --length;
    size *= length;
    if (length < shape[axis]) break;
  }
  return size;
}

class SliceChain {
 public:
  bool run(std::span<const Call> calls) {
    ops_.reserve(calls.size());
    results_.reserve(2 * calls.size());
    operands_.reserve(3 * calls.size());
    if (!std::ranges::all_of(calls, [this](const Call& call) { return add(call); }) || !cut())
      return false;
    give_memory();
    for (Op& op : ops_) take_in_product(op);
    lay_out();
    Index cost = 0;
    for (const Op& op : ops_) cost += op.is_dropped ? 0 : op.size * op.operand_count + 128;
    parallel_ranges(slices_, cost, [this](Index begin, Index end) {
      Scratch scratch;
      char* const local = scratch.take(places_.end());
      for (Index slice = begin; slice < end; ++slice) {
        for (const int number : order_) run_op(ops_[number], slice, local);
      }
    });
    return true;
  }

 private:
  std::span<Operand> operands_of(const Op& op) {
    return std::span(operands_).subspan(op.first_operand, op.operand_count);
  }

  // The op that computes an input of a call, or `none`.
  int source_of(const Node& input) {
    if (input.state.load(std::memory_order_relaxed) != State::scheduled) return none;
    const auto found = std::find_if(results_.rbegin(), results_.rend(),
                                    [&](const Result& result) { return result.node == &input; });
    ++found->readers;
    return found->op;
  }

  void add_result(const Call& call, std::size_t output, int op) {
    Node& out = call.out(output);
    out.strides = row_major_strides(out.shape);
    if (ops_[op].output == nullptr) ops_[op].output = &out;
    results_.push_back({&call, &out, op});
  }

  int add_op(Index size, Index result_size, Dtype dtype) {
    ops_.push_back({size, result_size, dtype, static_cast<Index>(size_of(lane_dtype(dtype))),
                    static_cast<int>(operands_.size())});
    most_slices_ = std::gcd(most_slices_, result_size);
    return static_cast<int>(ops_.size()) - 1;
  }

  // For the last op. A computed operand can be cut only along its first axis, and only if that axis
  // spans it.
  void add_operand(int source, Dtype dtype, const char* data, Layout layout) {
    if (source != none) {
      ++ops_[source].readers;
      const bool spans = layout.shape[0] * layout.strides[0] == ops_[source].result_size;
      most_slices_ = std::gcd(most_slices_, spans ? layout.shape[0] : 1);
    }
    operands_.push_back({source, source == none ? dtype : lane_dtype(dtype),
                         source == none ? data : nullptr, std::move(layout)});
    ++ops_.back().operand_count;
  }
  void add_whole_operand(int source) {
    add_operand(source, ops_[source].dtype, nullptr, {{ops_[source].result_size}, {1}});
  }

  // False if the call cannot be part of a chain.
  bool add(const Call& call) {
    const std::type_info& type = typeid(call.primitive);
    if (type == typeid(Program)) {
      add_program(call);
    } else if (type == typeid(Reduce)) {
      add_reduce(call);
    } else {
      const Node& in = call.in();
      const int source = source_of(in);
      const bool is_reshape = type == typeid(Reshape);
      if (source == none || (is_reshape && !is_row_major(in.shape, in.strides))) return false;
      add_result(call, 0, source);
      if (!is_reshape)
        call.out().strides = broadcast_strides(in.shape, in.strides, call.out().shape);
    }
    return most_slices_ > 1;
  }

  void add_program(const Call& call) {
    const auto& program = static_cast<const Program&>(call.primitive);
    const Node& out = call.out();
    if (largest_ == nullptr || out.size > largest_->size) largest_ = &out;
    const Translation code(program, call.inputs.size(),
                           {.rounds_outputs = true, .always_chains = true});
    SmallVector<int, 32> sources(code.last_use.size(), none);
    for (std::size_t i = 0; i < call.inputs.size(); ++i) sources[i] = source_of(call.in(i));
    const auto add_value = [&](std::size_t value) {
      if (value >= call.inputs.size()) {
        add_whole_operand(sources[value]);
      } else {
        const Node& in = call.in(value);
        add_operand(sources[value], in.dtype, in.data,
                    {out.shape, broadcast_strides(in.shape, in.strides, out.shape)});
      }
      return static_cast<std::uint8_t>(ops_.back().operand_count - 1);
    };
    for (const Pass& pass : code.passes) {
      const Program::Instruction& last = program.instructions[pass.last_instruction];
      const int number = add_op(out.size, out.size, last.dtype);
      sources[call.inputs.size() + pass.last_instruction] = number;
      Pass& own = ops_[number].pass = {pass.compute, pass.round};
      for (int i = 0; i < (pass.compute != nullptr ? info(last.fn).arity : 1); ++i)
        own.operands[i] = add_value(pass.operands[i]);
      own.first_link = static_cast<int>(links_.size());
      own.link_count = pass.link_count;
      for (int i = 0; i < pass.link_count; ++i) {
        const auto [op, value] = code.links[pass.first_link + i];
        links_.push_back({op, op < Link::Op::square ? add_value(value) : std::uint8_t{0}});
      }
    }
    for (std::size_t i = 0; i < call.outputs.size(); ++i)
      add_result(call, i, sources[call.inputs.size() + program.outputs[i]]);
  }

  int add_fold(Fn fn, const Extent& extent, Dtype dtype) {
    const Index results = extent.outer * extent.inner;
    const int number = add_op(results * extent.length, results, dtype);
    ops_[number].fold = fn;
    ops_[number].extent = extent;
    if (lane_dtype(dtype) != dtype)
      ops_[number].pass.round = kernels::active().elementwise->cast(dtype, dtype);
    most_slices_ = std::gcd(most_slices_, extent.outer);
    return number;
  }

  // The blocks of a long row are an op of their own, which can take in a product.
  void add_reduce(const Call& call) {
    const auto& reduce = static_cast<const Reduce&>(call.primitive);
    const Node& in = call.in();
    const auto [extent, order] = folded(reduce, call);
    const Index blocks = extent.length / row_block;
    const bool has_blocks = extent.inner == 1 && blocks > 1 && extent.length % row_block == 0;
    int number = has_blocks ? add_fold(reduce.fn, {extent.outer * blocks, row_block, 1},
                                       lane_dtype(in.dtype))
                            : add_fold(reduce.fn, extent, call.out().dtype);
    add_operand(source_of(in), in.dtype, in.data,
                order.empty() ? Layout(in.shape, in.strides)
                              : Layout(permuted(in.shape, order), permuted(in.strides, order)));
    if (has_blocks) {
      number = add_fold(reduce.fn, {extent.outer, blocks, 1}, call.out().dtype);
      add_whole_operand(number - 1);
    }
    add_result(call, 0, number);
  }

  // Chooses the slices, and finds what must be stored. False if the chain would not pay. No output
  // takes over an input, so their memory is bounded.
  bool cut() {
    constexpr Index smallest_slice = 512;
    constexpr Index largest_slice = 1 << 16;
    constexpr Index most_new_bytes = 128 << 20;
    slices_ = std::gcd(most_slices_, largest_->size / slice_size_for(largest_->shape));
    Index new_bytes = 0;
    for (const Result& result : results_) {
      const bool is_private =
          result.readers > 0 &&
          result.node->references.load(std::memory_order_acquire) == 1 + result.readers;
      if (!is_private) ops_[result.op].stored = ops_[result.op].output;
    }
    Index size = 0;
    for (Op& op : ops_) {
      if (op.stored != nullptr && !op.stored->buffer) new_bytes += op.result_size * op.lane_size;
      op.size /= slices_;
      op.result_size /= slices_;
      op.extent.outer /= slices_;
      size = std::max(size, op.size);
    }
    return size >= smallest_slice && size <= largest_slice && new_bytes <= most_new_bytes;
  }

  void give_memory() {
    for (const auto& [call, out, op, readers] : results_) {
      if (ops_[op].stored == nullptr) continue;
      if (ops_[op].stored != out) {
        call->primitive.evaluate_directly(*call);
      } else if (!out->buffer) {
        allocate(*out);
      }
    }
  }

  // A sum multiplies by itself, if that is the last link of a chain that nothing else reads.
  void take_in_product(Op& sum) {
    if (sum.fold != Fn::add) return;
    const Operand terms = operands_of(sum)[0];
    if (terms.source == none || !terms.layout.is_contiguous()) return;
    Op& chain = ops_[terms.source];
    if (chain.pass.link_count == 0 || chain.readers > 1 || chain.stored != nullptr) return;
    const Link::Op last = links_[chain.pass.first_link + chain.pass.link_count - 1].op;
    if (last != Link::Op::multiply && last != Link::Op::square) return;
    sum.product_sum = product_sum_for(sum.extent);
    if (sum.product_sum.kernel == nullptr) return;
    chain.is_dropped = --chain.pass.link_count == 0;
    Operand a = chain.is_dropped ? operands_of(chain).front() : terms;
    Operand b =
        last == Link::Op::square ? a : operands_[chain.first_operand + --chain.operand_count];
    if (last == Link::Op::square && a.source != none) ++ops_[a.source].readers;
    if (a.layout.strides.back() == 0) std::swap(a, b);
    sum.first_operand = static_cast<int>(operands_.size());
    sum.operand_count = 2;
    operands_.push_back(std::move(a));
    operands_.push_back(std::move(b));
  }

  // The longest runs that the op can take, and that most operands have.
  Index columns_for(const Op& op) {
    constexpr Index narrowest = 16;
    if (op.fold) return op.product_sum.kernel != nullptr ? op.product_sum.columns : op.size;
    Index columns = op.size;
    for (const Operand& operand : operands_of(op)) {
      const Index shared = std::gcd(columns, operand.layout.shape.back());
      if (shared >= narrowest) columns = shared;
    }
    return columns;
  }

  // Whether a slice of the operand is rows at even steps. If so, it notes how.
  static bool finds_rows(Operand& operand, const Op& op, bool takes_column) {
    const auto& [shape, strides] = operand.layout;
    const Index step = strides.back();
    operand.is_column = step == 0;
    if (lane_dtype(operand.dtype) != operand.dtype || (step != 1 && !(step == 0 && takes_column)))
      return false;
    const auto lane_size = static_cast<Index>(size_of(operand.dtype));
    if (shape.back() % op.size == 0) {
      operand.stride = op.columns * step * lane_size;
      return true;
    }
    const std::size_t rows = shape.size() - 2;
    operand.stride = strides[rows] * lane_size;
    return shape.back() == op.columns && shape[rows] % (op.size / op.columns) == 0;
  }

  // A fold runs as soon as it can, while its operands are in cache and so that they are freed.
  void put_in_order() {
    std::vector<int> times(ops_.size());
    for (int number = 0; number < std::ssize(ops_); ++number) {
      const Op& op = ops_[number];
      if (op.is_dropped) continue;
      times[number] = op.fold ? 0 : number;
      for (const Operand& operand : operands_of(op)) {
        if (operand.source != none) times[number] = std::max(times[number], times[operand.source]);
      }
      order_.push_back(number);
    }
    std::ranges::stable_sort(order_, {}, [&](int number) { return times[number]; });
  }

  // Gives each op its rows, and each value that is not stored as lanes its place.
  void lay_out() {
    put_in_order();
    const auto release = [this](Op& op) {
      if (op.readers == 0 && op.place != none)
        places_.give_back(op.place, op.result_size * op.lane_size);
    };
    for (const int number : order_) {
      Op& op = ops_[number];
      op.columns = columns_for(op);
      const auto gathered_bytes = [&](const Operand& operand) {
        return op.size * static_cast<Index>(size_of(lane_dtype(operand.dtype)));
      };
      const std::span<Operand> operands = operands_of(op);
      for (Operand& operand : operands) {
        const bool takes_column =
            op.fold ? &operand != operands.data() : op.pass.compute == nullptr;
        if (!finds_rows(operand, op, takes_column))
          operand.gathered = places_.take(gathered_bytes(operand));
        if (operand.source != none && ops_[operand.source].place == none)
          operand.data = ops_[operand.source].stored->data;
      }
      // A pass may overwrite an operand of its own size and width.
      const auto finish_reading = [&](bool overwritable) {
        for (const Operand& operand : operands) {
          if (operand.source == none) continue;
          Op& source = ops_[operand.source];
          if (overwritable !=
              (!op.fold && source.result_size == op.size && source.lane_size == op.lane_size))
            continue;
          --source.readers;
          release(source);
        }
      };
      finish_reading(true);
      if (op.stored == nullptr || lane_dtype(op.dtype) != op.dtype)
        op.place = places_.take(op.result_size * op.lane_size);
      finish_reading(false);
      release(op);
      for (const Operand& operand : operands) {
        if (operand.gathered != none) places_.give_back(operand.gathered, gathered_bytes(operand));
      }
    }
  }

  LaneRows locate(const Operand& operand, const Op& op, Index slice, char* local) const {
    const char* data = operand.data != nullptr ? operand.data : local + ops_[operand.source].place;
    const Index start = operand.data != nullptr ? slice * op.size : 0;
    const auto& [shape, strides] = operand.layout;
    if (operand.gathered == none) {
      if (start > 0)
        data += operand.layout.offset(start) * static_cast<Index>(size_of(operand.dtype));
      return {data, operand.stride, operand.is_column};
    }
    const Reader in(data, operand.dtype, shape, strides);
    char* const copy = local + operand.gathered;
    const char* lanes = in.lanes(start, op.size, copy);
    if (lanes != copy) std::memcpy(copy, lanes, op.size * in.lane_size());
    return {copy, op.columns * in.lane_size(), false};
  }

  void run_op(const Op& op, Index slice, char* local) const {
    LaneRows values[kernels::most_links];
    const Operand* operands = &operands_[op.first_operand];
    for (int i = 0; i < op.operand_count; ++i) values[i] = locate(operands[i], op, slice, local);
    const Index start = slice * op.result_size;
    char* const out = op.place != none ? local + op.place : op.stored->data + start * op.lane_size;
    const Index rows = op.size / op.columns;
    if (!op.fold) {
      op.pass.run(out, op.columns * op.lane_size, values, links_.data(), rows, op.columns);
    } else {
      if (op.product_sum.kernel != nullptr) {
        op.product_sum.kernel(reinterpret_cast<float*>(out), values[0], values[1], rows,
                              op.columns);
      } else {
        const Dtype lane = lane_dtype(operands[0].dtype);
        fold({out, lane}, Source(Reader(values[0].data, lane, {op.size}, {1})), *op.fold,
             op.extent);
      }
      if (op.pass.round != nullptr) op.pass.round(out, out, nullptr, nullptr, op.result_size);
    }
    if (op.stored != nullptr && op.place != none)
      Writer(op.stored->data, op.dtype).write(start, op.result_size, out);
  }

  std::vector<Op> ops_;
  std::vector<Operand> operands_;
  std::vector<Link> links_;
  std::vector<Result> results_;
  std::vector<int> order_;
  const Node* largest_ = nullptr;
  Index most_slices_ = 0;  // Any number of slices must divide it.
  Index slices_ = 0;
  Places places_;
};

}  // namespace

bool run_by_slices(std::span<const Call> calls) { return SliceChain().run(calls); }

}  // namespace treadle::cpu
