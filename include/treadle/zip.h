#pragma once

// Zip archives, for the formats that are built on them. docs/files.md gives the limits.
// A damaged archive, a missing member and one that is too large throw `FileError`.

#include <vector>

#include "treadle/io.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// The members of an archive, stored or deflated. Each is checked against its checksum when read,
/// unless that is zero, which PyTorch writes when it is told to compute none.
class ZipArchive {
 public:
  explicit ZipArchive(std::shared_ptr<const ByteReader> reader);

  /// In the order of the archive's directory.
  std::vector<std::string> names() const;
  /// A member's bytes when unpacked, or nothing if there is no such member.
  std::optional<Index> size_of(const std::string& name) const;
  /// A member that takes at most `most_bytes`.
  std::string text(const std::string& name, Index most_bytes) const;
  /// A member that holds exactly these little-endian elements, in row-major order.
  Array array(const std::string& name, const Shape& shape, Dtype dtype) const;

 private:
  struct Directory;
  std::shared_ptr<const Directory> directory_;
};

struct ZipContent {
  std::string name;
  /// An array stands for its elements in row-major order.
  std::variant<std::string, Array> bytes;
};

/// Stores the members, each at a multiple of 64 bytes, at exactly `path`. The file appears whole or
/// not at all.
void save_zip(const std::string& path, const std::vector<ZipContent>& members);

}  // namespace treadle
TREADLE_PUBLIC_END
