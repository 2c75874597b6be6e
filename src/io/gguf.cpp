// Reading GGUF files, and models that are split into several.

#include "io/gguf.h"

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/shape.h"
#include "io/file.h"
#include "io/gguf_blocks.h"

namespace treadle {
namespace {

using namespace gguf;

constexpr int most_nesting = 16;
constexpr const char* part_number_key = "split.no";
constexpr const char* part_count_key = "split.count";
constexpr const char* tensor_total_key = "split.tensors.count";

// A file whose header has been read.
class File {
 public:
  explicit File(std::shared_ptr<const ByteReader> reader)
      : input_(std::move(reader), FileFormat::gguf) {
    read_header();
  }

  const Input& input() const { return input_; }
  GgufMetadata& metadata() { return metadata_; }
  Index tensor_count() const { return std::ssize(tensors_); }
  Index integer(const char* key, Index otherwise) const {
    return integer_in(metadata_, key, otherwise).value_or(otherwise);
  }

  void add_to(NamedArrays& arrays) const {
    for (const Tensor& tensor : tensors_) {
      const auto [offset, dtype, blocks] = locate(tensor);
      if (blocks == nullptr) {
        add(arrays, tensor.name, input_.array(offset, {tensor.shape, dtype}, is_big_endian_));
        continue;
      }
      const Arrays parts = read_blocks(input_, offset, tensor.shape, *blocks);
      add(arrays, tensor.name, parts[0]);
      if (parts.size() == 1) continue;
      std::string stem = tensor.name;
      if (stem.ends_with(".weight")) stem.resize(stem.rfind('.'));
      add(arrays, stem + ".scales", parts[1]);
      add(arrays, stem + ".biases", parts[2]);
    }
  }

  void add_to(std::map<std::string, GgufTensor>& tensors) const {
    for (const Tensor& tensor : tensors_) {
      const auto [offset, dtype, blocks] = locate(tensor);
      if (blocks != nullptr) {
        add(tensors, tensor.name, read_codes(input_, offset, tensor.shape, *blocks));
      } else {
        const Array elements = input_.array(offset, {tensor.shape, dtype}, is_big_endian_);
        add(tensors, tensor.name, GgufTensor{"", tensor.shape, {elements}});
      }
    }
  }

 private:
  struct Tensor {
    std::string name;
    Shape shape;
    U32 type = 0;
    U64 offset = 0;
  };

  // Where a tensor is in the file, and its blocks or else its dtype.
  struct Location {
    Index offset = 0;
    Dtype dtype = Dtype::uint8;
    const BlockType* blocks = nullptr;
  };

  void read_header() {
    read_version();
    const auto count = number<U64>();
    for (auto left = number<U64>(); left > 0; --left) {
      const std::string key = text();
      const bool is_new = metadata_.emplace(key, value(key)).second;
      input_.check(is_new, "it has the key '{}' twice", key);
    }
    while (tensors_.size() < count) tensors_.push_back(describe_tensor());
    const std::optional<Index> alignment = alignment_in(metadata_);
    input_.check(alignment.has_value(), "its {} is no integer from 1 to {}", alignment_key,
                 most_alignment);
    data_start_ = round_up(position_, *alignment);
  }

  // The next bytes, which last until the next call.
  char* take(U64 count, U64 size = 1) {
    input_.check(count <= (most_header_bytes - position_) / size,
                 "its header claims more than the limit of {} bytes", most_header_bytes);
    const auto bytes = static_cast<Index>(count * size);
    input_.check_present(position_, bytes, "a field of the header");
    const Index have = std::ssize(header_);
    if (position_ + bytes > have) {
      constexpr Index read_ahead = 64 << 10;
      header_.resize(std::min(position_ + bytes + read_ahead, input_.size()));
      input_.read(header_.data() + have, have, std::ssize(header_) - have);
    }
    return header_.data() + std::exchange(position_, position_ + bytes);
  }

  const char* take_numbers(U64 count, Dtype dtype) {
    char* bytes = take(count, size_of(dtype));
    if (is_big_endian_) swap_byte_order(bytes, static_cast<Index>(count * size_of(dtype)), dtype);
    return bytes;
  }

  template <class T>
  T number() {
    return number_at<T>(take_numbers(1, dtype_of<T>()));
  }

  std::string text() {
    const auto length = number<U64>();
    return {take(length), length};
  }

  void read_version() {
    input_.check(std::string_view(take(mark.size()), mark.size()) == mark,
                 "it does not start as a GGUF file does");
    auto version = number<U32>();
    is_big_endian_ = __builtin_bswap32(version) < version;
    if (is_big_endian_) version = __builtin_bswap32(version);
    input_.check(version >= 2 && version <= newest_version,
                 "it has version {}, and versions 2 and 3 are read", version);
  }

  GgufValue value(const std::string& key) {
    const auto type = number<U32>();
    if (type == string_id) return text();
    if (type == list_id) return list(key, 1);
    const Dtype dtype = value_dtype(key, type);
    return Array::copy_of(take_numbers(1, dtype), {}, dtype);
  }

  GgufValue list(const std::string& key, int depth) {
    input_.check(depth <= most_nesting, "the value of '{}' nests lists more than {} deep", key,
                 most_nesting);
    const auto type = number<U32>();
    const auto count = number<U64>();
    if (type == string_id) {
      std::vector<std::string> texts;
      while (texts.size() < count) texts.push_back(text());
      return texts;
    }
    if (type == list_id) {
      GgufLists lists;
      while (lists.items.size() < count) lists.items.push_back(list(key, depth + 1));
      return lists;
    }
    const Dtype dtype = value_dtype(key, type);
    const char* elements = take_numbers(count, dtype);
    return Array::copy_of(elements, {static_cast<Index>(count)}, dtype);
  }

  Dtype value_dtype(const std::string& key, U32 type) const {
    const std::optional<Dtype> dtype = dtype_with_id(value_types, type);
    input_.check(dtype.has_value(), "the value of '{}' has the unknown type {}", key, type);
    return *dtype;
  }

  Tensor describe_tensor() {
    Tensor tensor;
    tensor.name = text();
    const auto ndim = number<U32>();
    input_.check(ndim <= max_rank, "tensor '{}' has {} axes, and the limit is {}", tensor.name,
                 ndim, max_rank);
    for (U32 axis = 0; axis < ndim; ++axis) tensor.shape.push_back(number<Index>());
    std::reverse(tensor.shape.begin(), tensor.shape.end());
    tensor.type = number<U32>();
    tensor.offset = number<U64>();
    return tensor;
  }

  Location locate(const Tensor& tensor) const {
    const std::string label = "tensor '" + tensor.name + "'";
    const Index count = input_.element_count(tensor.shape, label);
    input_.check(tensor.offset < (U64{1} << 62), "{} has the impossible offset {}", label,
                 tensor.offset);
    const Index offset = data_start_ + static_cast<Index>(tensor.offset);
    if (const std::optional<Dtype> dtype = dtype_with_id(tensor_types, tensor.type)) {
      input_.check_present(offset, count * size_of(*dtype), label);
      return {.offset = offset, .dtype = *dtype};
    }
    const BlockType& type = readable_block_type(tensor, label);
    input_.check_present(offset, count / type.elements * type.bytes, label);
    return {.offset = offset, .blocks = &type};
  }

  const BlockType& readable_block_type(const Tensor& tensor, const std::string& label) const {
    const BlockType* type = block_type(tensor.type);
    if (type == nullptr) input_.refuse("{} has the unknown type {}", label, tensor.type);
    input_.check(type->elements > 0, "{} has the unsupported type {}", label, type->name);
    input_.check(!is_big_endian_, "{} is {}, which is read only from a little-endian file", label,
                 type->name);
    input_.check(!tensor.shape.empty() && tensor.shape.back() % type->elements == 0,
                 "{} has shape {}, whose rows are no whole blocks of {} for {}", label,
                 tensor.shape, type->elements, type->name);
    return *type;
  }

  void add(auto& named, const std::string& name, const auto& value) const {
    input_.check(named.emplace(name, value).second, "it gives the name '{}' twice", name);
  }

  Input input_;
  std::string header_;
  Index position_ = 0;
  Index data_start_ = 0;
  bool is_big_endian_ = false;
  GgufMetadata metadata_;
  std::vector<Tensor> tensors_;
};

// As in "-00002-of-00003.gguf", for the part with the number 1.
std::string ending_of_part(Index number, Index count) {
  char ending[64];
  std::snprintf(ending, sizeof ending, "-%05lld-of-%05lld.gguf", static_cast<long long>(number) + 1,
                static_cast<long long>(count));
  return ending;
}

// Adds the tensors of all parts of the model that `named` belongs to, and gives its metadata.
GgufMetadata read_parts(const File& named, const std::string& path, Index count, auto& tensors) {
  const Input& input = named.input();
  const Index own_number = named.integer(part_number_key, -1);
  input.check(own_number >= 0 && own_number < count, "it is one of {} parts, and has no valid {}",
              count, part_number_key);
  const std::string ending = ending_of_part(own_number, count);
  const std::size_t stem_bytes = path.size() - std::min(path.size(), ending.size());
  input.check(strcasecmp(path.c_str() + stem_bytes, ending.c_str()) == 0,
              "it is part {} of {}, so its name must end in {}", own_number + 1, count, ending);

  const Index total = named.integer(tensor_total_key, -1);
  GgufMetadata metadata;
  Index found = 0;
  for (Index number = 0; number < count; ++number) {
    const std::string place = ending_of_part(number, count);
    std::string part_path = path;  // The rest of the ending keeps its case.
    part_path.replace(stem_bytes, ending.find('-', 1), place, 0, place.find('-', 1));
    input.check(access(part_path.c_str(), F_OK) == 0, "part {} of {} is missing: {}", number + 1,
                count, part_path);
    File part(open_file(part_path));
    input.check(part.integer(part_number_key, -1) == number &&
                    part.integer(part_count_key, 1) == count &&
                    part.integer(tensor_total_key, -1) == total,
                "{} is not part {} of this model", part_path, number + 1);
    part.add_to(tensors);
    found += part.tensor_count();
    if (number == 0) metadata = std::move(part.metadata());
  }
  input.check(found == total, "its parts hold {} tensors, and its {} is {}", found,
              tensor_total_key, total);
  // With these, a file that is saved from the result would claim to be a part.
  for (const char* key : {part_number_key, part_count_key, tensor_total_key}) metadata.erase(key);
  return metadata;
}

GgufMetadata read_model(const std::shared_ptr<const ByteReader>& reader, auto& tensors) {
  File file(reader);
  const Index count = file.integer(part_count_key, 1);
  if (count <= 1) {
    file.add_to(tensors);
    return std::move(file.metadata());
  }
  file.input().check(dynamic_cast<const InputFile*>(reader.get()) != nullptr,
                     "it is one of {} parts; pass its path, so that the others can be found",
                     count);
  return read_parts(file, reader->name(), count, tensors);
}

}  // namespace

Gguf load_gguf(std::shared_ptr<const ByteReader> reader) {
  Gguf model;
  model.metadata = read_model(reader, model.arrays);
  return model;
}

Gguf load_gguf(const std::string& path) { return load_gguf(open_file(path)); }

GgufCodes load_gguf_codes(std::shared_ptr<const ByteReader> reader) {
  GgufCodes model;
  model.metadata = read_model(reader, model.tensors);
  return model;
}

}  // namespace treadle
