// What `torch.save` wrote before PyTorch 1.6. There are five pickles: a magic number, a version,
// facts of the machine, the value, and the keys of its storages. Then each of those storages is its
// count and its elements, which are little-endian on any machine.

#include <algorithm>

#include "archive/pickle.h"

namespace treadle::torch {
namespace {

// It follows the two bytes that give the pickle's protocol.
constexpr std::string_view magic_number = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr Index stream_version = 1001;

std::string bytes_at(const ByteReader& file, Index offset, Index count) {
  std::string bytes(count, '\0');
  if (count > 0) file.read(bytes.data(), offset, count);
  return bytes;
}

class StreamStorages final : public Storages {
 public:
  StreamStorages(const ByteReader& file, Index start, const PickleOutline& value, const Value& keys)
      : file_(file) {
    for (const Value& key : keys.items()) {
      const auto declared = value.storage_types.find(key.to_text());
      require(declared != value.storage_types.end(), "it lists the unknown storage '{}'",
              key.to_text());
      Index count = 0;
      const Index width = declared->second->bytes();
      const Index first = start + Index{sizeof count};
      if (first <= file.size()) file.read(&count, start, sizeof count);
      require(first <= file.size() && count >= 0 && count <= (file.size() - first) / width,
              "it is truncated at {} bytes, within the storage '{}'", file.size(), key.to_text());
      extents_[key.to_text()] = {first, count * width};
      start = first + count * width;
    }
  }

 private:
  struct Extent {
    Index offset = 0;
    Index bytes = 0;
  };

  std::optional<Index> bytes_in(const std::string& member) const override {
    const auto found = extents_.find(member);
    return found != extents_.end() ? std::optional(found->second.bytes) : std::nullopt;
  }

  Array array(const std::string& member, const Shape& shape, Dtype dtype) const override {
    const Extent& extent = extents_.at(member);
    std::string bytes = bytes_at(file_, extent.offset, extent.bytes);
    if (dtype == Dtype::bool_)
      std::ranges::transform(bytes, bytes.begin(), [](char byte) { return byte != 0; });
    return Array::copy_of(bytes.data(), shape, dtype);
  }

  const ByteReader& file_;
  std::map<std::string, Extent> extents_;
};

}  // namespace

bool is_stream(const ByteReader& file) {
  constexpr auto length = static_cast<Index>(magic_number.size());
  return file.size() >= 2 + length && bytes_at(file, 2, length) == magic_number;
}

Contents read_stream(const ByteReader& file) {
  const std::string head = bytes_at(file, 0, std::min(file.size(), most_text_bytes));
  std::string_view rest = head;
  const auto next = [&] {
    PickleOutline outline = outline_pickle(rest);
    rest.remove_prefix(outline.bytes.size());
    return outline;
  };
  next();
  const Index version = next().value.to_integer();
  require(version == stream_version, "its version is {}, and {} can be read", version,
          stream_version);
  next();
  // Where a storage lies depends on the types of those before it, so the value is read twice.
  const PickleOutline value = next();
  const Value keys = next().value;
  StreamStorages storages(file, std::ssize(head) - std::ssize(rest), value, keys);
  Contents contents;
  contents.root = read_pickle(storages, value.bytes);
  return contents;
}

}  // namespace treadle::torch
