// A safetensors file is the length of its header as 8 little-endian bytes, a JSON header that gives
// each tensor's dtype, shape and byte range, and then the data.

#include "io/safetensors.h"

#include <strings.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/shape.h"
#include "io/file.h"

namespace treadle {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t most_header_bytes = 100'000'000;  // The format's own limit.
constexpr const char* metadata_key = "__metadata__";
constexpr const char* dtype_names[dtype_count] = {"BOOL", "U8",  "U16",  "U32", "U64",
                                                  "I8",   "I16", "I32",  "I64", "F16",
                                                  "F32",  "F64", "BF16", "C64"};

class HeaderReader {
 public:
  explicit HeaderReader(const std::string& path)
      : file_(std::make_shared<InputFile>("load", path)) {}

  Safetensors read() {
    const Json header = parse();
    Safetensors contents;
    for (const auto& [name, entry] : header.items()) {
      if (name != metadata_key) {
        contents.arrays.emplace(name, tensor(name, entry));
        continue;
      }
      check(entry.is_object() || entry.is_null(), "its metadata is not an object");
      for (const auto& [key, value] : entry.items()) {
        check(value.is_string(), "the metadata value of '" + key + "' is not a string");
        contents.metadata.emplace(key, value.get<std::string>());
      }
    }
    return contents;
  }

 private:
  void check(bool condition, const std::string& fault) const {
    if (condition) return;
    const std::string impostor = file_->describe_impostor();
    fail<FileError>("load", "'{}' is not a valid safetensors file: {}", file_->path(),
                    impostor.empty() ? fault : "it is " + impostor);
  }

  void check_present(std::uint64_t end, const std::string& what) const {
    check(end <= static_cast<std::uint64_t>(file_->size()),
          "it is truncated, since " + what + " ends at byte " + std::to_string(end) + " of " +
              std::to_string(file_->size()));
  }

  Json parse() {
    std::uint64_t length = 0;
    check_present(sizeof length, "the header's length");
    file_->read(&length, 0, sizeof length);
    check(length <= most_header_bytes, "its header claims " + std::to_string(length) + " bytes");
    data_start_ = sizeof length + length;
    check_present(data_start_, "the header");
    std::string text(length, '\0');
    file_->read(text.data(), sizeof length, std::ssize(text));
    Json header = Json::parse(text, nullptr, false);
    check(header.is_object(), "its header is not a JSON object");
    return header;
  }

  Shape numbers(const std::string& tensor_name, const Json& entry, const char* key) const {
    const auto is_count = [](const Json& n) {
      return n.is_number_unsigned() && n.get<std::uint64_t>() < (1ULL << 62);
    };
    const auto found = entry.find(key);
    check(found != entry.end() && found->is_array() && found->size() <= max_rank &&
              std::all_of(found->begin(), found->end(), is_count),
          tensor_name + " has no valid " + key);
    Shape values;
    for (const Json& n : *found) values.push_back(n.get<Index>());
    return values;
  }

  Dtype dtype_of_entry(const std::string& tensor_name, const Json& entry) const {
    const auto found = entry.find("dtype");
    check(found != entry.end() && found->is_string(), tensor_name + " has no valid dtype");
    const auto text = found->get<std::string>();
    if (text == "F8_E4M3" || text == "F8_E8M0") return Dtype::uint8;  // Their bytes, as in MLX.
    const auto* known = std::ranges::find(dtype_names, text);
    check(known != std::end(dtype_names), tensor_name + " has the unsupported dtype " + text);
    return static_cast<Dtype>(known - std::begin(dtype_names));
  }

  Array tensor(const std::string& name, const Json& entry) const {
    const std::string label = "tensor '" + name + "'";
    const Dtype dtype = dtype_of_entry(label, entry);
    const Shape shape = numbers(label, entry, "shape");
    const Shape range = numbers(label, entry, "data_offsets");
    double extent = 1;
    for (const Index length : shape) extent *= static_cast<double>(std::max<Index>(length, 1));
    check(extent < 0x1p59 && range.size() == 2 &&
              range[1] - range[0] == element_count(shape) * static_cast<Index>(size_of(dtype)),
          label + " of " + name_of(dtype) + " with shape " + Shown(shape).text() +
              " does not match its data_offsets " + Shown(range).text());
    check_present(data_start_ + range[1], label);
    return lazy_read(file_, static_cast<Index>(data_start_) + range[0], shape, dtype);
  }

  std::shared_ptr<const InputFile> file_;
  std::uint64_t data_start_ = 0;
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

}  // namespace

Safetensors load_safetensors(const std::string& path) { return HeaderReader(path).read(); }

void write_safetensors(const char* op, const std::string& path, const NamedArrays& arrays,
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

  OutputFile file(op, path);
  const std::uint64_t length = text.size();
  file.write(&length, sizeof length);
  file.write(text.data(), text.size());
  for (const Array& array : values) file.write(array);
  file.commit();
}

void save_safetensors(const std::string& path, const NamedArrays& arrays,
                      const Metadata& metadata) {
  const std::string_view extension = ".safetensors";
  const bool has_extension =
      path.size() >= extension.size() &&
      strcasecmp(path.c_str() + path.size() - extension.size(), ".safetensors") == 0;
  write_safetensors("save_safetensors", has_extension ? path : path + std::string(extension),
                    arrays, metadata);
}

}  // namespace treadle
