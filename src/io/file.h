#pragma once

// Files, with every failure thrown as a `FileError` that names the op and the path.

#include <memory>
#include <string>

#include "treadle/array.h"

namespace treadle {

class InputFile {
 public:
  InputFile(const char* op, std::string path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::string& path() const { return path_; }
  Index size() const { return size_; }
  /// Reads exactly `bytes`. Any thread may call it.
  void read(void* out, Index offset, Index bytes) const;
  /// What the file seems to be if it is a common stand-in for a download, or else an empty string.
  std::string describe_impostor() const;

 private:
  const char* op_;
  std::string path_;
  int descriptor_;
  Index size_ = 0;
};

/// A row-major array that is read from `offset` when it is evaluated.
Array lazy_read(std::shared_ptr<const InputFile> file, Index offset, const Shape& shape,
                Dtype dtype);

/// A file that takes its name only on `commit`, and is removed if that never comes.
class OutputFile {
 public:
  OutputFile(const char* op, const std::string& path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(const void* data, std::size_t bytes);
  /// The elements in row-major order.
  void write(const Array& array);
  void commit();

 private:
  void check(bool succeeded) const;

  const char* op_;
  std::string path_;
  std::string temporary_path_;
  int descriptor_ = -1;
};

}  // namespace treadle
