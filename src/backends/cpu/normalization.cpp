// The norms and RoPE, which prepare rows of features for attention.

#include "ops/nn/normalization.h"

#include <cmath>

#include "backends/cpu/joined.h"
#include "backends/cpu/rows.h"
#include "ops/nn/rope.h"

namespace treadle::cpu {
namespace {

void normalize_rows(const NormKind& kind, const Call& call, const Prologue* prologue) {
  const Index length = call.in().shape.back();
  visit_precision(call.in().dtype, [&]<class T>(T) {
    Scratch scratch;
    const T* weight = kind.has_weight ? read_all<T>(call.in(1), scratch) : nullptr;
    const T* bias = kind.has_bias ? read_all<T>(node(call.inputs.back()), scratch) : nullptr;
    const auto normalize = [&](Index /*row*/, const T* x, T* out) {
      row_kernels<T>().normalize(out, x, weight, bias, static_cast<T>(kind.eps), kind.centered,
                                 length);
    };
    map_rows<T>(call, 4, normalize, prologue);
  });
}

void norm(const Norm& op, const Call& call) { normalize_rows(op.kind, call, nullptr); }

// The weight's gradient is summed over blocks of rows that the shape alone fixes.
template <class T>
void norm_gradient_as(const NormKind& kind, const Call& call) {
  const Index length = call.in().shape.back();
  const Index rows = call.in().size / length;
  const Index block = std::max<Index>(32, ceil_div(rows, 256));
  const Index blocks = ceil_div(rows, block);
  const Reader x = reader(call.in(0));
  const Reader cotangent = reader(call.in(1));
  const Writer out = writer(call.out(0));
  Scratch shared;
  const T* weight = kind.has_weight ? read_all<T>(call.in(2), shared) : nullptr;
  T* sums = call.outputs.size() > 1 ? shared.take<T>(blocks * length) : nullptr;

  parallel_ranges(blocks, 8 * block * length, [&](Index begin, Index end) {
    Scratch scratch;
    T* x_buffer = scratch.take<T>(length);
    T* cotangent_buffer = scratch.take<T>(length);
    if (sums != nullptr) std::fill(sums + begin * length, sums + end * length, 0);
    for (Index row = begin * block; row < std::min(rows, end * block); ++row) {
      const Index start = row * length;
      T* results = out.target(start, x_buffer);
      row_kernels<T>().normalize_gradient(results,
                                          sums != nullptr ? sums + row / block * length : nullptr,
                                          x.lanes(start, length, x_buffer), weight,
                                          cotangent.lanes(start, length, cotangent_buffer),
                                          static_cast<T>(kind.eps), kind.centered, length);
      out.write(start, length, results);
    }
  });
  if (sums == nullptr) return;
  const kernels::Loop add = kernels::active().elementwise->function(Fn::add, x.dtype());
  for (Index i = 1; i < blocks; ++i) add(sums, sums, sums + i * length, nullptr, length);
  writer(call.out(1)).write(0, length, sums);
}

void norm_gradient(const NormGradient& op, const Call& call) {
  visit_precision(call.in().dtype, [&]<class T>(T) { norm_gradient_as<T>(op.kind, call); });
}

const double* rope_frequencies(const Rope& op, const Call& call, Scratch& scratch) {
  const Index pairs = op.dims / 2;
  const double* given = call.inputs.size() > 2 ? read_all<double>(call.in(2), scratch) : nullptr;
  auto* frequencies = scratch.take<double>(pairs);
  const double ratio = std::pow(op.base, -1.0 / static_cast<double>(pairs));
  for (Index i = 0; i < pairs; ++i) {
    frequencies[i] = given != nullptr ? op.scale / given[i]
                     : i == 0         ? op.scale
                                      : frequencies[i - 1] * ratio;
  }
  return frequencies;
}

// Angles are computed once for a few positions, and serve all heads.
template <class T>
void rope_as(const Rope& op, const Call& call) {
  const Node& x = call.in();
  const Index width = x.shape.back();
  const Index length = x.shape[x.shape.size() - 2];
  const Index heads = x.size / (x.shape[0] * length * width);
  const Index pairs = op.dims / 2;
  const Reader in = reader(x);
  const Writer out = writer(call.out());
  Scratch shared;
  const double* frequencies = rope_frequencies(op, call, shared);
  const auto* offsets = read_all<Index>(call.in(1), shared);
  const kernels::RowKernels<T>& kernels = row_kernels<T>();
  const Index most = std::clamp<Index>(2048 / width, 1, length);

  parallel_ranges(x.shape[0] * length, heads * (2 * width + 128), [&](Index begin, Index end) {
    Scratch scratch;
    T* cos = scratch.take<T>(most * pairs);
    T* sin = scratch.take<T>(most * pairs);
    T* buffer = scratch.take<T>(most * width);
    for (Index i = begin, count = 0; i < end; i += count) {
      const Index batch = i / length;
      const Index position = i % length;
      count = std::min({most, length - position, end - i});
      const auto offset = static_cast<double>(offsets[call.in(1).size == 1 ? 0 : batch]);
      for (Index j = 0; j < count; ++j) {
        kernels.angles(cos + j * pairs, sin + j * pairs, frequencies,
                       offset + static_cast<double>(position + j), pairs);
      }
      for (Index head = 0; head < heads; ++head) {
        const Index start = ((batch * heads + head) * length + position) * width;
        const T* values = in.lanes(start, count * width, buffer);
        T* results = out.target(start, buffer);
        for (Index j = 0; j < count; ++j) {
          const T* from = values + j * width;
          T* to = results + j * width;
          kernels.rotate(to, from, cos + j * pairs, sin + j * pairs, op.traditional, pairs);
          if (to != from) std::copy(from + op.dims, from + width, to + op.dims);
        }
        out.write(start, count * width, results);
      }
    }
  });
}

void rope(const Rope& op, const Call& call) {
  visit_precision(call.in().dtype, [&]<class T>(T) { rope_as<T>(op, call); });
}

}  // namespace

void normalize_with_prologue(const Call& call, const Prologue& prologue) {
  normalize_rows(static_cast<const Norm&>(call.primitive).kind, call, &prologue);
}

void add_normalization(Routines& routines) {
  routines.add<Norm, norm>(Routines::Reads::row_by_row);
  routines.add<NormGradient, norm_gradient>(Routines::Reads::row_by_row);
  routines.add<Rope, rope>();
}

}  // namespace treadle::cpu
