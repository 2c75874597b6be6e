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
    Direction direction;
    Index length;
    std::shared_ptr<const Plan> plan;
  };
  if (op.length > 4 * most_kept_length) return make(op.direction, op.length);
  static std::mutex mutex;
  static auto& entries = *new std::list<Entry>;  // Threads may compute while the process exits.
  const std::lock_guard lock(mutex);
  const auto found = std::ranges::find_if(entries, [&](const Entry& entry) {
    return entry.direction == op.direction && entry.length == op.length;
  });
  if (found != entries.end()) {
    entries.splice(entries.begin(), entries, found);
    return found->plan;
  }
  entries.push_front({op.direction, op.length, make(op.direction, op.length)});
  Index total = 0;
  for (const Entry& entry : entries) total += entry.length;
  while (entries.size() > (total > most_kept_length ? 2 : most_kept_plans)) {
    total -= entries.back().length;
    entries.pop_back();
  }
  return entries.front().plan;
}

template <class T>
T* reals_of(const Node& array) {
  return reinterpret_cast<T*>(array.data);
}

// Matrices whose lines, all rows or all columns, are transformed.
template <class T>
struct Sheets {
  T* data;
  Index sheet_stride;
  Index line_stride;
  Spacing spacing;

  T* line(Index sheet, Index number) const {
    return data + sheet * sheet_stride + number * line_stride;
  }
};

template <class T>
void transform_bundles(const Fft& op, const Sheets<T>& out, const Sheets<T>& in, Index sheets,
                       Index lines) {
  const auto plan = kept_plan<BundlePlan<T>>(op, [](Direction direction, Index length) {
    return std::make_unique<BundlePlan<T>>(direction, length);
  });
  const Index lanes = kernels::fourier_kernels().of<T>().lanes;
  const Index bundles = ceil_div(lines, lanes);
  parallel_ranges(sheets * bundles, plan->cost(), [&](Index begin, Index end) {
    Scratch scratch;
    auto* space = scratch.take<T>(plan->space_reals());
    for (Index i = begin; i < end; ++i) {
      const Index first = i % bundles * lanes;
      const Index count = std::min(lanes, lines - first);
      plan->transform(space, in.line(i / bundles, first), in.spacing, count);
      plan->store(out.line(i / bundles, first), out.spacing, count, space,
                  static_cast<T>(op.scale));
    }
  });
}

// Along `axis` of `x`, which only that of the pairs may follow.
template <class T>
void transform_rows(const Fft& op, T* out, const Array& x, int axis, bool bundled) {
  const Index rows = element_count(part(x.shape(), 0, axis));
  const auto row_layout = [&](const Array& array) {
    return Layout(part(array.shape(), 0, axis), part(node(array).strides, 0, axis));
  };
  const bool is_readable = row_layout(x).shape.size() == 1 &&
                           is_row_major(part(x.shape(), axis), part(node(x).strides, axis));
  const Array source = is_readable ? x : dense_copy(node(x), x.shape());
  T* in = reals_of<T>(node(source));
  const Index in_stride = row_layout(source).strides[0] * (is_complex(x.dtype()) ? 2 : 1);
  const Index out_stride = output_reals(op.direction, op.length);
  if (bundled) {
    return transform_bundles<T>(op, {out, 0, out_stride, {out_stride, false}},
                                {in, 0, in_stride, {in_stride, false}}, 1, rows);
  }
  const auto plan = kept_plan<RowPlan<T>>(op, plan_row<T>);
  const auto run = [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      plan->run(out + row * out_stride, in + row * in_stride, static_cast<T>(op.scale));
    }
  };
  // With few rows, the threads share each.
  rows < Index{4} * thread_count() ? run(0, rows) : parallel_ranges(rows, 32 * op.length, run);
}

template <class T>
void transform_columns(const Fft& op, const Node& out, const Array& x, Index columns) {
  const Array source =
      is_row_major(x.shape(), node(x).strides) ? x : dense_copy(node(x), x.shape());
  const auto sheets_of = [&](const Node& array, Index width) {
    return Sheets<T>{
        reals_of<T>(array), array.shape[op.axis] * columns * width, width, {columns * width, true}};
  };
  transform_bundles(op, sheets_of(out, output_width(op.direction)),
                    sheets_of(node(source), input_width(op.direction)),
                    element_count(part(out.shape, 0, op.axis)), columns);
}

template <class T>
void transform(const Fft& op, const Array& x, Node& out) {
  const bool ends_in_pairs = op.in_pairs && output_width(op.direction) == 2;
  const int rank = static_cast<int>(out.shape.size()) - (ends_in_pairs ? 1 : 0);
  const Index columns = element_count(part(out.shape, op.axis + 1, rank));
  const Index lines = element_count(part(out.shape, 0, op.axis)) * columns;
  const Index length = complex_length(op.direction, op.length);
  const bool bundled = length < shortest_spread_row ||
                       (lines >= fewest_bundled_lines && working_length(length) <= longest_bundle);
  if (op.axis == rank - 1) return transform_rows(op, reals_of<T>(out), x, op.axis, bundled);
  if (bundled && columns >= fewest_bundled_lines) return transform_columns<T>(op, out, x, columns);
  const auto with_axis_last = [&](const Shape& values) {
    Shape moved = values;
    moved.erase_at(op.axis);
    moved.insert_at(rank - 1, values[op.axis]);
    return moved;
  };
  const Array rows = Array::view_of(node(x).data, with_axis_last(x.shape()),
                                    with_axis_last(node(x).strides), x.dtype(), nullptr);
  const Array result = make_uninitialized(with_axis_last(out.shape), out.dtype);
  transform_rows(op, reals_of<T>(node(result)), rows, rank - 1, bundled);
  copy_into(out.data, with_axis_last(out.strides), result.shape(), node(result));
}

void fft(const Fft& op, const Call& call) {
  Node& out = call.out();
  allocate(out);
  visit_precision(out.dtype, [&]<class T>(T /*type*/) { transform<T>(op, call.inputs[0], out); });
}

}  // namespace

void add_fft(Routines& routines) { routines.add<Fft, fft>(); }

}  // namespace treadle::cpu
