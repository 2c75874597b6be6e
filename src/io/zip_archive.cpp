#include <algorithm>

#include "base/shape.h"
#include "io/zip.h"
#include "treadle/zip.h"

namespace treadle {

struct ZipArchive::Directory {
  explicit Directory(std::shared_ptr<const ByteReader> reader)
      : input(std::move(reader), FileFormat::npz, "a zip archive"),
        entries(read_zip_directory(input)) {
    for (ZipEntry& entry : entries) {
      entry.has_checksum = entry.checksum != 0;
      by_name[entry.name] = &entry;
    }
  }

  const ZipEntry& at(const std::string& name) const {
    const auto found = by_name.find(name);
    input.check(found != by_name.end(), "it has no member '{}'", name);
    return *found->second;
  }

  Input input;
  std::vector<ZipEntry> entries;
  std::map<std::string_view, const ZipEntry*> by_name;
};

ZipArchive::ZipArchive(std::shared_ptr<const ByteReader> reader)
    : directory_(std::make_shared<Directory>(std::move(reader))) {}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> listed;
  for (const ZipEntry& entry : directory_->entries) listed.push_back(entry.name);
  return listed;
}

std::optional<Index> ZipArchive::size_of(const std::string& name) const {
  const auto found = directory_->by_name.find(name);
  if (found == directory_->by_name.end()) return std::nullopt;
  return found->second->size;
}

std::string ZipArchive::text(const std::string& name, Index most_bytes) const {
  const ZipEntry& entry = directory_->at(name);
  directory_->input.check_limit(entry.size, std::max<Index>(most_bytes, 0),
                                "member '" + name + "'");
  std::string bytes(entry.size, '\0');
  ZipMember(directory_->input, entry).read(bytes.data(), entry.size);
  return bytes;
}

Array ZipArchive::array(const std::string& name, const Shape& shape, Dtype dtype) const {
  const Input& input = directory_->input;
  const ZipEntry& entry = directory_->at(name);
  const Index count = input.element_count(shape, "member '" + name + "'");
  const auto width = static_cast<Index>(treadle::size_of(dtype));
  input.check(entry.size % width == 0 && entry.size / width == count,
              "member '{}' has {} bytes, and should hold {} elements of {}", name, entry.size,
              count, dtype);
  Array elements = make_uninitialized(shape, dtype);
  char* data = node(elements).data;
  ZipMember(input, entry).read(data, entry.size);
  if (dtype == Dtype::bool_)
    std::transform(data, data + count, data, [](char byte) { return byte != 0; });
  return elements;
}

void save_zip(const std::string& path, const std::vector<ZipContent>& members) {
  constexpr Index alignment = 64;
  write_file("save_zip", path, [&](ByteWriter& writer) {
    ZipWriter archive("save_zip", writer, false, alignment);
    for (const auto& [name, bytes] : members) {
      if (const auto* array = std::get_if<Array>(&bytes)) {
        archive.add(name, {bytes_of(in_row_major_order(*array))});
      } else {
        archive.add(name, {std::get<std::string>(bytes)});
      }
    }
    archive.finish();
  });
}

}  // namespace treadle
