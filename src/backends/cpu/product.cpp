#include "backends/cpu/product.h"

#include <cmath>

#include "backends/cpu/joined.h"
#include "backends/cpu/matmul_blocks.h"
#include "runtime/topology.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

using kernels::Block;
using kernels::Lines;

// For each matrix of the result, the number of the factor's matrix.
const Index* matrix_numbers(const char* op, const Factor& factor, const Node* indices,
                            const Shape& batch, Scratch& scratch) {
  const Index count = element_count(batch);
  auto* numbers = scratch.take<Index>(count);
  std::fill_n(numbers, count, 0);
  if (indices != nullptr) {
    add_offsets(numbers, op, reader(*indices, batch), 0, count, 0, element_count(factor.batch()),
                1);
  } else if (count > 1) {
    const Layout layout(
        batch, broadcast_strides(factor.batch(), row_major_strides(factor.batch()), batch));
    for (Index i = 0; i < count; ++i) numbers[i] = layout.offset(i);
  }
  return numbers;
}

SmallVector<Job, 1> jobs_of(const Product& product, const Node& out) {
  const Shape batch = part(out.shape, 0, -2);
  const Index rows = out.shape[batch.size()];
  Scratch scratch;
  const Index* left = matrix_numbers(product.op, product.a, product.a_indices, batch, scratch);
  const Index* right = matrix_numbers(product.op, product.b, product.b_indices, batch, scratch);
  SmallVector<Job, 1> jobs;
  for (Index i = 0, count = element_count(batch); i < count; ++i) {
    const Lines a = product.a.matrix(left[i]);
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
    jobs.push_back({a, product.b.matrix(right[i]), i * rows, rows});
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
      : out_(call.out()), product_(product_of(call)), jobs_(jobs_of(product_, out_)) {}

  const Node& out() const { return out_; }
  std::span<const Job> jobs() const { return jobs_; }
  Index columns() const { return out_.shape.back(); }
  Index depth() const { return product_.depth; }
  /// An element of `b` costs about a unit to bring in, and a unit for each few rows that use it.
  Index cost() const {
    const Index jobs = std::ssize(jobs_);
    return jobs * columns() * (depth() * (8 + out_.size / columns() / jobs) / 8 + 16);
  }
  bool has_blocks_of(const Member& other) const {
    const auto same_rows = [](const Job& a, const Job& b) { return a.rows == b.rows; };
    return out_.shape == other.out_.shape && std::ranges::equal(jobs_, other.jobs_, same_rows);
  }

  /// Allocates the result, and readies the operands. An `earlier` member may have rounded them.
  void prepare(std::span<const Member> earlier, Scratch& scratch) {
    allocate(out_);
    if (const Node* addend = product_.addend) {
      addend_ = reader(*addend, out_.shape);
      has_plain_bias_ = product_.alpha == 1 && product_.beta == 1 && addend->shape.size() == 1;
    }
    if (jobs_.size() == 1) find_panels(jobs_[0], product_.b.array(), columns(), depth());
    if (depth() == 0 || !uses_integers(jobs_[0])) return;
    const auto rounded = std::ranges::find_if(earlier, [&](const Member& other) {
      return std::ranges::equal(jobs_, other.jobs_, rounds_alike);
    });
    if (rounded == earlier.end()) return round_activations(jobs_, depth(), scratch);
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      jobs_[i].integer = rounded->jobs_[i].integer;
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
    const auto constant_row = [&](double gain) -> const T* {
      if (!addend_ || gain == 1) return nullptr;
      T* row = scratch.take<T>(block.columns);
      std::fill_n(row, block.columns, static_cast<T>(gain));
      return row;
    };
    const T* alpha = constant_row(product_.alpha);
    const T* beta = constant_row(product_.beta);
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
        if (addend_ && product_.beta != 0 && !adds_row) {
          const T* extra = addend_->lanes(at, block.columns, buffer);
          if (beta != nullptr) multiply(buffer, extra, beta, nullptr, block.columns);
          add(own, own, beta != nullptr ? buffer : extra, nullptr, block.columns);
        }
        out.write(at, block.columns, own);
      }
      if (epilogue != nullptr)
        epilogue->run(start + first * columns(), block.columns, count, columns());
    };
    compute_block(sums, stride, job, block, next_columns, std::cref(finish));
  }

 private:
  Node& out_;
  Product product_;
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

// Blocks as large as the kernel likes them, but at least `wanted` of them if the shape allows.
Grid cut(const Unit& unit, Index job_number, Index wanted) {
  constexpr Index row_step = 12;         // A multiple of every kernel's tile.
  constexpr Index line_step = 16;        // For kernels that take a few lines of `b` at a time.
  constexpr Index integer_sums = 16384;  // They stay in cache until they are rounded.
  const Member& member = *unit.members[0];
  const auto takes_lines = [&](const Member* other) {
    return other->jobs()[job_number].is_streamed() && other->jobs()[job_number].b.along_depth;
  };
  const Job& job = member.jobs()[job_number];
  Cut rows{job.rows, row_step};
  Cut columns{member.columns(),
              std::ranges::all_of(unit.members, takes_lines) ? line_step : kernels::column_step};
  // With its sums, a block of `b` stays in the second-level cache.
  const Index cached_rows = std::clamp<Index>(thread_cache_bytes() / 4096, 96, 264);
  rows.limit_to(job.panels ? cached_rows : 44 * row_step);
  Index widest = 8192;
  for (const Member* other : unit.members) {
    const Job& own = other->jobs()[job_number];
    if (own.is_streamed()) continue;
    widest = std::min(widest, own.integer != nullptr
                                  ? round_up(ceil_div(integer_sums, job.rows), kernels::column_step)
                              : own.panels ? cached_columns()
                                           : std::max<Index>(cached_columns(), 192));
  }
  columns.limit_to(widest);
  // A short block packs `b` more often, unless that has been done.
  cut_for_threads(rows, columns, wanted, job.panels ? 0.5 : 3);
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
    if (!is_inexact(call.out().dtype)) return false;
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
  // Small blocks even out the threads, but each packs its part of `b` unless that has been done.
  const Job& first = members[0].jobs()[0];
  const Index each = first.panels || first.is_streamed() ? 8 : thread_count() > 4 ? 2 : 4;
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
