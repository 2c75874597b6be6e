#include "ops/nn/softmax.h"

#include "backends/cpu/joined.h"
#include "backends/cpu/rows.h"
#include "backends/cpu/short_rows.h"

namespace treadle::cpu {
namespace {

constexpr Index exp_cost = 8;

void softmax_rows(const Call& call, const Prologue* prologue) {
  const Index length = call.in().shape.back();
  visit_precision(call.in().dtype, [&]<class T>(T) {
    const auto softmax = [&](Index /*row*/, const T* x, T* out) {
      row_kernels<T>().softmax(out, x, 1, length);
    };
    map_rows<T>(call, exp_cost, softmax, prologue);
  });
}

// Writes the softmax of each row, or else its logsumexp.
void reduce_short_rows(const Call& call, bool is_softmax) {
  const Index length = call.in().shape.back();
  const Writer out = writer(call.out());
  const Source in(reader(call.in()));
  visit_precision(in.dtype(), [&]<class T>(T) {
    for_each_turned_batch(in, call.in().size / length, length, exp_cost, [&](TurnedRows rows) {
      T* x = reinterpret_cast<T*>(rows.lanes);
      row_kernels<T>().softmax_columns(is_softmax ? x : nullptr, is_softmax ? nullptr : x, x,
                                       length, rows.count);
      rows.write(out, is_softmax ? length : 1);
    });
  });
}

void softmax(const Softmax& /*op*/, const Call& call) {
  if (call.in().shape.back() <= longest_short_row) return reduce_short_rows(call, true);
  softmax_rows(call, nullptr);
}

void logsumexp(const LogSumExp& /*op*/, const Call& call) {
  const Index length = call.in().shape.back();
  if (length <= longest_short_row) return reduce_short_rows(call, false);
  const Writer out = writer(call.out());
  visit_precision(call.in().dtype, [&]<class T>(T) {
    for_each_row<T>(call.in(), exp_cost, [&](Index row, const T* x) {
      const T result = row_kernels<T>().logsumexp(x, 0, length);
      out.write(row, 1, &result);
    });
  });
}

const Index* checked_targets(const Call& call, Scratch& scratch) {
  const Index count = call.in(1).size;
  auto* targets = scratch.take<Index>(count);
  std::fill_n(targets, count, 0);
  add_offsets(targets, "cross_entropy", reader(call.in(1)), 0, count,
              static_cast<int>(call.in(1).shape.size()), call.in().shape.back(), 1);
  return targets;
}

void cross_entropy(const CrossEntropy& /*op*/, const Call& call) {
  const Index length = call.in().shape.back();
  Scratch scratch;
  const Index* targets = checked_targets(call, scratch);
  const Writer out = writer(call.out());
  visit_precision(call.in().dtype, [&]<class T>(T) {
    for_each_row<T>(call.in(), exp_cost, [&](Index row, const T* x) {
      const T loss = row_kernels<T>().logsumexp(x, x[targets[row]], length);
      out.write(row, 1, &loss);
    });
  });
}

void cross_entropy_gradient(const CrossEntropyGradient& /*op*/, const Call& call) {
  const Index length = call.in().shape.back();
  Scratch scratch;
  const Index* targets = checked_targets(call, scratch);
  visit_precision(call.in().dtype, [&]<class T>(T) {
    const T* cotangents = read_all<T>(call.in(2), scratch);
    map_rows<T>(call, exp_cost, [&](Index row, const T* x, T* out) {
      row_kernels<T>().softmax(out, x, cotangents[row], length);
      out[targets[row]] -= cotangents[row];
    });
  });
}

}  // namespace

void softmax_with_prologue(const Call& call, const Prologue& prologue) {
  softmax_rows(call, &prologue);
}

void add_softmax(Routines& routines) {
  routines.add<Softmax, softmax>(Routines::Reads::row_by_row);
  routines.add<LogSumExp, logsumexp>(Routines::Reads::row_by_row);
  routines.add<CrossEntropy, cross_entropy>(Routines::Reads::row_by_row);
  routines.add<CrossEntropyGradient, cross_entropy_gradient>(Routines::Reads::row_by_row);
}

}  // namespace treadle::cpu
