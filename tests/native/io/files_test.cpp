#include <cstring>

#include "support.h"
#include "treadle/error.h"
#include "treadle/exporting.h"
#include "treadle/io.h"

namespace treadle {
namespace {

struct MemoryFile final : ByteReader, ByteWriter {
  std::string name() const override { return "memory"; }
  Index size() const override { return std::ssize(bytes); }
  bool is_lasting() const override { return lasts; }
  void read(void* out, Index offset, Index count) const override {
    if (is_broken) throw std::domain_error("broken");
    ASSERT_TRUE(offset >= 0 && count > 0 && offset + count <= size());
    std::memcpy(out, bytes.data() + offset, count);
  }
  void write(const void* data, std::size_t count) override {
    bytes.append(static_cast<const char*>(data), count);
  }

  std::string bytes;
  bool lasts = false;
  bool is_broken = false;
};

constexpr FileFormat formats[] = {FileFormat::npy, FileFormat::npz, FileFormat::safetensors,
                                  FileFormat::gguf};

std::vector<int> saved_values() { return {1, -2, 3, -4, 5, -6}; }

std::shared_ptr<MemoryFile> saved_as(FileFormat format) {
  auto file = std::make_shared<MemoryFile>();
  const Array x = Array::from(saved_values(), Shape{2, 3});
  switch (format) {
    case FileFormat::npy: save(*file, x); break;
    case FileFormat::npz: savez_compressed(*file, {{"x", x}}); break;
    case FileFormat::safetensors: save_safetensors(*file, {{"x", x}}, {{"key", "value"}}); break;
    case FileFormat::gguf:
      save_gguf(*file, {{"x", x}}, {{"key", "value"}, {"count", Array(7)}});
      break;
  }
  return file;
}

NamedArrays loaded_as(FileFormat format, const std::shared_ptr<MemoryFile>& file) {
  switch (format) {
    case FileFormat::npy: return {{"x", load(file)}};
    case FileFormat::npz: return load_npz(file);
    case FileFormat::safetensors: return load_safetensors(file).arrays;
    default: return load_gguf(file).arrays;
  }
}

TEST(Files, AReaderThatDoesNotLastIsReadAtOnce) {
  for (const FileFormat format : formats) {
    const auto file = saved_as(format);
    EXPECT_EQ(file_format_of(*file), format);
    const Array x = loaded_as(format, file).at("x");
    EXPECT_EQ(file.use_count(), 1);
    file->is_broken = true;
    EXPECT_EQ(x.to_vector<int>(), saved_values());
  }
}

TEST(Files, ALastingReaderIsReadOnDemandAndItsErrorReachesTheCaller) {
  for (const FileFormat format : {FileFormat::npy, FileFormat::safetensors, FileFormat::gguf}) {
    const auto file = saved_as(format);
    file->lasts = true;
    const Array early = loaded_as(format, file).at("x");
    const Array late = loaded_as(format, file).at("x");
    EXPECT_EQ(early.to_vector<int>(), saved_values());
    file->is_broken = true;
    EXPECT_THROW(eval({late}), std::domain_error);
  }
}

TEST(Files, NoChangedByteLeadsOutsideTheFileOrToAnotherError) {
  for (const FileFormat format : formats) {
    const auto file = saved_as(format);
    int refusals = 0;
    for (char& byte : file->bytes) {
      for (const int mask : {0x01, 0x08, 0x80, 0xff}) {
        byte = static_cast<char>(byte ^ mask);
        try {
          loaded_as(format, file);
        } catch (const FileError&) {
          ++refusals;
        }
        byte = static_cast<char>(byte ^ mask);
      }
    }
    EXPECT_GT(refusals, 0);
  }
}

TEST(Files, AnExportedSliceOfOneRowMayHaveAnyStep) {
  const std::string path = testing::TempDir() + "one_row.safetensors";
  const char* traces =
      "1 0 0 1 7 float32 2 3 4 0 1 5 slice 1 0 3 2 2 1 0 2 2 4611686018427387904 1 2 2 1 4 1 1 ";
  save_safetensors(path, {},
                   {{"treadle.function.version", "1"}, {"treadle.function.traces", traces}});
  const Array row = import_function(path).function({reshape(arange(12.0), {3, 4})}, {})[0];
  EXPECT_EQ(row.to_vector<float>(), (std::vector<float>{4, 5, 6, 7}));
  EXPECT_EQ(row.strides(), (Strides{4, 1}));
}

}  // namespace
}  // namespace treadle
