#include <cstdio>
#include <cstring>
#include <fstream>

#include "targets.h"
#include "treadle/extension/gguf.h"
#include "treadle/treadle.h"
#include "treadle/zip.h"

namespace treadle::fuzz {
namespace {

using Reader = std::shared_ptr<const ByteReader>;

class InputReader final : public ByteReader {
 public:
  InputReader(std::string_view input, bool lasts) : input_(input), lasts_(lasts) {}

  std::string name() const override { return "input"; }
  Index size() const override { return std::ssize(input_); }
  void read(void* out, Index offset, Index bytes) const override {
    if (offset < 0 || bytes < 0 || bytes > size() - offset)
      throw std::logic_error("a read lies outside the input");
    std::memcpy(out, input_.data() + offset, bytes);
  }
  bool is_lasting() const override { return lasts_; }

 private:
  std::string_view input_;
  bool lasts_;
};

// The input's length decides whether arrays are read at once or on demand.
Reader reader_of(std::string_view input) {
  return std::make_shared<InputReader>(input, input.size() % 2 == 0);
}

bool accepts(const Reader& reader, void (*use)(const Reader&)) {
  try {
    use(reader);
    return true;
  } catch (const FileError&) {
    return false;
  } catch (const OutOfMemory&) {
    return false;
  }
}

bool accepts(std::string_view input, void (*use)(const Reader&)) {
  return accepts(reader_of(input), use);
}

void read_all(const NamedArrays& arrays) {
  for (const auto& [name, array] : arrays) eval({contiguous(array)});
}

void read_value(const GgufValue& value) {
  if (const auto* array = std::get_if<Array>(&value)) read_all({{"", *array}});
  if (const auto* lists = std::get_if<GgufLists>(&value)) {
    for (const GgufValue& item : lists->items) read_value(item);
  }
}

bool accepts_gguf(const Reader& first_part) {
  accepts(first_part, [](const Reader& reader) {
    for (const auto& [name, tensor] : load_gguf_codes(reader).tensors) {
      for (const Array& part : tensor.parts) read_all({{name, part}});
    }
  });
  return accepts(first_part, [](const Reader& reader) {
    const Gguf file = load_gguf(reader);
    read_all(file.arrays);
    for (const auto& [name, value] : file.metadata) read_value(value);
  });
}

}  // namespace

bool safetensors(std::string_view input) {
  return accepts(input, [](const Reader& reader) { read_all(load_safetensors(reader).arrays); });
}

bool npy(std::string_view input) {
  return accepts(input, [](const Reader& reader) { read_all({{"", load(reader)}}); });
}

bool zip(std::string_view input) {
  const bool has_members = accepts(input, [](const Reader& reader) {
    const ZipArchive archive(reader);
    for (const std::string& name : archive.names()) archive.text(name, 1 << 20);
  });
  return accepts(input, [](const Reader& reader) { read_all(load_npz(reader)); }) || has_members;
}

bool gguf(std::string_view input) {
  const std::size_t second = input.find("GGUF", 1);
  if (second == std::string_view::npos) return accepts_gguf(reader_of(input));
  const std::string paths[] = {scratch_path() + "-00001-of-00002.gguf",
                               scratch_path() + "-00002-of-00002.gguf"};
  std::ofstream(paths[0], std::ios::binary) << input.substr(0, second);
  std::ofstream(paths[1], std::ios::binary) << input.substr(second);
  const bool is_accepted = accepts_gguf(open_file(paths[0]));
  for (const std::string& path : paths) std::remove(path.c_str());
  return is_accepted;
}

}  // namespace treadle::fuzz
