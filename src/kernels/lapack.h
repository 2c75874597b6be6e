#pragma once

// Finding and calling LAPACK, which is not linked but loaded on first use.

#include <concepts>
#include <cstddef>

#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle::lapack {

/// Loads the library, or throws an error that says what to install. Call it before evaluation: a
/// library that registers fork handlers cannot be loaded while a `fork` waits for the evaluator.
void require_library(const char* op);

/// Keeps OpenBLAS on its callers' threads while it lives, since its own threads change results.
class Serial {
 public:
  Serial();
  ~Serial();
  Serial(const Serial&) = delete;
  Serial& operator=(const Serial&) = delete;

 private:
  int threads_before_ = 1;
};

/// OpenBLAS has a fixed number of buffers, and prints or exits when its callers need more.
inline constexpr Index most_callers = 48;

/// A routine of LAPACK, whose last parameter is `info`, or of BLAS.
class Routine {
 public:
  /// `name` lacks the letter for the dtype.
  Routine(Dtype dtype, const char* name);

  /// Takes letters, 32-bit values of any integer type, and pointers. Returns `info`, which is
  /// positive if the matrix is at fault, and throws if an argument was refused.
  template <class... Arguments>
  int operator()(Arguments... arguments) const {
    // Fortran expects the length of each string after the declared parameters.
    using Length = std::size_t;
    using Function = void (*)(Address<Arguments>..., int*, Length, Length, Length);
    int info = 0;
    reinterpret_cast<Function>(function_)(address(in_fortran(arguments))..., &info, 1, 1, 1);
    if (info < 0) refuse(-info);
    return info;
  }
  /// For BLAS, whose routines have no `info`.
  template <class... Arguments>
  void without_info(Arguments... arguments) const {
    using Length = std::size_t;
    using Function = void (*)(Address<Arguments>..., Length, Length, Length, Length);
    reinterpret_cast<Function>(function_)(address(in_fortran(arguments))..., 1, 1, 1, 1);
  }

 private:
  template <class>
  using Address = const void*;

  static char in_fortran(char letter) { return letter; }
  static int in_fortran(std::integral auto number) { return static_cast<int>(number); }
  static const void* in_fortran(const void* pointer) { return pointer; }
  static const void* address(const std::integral auto& value) { return &value; }
  static const void* address(const void* pointer) { return pointer; }
  [[noreturn]] void refuse(int argument) const;

  const char* name_;
  void* function_;
};

}  // namespace treadle::lapack
