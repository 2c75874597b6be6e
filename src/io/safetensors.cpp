// A safetensors file is the length of its header as 8 little-endian bytes, a JSON header that gives
// each tensor's dtype, shape and byte range, and then the data.

#include "io/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "base/shape.h"
#include "io/input.h"
#include "io/output.h"

namespace treadle {
namespace {

using Json = nlohmann::json;

constexpr int most_nesting = 16;  // A valid header needs three levels.
constexpr const char* metadata_key = "__metadata__";
constexpr const char* dtype_names[dtype_count] = {"BOOL", "U8",  "U16",  "U32", "U64",
                                                  "I8",   "I16", "I32",  "I64", "F16",
                                                  "F32",  "F64", "BF16", "C64"};

// Floats that no dtype holds. They load as their bytes, as F8_E4M3 does in MLX.
struct NarrowFloat {
  std::string_view name;
  int bits;
};
constexpr NarrowFloat narrow_floats[] = {{"F4", 4},          {"F6_E2M3", 6}, {"F6_E3M2", 6},
                                         {"F8_E4M3", 8},     {"F8_E5M2", 8}, {"F8_E4M3FNUZ", 8},
                                         {"F8_E5M2FNUZ", 8}, {"F8_E8M0", 8}};

bool nests_too_deep(std::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size() && depth <= most_nesting; ++i) {
    const char c = json[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > most_nesting;
}

class HeaderReader {
 public:
  explicit HeaderReader(std::shared_ptr<const ByteReader> reader)
      : input_(std::move(reader), FileFormat::safetensors) {}

  Safetensors read() {
    const Json header = parse();
    Safetensors contents;
    for (const auto& [name, entry] : header.items()) {
      if (name != metadata_key) {
        contents.arrays.emplace(name, tensor(name, entry));
        continue;
      }
      input_.check(entry.is_object() || entry.is_null(), "its metadata is not an object");
      for (const auto& [key, value] : entry.items()) {
        input_.check(value.is_string(), "the metadata value of '{}' is not a string", key);
        contents.metadata.emplace(key, value.get<std::string>());
      }
    }
    return contents;
  }

 private:
  Json parse() {
    const auto length = number_at<std::uint64_t>(input_.bytes(0, 8, "the header's length").data());
    input_.check_limit(length, most_header_bytes, "the header");
    const std::string text = input_.bytes(8, length, "the header");
    data_start_ = 8 + std::ssize(text);
    input_.check(!nests_too_deep(text), "its header nests more than {} deep", most_nesting);
    Json header = Json::parse(text, nullptr, false);
    input_.check(header.is_object(), "its header is not a JSON object");
    return header;
  }

  Shape numbers(const std::string& tensor_name, const Json& entry, const char* key) const {
    const auto is_count = [](const Json& n) {
      return n.is_number_unsigned() && n.get<std::uint64_t>() < (1ULL << 62);
    };
    const auto found = entry.find(key);
    input_.check(found != entry.end() && found->is_array() && found->size() <= max_rank &&
                     std::all_of(found->begin(), found->end(), is_count),
                 "{} has no valid {}", tensor_name, key);
    Shape values;
    for (const Json& n : *found) values.push_back(n.get<Index>());
    return values;
  }

  // Rows that end within a byte are given as one.
  Shape shape_of_bytes(const std::string& tensor_name, Shape shape, int bits) const {
    const int common = std::gcd(bits, 8);
    const int run_elements = 8 / common;
    const int run_bytes = bits / common;
    if (run_elements == 1) return shape;
    const Index count = input_.element_count(shape, tensor_name);
    input_.check(count % run_elements == 0,
                 "{} has {} elements of {} bits, which end within a byte", tensor_name, count,
                 bits);
    if (shape.back() % run_elements != 0) shape = {count};
    shape.back() = shape.back() / run_elements * run_bytes;
    return shape;
  }

  Spec spec_of(const std::string& tensor_name, const Json& entry) const {
    const auto found = entry.find("dtype");
    input_.check(found != entry.end() && found->is_string(), "{} has no valid dtype", tensor_name);
    const auto text = found->get<std::string>();
    const Shape shape = numbers(tensor_name, entry, "shape");
    const auto* narrow = std::ranges::find(narrow_floats, text, &NarrowFloat::name);
    if (narrow != std::end(narrow_floats))
      return {shape_of_bytes(tensor_name, shape, narrow->bits), Dtype::uint8};
    const auto* known = std::ranges::find(dtype_names, text);
    input_.check(known != std::end(dtype_names), "{} has the unsupported dtype {}", tensor_name,
                 text);
    return {shape, static_cast<Dtype>(known - std::begin(dtype_names))};
  }

  Array tensor(const std::string& name, const Json& entry) const {
    const std::string label = "tensor '" + name + "'";
    const auto [shape, dtype] = spec_of(label, entry);
    const Shape range = numbers(label, entry, "data_offsets");
    const Index bytes = input_.element_count(shape, label) * static_cast<Index>(size_of(dtype));
    input_.check(range.size() == 2 && range[1] - range[0] == bytes,
                 "{} of {} with shape {} does not match its data_offsets {}", label, dtype, shape,
                 range);
    input_.check_present(data_start_ + range[0], bytes, label);
    return input_.array(data_start_ + range[0], {shape, dtype});
  }

  Input input_;
  Index data_start_ = 0;
};

std::string header_text(const char* op, const Json& header) {
  try {
    std::string text = header.dump();
    text.resize(round_up(std::ssize(text), 8), ' ');
    require(text.size() <= most_header_bytes, op,
            "the header takes {} bytes, and the format allows {}", text.size(), most_header_bytes);
    return text;
  } catch (const Json::type_error&) {
    fail(op, "names and metadata must be valid UTF-8");
  }
}

void write(const char* op, ByteWriter& writer, const NamedArrays& arrays,
           const Metadata& metadata) {
  require(!arrays.contains(metadata_key), op, "the name '{}' is reserved", metadata_key);
  // Wider elements come first, so that every tensor is aligned.
  std::vector<const NamedArrays::value_type*> order;
  for (const auto& entry : arrays) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* entry) { return entry->second.itemsize(); });

  Json header = Json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  Arrays values;
  std::size_t offset = 0;
  for (const auto* entry : order) {
    const Array& array = entry->second;
    header[entry->first] = {
        {"dtype", dtype_names[static_cast<int>(array.dtype())]},
        {"shape", std::vector<Index>(array.shape().begin(), array.shape().end())},
        {"data_offsets", {offset, offset + array.nbytes()}}};
    offset += array.nbytes();
    values.push_back(array);
  }
  const std::string text = header_text(op, header);
  eval(values);

  Record().number<std::uint64_t>(text.size()).text(text).write_to(writer);
  for (const Array& array : values) write_elements(writer, array);
}

}  // namespace

Safetensors load_safetensors(std::shared_ptr<const ByteReader> reader) {
  return HeaderReader(std::move(reader)).read();
}

Safetensors load_safetensors(const std::string& path) { return load_safetensors(open_file(path)); }

void write_safetensors(const char* op, const std::string& path, const NamedArrays& arrays,
                       const Metadata& metadata) {
  write_file(op, path, [&](ByteWriter& file) { write(op, file, arrays, metadata); });
}

void save_safetensors(ByteWriter& writer, const NamedArrays& arrays, const Metadata& metadata) {
  write("save_safetensors", writer, arrays, metadata);
}

void save_safetensors(const std::string& path, const NamedArrays& arrays,
                      const Metadata& metadata) {
  write_safetensors("save_safetensors", with_extension(path, FileFormat::safetensors), arrays,
                    metadata);
}

}  // namespace treadle
