#include "kernels/bags.h"

#include "base/summation.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr Index summed_apart = 256;
constexpr int most_vectors = 8;
// So many entries ahead, a row is asked for. The processor cannot guess where the next ones lie.
constexpr Index lookahead = 16;

// Some columns of the table, as `Vectors` vectors, of which the last has the lanes of `last`.
template <int Vectors, class S, class Step>
struct Columns {
  const S* first;
  Step last;

  TREADLE_INLINE auto at(Index offset, int vector) const {
    const S* values = first + offset + vector * lanes<Computed<S>>;
    return vector == Vectors - 1 ? last.load(values) : load(values);
  }
  TREADLE_INLINE void prefetch(Index offset) const {
    constexpr int line = 64 / sizeof(S);
    unroll<(Vectors * lanes<Computed<S>> + line - 1) / line>(
        [&](auto i) TREADLE_INLINED { __builtin_prefetch(first + offset + i * line); });
  }
};

// Writes whole vectors.
template <bool Prefetches = true, int Vectors, class S, class Step, class T>
TREADLE_INLINE void sum_entries(T* out, Columns<Vectors, S, Step> columns, const Bags<T>& bags,
                                Index begin, Index end, Index last_entry) {
  Vec<T> sums[Vectors] = {};
  for (Index entry = begin; entry < end; ++entry) {
    if constexpr (Prefetches && Vectors > 1)
      columns.prefetch(bags.offsets[min(entry + lookahead, last_entry)]);
    const Index offset = bags.offsets[entry];
    const Vec<T> weight = splat(bags.weights != nullptr ? bags.weights[entry] : T{1});
    unroll<Vectors>([&](auto v)
                        TREADLE_INLINED { sums[v] = fma(columns.at(offset, v), weight, sums[v]); });
  }
  unroll<Vectors>([&](auto v) TREADLE_INLINED { store(out + v * lanes<T>, sums[v]); });
}

template <int Vectors, class S, class Step, class T>
__attribute__((noinline)) void sum_long_bag(T* out, Columns<Vectors, S, Step> columns,
                                            const Bags<T>& bags, Index begin, Index end) {
  constexpr Index width = Vectors * lanes<T>;
  WideSum<T> totals[width];
  for (WideSum<T>& total : totals) total.start(0);
  for (; begin < end; begin += summed_apart) {
    sum_entries(out, columns, bags, begin, min(end, begin + summed_apart), end - 1);
    for (Index i = 0; i < width; ++i) totals[i].add(out[i]);
  }
  for (Index i = 0; i < width; ++i) out[i] = totals[i].value();
}

// Rows that lie side by side are written as whole vectors, each over what the last has spilled.
template <int Vectors, class S, class Step, class T>
__attribute__((noinline)) void sum_columns(T* out, Index stride, Columns<Vectors, S, Step> columns,
                                           const Bags<T> bags) {
  const Index width = (Vectors - 1) * lanes<T> + columns.last.count;
  const Index spill = lanes<T> - columns.last.count;
  const Index last_entry = bags.entries - 1;
  for (Index bag = 0; bag < bags.count; ++bag, out += stride) {
    const bool has_room = spill <= (stride == width ? (bags.count - 1 - bag) * width : 0);
    T spare[Vectors * lanes<T>];
    T* sums = has_room ? out : spare;
    const Index begin = bags.bounds[bag];
    const Index end = bags.bounds[bag + 1];
    if (end - begin <= summed_apart) [[likely]] {
      sum_entries(sums, columns, bags, begin, end, last_entry);
    } else {
      sum_long_bag(sums, columns, Bags<T>(bags), begin, end);
    }
    if (!has_room) copy_values(out, spare, width);
  }
}

// Calls `f(column, columns)` for strips that cover the table from `column` on.
template <int Most, class T, class F>
TREADLE_INLINE void for_each_strip(const Bags<T>& bags, Index column, F f) {
  visit_storage<T>(bags.dtype, [&]<class S>(S) TREADLE_INLINED {
    const S* table = static_cast<const S*>(bags.table);
    const auto take_strips = [&]<int Vectors>() TREADLE_INLINED {
      for (; column + Vectors * lanes<T> <= bags.width; column += Vectors * lanes<T>)
        f(column, Columns<Vectors, S, VectorStep<true>>{table + column, {lanes<T>}});
    };
    take_strips.template operator()<Most>();
    if constexpr (Most > 4) take_strips.template operator()<4>();
    take_strips.template operator()<2>();
    take_strips.template operator()<1>();
    if (column < bags.width)
      f(column, Columns<1, S, VectorStep<false>>{table + column, {bags.width - column}});
  });
}

// A few long rows are streams that the processor follows, if each bag is finished before the next.
// Gives the number of columns that are done.
template <class S, class T>
__attribute__((noinline)) Index sum_streams(T* out, Index stride, const Bags<T> bags) {
  constexpr Index strip = most_vectors * lanes<T>;
  constexpr Index shortest_row = 512;
  constexpr Index most_streams = 8;
  if (bags.width < shortest_row) return 0;
  for (Index bag = 0; bag < bags.count; ++bag) {
    if (bags.bounds[bag + 1] - bags.bounds[bag] > most_streams) return 0;
  }
  const Index done = bags.width / strip * strip;
  for (Index bag = 0; bag < bags.count; ++bag, out += stride) {
    for (Index column = 0; column < done; column += strip) {
      const Columns<most_vectors, S, VectorStep<true>> columns{
          static_cast<const S*>(bags.table) + column, {lanes<T>}};
      sum_entries<false>(out + column, columns, bags, bags.bounds[bag], bags.bounds[bag + 1], 0);
    }
  }
  return done;
}

template <class T>
void sum(T* out, Index stride, const Bags<T>& bags) {
  Index done = 0;
  visit_storage<T>(bags.dtype,
                   [&]<class S>(S) TREADLE_INLINED { done = sum_streams<S>(out, stride, bags); });
  for_each_strip<most_vectors>(bags, done, [&](Index column, auto columns) TREADLE_INLINED {
    sum_columns(out + column, stride, columns, bags);
  });
}

// Winners are counted from the bag's first entry, in integers as wide as the values.
template <int Vectors, class S, class Step, class T>
__attribute__((noinline)) void argmax_columns(Index* out, Index stride,
                                              Columns<Vectors, S, Step> columns, const Bags<T> bags,
                                              Index none) {
  using Places = decltype(Vec<T>{} < 0);
  const Index width = (Vectors - 1) * lanes<T> + columns.last.count;
  const Index last_entry = bags.entries - 1;
  for (Index bag = 0; bag < bags.count; ++bag, out += stride) {
    const Index begin = bags.bounds[bag];
    const Index end = bags.bounds[bag + 1];
    Vec<T> largest[Vectors];
    Places winners[Vectors] = {};
    unroll<Vectors>([&](auto v) TREADLE_INLINED { largest[v] = splat(-infinity<T>); });
    Places place{};
    for (Index entry = begin; entry < end; ++entry, place += 1) {
      columns.prefetch(bags.offsets[min(entry + lookahead, last_entry)]);
      unroll<Vectors>([&](auto v) TREADLE_INLINED {
        const Vec<T> x = columns.at(bags.offsets[entry], v);
        const Places wins = ~(x <= largest[v]) & (largest[v] >= -infinity<T>);
        largest[v] = wins ? x : largest[v];
        winners[v] = wins ? place : winners[v];
      });
    }
    ElementOf<Places> found[Vectors * lanes<T>];
    unroll<Vectors>([&](auto v) TREADLE_INLINED { store_bits(found + v * lanes<T>, winners[v]); });
    for (Index i = 0; i < width; ++i) out[i] = begin < end ? begin + found[i] : none;
  }
}

template <class T>
void argmax(Index* out, Index stride, const Bags<T>& bags, Index none) {
  for_each_strip<most_vectors / 2>(bags, 0, [&](Index column, auto columns) TREADLE_INLINED {
    argmax_columns(out + column, stride, columns, bags, none);
  });
}

template <class T>
constexpr BagKernels<T> table = {sum<T>, argmax<T>};

}  // namespace

extern const Precisions<BagKernels> bags;
const Precisions<BagKernels> bags = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
