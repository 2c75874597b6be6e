#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <class T>
struct Transfer {
  T* __restrict out;
  MatrixStrides to;
  const T* __restrict in;
  MatrixStrides from;
  Index rows;
  Index columns;

  Transfer turned() const {
    return {out, {to.column, to.row}, in, {from.column, from.row}, columns, rows};
  }
};

// Up to this many columns, the compiler has shuffles for a loop of constant strides.
constexpr int most_interleaved = 4;

// Two moves of `Bytes`, which may overlap, cover a row of up to twice that.
template <int Bytes>
void copy_short_rows(char* out, Index out_step, const char* in, Index in_step, Index rows,
                     Index bytes) {
  for (const Index last = bytes - Bytes; rows > 0; --rows, out += out_step, in += in_step) {
    __builtin_memcpy(out, in, Bytes);
    __builtin_memcpy(out + last, in + last, Bytes);
  }
}

// The C library's string instructions crawl on Zen if the two are a few bytes out of step.
TREADLE_INLINE void copy_bytes(char* out, const char* in, Index bytes) {
  const auto gap = static_cast<Index>(as<std::uintptr_t>(out) - as<std::uintptr_t>(in));
  if (bytes < vector_bytes || gap % 64 == 0 || max(gap, -gap) < bytes) {
    __builtin_memmove(out, in, bytes);
    return;
  }
  const Index last = bytes - vector_bytes;
#pragma GCC unroll 4
  for (Index i = 0; i < last; i += vector_bytes)
    store_bits(out + i, in_register(load_bits<Vu>(in + i)));
  store_bits(out + last, load_bits<Vu>(in + last));
}

// Rows that lie apart, as transposed heads do, are asked for ahead: the processor guesses only
// within a page.
void copy_dense_rows(char* out, Index out_step, const char* in, Index in_step, Index rows,
                     Index bytes) {
  constexpr Index longest_asked_for = 2048;
  constexpr Index rows_ahead = 16;
  if (rows > 1 && bytes < 128) {
    return with_constant<7>(64 - __builtin_clzl(bytes), [&](auto bits) TREADLE_INLINED {
      copy_short_rows<1 << (bits - 1)>(out, out_step, in, in_step, rows, bytes);
    });
  }
  const bool is_asked_for = bytes <= longest_asked_for && max(in_step, -in_step) > bytes;
  for (; rows > 0; --rows, out += out_step, in += in_step) {
    for (Index i = 0; is_asked_for && i < bytes; i += 64)
      __builtin_prefetch(in + rows_ahead * in_step + i, 0, 2);
    copy_bytes(out, in, bytes);
  }
}

// Each row of a dense result repeats one element. A row's last vector runs over into the next rows.
template <class T>
void repeat_column(const Transfer<T> t) {
  constexpr Index width = 16 / sizeof(T);
  const Index safe_rows = t.rows - (width + t.columns - 1) / t.columns;
  Index row = 0;
  for (; row < safe_rows; ++row) {
    const Vec<T, width> value = Vec<T, width>{} + t.in[row * t.from.row];
    for (Index i = 0; i < t.columns; i += width) store_bits(t.out + row * t.columns + i, value);
  }
  for (; row < t.rows; ++row) {
    for (Index i = 0; i < t.columns; ++i) t.out[row * t.columns + i] = t.in[row * t.from.row];
  }
}

// The last square along each axis overlaps the one before it.
template <int Side, class T>
void transpose_squares(const Transfer<T> t) {
  constexpr Index strip = 64;  // The input lines that stay in cache while all rows take from them.
  for (Index first = 0; first < t.columns; first += strip) {
    for (Index next_row = 0; next_row < t.rows; next_row += Side) {
      for (Index next = first; next < min(t.columns, first + strip); next += Side) {
        const Index row = min(next_row, t.rows - Side);
        const Index column = min(next, t.columns - Side);
        const T* in = t.in + column * t.from.column + row;
        T* out = t.out + row * t.to.row + column;
        Vec<T, Side> square[Side];
        unroll<Side>([&](auto i) TREADLE_INLINED {
          square[i] = load_bits<Vec<T, Side>>(in + i * t.from.column);
        });
        transpose(square);
        unroll<Side>([&](auto i) TREADLE_INLINED { store_bits(out + i * t.to.row, square[i]); });
      }
    }
  }
}

template <int Columns, class T>
void interleave_lines(T* __restrict out, const T* __restrict in, Index in_stride, Index rows) {
  for (Index row = 0; row < rows; ++row) {
    unroll<Columns>([&](auto i)
                        TREADLE_INLINED { out[row * Columns + i] = in[i * in_stride + row]; });
  }
}

template <int Rows, class T>
void separate_lines(T* __restrict out, Index out_stride, const T* __restrict in, Index columns) {
  TREADLE_INDEPENDENT
  for (Index column = 0; column < columns; ++column) {
    unroll<Rows>([&](auto i)
                     TREADLE_INLINED { out[i * out_stride + column] = in[column * Rows + i]; });
  }
}

// False if it is too narrow for any vectors. The source is adjacent down the columns, and the
// result along the rows.
template <class T>
bool transpose_matrix(const Transfer<T> t) {
  constexpr int narrow = 16 / sizeof(T);
  constexpr int wide = sizeof(T) >= 4 ? lanes<T> : narrow;
  const Index side = min(t.rows, t.columns);
  if (side >= wide) {
    transpose_squares<wide>(t);
  } else if (t.columns <= most_interleaved && t.to.row == t.columns) {
    with_constant<most_interleaved>(t.columns, [&](auto columns) TREADLE_INLINED {
      interleave_lines<columns>(t.out, t.in, t.from.column, t.rows);
    });
  } else if (t.rows <= most_interleaved && t.from.column == t.rows) {
    with_constant<most_interleaved>(t.rows, [&](auto rows) TREADLE_INLINED {
      separate_lines<rows>(t.out, t.to.row, t.in, t.columns);
    });
  } else if (side >= narrow) {
    transpose_squares<narrow>(t);
  } else {
    return false;
  }
  return true;
}

template <int Step, class T>
void copy_by_steps(const Transfer<T> t) {
  for (Index row = 0; row < t.rows; ++row) {
    T* __restrict out = t.out + row * t.to.row;
    const T* __restrict in = t.in + row * t.from.row;
    for (Index i = 0; i < t.columns; ++i) out[i] = in[i * Step];
  }
}

// Rows of at least 16 bytes, each read backwards. A row's last vector overlaps the one before it.
template <class T>
void reverse_short_rows(const Transfer<T> t) {
  static constexpr int width = 16 / sizeof(T);
  for (Index row = 0; row < t.rows; ++row) {
    for (Index next = 0; next < t.columns; next += width) {
      const Index i = min(next, t.columns - width);
      const auto v = load_bits<Vec<T, width>>(t.in + row * t.from.row - i - (width - 1));
      store_bits(t.out + row * t.to.row + i, shuffle(v, v, [](int j) { return width - 1 - j; }));
    }
  }
}

template <class T>
void copy_elements(const Transfer<T> t) {
  for (Index row = 0; row < t.rows; ++row) {
    T* out = t.out + row * t.to.row;
    const T* in = t.in + row * t.from.row;
#pragma GCC unroll 4
    for (Index i = 0; i < t.columns; ++i) out[i * t.to.column] = in[i * t.from.column];
  }
}

template <class T>
void copy_matrix(const Transfer<T> t) {
  constexpr Index shortest_loop = 16;
  if (t.to.column == 1) {
    if (t.from.column == 0 && t.to.row == t.columns && t.rows > 1) return repeat_column(t);
    if (t.from.row == 1 && t.from.column != 0 && t.rows > 1 && transpose_matrix(t)) return;
    const Index bytes = t.columns * Index{sizeof(T)};
    if (t.from.column == -1 && bytes >= 16 && bytes < 128) return reverse_short_rows(t);
  }
  if (t.columns < shortest_loop && t.rows > t.columns) return copy_elements(t.turned());
  switch (t.to.column == 1 ? t.from.column : 1) {
    case -1: return copy_by_steps<-1>(t);
    case 0: return copy_by_steps<0>(t);
    case 2: return copy_by_steps<2>(t);
    default: return copy_elements(t);
  }
}

void matrix(void* out, MatrixStrides to, const void* in, MatrixStrides from, Index rows,
            Index columns, Index size) {
  if (rows <= 0 || columns <= 0) return;
  if (to.column == 1 && from.column == 1) {
    return copy_dense_rows(static_cast<char*>(out), to.row * size, static_cast<const char*>(in),
                           from.row * size, rows, columns * size);
  }
  visit_words(size, out, in, [=]<class T>(T* target, const T* source) {
    copy_matrix(Transfer<T>{target, to, source, from, rows, columns});
  });
}

}  // namespace

const CopyKernels copy = {matrix};

}  // namespace treadle::kernels::TREADLE_ISA
