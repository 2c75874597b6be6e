#include "kernels/sort.h"

#include <algorithm>
#include <bit>
#include <concepts>

#include "base/element.h"

namespace treadle::kernels {
namespace {

// Each `key` maps values to unsigned integers in the same order.

template <std::integral T>
auto key(T x) {
  using Key = std::make_unsigned_t<T>;
  return static_cast<Key>(x) ^ (std::is_signed_v<T> ? Key{1} << (8 * sizeof(T) - 1) : 0);
}

template <std::floating_point T>
auto key(T x) {
  using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr Key sign = Key{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Key>(x + 0);  // Adding zero makes -0 equal to +0.
  // Negating keeps the low zeros of widened half precision, so that their digits are skipped.
  return x != x ? ~Key{0} : (bits & sign) != 0 ? -bits : bits | sign;
}

std::uint64_t key(Complex64 z) {
  return z.im != z.im ? ~std::uint64_t{0} : std::uint64_t{key(z.re)} << 32 | key(z.im);
}

template <class Key>
struct Entry {
  Key key;
  std::uint32_t position;

  bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && position < other.position);
  }
};

// Returns whichever of the two buffers ends up sorted.
template <class Key>
Entry<Key>* radix_sort(Entry<Key>* entries, Entry<Key>* spare, Index count) {
  constexpr int digits = sizeof(Key);
  std::uint32_t starts[digits][256] = {};
  for (Index i = 0; i < count; ++i) {
    for (int digit = 0; digit < digits; ++digit)
      ++starts[digit][(entries[i].key >> 8 * digit) & 255];
  }
  for (int digit = 0; digit < digits; ++digit) {
    const auto bucket = [&](Index i) -> std::uint32_t& {
      return starts[digit][(entries[i].key >> 8 * digit) & 255];
    };
    if (bucket(0) == count) continue;
    std::uint32_t total = 0;
    for (std::uint32_t& start : starts[digit]) total += std::exchange(start, total);
    for (Index i = 0; i < count; ++i) spare[bucket(i)++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

template <class Key>
void write_order(std::uint32_t* order, Entry<Key>* entries, Index count, Index kth) {
  constexpr Index radix_from = 24 * sizeof(Key);
  if (kth >= 0) {
    std::nth_element(entries, entries + kth, entries + count);
  } else if (count < radix_from) {
    std::sort(entries, entries + count);
  } else {
    entries = radix_sort(entries, entries + count, count);
  }
  for (Index i = 0; i < count; ++i) order[i] = entries[i].position;
}

}  // namespace

void sort_order(std::uint32_t* order, Dtype dtype, const void* x, Index count, Index kth,
                void* scratch) {
  visit_lane(dtype, [=]<class T>(T) {
    auto* entries = static_cast<Entry<decltype(key(T{}))>*>(scratch);
    static_assert(2 * sizeof *entries <= sort_scratch);
    for (Index i = 0; i < count; ++i) {
      entries[i] = {key(static_cast<const T*>(x)[i]), static_cast<std::uint32_t>(i)};
    }
    write_order(order, entries, count, kth);
  });
}

void search_sorted(std::uint32_t* out, Dtype dtype, const void* sorted, Index length,
                   const void* values, Index count, bool right) {
  visit_lane(dtype, [=]<class T>(T) {
    const T* first = static_cast<const T*>(sorted);
    for (Index i = 0; i < count; ++i) {
      const auto wanted = key(static_cast<const T*>(values)[i]);
      const auto before = [=](T x) { return right ? key(x) <= wanted : key(x) < wanted; };
      out[i] =
          static_cast<std::uint32_t>(std::partition_point(first, first + length, before) - first);
    }
  });
}

}  // namespace treadle::kernels
