#include "kernels/selection.h"

#include "base/summation.h"
#include "kernels/isa/lanes.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

using Offsets = Vec<Index>;
static_assert(lanes<Index> <= offset_slack);

// Calls `f(i, position)` with each index counted from the front. False if one is out of bounds.
template <class F>
TREADLE_INLINE bool for_each_index(Dtype dtype, const void* indices, Index count, Index length,
                                   F f) {
  return visit_element(dtype, [=]<class T>(T) {
    Index signs = 0;
    if constexpr (std::is_integral_v<T>) {
      TREADLE_INDEPENDENT
      for (Index i = 0; i < count; ++i) {
        auto position = element_cast<Index>(static_cast<const T*>(indices)[i]);
        if constexpr (std::is_signed_v<T>) position += position < 0 ? length : 0;
        signs |= position | (length - 1 - position);
        f(i, position);
      }
    }
    return signs >= 0;
  });
}

template <class T>
TREADLE_INLINE bool all_between(const T* indices, Index count, Index least, Index most) {
  if constexpr (sizeof(T) < sizeof(Index)) {  // Narrow ones are not widened, and so fill a vector.
    T lowest = count > 0 ? indices[0] : 0;
    T highest = lowest;
    for (Index i = 0; i < count; ++i) {
      lowest = min(lowest, indices[i]);
      highest = max(highest, indices[i]);
    }
    return count == 0 || (lowest >= least && highest <= most);
  } else {
    if constexpr (std::is_unsigned_v<T>) least = 0;
    Index signs = 0;
    for (Index i = 0; i < count; ++i) {
      const auto index = static_cast<Index>(indices[i]);
      signs |= (index - least) | (most - index);
    }
    return signs >= 0;
  }
}

// Gives `f(indices)` with a typed pointer.
template <class F>
TREADLE_INLINE auto visit_indices(Dtype dtype, const void* indices, F f) {
  return visit_element(dtype, [=]<class T>(T) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return f(static_cast<const T*>(indices));
    } else {
      return f(static_cast<const std::uint8_t*>(indices));
    }
  });
}

bool are_between(Dtype dtype, const void* indices, Index count, Index least, Index most) {
  return visit_indices(dtype, indices, [=](const auto* values) TREADLE_INLINED {
    return all_between(values, count, least, most);
  });
}

bool offsets_of(Index* out, const Index* base, Dtype dtype, const void* indices, Index count,
                Index length, Index stride) {
  const auto run = [=](auto f)
                       TREADLE_INLINED { return for_each_index(dtype, indices, count, length, f); };
  if (base == nullptr) {
    return stride == 1 ? run([=](Index i, Index position) { out[i] = position; })
                       : run([=](Index i, Index position) { out[i] = position * stride; });
  }
  return stride == 1 ? run([=](Index i, Index position) { out[i] = base[i] + position; })
                     : run([=](Index i, Index position) { out[i] = base[i] + position * stride; });
}

// In these two, a row's last vector runs into the next row, which is written after it.

void grid(Index* out, Index origin, Index rows, Index row_stride, Index columns,
          Index column_stride) {
  if (columns == 1 && rows > 1) return grid(out, origin, 1, 0, rows, row_stride);
  Offsets first = origin + iota<Offsets>() * column_stride;
  if (columns <= lanes<Index>) {
    for (Index i = 0; i < rows; ++i, first += row_stride) store(out + i * columns, first);
    return;
  }
  for (Index i = 0; i < rows; ++i, out += columns, first += row_stride) {
    Offsets next = first;
    for (Index j = 0; j < columns; j += lanes<Index>, next += lanes<Index> * column_stride)
      store(out + j, next);
  }
}

void outer_sum(Index* out, const Index* a, Index rows, const Index* b, Index columns) {
  for (Index i = 0; i < rows; ++i, out += columns) {
    for (Index j = 0; j < columns; j += lanes<Index>) store(out + j, load(b + j) + a[i]);
  }
}

// Copies at least `Unit` bytes, and below a vector at most twice that. The last move may overlap
// the one before.
template <int Unit>
TREADLE_INLINE void copy_units(void* out, const void* in, Index bytes) {
  const auto move = [=](Index at) TREADLE_INLINED {
    store_bits(static_cast<char*>(out) + at,
               load_bits<Vec<std::uint8_t, Unit>>(static_cast<const char*>(in) + at));
  };
  move(0);
  for (Index at = Unit; Unit == vector_bytes && at < bytes - Unit; at += Unit) move(at);
  move(bytes - Unit);
}

// Calls `f(copy, bytes)`, where `copy(to, from)` moves `bytes`.
template <int Unit = 1, class F>
TREADLE_INLINE void with_copier(Index bytes, F f) {
  if constexpr (Unit < vector_bytes) {
    if (bytes >= Index{2} * Unit) return with_copier<2 * Unit>(bytes, f);
  }
  if (bytes == Unit) {
    return f([](char* to, const char* from) TREADLE_INLINED { __builtin_memcpy(to, from, Unit); },
             std::integral_constant<Index, Unit>{});
  }
  f([=](char* to, const char* from) TREADLE_INLINED { copy_units<Unit>(to, from, bytes); }, bytes);
}

template <class T>
TREADLE_INLINE void gather_elements(T* out, const T* in, const Index* offsets, Index count) {
  Index i = 0;
  for (; i + 4 <= count; i += 4)
    unroll<4>([&](auto j) TREADLE_INLINED { out[i + j] = in[offsets[i + j]]; });
  for (; i < count; ++i) out[i] = in[offsets[i]];
}

void gather(void* out, const void* in, const Index* offsets, Index count, Index size, Index width) {
  if (width == 1) {
    return visit_words(size, out, in, [=](auto* to, const auto* from) TREADLE_INLINED {
      gather_elements(to, from, offsets, count);
    });
  }
  // The processor cannot guess where the next rows lie.
  constexpr Index line = 64;
  constexpr Index most_asked_for = 1024;
  const Index asked_for = size * width > line ? min(size * width, most_asked_for) : 0;
  const Index ahead = 2 * most_asked_for / max(asked_for, line);
  const auto* from = static_cast<const char*>(in);
  with_copier(size * width, [=](auto copy, auto bytes) TREADLE_INLINED {
    for (Index i = 0; i < count; ++i) {
      for (Index at = 0; at < asked_for && i + ahead < count; at += line)
        __builtin_prefetch(from + offsets[i + ahead] * size + at);
      copy(static_cast<char*>(out) + i * bytes, from + offsets[i] * size);
    }
  });
}

void gather_rows(void* out, const void* in, const Index* origins, Index rows, SharedOffsets shared,
                 Index size, Index width) {
  const Index run_bytes = (shared.run_end - shared.run_begin) * width * size;
  const bool has_run = run_bytes >= vector_bytes;
  const Index before = has_run ? shared.run_begin : shared.count;
  visit_words(size, out, in, [=]<class T>(T* to, const T* from) TREADLE_INLINED {
    const auto for_each_row = [&](auto pick) TREADLE_INLINED {
      for (Index row = 0; row < rows; ++row, to += shared.count * width) {
        const T* source = from + origins[row];
        pick(to, source, shared.offsets, before);
        if (!has_run) continue;
        copy_units<vector_bytes>(to + before * width, source + shared.offsets[before], run_bytes);
        pick(to + shared.run_end * width, source, shared.offsets + shared.run_end,
             shared.count - shared.run_end);
      }
    };
    if (width == 1) {
      for_each_row([](auto... arguments) TREADLE_INLINED { gather_elements(arguments...); });
    } else {
      for_each_row([=](auto... arguments) TREADLE_INLINED { gather(arguments..., size, width); });
    }
  });
}

template <class Word, class T>
void pick_elements(Word* out, const Word* in, OffsetGrid base, const T* indices, Index stride) {
  const auto for_each = [&](auto offset) TREADLE_INLINED {
    for (Index row = 0; row < base.rows; ++row, out += base.columns, indices += base.columns) {
      const Word* from = in + base.origin + row * base.row_stride;
      Index j = 0;
      for (; j + 4 <= base.columns; j += 4)
        unroll<4>([&](auto k) TREADLE_INLINED { out[j + k] = from[offset(j + k)]; });
      for (; j < base.columns; ++j) out[j] = from[offset(j)];
    }
  };
  if (stride == 1 && base.column_stride == 0)
    return for_each([&](Index j) TREADLE_INLINED { return static_cast<Index>(indices[j]); });
  for_each([&](Index j) TREADLE_INLINED {
    return j * base.column_stride + static_cast<Index>(indices[j]) * stride;
  });
}

void pick(void* out, const void* in, Index size, const OffsetGrid& base, Dtype dtype,
          const void* indices, Index stride) {
  visit_indices(dtype, indices, [&]<class T>(const T* values) {
    const auto* positions = reinterpret_cast<const std::make_unsigned_t<T>*>(values);
    visit_words(size, out, in, [&](auto* to, const auto* from) TREADLE_INLINED {
      pick_elements(to, from, base, positions, stride);
    });
  });
}

// Calls `f(i, offsets[i])` in order. Offsets are loaded ahead of the stores that they direct, since
// a processor may hold a load back until it knows where all earlier stores go.
template <class F>
TREADLE_INLINE void for_each_offset(const Index* offsets, Index count, F f) {
  constexpr int group = 8;
  Index i = 0;
  for (; i + group <= count; i += group) {
    Index held[group];
    unroll<group>([&](auto j) TREADLE_INLINED {
      Index offset = offsets[i + j];
      asm volatile("" : "+r"(offset) : : "memory");
      held[j] = offset;
    });
    unroll<group>([&](auto j) TREADLE_INLINED { f(i + j, held[j]); });
  }
  for (; i < count; ++i) f(i, offsets[i]);
}

void scatter(void* out, const void* in, const Index* offsets, Index count, Index size,
             Index width) {
  with_copier(size * width, [=](auto copy, auto bytes) TREADLE_INLINED {
    for_each_offset(offsets, count, [=](Index i, Index offset) TREADLE_INLINED {
      copy(static_cast<char*>(out) + offset * size, static_cast<const char*>(in) + i * bytes);
    });
  });
}

void combine(Fn fn, Dtype dtype, void* result, const void* values, const Index* offsets,
             Index count) {
  visit_lane(dtype, [=]<class T>(T) {
    const auto run = [=](auto f) TREADLE_INLINED {
      auto* out = static_cast<T*>(result);
      const auto* x = static_cast<const T*>(values);
      for_each_offset(offsets, count, [=](Index i, Index offset) TREADLE_INLINED {
        out[offset] = f(out[offset], x[i]);
      });
    };
    if (fn == Fn::maximum) return run([](T a, T b) { return lane::maximum(a, b); });
    if (fn == Fn::minimum) return run([](T a, T b) { return lane::minimum(a, b); });
    if constexpr (std::is_same_v<T, Complex64>) {
      run([=](T a, T b) { return fn == Fn::add ? lane::add(a, b) : lane::multiply(a, b); });
    } else {
      fn == Fn::add ? run([](T a, T b) { return a + b; }) : run([](T a, T b) { return a * b; });
    }
  });
}

template <class F>
TREADLE_INLINE void visit_inexact(Dtype dtype, F f) {
  visit_lane(dtype, [=]<class T>(T) {
    if constexpr (!std::is_integral_v<T>) {
      static_assert(sizeof(WideSum<T>) == 2 * sizeof(T));
      f(T{});
    }
  });
}

void start_sums(Dtype dtype, void* sums, const void* x, Index count) {
  visit_inexact(dtype, [=]<class T>(T) {
    for (Index i = 0; i < count; ++i)
      static_cast<WideSum<T>*>(sums)[i].start(static_cast<const T*>(x)[i]);
  });
}

void add_to_sums(Dtype dtype, void* sums, Index origin, const Index* offsets, const void* x,
                 Index count) {
  visit_inexact(dtype, [=]<class T>(T) {
    auto* totals = static_cast<WideSum<T>*>(sums);
    const auto* terms = static_cast<const T*>(x);
    if (offsets == nullptr) {
      for (Index i = 0; i < count; ++i) totals[i].add(terms[i]);
    } else {
      for_each_offset(offsets, count, [=](Index i, Index offset) TREADLE_INLINED {
        totals[origin + offset].add(terms[i]);
      });
    }
  });
}

void finish_sums(Dtype dtype, void* x, const void* sums, Index count) {
  visit_inexact(dtype, [=]<class T>(T) {
    for (Index i = 0; i < count; ++i)
      static_cast<T*>(x)[i] = static_cast<const WideSum<T>*>(sums)[i].value();
  });
}

Index count_true(const std::uint8_t* mask, Index count) {
  constexpr Index run = 192;  // Whole vectors, and few enough to count in a byte.
  Index total = 0;
  Index start = 0;
  for (; start + run <= count; start += run) {
    std::uint8_t found = 0;
    for (Index i = 0; i < run; ++i) found += mask[start + i] != 0;
    total += found;
  }
  for (; start < count; ++start) total += mask[start] != 0;
  return total;
}

// For each set of eight bits, the numbers of those that are set, a byte to each.
struct SetBits {
  std::uint64_t packed[256];
};
constexpr SetBits set_bits = [] {
  SetBits all{};
  for (int set = 0; set < 256; ++set) {
    for (int bit = 7; bit >= 0; --bit) {
      if ((set >> bit & 1) != 0) all.packed[set] = all.packed[set] << 8 | bit;
    }
  }
  return all;
}();

// `list_true` for the eight bytes of `word`.
TREADLE_INLINE Index list_true_bytes(Index* out, std::uint64_t word, Index first) {
  using Words = Vec<std::uint64_t>;
  constexpr std::uint64_t ones = 0x0101010101010101;
  constexpr std::uint64_t low_bits = 0x7f * ones;
  const std::uint64_t truths = (((word & low_bits) + low_bits) | word) >> 7 & ones;
  // Multiplications bring the bytes' bits together in the top byte: side by side, and summed.
  const Words numbers = splat(set_bits.packed[truths * 0x0102040810204080 >> 56]);
  unroll<8 / lanes<Index>>([&](auto i) TREADLE_INLINED {
    constexpr std::uint64_t at = decltype(i)::value * lanes<Index>;
    store(out + at, first + as<Offsets>(numbers >> 8 * (at + iota<Words>()) & 0xff));
  });
  return static_cast<Index>(truths * ones >> 56);
}

Index list_true(Index* out, const std::uint8_t* mask, Index count, Index first) {
  constexpr Index run = 64;
  Index found = 0;
  Index start = 0;
  for (; start + run <= count; start += run) {
    Vi seen{};
    for (Index i = 0; i < run; i += vector_bytes) seen |= load_bits<Vi>(mask + start + i);
    if (!any(seen != 0)) continue;
    for (Index i = start; i < start + run; i += 8)
      found += list_true_bytes(out + found, load_bits<std::uint64_t>(mask + i), first + i);
  }
  for (; start < count; ++start) {
    out[found] = first + start;
    found += mask[start] != 0;
  }
  return found;
}

}  // namespace

extern const SelectionKernels selection;
const SelectionKernels selection = {are_between, offsets_of,  grid,       outer_sum, gather,
                                    gather_rows, pick,        scatter,    combine,   start_sums,
                                    add_to_sums, finish_sums, count_true, list_true};

}  // namespace treadle::kernels::TREADLE_ISA
