#pragma once

// Takes a block of floats through a chain of simple operations. Each link is a function that ends
// by calling the next, with the block as its arguments, so the block never leaves the registers.
// A loop around a `switch` makes compilers spill it.

#include "kernels/isa/lanes.h"
#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <Link::Op op>
TREADLE_INLINE Vf apply_link(Vf x, Vf y) {
  using enum Link::Op;
  switch (op) {
    case add: return x + y;
    case subtract: return x - y;
    case subtract_from: return y - x;
    case multiply: return x * y;
    case at_least: return max(y, x);
    case at_most: return min(y, x);
    case rectify: return x <= 0 ? Vf{} : x;
    case divide: return x / y;
    case divide_into: return y / x;
    case maximum: return lane::maximum(x, y);
    case maximum_with: return lane::maximum(y, x);
    case minimum: return lane::minimum(x, y);
    case minimum_with: return lane::minimum(y, x);
    case square: return x * x;
    case exp: return lane::exp(x);
    case erf: return lane::erf(x);
    case sigmoid: return lane::sigmoid(x);
    case tanh: return lane::tanh(x);
    case round_to_bfloat16: return as<Vf>(TREADLE_ISA::round_to_bfloat16(x) & 0xffff0000);
    default: return decode<Float16>(encode<Float16>(x));
  }
}

/// Blocks of `Rows` by `Vectors`, whose vectors `I` are numbered in row-major order. Unless they
/// are `Whole`, they are one vector wide and may have fewer lanes.
template <int Rows, int Vectors, bool Whole,
          class = std::make_integer_sequence<int, Rows * Vectors>>
class Chain;

template <int Rows, int Vectors, bool Whole, int... I>
class Chain<Rows, Vectors, Whole, std::integer_sequence<int, I...>> {
 public:
  /// Covers `rows` from `first_row`, and `columns` from `first_column`, which are whole blocks.
  static void run(LaneRows out, LaneRows x, const Link* links, Index link_count,
                  const LaneRows* operands, Index first_row, Index rows, Index first_column,
                  Index columns) {
    if (rows == 0 || columns == 0) return;
    Stage stages[most_links + 1];
    const auto layout = [&](Index i) {
      const LaneRows y = operands[links[i].operand];
      return y.is_column ? one_column : Rows == 1 || y.stride == 0 ? one_row : any_rows;
    };
    for (Index i = 0; i < link_count; ++i)
      stages[i].operand = {operands[links[i].operand].data, operands[links[i].operand].stride};
    for (Index i = 0; i < link_count;) {
      const int op = static_cast<int>(links[i].op);
      const int next = i + 1 < link_count ? static_cast<int>(links[i + 1].op) : paired_ops;
      const bool is_pair =
          max(op, next) < paired_ops && layout(i) == one_row && layout(i + 1) == one_row;
      stages[i].function = is_pair ? pair(op, next) : single(op, layout(i));
      i += is_pair ? 2 : 1;
    }
    stages[link_count] = {finish, {out.data, out.stride}};
    const Address in{x.data, x.stride};
    constexpr Index width = Index{Vectors} * lanes<float>;
    for (Index row = first_row; row < first_row + rows; row += Rows) {
      for (Index done = 0; done < columns; done += width) {
        const Index column = first_column + done;
        const VectorStep<Whole> step{min(width, columns - done)};
        if (x.is_column) {
          stages[0].function(stages, row, column, step, fetch<one_column, I>(in, row, 0, step)...);
        } else {
          stages[0].function(stages, row, column, step,
                             fetch<any_rows, I>(in, row, column, step)...);
        }
      }
    }
  }

 private:
  enum Layout : std::uint8_t { any_rows, one_row, one_column };
  template <int>
  using Value = Vf;
  struct Stage;
  using Function = void (*)(const Stage* stage, Index row, Index column, VectorStep<Whole> step,
                            Value<I>... values);
  struct Address {
    const char* data;
    Index stride;
  };
  struct Stage {
    Function function;
    Address operand;
  };

  template <int Number>
  static TREADLE_INLINE const float* address(Address rows, Index row, Index column) {
    const char* first = rows.data + row * rows.stride + column * sizeof(float);
    return reinterpret_cast<const float*>(first + Number / Vectors * rows.stride) +
           Number % Vectors * lanes<float>;
  }

  template <Layout layout, int Number>
  static TREADLE_INLINE Vf fetch(Address rows, Index row, Index column, VectorStep<Whole> step) {
    if constexpr (layout == one_column)
      return splat(*address<Number - Number % Vectors>(rows, row, 0));
    if constexpr (layout == one_row && Rows > 1) rows.stride = 0;
    return step.load(address<Number>(rows, row, column));
  }

  template <Layout layout, int... Op>
  static void link(const Stage* stage, Index row, Index column, VectorStep<Whole> step,
                   Value<I>... values) {
    const auto apply = [&]<Link::Op op>(Address y) TREADLE_INLINED {
      if constexpr (op >= Link::Op::square) {
        ((values = apply_link<op>(values, values)), ...);
      } else {
        ((values = apply_link<op>(values, fetch<layout, I>(y, row, column, step))), ...);
      }
    };
    (apply.template operator()<Link::Op{Op}>((stage++)->operand), ...);
    stage->function(stage, row, column, step, values...);
  }

  static void finish(const Stage* stage, Index row, Index column, VectorStep<Whole> step,
                     Value<I>... values) {
    const Address out = stage->operand;
    (step.store(const_cast<float*>(address<I>(out, row, column)), values), ...);
  }

  // Links that differ in nothing are one function.
  template <int Op, Layout layout>
  static constexpr Function link_for() {
    constexpr bool is_alike = Link::Op{Op} >= Link::Op::square || (Rows == 1 && layout == any_rows);
    return link<(is_alike ? one_row : layout), Op>;
  }
  static Function single(int op, Layout layout) {
    return [&]<int... Op>(std::integer_sequence<int, Op...>) {
      static constexpr Function table[][3] = {
          {link_for<Op, any_rows>(), link_for<Op, one_row>(), link_for<Op, one_column>()}...};
      return table[op][layout];
    }(std::make_integer_sequence<int, static_cast<int>(Link::Op::round_to_float16) + 1>{});
  }

  // The jump costs as much as a cheap link, so the first few kinds also come in pairs.
  static constexpr int paired_ops = Whole ? static_cast<int>(Link::Op::rectify) + 1 : 1;
  static Function pair(int first, int second) {
    return [&]<int... N>(std::integer_sequence<int, N...>) {
      static constexpr Function table[] = {link<one_row, N / paired_ops, N % paired_ops>...};
      return table[first * paired_ops + second];
    }(std::make_integer_sequence<int, paired_ops * paired_ops>{});
  }
};

// Calls `compute(i, step)` for each vector of a row, several to a turn of the loop.
template <class F>
TREADLE_INLINE void for_each_vector_unrolled(Index columns, F compute) {
  constexpr int together = 4;
  constexpr Index width = Index{together} * lanes<float>;
  Index done = 0;
  for (; done + width <= columns; done += width) {
    unroll<together>([&](auto i) TREADLE_INLINED {
      compute(done + i * lanes<float>, VectorStep<true>{lanes<float>});
    });
  }
  for_each_vector<float>(columns - done,
                         [&](Index i, auto step) TREADLE_INLINED { compute(done + i, step); });
}

TREADLE_INLINE const float* row_of(LaneRows all, Index row) {
  return reinterpret_cast<const float*>(all.data + row * all.stride);
}

// `a * b`, or that plus `c`, each rounded. Only `b` may be a column.
template <bool IsColumn, bool Adds>
void multiply_add(char* out, Index out_stride, LaneRows a, LaneRows b, LaneRows c, Index rows,
                  Index columns) {
  for (Index row = 0; row < rows; ++row) {
    const Vf multiplier = splat(*row_of(b, row));
    for_each_vector_unrolled(columns, [&](Index i, auto step) TREADLE_INLINED {
      const auto at = [&](LaneRows all) TREADLE_INLINED { return step.load(row_of(all, row) + i); };
      const Vf product = at(a) * (IsColumn ? multiplier : at(b));
      step.store(reinterpret_cast<float*>(out + row * out_stride) + i,
                 Adds ? product + at(c) : product);
    });
  }
}

// `(x - mean) * scale + shift`, each rounded, as a norm over channels ends.
inline void standardize(char* out, Index out_stride, LaneRows x, LaneRows mean, LaneRows scale,
                        LaneRows shift, Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row) {
    for_each_vector_unrolled(columns, [&](Index i, auto step) TREADLE_INLINED {
      const auto at = [&](LaneRows all) TREADLE_INLINED { return step.load(row_of(all, row) + i); };
      step.store(reinterpret_cast<float*>(out + row * out_stride) + i,
                 (at(x) - at(mean)) * at(scale) + at(shift));
    });
  }
}

// The commonest chains are so short that the jumps would cost more than their arithmetic.
inline bool runs_as_loop(char* out, Index out_stride, LaneRows x, const Link* links,
                         Index link_count, const LaneRows* operands, Index rows, Index columns) {
  const auto is = [&](int i, Link::Op op) {
    return links[i].op == op && !operands[links[i].operand].is_column;
  };
  if (link_count == 3 && !x.is_column && is(0, Link::Op::subtract) && is(1, Link::Op::multiply) &&
      is(2, Link::Op::add)) {
    standardize(out, out_stride, x, operands[links[0].operand], operands[links[1].operand],
                operands[links[2].operand], rows, columns);
    return true;
  }
  if (link_count < 1 || link_count > 2 || links[0].op != Link::Op::multiply) return false;
  const bool adds = link_count == 2;
  const LaneRows y = operands[links[0].operand];
  const LaneRows a = x.is_column ? y : x;
  const LaneRows b = x.is_column ? x : y;
  const LaneRows c = adds ? operands[links[1].operand] : a;
  if (a.is_column || (adds && !is(1, Link::Op::add))) return false;
  static constexpr decltype(&multiply_add<false, false>) loops[2][2] = {
      {multiply_add<false, false>, multiply_add<false, true>},
      {multiply_add<true, false>, multiply_add<true, true>}};
  loops[b.is_column][adds](out, out_stride, a, b, c, rows, columns);
  return true;
}

// Eight vectors are the most that a call passes in registers. Several rows at once share each load
// of an operand that has a value for each column.
inline void chain(char* out, Index out_stride, LaneRows x, const Link* links, Index link_count,
                  const LaneRows* operands, Index rows, Index columns) {
  if (runs_as_loop(out, out_stride, x, links, link_count, operands, rows, columns)) return;
  const auto cover = [&]<int Rows>(Index first, Index count) {
    constexpr int vectors = 8 / Rows;
    const Index whole = columns - columns % (vectors * lanes<float>);
    const LaneRows to{out, out_stride, false};
    Chain<Rows, vectors, true>::run(to, x, links, link_count, operands, first, count, 0, whole);
    Chain<Rows, 1, false>::run(to, x, links, link_count, operands, first, count, whole,
                               columns - whole);
  };
  const Index together = rows - rows % chained_rows;
  cover.template operator()<chained_rows>(0, together);
  cover.template operator()<1>(together, rows - together);
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
