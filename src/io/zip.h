#pragma once

// Zip archives, with zip64, whose members are stored or deflated.

#include <memory>

#include "io/input.h"
#include "io/output.h"

struct z_stream_s;

namespace treadle {

struct ZipEntry {
  std::string name;
  bool is_deflated = false;
  std::uint32_t checksum = 0;
  bool has_checksum = true;
  Index size = 0;
  Index packed_size = 0;
  /// Of its local header.
  Index offset = 0;
};

/// The members. Their sizes are within the limits, and possible for an archive of this size.
std::vector<ZipEntry> read_zip_directory(const Input& input);

/// Reads one member from start to end. It refers to its arguments.
class ZipMember {
 public:
  ZipMember(const Input& input, const ZipEntry& entry);
  ~ZipMember();
  ZipMember(const ZipMember&) = delete;
  ZipMember& operator=(const ZipMember&) = delete;

  Index bytes_left() const { return left_; }
  /// The read that reaches the end verifies the checksum.
  void read(char* out, Index bytes);

 private:
  void read_packed(char* out, Index bytes);
  void inflate_into(char* out, Index bytes);

  const Input& input_;
  const ZipEntry& entry_;
  Index position_ = 0;
  Index packed_left_;
  Index left_;
  std::uint32_t checksum_ = 0;
  std::string packed_;
  std::unique_ptr<z_stream_s> stream_;
};

/// The same members give the same bytes, whatever the time and the thread count.
class ZipWriter {
 public:
  /// Each member's data starts at a multiple of `alignment`, which is at most 4,096.
  ZipWriter(const char* op, ByteWriter& writer, bool deflates, Index alignment = 1)
      : op_(op), writer_(writer), deflates_(deflates), alignment_(alignment) {}

  /// Adds a member that holds `parts`, one after another.
  void add(const std::string& name, std::initializer_list<std::string_view> parts);
  void finish();

 private:
  void write(std::string_view bytes);

  const char* op_;
  ByteWriter& writer_;
  bool deflates_;
  Index alignment_;
  Index position_ = 0;
  Index count_ = 0;
  Record directory_;
};

}  // namespace treadle
