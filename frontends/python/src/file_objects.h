#pragma once

// Paths and Python's file objects, as the native library takes them.

#include "casters.h"
#include "treadle/io.h"

namespace treadle::python {

/// The path that `file` is, or nothing if it is an object with the method `method`.
std::optional<std::string> as_path(const char* op, nb::handle file, const char* method);

/// The bytes of `file` from where it stands. Every use of the reader needs the GIL.
std::shared_ptr<const ByteReader> reader_of(nb::handle file);

/// Writes to `file` from where it stands. Every use needs the GIL.
class FileObjectWriter final : public ByteWriter {
 public:
  FileObjectWriter(const char* op, nb::handle file) : op_(op), file_(file) {}

  void write(const void* data, std::size_t bytes) override;
  void flush();

 private:
  const char* op_;
  nb::handle file_;
};

}  // namespace treadle::python
