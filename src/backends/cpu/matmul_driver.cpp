// Runs a dense or quantized matmul: its jobs, the choice of kernel, and the epilogue.

#include <cmath>

#include "backends/cpu/joined.h"
#include "backends/cpu/matmul_kernels.h"
#include "backends/cpu/matmul_operands.h"
#include "backends/cpu/small_matmul.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

using kernels::Block;
using kernels::Lines;

// For each matrix of the result, the number of the operand's matrix.
const Index* matrix_numbers(const char* op, const MatmulOperand& operand, const Node* indices,
                            const Shape& batch, Scratch& scratch) {
  const Index count = element_count(batch);
  auto* numbers = scratch.take<Index>(count);
  std::fill_n(numbers, count, 0);
  if (indices != nullptr) {
    add_offsets(numbers, op, reader(*indices, batch), 0, count, 0, element_count(operand.batch()),
                1);
  } else if (count > 1) {
    const Layout layout(
        batch, broadcast_strides(operand.batch(), row_major_strides(operand.batch()), batch));
    for (Index i = 0; i < count; ++i) numbers[i] = layout.offset(i);
  }
  return numbers;
}

SmallVector<Job, 1> jobs_of(const MatmulProblem& problem, const Node& out) {
  const Shape batch = part(out.shape, 0, -2);
  const Index rows = out.shape[batch.size()];
  Scratch scratch;
  const Index* left = matrix_numbers(problem.op, problem.a, problem.a_indices, batch, scratch);
  const Index* right = matrix_numbers(problem.op, problem.b, problem.b_indices, batch, scratch);
  SmallVector<Job, 1> jobs;
  for (Index i = 0, count = element_count(batch); i < count; ++i) {
    const Lines a = problem.a.matrix(left[i]);
    if (i > 0 && right[i] == right[i - 1] && a.along_depth) {
      Job& last = jobs.back();
      const Index gap = (static_cast<const char*>(a.data) - static_cast<const char*>(last.a.data)) /
                        item_size(out);
      if (last.rows == 1) last.a.stride = gap;
      if (gap == last.rows * last.a.stride) {
        last.rows += rows;
        continue;
      }
    }
    jobs.push_back({a, problem.b.matrix(right[i]), i * rows, rows});
  }
  return jobs;
}

void add_to_rows(void* sums, Index stride, const void* row, Index rows, Index columns) {
  const kernels::Link add{kernels::Link::Op::add, 0};
  const kernels::LaneRows operand{static_cast<const char*>(row), 0, false};
  const Index bytes = stride * Index{sizeof(float)};
  kernels::active().elementwise->chain(static_cast<char*>(sums), bytes,
                                       {static_cast<char*>(sums), bytes, false}, &add, 1, &operand,
                                       rows, columns);
}

// One matmul of a stage. It takes each block through alpha, the addend and the rounding while that
// is in cache.
class Member {
 public:
  explicit Member(const Call& call)
      : out_(call.out()), problem_(matmul_problem(call)), jobs_(jobs_of(problem_, out_)) {}

  const Node& out() const { return out_; }
  std::span<const Job> jobs() const { return jobs_; }
  Index columns() const { return out_.shape.back(); }
  Index depth() const { return problem_.depth; }
  /// An element of `b` costs about a unit to bring in, and a unit for each few rows that use it.
  Index cost() const {
    const Index jobs = std::ssize(jobs_);
    if (jobs_[0].parts > 0) return out_.size * jobs_[0].parts;
    return jobs * columns() * (depth() * (8 + out_.size / columns() / jobs) / 8 + 16);
  }
  bool has_blocks_of(const Member& other) const {
    const auto same_rows = [](const Job& a, const Job& b) { return a.rows == b.rows; };
    return out_.shape == other.out_.shape && std::ranges::equal(jobs_, other.jobs_, same_rows);
  }

  /// Allocates the result, and readies the operands. An `earlier` member may have rounded them.
  void prepare(std::span<const Member> earlier, Scratch& scratch) {
    allocate(out_);
    if (const Node* addend = problem_.addend) {
      addend_ = reader(*addend, out_.shape);
      has_plain_bias_ = problem_.alpha == 1 && problem_.beta == 1 && addend->shape.size() == 1;
    }
    const Index parts = depth_parts(jobs_, columns(), depth());
    const Node* weight = jobs_.size() == 1 && parts == 1 ? &problem_.b.array() : nullptr;
    for (Job& job : jobs_) choose_kernel(job, weight, columns(), depth());
    if (parts > 1) return multiply_parts(jobs_, parts, columns(), depth(), scratch);
    const auto rounded = std::ranges::find_if(earlier, [&](const Member& other) {
      return std::ranges::equal(jobs_, other.jobs_, rounds_alike);
    });
    if (rounded == earlier.end()) return round_activations(jobs_, depth(), scratch);
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      jobs_[i].tiles = rounded->jobs_[i].tiles;
      jobs_[i].declined = rounded->jobs_[i].declined;
    }
  }

  /// `epilogue` may be null.
  template <class T>
  void run(const Job& job, const Block& block, Index next_columns,
           const Interpreter* epilogue) const {
    Scratch scratch;
    const Writer out(out_.data, out_.dtype);
    const Index start = (job.first_row + block.row) * columns() + block.column;
    T* sums = out.target<T>(start, nullptr);
    Index stride = columns();
    if (sums == nullptr) {
      stride = round_up(block.columns, kernels::column_step);
      sums = scratch.take<T>(block.rows * stride);
    }
    const auto constant_row = [&](double scale) -> const T* {
      if (!addend_ || scale == 1) return nullptr;
      T* row = scratch.take<T>(block.columns);
      std::fill_n(row, block.columns, static_cast<T>(scale));
      return row;
    };
    const T* alpha = constant_row(problem_.alpha);
    const T* beta = constant_row(problem_.beta);
    T* buffer = scratch.take<T>(block.columns);
    const kernels::ElementwiseKernels& loops = *kernels::active().elementwise;
    const kernels::Loop add = addend_ ? loops.function(Fn::add, out_.dtype) : nullptr;
    const kernels::Loop multiply = addend_ ? loops.function(Fn::multiply, out_.dtype) : nullptr;
    const bool adds_row = std::is_same_v<T, float> && has_plain_bias_;
    const T* bias = adds_row ? addend_->lanes(start, block.columns, buffer) : nullptr;
    const auto finish = [&](Index first, Index count) {
      if (adds_row) add_to_rows(sums + first * stride, stride, bias, count, block.columns);
      for (Index row = first; row < first + count; ++row) {
        T* own = sums + row * stride;
        const Index at = start + row * columns();
        if (alpha != nullptr) multiply(own, own, alpha, nullptr, block.columns);
        if (addend_ && problem_.beta != 0 && !adds_row) {
          const T* extra = addend_->lanes(at, block.columns, buffer);
          if (beta != nullptr) multiply(buffer, extra, beta, nullptr, block.columns);
          add(own, own, beta != nullptr ? buffer : extra, nullptr, block.columns);
        }
        out.write(at, block.columns, own);
      }
      if (epilogue != nullptr)
        epilogue->run(start + first * columns(), block.columns, count, columns());
    };
    // A tall block's rows would leave the cache between their rounding and their epilogue.
    const auto finish_in_strips = [&](Index first, Index count) {
      constexpr Index strip = 2 * row_step;
      for (const Index end = first + count; first < end; first += strip) {
        if (const Index ahead = std::min(strip, end - first - strip); ahead > 0) {
          const Index at = start + (first + strip) * columns();
          epilogue != nullptr ? epilogue->prefetch(at, block.columns, ahead, columns())
                              : prefetch_runs(out_, at, block.columns, ahead, columns());
        }
        finish(first, std::min(strip, end - first));
      }
    };
    compute_block<T>({sums, stride, job, block, next_columns,
                      is_half(out_.dtype) ? RowsDone(std::cref(finish_in_strips))
                                          : RowsDone(std::cref(finish))});
  }

 private:
  Node& out_;
  MatmulProblem problem_;
  SmallVector<Job, 1> jobs_;
  std::optional<Reader> addend_;
  bool has_plain_bias_ = false;
};

// Matmuls whose blocks are computed side by side, since one program reads them all.
struct Unit {
  SmallVector<const Member*, 2> members;
  const Call* program = nullptr;
  std::optional<Interpreter> epilogue = std::nullopt;
};

// The blocks of one job of a unit. They are not listed, which would be serial work.
struct Grid {
  const Unit* unit;
  Index job;
  Cut rows;
  Cut columns;
  Index end = 0;  ///< The number of its blocks and of all before them.

  Index count() const { return rows.pieces * columns.pieces; }
  /// A thread's share of the blocks holds its own part of the larger operand.
  Block block(Index i) const {
    const bool by_rows = rows.length > columns.length;
    const Index down = by_rows ? i / columns.pieces : i % rows.pieces;
    const Index across = by_rows ? i % columns.pieces : i / rows.pieces;
    return {rows.start(down), rows.size(down), columns.start(across), columns.size(across),
            unit->members[0]->depth()};
  }
};

// Small blocks even out the threads. But each may have to pack its part of `b`, and one that reads
// `b` in place takes a while to get memory streaming.
Index blocks_per_thread(const MatmulKernel& kernel, Index cost) {
  constexpr Index least_streamed_cost = 1 << 19;
  if (kernel.packing == MatmulKernel::Packing::kept) return 8;
  if (kernel.packing == MatmulKernel::Packing::each_block) return thread_count() > 4 ? 2 : 4;
  if (kernel.along != MatmulKernel::Along::both) return 2;  // Narrow blocks would cut `b`'s lines.
  return std::clamp<Index>(cost / (thread_count() * least_streamed_cost), 2, 8);
}

// Blocks as large as the kernel likes them, but at least `wanted` of them if the shape allows.
Grid cut(const Unit& unit, Index job_number, Index wanted) {
  const Member& member = *unit.members[0];
  const Job& job = member.jobs()[job_number];
  Cut rows{job.rows, row_step};
  Cut columns{member.columns(), 1};
  Index widest = columns.length;
  for (const Member* each : unit.members) {
    const MatmulKernel& kernel = *each->jobs()[job_number].kernel;
    columns.step = std::max(columns.step, kernel.column_step);
    widest = std::min(widest, kernel.largest_block(job.rows).columns);
  }
  rows.limit_to(job.kernel->largest_block(job.rows).rows);
  columns.limit_to(widest);
  // Short blocks pack `b` more often.
  const bool packs = job.kernel->packing == MatmulKernel::Packing::each_block;
  cut_for_threads(rows, columns, wanted, packs ? 3 : 0.5);
  return {&unit, job_number, rows, columns};
}

// False if a program's matmuls cannot be computed block by block together.
bool form_units(SmallVector<Unit, 3>& units, std::span<const Member> members,
                std::span<const Call> calls) {
  const auto is_taken = [&](const Member& member) {
    return std::ranges::any_of(
        units, [&](const Unit& unit) { return std::ranges::count(unit.members, &member) > 0; });
  };
  for (const Call& call : calls) {
    if (typeid(call.primitive) != typeid(Program)) continue;
    Unit unit{{}, &call};
    for (const Member& member : members) {
      if (std::ranges::none_of(call.inputs,
                               [&](const Array& a) { return &node(a) == &member.out(); }))
        continue;
      unit.members.push_back(&member);
      if (is_taken(member) || !member.has_blocks_of(*unit.members[0])) return false;
    }
    units.push_back(std::move(unit));
  }
  for (const Member& member : members) {
    if (!is_taken(member)) units.push_back({{&member}});
  }
  return true;
}

}  // namespace

bool multiply_together(std::span<const Call> calls) {
  SmallVector<Member, 3> members;
  for (const Call& call : calls) {
    if (typeid(call.primitive) == typeid(Program)) continue;
    if (!is_inexact(call.out().dtype) || is_small_batch(call)) return false;
    members.push_back(Member(call));
  }
  SmallVector<Unit, 3> units;
  if (!form_units(units, members, calls)) return false;

  Scratch scratch;
  Index cost = 0;
  Index size = 0;
  for (std::size_t i = 0; i < members.size(); ++i) {
    members[i].prepare({members.data(), i}, scratch);
    cost += members[i].cost();
    size += members[i].out().size;
  }
  const Index each = blocks_per_thread(*members[0].jobs()[0].kernel, cost);
  const Index wanted = std::min(task_count(size, ceil_div(cost, size)), each * thread_count());
  SmallVector<Grid, 4> grids;
  Index tiles = 0;
  for (Unit& unit : units) {
    if (unit.program != nullptr)
      unit.epilogue.emplace(*unit.program, scratch, Interpreter::Role{.is_epilogue = true});
    const Index jobs = std::ssize(unit.members[0]->jobs());
    const double share = static_cast<double>(unit.members[0]->cost() * std::ssize(unit.members)) /
                         static_cast<double>(cost * jobs);
    for (Index job = 0; job < jobs; ++job) {
      grids.push_back(
          cut(unit, job, std::max<Index>(1, std::lround(share * static_cast<double>(wanted)))));
      grids.back().end = tiles += grids.back().count();
    }
  }

  parallel_each(tiles, cost / tiles + 1024, [&](Index i) {
    const Grid& grid = *std::ranges::upper_bound(grids, i, {}, &Grid::end);
    const Unit* unit = grid.unit;
    const Index number = i - (grid.end - grid.count());
    const Block block = grid.block(number);
    const Index next_columns = i + 1 < grid.end ? grid.block(number + 1).column - block.column : 0;
    for (const Member* member : unit->members) {
      const bool is_last = member == unit->members.back();
      const Interpreter* epilogue = is_last && unit->epilogue ? &*unit->epilogue : nullptr;
      visit_precision(member->out().dtype, [&]<class T>(T) {
        member->run<T>(member->jobs()[grid.job], block, next_columns, epilogue);
      });
    }
  });
  return true;
}

}  // namespace treadle::cpu
