// Cuts a batch of Fourier transforms into work for the threads.

#include <list>
#include <mutex>

#include "backends/cpu/backend.h"
#include "backends/cpu/fourier_bundle.h"
#include "backends/cpu/fourier_row.h"
#include "treadle/runtime.h"

namespace treadle::cpu {
namespace {

// Fewer lines than this leave too many lanes idle.
constexpr Index fewest_bundled_lines = 8;
// A longer bundle falls out of the second-level cache.
constexpr Index longest_bundle = 4096;

constexpr std::size_t most_kept_plans = 32;
constexpr Index most_kept_length = Index{1} << 22;

// Keeps the plans that were used last. The newest two may each be four times as long as the limit
// on the total; a longer one is not kept.
template <class Plan, class Make>
std::shared_ptr<const Plan> kept_plan(const Fft& op, Make make) {
  struct Entry {
    FourierKind kind;
    Index length;
    std::shared_ptr<const Plan> plan;
  };
  if (op.length > 4 * most_kept_length) return make(op.kind, op.length);
  static std::mutex mutex;
  static auto& entries = *new std::list<Entry>;  // Threads may compute while the process exits.
  const std::lock_guard lock(mutex);
  const auto found = std::ranges::find_if(entries, [&](const Entry& entry) {
    return entry.kind == op.kind && entry.length == op.length;
  });
  if (found != entries.end()) {
    entries.splice(entries.begin(), entries, found);
    return found->plan;
  }
  entries.push_front({op.kind, op.length, make(op.kind, op.length)});
  Index total = 0;
  for (const Entry& entry : entries) total += entry.length;
  while (entries.size() > (total > most_kept_length ? 2 : most_kept_plans)) {
    total -= entries.back().length;
    entries.pop_back();
  }
  return entries.front().plan;
}

float* floats_of(const Node& array) { return reinterpret_cast<float*>(array.data); }

// Matrices whose lines, all rows or all columns, are transformed.
struct Sheets {
  float* data;
  Index sheet_stride;
  Index line_stride;
  Spacing spacing;

  float* line(Index sheet, Index number) const {
    return data + sheet * sheet_stride + number * line_stride;
  }
};

void transform_bundles(const Fft& op, const Sheets& out, const Sheets& in, Index sheets,
                       Index lines) {
  const auto plan = kept_plan<BundlePlan>(op, [](FourierKind kind, Index length) {
    return std::make_unique<BundlePlan>(kind, length);
  });
  const Index lanes = kernels::fourier_kernels().lanes;
  const Index bundles = ceil_div(lines, lanes);
  parallel_ranges(sheets * bundles, plan->cost(), [&](Index begin, Index end) {
    Scratch scratch;
    auto* space = scratch.take<float>(plan->space_floats());
    for (Index i = begin; i < end; ++i) {
      const Index first = i % bundles * lanes;
      const Index count = std::min(lanes, lines - first);
      plan->transform(space, in.line(i / bundles, first), in.spacing, count);
      plan->store(out.line(i / bundles, first), out.spacing, count, space,
                  static_cast<float>(op.scale));
    }
  });
}

// Along the last axis of `x`.
void transform_rows(const Fft& op, float* out, const Array& x, bool bundled) {
  const Index rows = x.size() / x.shape(-1);
  const auto row_layout = [](const Array& array) {
    return Layout(part(array.shape(), 0, -1), part(node(array).strides, 0, -1));
  };
  const Array source =
      row_layout(x).shape.size() == 1 ? with_adjacent_rows(x) : dense_copy(node(x), x.shape());
  const float* in = floats_of(node(source));
  const Index in_stride = row_layout(source).strides[0] * input_width(op.kind);
  const Index out_stride = output_floats(op.kind, op.length);
  if (bundled) {
    return transform_bundles(op, {out, 0, out_stride, {out_stride, false}},
                             {floats_of(node(source)), 0, in_stride, {in_stride, false}}, 1, rows);
  }
  const auto plan = kept_plan<RowPlan>(op, plan_row);
  const auto run = [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      plan->run(out + row * out_stride, in + row * in_stride, static_cast<float>(op.scale));
    }
  };
  // With few rows, the threads share each.
  rows < Index{4} * thread_count() ? run(0, rows) : parallel_ranges(rows, 32 * op.length, run);
}

void transform_columns(const Fft& op, const Node& out, const Array& x, Index columns) {
  const Array source =
      is_row_major(x.shape(), node(x).strides) ? x : dense_copy(node(x), x.shape());
  const auto sheets_of = [&](const Node& array, Index width) {
    return Sheets{
        floats_of(array), array.shape[op.axis] * columns * width, width, {columns * width, true}};
  };
  transform_bundles(op, sheets_of(out, output_width(op.kind)),
                    sheets_of(node(source), input_width(op.kind)),
                    element_count(part(out.shape, 0, op.axis)), columns);
}

void fft(const Fft& op, const Call& call) {
  const Node& in = call.in();
  Node& out = call.out();
  allocate(out);
  const Index length = complex_length(op.kind, op.length);
  const bool bundled =
      length < shortest_spread_row || (out.size / out.shape[op.axis] >= fewest_bundled_lines &&
                                       working_length(length) <= longest_bundle);
  const int last = static_cast<int>(out.shape.size()) - 1;
  if (op.axis == last) return transform_rows(op, floats_of(out), call.inputs[0], bundled);
  const Index columns = element_count(part(out.shape, op.axis + 1));
  if (bundled && columns >= fewest_bundled_lines) {
    return transform_columns(op, out, call.inputs[0], columns);
  }
  Axes order = other_axes({op.axis}, last + 1);
  order.push_back(op.axis);
  const Array rows = Array::view_of(in.data, permuted(in.shape, order), permuted(in.strides, order),
                                    in.dtype, nullptr);
  const Array result = make_uninitialized(permuted(out.shape, order), out.dtype);
  transform_rows(op, floats_of(node(result)), rows, bundled);
  copy_into(out.data, permuted(out.strides, order), result.shape(), node(result));
}

}  // namespace

void add_fft(Routines& routines) { routines.add<Fft, fft>(); }

}  // namespace treadle::cpu
