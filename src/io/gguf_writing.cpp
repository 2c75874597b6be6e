// Writing GGUF files. What ggml's reader would refuse is refused here.

#include <bit>

#include "base/error.h"
#include "base/shape.h"
#include "io/gguf.h"
#include "io/output.h"

namespace treadle {
namespace {

using namespace gguf;

constexpr const char* save_op = "save_gguf";
constexpr int most_axes = 4;
constexpr std::size_t most_name_bytes = 63;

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
  require(!std::holds_alternative<GgufLists>(value), save_op,
          "ggml reads no list of lists, got one for '{}'", key);
  const auto& texts = std::get<std::vector<std::string>>(value);
  header.number<U32>(list_id).number<U32>(string_id).number<U64>(texts.size());
  for (const std::string& text : texts) add_text(header, text);
}

void check_tensor(const std::string& name, const Array& array) {
  require(name.find('\0') == std::string::npos, save_op, "a name must not hold a null character");
  require(name.size() <= most_name_bytes, save_op,
          "ggml reads names of at most {} bytes, got {} for '{}'", most_name_bytes, name.size(),
          name);
  require(array.ndim() <= most_axes, save_op,
          "ggml reads arrays of at most {} axes, got shape {} for '{}'", most_axes, array.shape(),
          name);
}

Record header_for(const NamedArrays& arrays, const GgufMetadata& metadata, Index alignment) {
  Record header;
  header.text(mark).number<U32>(newest_version);
  header.number<U64>(arrays.size()).number<U64>(metadata.size());
  for (const auto& [key, value] : metadata) {
    require(!key.empty() && key.find('\0') == std::string::npos, save_op,
            "a key of the metadata must not be empty or hold a null character");
    add_text(header, key);
    // Other readers take the alignment in this one type.
    add_value(header, key, key == alignment_key ? Array(alignment, Dtype::uint32) : value);
  }
  Index offset = 0;
  for (const auto& [name, array] : arrays) {
    check_tensor(name, array);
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

void save_gguf(ByteWriter& writer, const NamedArrays& arrays, const GgufMetadata& metadata) {
  const std::optional<Index> alignment = alignment_in(metadata);
  require(alignment && std::has_single_bit(static_cast<U64>(*alignment)), save_op,
          "{} must be a 0-d integer array that is a power of two, up to {}", alignment_key,
          most_alignment);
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
