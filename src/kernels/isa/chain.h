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
    const auto shares_row = [&](Index i) { return Rows == 1 || stages[i].operand.stride == 0; };
    for (Index i = 0; i < link_count; ++i) stages[i].operand = operands[links[i].operand];
    for (Index i = 0; i < link_count;) {
      const int op = static_cast<int>(links[i].op);
      const int next = i + 1 < link_count ? static_cast<int>(links[i + 1].op) : paired_ops;
      const bool is_pair = max(op, next) < paired_ops && shares_row(i) && shares_row(i + 1);
      stages[i].function = is_pair ? pair(op, next) : single(op, shares_row(i));
      i += is_pair ? 2 : 1;
    }
    stages[link_count] = {finish, out};
    constexpr Index width = Index{Vectors} * lanes<float>;
    for (Index row = first_row; row < first_row + rows; row += Rows) {
      for (Index done = 0; done < columns; done += width) {
        const Index column = first_column + done;
        const Step<Whole> step{min(width, columns - done)};
        stages[0].function(stages, row, column, step, step.load(address<I>(x, row, column))...);
      }
    }
  }

 private:
  template <int>
  using Value = Vf;
  struct Stage;
  using Function = void (*)(const Stage* stage, Index row, Index column, Step<Whole> step,
                            Value<I>... values);
  struct Stage {
    Function function;
    LaneRows operand;
  };

  template <int Number>
  static TREADLE_INLINE const float* address(LaneRows rows, Index row, Index column) {
    const char* first = rows.data + row * rows.stride + column * sizeof(float);
    return reinterpret_cast<const float*>(first + Number / Vectors * rows.stride) +
           Number % Vectors * lanes<float>;
  }

  template <bool SharesRow, int... Op>
  static void link(const Stage* stage, Index row, Index column, Step<Whole> step,
                   Value<I>... values) {
    const auto apply = [&]<Link::Op op>(LaneRows y) TREADLE_INLINED {
      if constexpr (SharesRow) y = {y.data + (Rows == 1 ? row * y.stride : 0), 0};
      if constexpr (op >= Link::Op::square) {
        ((values = apply_link<op>(values, values)), ...);
      } else {
        ((values = apply_link<op>(values, step.load(address<I>(y, row, column)))), ...);
      }
    };
    (apply.template operator()<Link::Op{Op}>((stage++)->operand), ...);
    stage->function(stage, row, column, step, values...);
  }

  static void finish(const Stage* stage, Index row, Index column, Step<Whole> step,
                     Value<I>... values) {
    const LaneRows out = stage->operand;
    (step.store(const_cast<float*>(address<I>(out, row, column)), values), ...);
  }

  static Function single(int op, bool shares_row) {
    return [&]<int... Op>(std::integer_sequence<int, Op...>) {
      static constexpr Function table[][2] = {
          {link < Rows == 1 || Link::Op{Op} >= Link::Op::square, Op >, link<true, Op>}...};
      return table[op][shares_row];
    }(std::make_integer_sequence<int, static_cast<int>(Link::Op::round_to_float16) + 1>{});
  }

  // The jump costs as much as a cheap link, so the first few kinds also come in pairs.
  static constexpr int paired_ops = Whole ? static_cast<int>(Link::Op::rectify) + 1 : 1;
  static Function pair(int first, int second) {
    return [&]<int... N>(std::integer_sequence<int, N...>) {
      static constexpr Function table[] = {link<true, N / paired_ops, N % paired_ops>...};
      return table[first * paired_ops + second];
    }(std::make_integer_sequence<int, paired_ops * paired_ops>{});
  }
};

// Eight vectors are the most that a call passes in registers. Several rows at once share each load
// of an operand that has a value for each column.
inline void chain(char* out, Index out_stride, LaneRows x, const Link* links, Index link_count,
                  const LaneRows* operands, Index rows, Index columns) {
  const auto cover = [&]<int Rows>(Index first, Index count) {
    constexpr int vectors = 8 / Rows;
    const Index whole = columns - columns % (vectors * lanes<float>);
    const LaneRows to{out, out_stride};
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
