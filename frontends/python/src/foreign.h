#pragma once

// Memory that another library owns, and the two protocols that show it.

#include <functional>
#include <memory>

#include "casters.h"
#include "treadle/extension/sharing.h"
#include "treadle/extension/strides.h"

namespace treadle::python {

/// Strided elements on loan. Destroying this gives them back, and needs the GIL.
struct ForeignMemory {
  ForeignMemory() = default;
  ForeignMemory(const ForeignMemory&) = delete;
  ForeignMemory& operator=(const ForeignMemory&) = delete;
  ~ForeignMemory() {
    if (give_back) give_back();
  }

  const char* data = nullptr;
  Shape shape;
  Strides byte_strides;
  Dtype dtype{};
  /// Twice that of `dtype` for complex128.
  Index itemsize = 0;
  bool is_big_endian = false;
  bool is_read_only = false;
  std::function<void()> give_back;
};
using Loan = std::unique_ptr<ForeignMemory>;

/// What `object` shows through the buffer protocol, or through DLPack.
Loan borrow_buffer(const char* op, nb::handle object);
Loan borrow_dlpack(const char* op, nb::handle object);

/// Data from elsewhere becomes float32 unless float64 is asked for.
constexpr Dtype imported_dtype(Dtype dtype) {
  return dtype == Dtype::float64 ? Dtype::float32 : dtype;
}
/// An evaluated, row-major copy.
Array copy_of(const ForeignMemory& memory, std::optional<Dtype> dtype);
/// Why the engine cannot read the memory in place, or null if it can.
const char* obstacle_to_sharing(const ForeignMemory& memory);
/// An array that reads the memory in place, and gives it back when none needs it any more.
Array view_of(Loan memory);

/// Whether an evaluated array lies in foreign memory that must not be written.
bool is_read_only(const Array& array);
/// Evaluates `array`, which may become a copy of itself. Nothing if it must not be written.
std::optional<WritableView> open_for_writing(Array& array);
/// A ready array in new memory, with the elements of an evaluated one.
Array row_major_copy(const Array& array);

/// The buffer protocol of `array`.
int get_buffer(PyObject* self, Py_buffer* view, int flags) noexcept;
void release_buffer(PyObject* self, Py_buffer* view) noexcept;
/// Whether Ctrl-C ended the thread's last `get_buffer`, and that was for `self`. It says so once.
bool take_interrupted_export(PyObject* self);

}  // namespace treadle::python
