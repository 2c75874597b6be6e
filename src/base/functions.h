#pragma once

// The elementwise functions. A new one takes a row here, a lane function in kernels/isa/lanes.h and
// a derivative in ops/elementwise_rules.cpp.

#include <cstdint>

// X(identifier, name in a graph, operands, the dtypes it computes in, its result)
#define TREADLE_FUNCTIONS(X)                        \
  X(abs, "Abs", 1, any, same)                       \
  X(negative, "Negative", 1, numbers, same)         \
  X(sign, "Sign", 1, any, same)                     \
  X(square, "Square", 1, any, same)                 \
  X(sqrt, "Sqrt", 1, inexact, same)                 \
  X(rsqrt, "Rsqrt", 1, inexact, same)               \
  X(exp, "Exp", 1, inexact, same)                   \
  X(expm1, "Expm1", 1, floating, same)              \
  X(log, "Log", 1, inexact, same)                   \
  X(log2, "Log2", 1, inexact, same)                 \
  X(log10, "Log10", 1, inexact, same)               \
  X(log1p, "Log1p", 1, inexact, same)               \
  X(sigmoid, "Sigmoid", 1, floating, same)          \
  X(erf, "Erf", 1, floating, same)                  \
  X(erfinv, "ErfInv", 1, floating, same)            \
  X(sin, "Sin", 1, inexact, same)                   \
  X(cos, "Cos", 1, inexact, same)                   \
  X(tan, "Tan", 1, inexact, same)                   \
  X(arcsin, "ArcSin", 1, inexact, same)             \
  X(arccos, "ArcCos", 1, inexact, same)             \
  X(arctan, "ArcTan", 1, inexact, same)             \
  X(sinh, "Sinh", 1, inexact, same)                 \
  X(cosh, "Cosh", 1, inexact, same)                 \
  X(tanh, "Tanh", 1, inexact, same)                 \
  X(arcsinh, "ArcSinh", 1, inexact, same)           \
  X(arccosh, "ArcCosh", 1, inexact, same)           \
  X(arctanh, "ArcTanh", 1, inexact, same)           \
  X(floor, "Floor", 1, floating, same)              \
  X(ceil, "Ceil", 1, floating, same)                \
  X(round, "Round", 1, inexact, same)               \
  X(to_fp8, "ToFP8", 1, floating, same)             \
  X(from_fp8, "FromFP8", 1, floating, same)         \
  X(conjugate, "Conjugate", 1, inexact, same)       \
  X(imag, "Imag", 1, inexact, same)                 \
  X(bitwise_invert, "BitwiseInvert", 1, bits, same) \
  X(add, "Add", 2, any, same)                       \
  X(subtract, "Subtract", 2, any, same)             \
  X(multiply, "Multiply", 2, any, same)             \
  X(divide, "Divide", 2, inexact, same)             \
  X(floor_divide, "FloorDivide", 2, real, same)     \
  X(remainder, "Remainder", 2, real, same)          \
  X(power, "Power", 2, any, same)                   \
  X(maximum, "Maximum", 2, any, same)               \
  X(minimum, "Minimum", 2, any, same)               \
  X(logaddexp, "LogAddExp", 2, inexact, same)       \
  X(arctan2, "ArcTan2", 2, floating, same)          \
  X(equal, "Equal", 2, any, truth)                  \
  X(not_equal, "NotEqual", 2, any, truth)           \
  X(less, "Less", 2, any, truth)                    \
  X(less_equal, "LessEqual", 2, any, truth)         \
  X(greater, "Greater", 2, any, truth)              \
  X(greater_equal, "GreaterEqual", 2, any, truth)   \
  X(logical_and, "LogicalAnd", 2, boolean, same)    \
  X(logical_or, "LogicalOr", 2, boolean, same)      \
  X(logical_not, "LogicalNot", 1, boolean, same)    \
  X(bitwise_and, "BitwiseAnd", 2, bits, same)       \
  X(bitwise_or, "BitwiseOr", 2, bits, same)         \
  X(bitwise_xor, "BitwiseXor", 2, bits, same)       \
  X(left_shift, "LeftShift", 2, bits, same)         \
  X(right_shift, "RightShift", 2, bits, same)       \
  X(where, "Select", 3, any, same)                  \
  X(astype, "AsType", 1, any, same)                 \
  X(full, "Full", 1, any, same)

namespace treadle {

enum class Fn : std::uint8_t {
#define TREADLE_ROW(id, ...) id,
  TREADLE_FUNCTIONS(TREADLE_ROW)
#undef TREADLE_ROW
};

enum class Domain : std::uint8_t {
  any,
  numbers,   ///< Not bool.
  real,      ///< Not complex.
  inexact,   ///< Others become float32.
  floating,  ///< The same, but not complex.
  bits,      ///< Integers and bool.
  boolean,   ///< Others become bool.
};

enum class Result : std::uint8_t { same, truth };

struct FunctionInfo {
  const char* op;
  const char* graph_name;
  int arity;
  Domain domain;
  Result result;
};

static constexpr FunctionInfo function_table[] = {
#define TREADLE_ROW(id, name, arity, domain, result) \
  {#id, name, arity, Domain::domain, Result::result},
    TREADLE_FUNCTIONS(TREADLE_ROW)
#undef TREADLE_ROW
};

static constexpr const FunctionInfo& info(Fn fn) { return function_table[static_cast<int>(fn)]; }

}  // namespace treadle
