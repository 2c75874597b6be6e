#pragma once

// Files, with every failure thrown as a `FileError` that names the op and the path.

#include <sys/stat.h>

#include <functional>
#include <string>

#include "treadle/io.h"

namespace treadle {

/// Reads what a file held when it was opened, or throws. A small file is read at once. A larger one
/// keeps its descriptor, and so outlasts being replaced, as long as descriptors are plentiful.
class InputFile final : public ByteReader {
 public:
  InputFile(const char* op, std::string path);
  ~InputFile() override;
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  std::string name() const override { return path_; }
  Index size() const override { return size_; }
  void read(void* out, Index offset, Index bytes) const override;
  bool is_lasting() const override { return true; }

 private:
  void read_from(int descriptor, void* out, Index offset, Index bytes) const;

  const char* op_;
  std::string path_;
  struct stat status_{};
  Index size_ = 0;
  // Where the bytes come from: one of these three is set, unless there are none.
  std::string contents_;
  int descriptor_ = -1;
  std::string absolute_path_;
};

/// A file that takes its name only on `commit`, and is removed if that never comes. Where the file
/// system allows, it has no name at all until then, so that not even a killed process leaves it.
class OutputFile final : public ByteWriter {
 public:
  OutputFile(const char* op, const std::string& path);
  ~OutputFile() override;
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(const void* data, std::size_t bytes) override;
  void commit();

 private:
  void open_unnamed(mode_t mode);
  void sync_folder();
  /// Calls `create`, which fails with EEXIST if its path is taken, until it finds a free one.
  void take_temporary_path(const std::function<bool(const char* path)>& create);
  void check(bool succeeded) const;

  const char* op_;
  std::string path_;
  std::string temporary_path_;
  int descriptor_ = -1;
};

}  // namespace treadle
