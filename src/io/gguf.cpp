// A GGUF file is a mark, a version, the counts of tensors and of metadata entries, those entries,
// each tensor's name, shape, type and offset, and then the aligned data. Shapes list the last axis
// first.

#include <algorithm>

#include "base/shape.h"
#include "io/gguf_blocks.h"
#include "io/output.h"

namespace treadle {
namespace {

using U32 = std::uint32_t;
using U64 = std::uint64_t;

constexpr std::string_view mark = "GGUF";
constexpr U32 newest_version = 3;
constexpr const char* alignment_key = "general.alignment";
constexpr Index default_alignment = 32;
constexpr Index most_alignment = 1 << 24;

struct TypeId {
  U32 id;
  Dtype dtype;
};

constexpr U32 string_id = 8;
constexpr U32 list_id = 9;
constexpr TypeId value_types[] = {{0, Dtype::uint8},   {1, Dtype::int8},    {2, Dtype::uint16},
                                  {3, Dtype::int16},   {4, Dtype::uint32},  {5, Dtype::int32},
                                  {6, Dtype::float32}, {7, Dtype::bool_},   {10, Dtype::uint64},
                                  {11, Dtype::int64},  {12, Dtype::float64}};
constexpr TypeId tensor_types[] = {{0, Dtype::float32},  {1, Dtype::float16},  {24, Dtype::int8},
                                   {25, Dtype::int16},   {26, Dtype::int32},   {27, Dtype::int64},
                                   {28, Dtype::float64}, {30, Dtype::bfloat16}};

std::optional<Dtype> dtype_with_id(std::span<const TypeId> types, U32 id) {
  const auto found = std::ranges::find(types, id, &TypeId::id);
  return found != types.end() ? std::optional(found->dtype) : std::nullopt;
}

std::optional<U32> id_of_dtype(std::span<const TypeId> types, Dtype dtype) {
  const auto found = std::ranges::find(types, dtype, &TypeId::dtype);
  return found != types.end() ? std::optional(found->id) : std::nullopt;
}

// Nothing if the metadata gives an alignment that is not valid.
std::optional<Index> alignment_in(const GgufMetadata& metadata) {
  const auto found = metadata.find(alignment_key);
  if (found == metadata.end()) return default_alignment;
  const auto* value = std::get_if<Array>(&found->second);
  if (value == nullptr || value->ndim() != 0 || !is_integer(value->dtype())) return std::nullopt;
  const auto alignment = value->item<Index>();
  return alignment > 0 && alignment <= most_alignment ? std::optional(alignment) : std::nullopt;
}

class HeaderReader {
 public:
  explicit HeaderReader(std::shared_ptr<const ByteReader> reader)
      : input_(std::move(reader), FileFormat::gguf) {}

  Gguf read() {
    NamedArrays arrays;
    for (const Tensor& tensor : read_header()) {
      const auto [offset, dtype, blocks] = locate(tensor);
      if (blocks == nullptr) {
        add(arrays, tensor.name, input_.array(offset, {tensor.shape, dtype}, is_big_endian_));
        continue;
      }
      input_.check(blocks->decode != nullptr, "tensor '{}' has the unsupported type {}",
                   tensor.name, blocks->name);
      const Arrays parts = read_blocks(input_, offset, tensor.shape, *blocks);
      add(arrays, tensor.name, parts[0]);
      if (parts.size() == 1) continue;
      std::string stem = tensor.name;
      if (stem.ends_with(".weight")) stem.resize(stem.rfind('.'));
      add(arrays, stem + ".scales", parts[1]);
      add(arrays, stem + ".biases", parts[2]);
    }
    return {std::move(arrays), std::move(metadata_)};
  }

  GgufCodes read_with_codes() {
    std::map<std::string, GgufTensor> tensors;
    for (const Tensor& tensor : read_header()) {
      const auto [offset, dtype, blocks] = locate(tensor);
      if (blocks != nullptr) {
        add(tensors, tensor.name, read_codes(input_, offset, tensor.shape, *blocks));
      } else {
        const Array elements = input_.array(offset, {tensor.shape, dtype}, is_big_endian_);
        add(tensors, tensor.name, GgufTensor{"", tensor.shape, {elements}});
      }
    }
    return {std::move(tensors), std::move(metadata_)};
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

  std::vector<Tensor> read_header() {
    read_version();
    const auto tensor_count = number<U64>();
    for (auto left = number<U64>(); left > 0; --left) {
      const std::string key = text();
      const bool is_new = metadata_.emplace(key, value(key)).second;
      input_.check(is_new, "it has the key '{}' twice", key);
    }
    std::vector<Tensor> tensors;
    while (tensors.size() < tensor_count) tensors.push_back(describe_tensor());
    const std::optional<Index> alignment = alignment_in(metadata_);
    input_.check(alignment.has_value(), "its {} is no integer from 1 to {}", alignment_key,
                 most_alignment);
    data_start_ = round_up(position_, *alignment);
    return tensors;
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
    auto type = number<U32>();
    if (type == string_id) return text();
    const bool is_list = type == list_id;
    if (is_list) type = number<U32>();
    const U64 count = is_list ? number<U64>() : 1;
    input_.check(type != list_id, "the value of '{}' nests lists, and the limit is one level", key);
    if (type == string_id) {
      std::vector<std::string> texts;
      while (texts.size() < count) texts.push_back(text());
      return texts;
    }
    const std::optional<Dtype> dtype = dtype_with_id(value_types, type);
    input_.check(dtype.has_value(), "the value of '{}' has the unknown type {}", key, type);
    const char* elements = take_numbers(count, *dtype);
    return Array::copy_of(elements, is_list ? Shape{static_cast<Index>(count)} : Shape(), *dtype);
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
};

constexpr const char* save_op = "save_gguf";

void add_text(Record& header, const std::string& text) {
  header.number<U64>(text.size()).text(text);
}

void add_numbers(Record& header, const std::string& key, const Array& numbers) {
  const std::optional<U32> type = id_of_dtype(value_types, numbers.dtype());
  require(type && numbers.ndim() <= 1, save_op,
          "an array in the metadata must have at most one axis and be bool, integer, float32 or "
          "float64, got {} of shape {} for '{}'",
          numbers.dtype(), numbers.shape(), key);
  if (numbers.ndim() == 1) header.number<U32>(list_id);
  header.number<U32>(*type);
  if (numbers.ndim() == 1) header.number<U64>(numbers.size());
  header.text(bytes_of(in_row_major_order(numbers)));
}

void add_value(Record& header, const std::string& key, const GgufValue& value) {
  if (const auto* numbers = std::get_if<Array>(&value)) return add_numbers(header, key, *numbers);
  if (const auto* text = std::get_if<std::string>(&value))
    return add_text(header.number<U32>(string_id), *text);
  const auto& texts = std::get<std::vector<std::string>>(value);
  header.number<U32>(list_id).number<U32>(string_id).number<U64>(texts.size());
  for (const std::string& text : texts) add_text(header, text);
}

Record header_for(const NamedArrays& arrays, const GgufMetadata& metadata, Index alignment) {
  Record header;
  header.text(mark).number<U32>(newest_version);
  header.number<U64>(arrays.size()).number<U64>(metadata.size());
  for (const auto& [key, value] : metadata) {
    add_text(header, key);
    // Other readers take the alignment in this one type.
    add_value(header, key, key == alignment_key ? Array(alignment, Dtype::uint32) : value);
  }
  Index offset = 0;
  for (const auto& [name, array] : arrays) {
    const std::optional<U32> type = id_of_dtype(tensor_types, array.dtype());
    require(type.has_value(), save_op,
            "an array must be of a floating or signed integer dtype, got {} for '{}'",
            array.dtype(), name);
    add_text(header, name);
    header.number<U32>(array.ndim());
    for (int axis = array.ndim() - 1; axis >= 0; --axis) header.number<U64>(array.shape()[axis]);
    header.number<U32>(*type).number<U64>(offset);
    offset += round_up(static_cast<Index>(array.nbytes()), alignment);
  }
  require(header.size() <= most_header_bytes, save_op,
          "the header takes {} bytes, and the limit is {}", header.size(), most_header_bytes);
  return header;
}

}  // namespace

Gguf load_gguf(std::shared_ptr<const ByteReader> reader) {
  return HeaderReader(std::move(reader)).read();
}

Gguf load_gguf(const std::string& path) { return load_gguf(open_file(path)); }

GgufCodes load_gguf_codes(std::shared_ptr<const ByteReader> reader) {
  return HeaderReader(std::move(reader)).read_with_codes();
}

void save_gguf(ByteWriter& writer, const NamedArrays& arrays, const GgufMetadata& metadata) {
  const std::optional<Index> alignment = alignment_in(metadata);
  require(alignment.has_value(), save_op, "{} must be a 0-d integer array from 1 to {}",
          alignment_key, most_alignment);
  const Record header = header_for(arrays, metadata, *alignment);
  eval_values(arrays);
  const auto pad_after = [&](Index bytes) {
    Record().text(std::string(round_up(bytes, *alignment) - bytes, '\0')).write_to(writer);
  };
  header.write_to(writer);
  pad_after(header.size());
  for (const auto& [name, array] : arrays) {
    write_elements(writer, array);
    pad_after(static_cast<Index>(array.nbytes()));
  }
}

void save_gguf(const std::string& path, const NamedArrays& arrays, const GgufMetadata& metadata) {
  write_file(save_op, with_extension(path, FileFormat::gguf),
             [&](ByteWriter& file) { save_gguf(file, arrays, metadata); });
}

}  // namespace treadle
