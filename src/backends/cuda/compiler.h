#pragma once

// Turns source text into kernels, through NVRTC and a cache on disk.

#include <initializer_list>
#include <string>
#include <vector>

#include "backends/cuda/driver.h"
#include "backends/cuda/kernels/parameters.h"
#include "treadle/dtype.h"

namespace treadle::cuda {

/// It lives for ever.
struct Kernel {
  Handle function = nullptr;
  /// Whether it calls `enter` and `leave`, and so can overlap its neighbours.
  bool is_ordered = true;
};

/// The kernel `name` of PTX or a cubin. Throws `std::runtime_error` with the driver's reason.
Kernel load(const std::string& name, const std::string& code, int shared_bytes);

/// `source` may include the files of kernels/, and defines the `extern "C"` kernel `name`. Throws
/// `std::runtime_error` with the compiler's log.
Kernel compile(const char* op, const std::string& name, const std::string& source,
               const std::vector<std::string>& options, int shared_bytes);

/// The kernel that runs `function`, which `definitions` define and which takes one struct.
Kernel compile_function(const std::string& definitions, const std::string& function,
                        int most_threads, int shared_bytes);

/// The kernels' name for the type of a real dtype.
const char* type_name(Dtype dtype);
/// The unsigned type of that many bytes, which serves to move elements of any dtype.
const char* unit_name(Index bytes);

/// A template's argument. Like `Shown`, it lives only as an argument.
struct Argument {
  Argument(const char* name) : text(name) {}
  Argument(const std::string& name) : text(name.c_str()) {}
  Argument(Dtype dtype) : text(type_name(dtype)) {}
  Argument(bool flag) : text(flag ? "true" : "false") {}
  Argument(int value) : number(value) {}

  const char* text = nullptr;
  int number = 0;
};

/// `name<arguments...>`.
std::string instance(const char* name, std::initializer_list<Argument> arguments);

/// An instance of a function in kernels/`file`.cuh. `shared_bytes` is its dynamic shared memory.
/// Only the thread that runs a routine may ask.
const Kernel& kernel(const char* file, const char* function,
                     std::initializer_list<Argument> arguments = {},
                     int most_threads = usual_threads, int shared_bytes = 0);

}  // namespace treadle::cuda
