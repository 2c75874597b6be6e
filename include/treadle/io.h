#pragma once

// Arrays as files. docs/files.md gives the formats and their limits.
//
// A file that is missing, unwritable, damaged or of another format throws `FileError`.
//
// Loading from a path keeps the file open while an array still needs it, so it may be replaced or
// removed meanwhile. Saving to a path adds the format's extension if it is missing. The file
// appears whole or not at all, and until then an older one stays as it was.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

using NamedArrays = std::map<std::string, Array>;
using Metadata = std::map<std::string, std::string>;

/// Bytes to load arrays from. What a method throws reaches whoever needed the bytes.
class ByteReader {
 public:
  virtual ~ByteReader() = default;

  /// What messages call it, such as its path.
  virtual std::string name() const = 0;
  virtual Index size() const = 0;
  /// Fills all of `out`, or throws. The range lies within `size()`.
  virtual void read(void* out, Index offset, Index bytes) const = 0;
  /// Whether it may be read after the load has returned, by several threads at once. If so, arrays
  /// are read when they are first needed, and `read` must not evaluate any. If not, the load reads
  /// everything on the calling thread.
  virtual bool is_lasting() const { return false; }
};

/// Where saved bytes go. It is written from start to end, on the calling thread.
class ByteWriter {
 public:
  virtual ~ByteWriter() = default;

  /// Takes all of `data`, or throws.
  virtual void write(const void* data, std::size_t bytes) = 0;
};

/// A lasting reader of a regular file.
std::shared_ptr<const ByteReader> open_file(const std::string& path);

enum class FileFormat : std::uint8_t { npy, npz, safetensors, gguf };

/// The format whose extension is `name`, without the dot and in any case.
std::optional<FileFormat> file_format_named(std::string_view name);
/// The format that the extension of the reader's name gives, or else its first bytes. Throws
/// std::invalid_argument if neither does.
FileFormat file_format_of(const ByteReader& reader);

/// The array of an .npy file. Data that is cut short throws when the array is read.
Array load(const std::string& path);
Array load(std::shared_ptr<const ByteReader> reader);
void save(const std::string& path, const Array& array);
void save(ByteWriter& writer, const Array& array);

/// The arrays of an .npz file, all read and checked now.
NamedArrays load_npz(const std::string& path);
NamedArrays load_npz(std::shared_ptr<const ByteReader> reader);
void savez(const std::string& path, const NamedArrays& arrays);
void savez(ByteWriter& writer, const NamedArrays& arrays);
void savez_compressed(const std::string& path, const NamedArrays& arrays);
void savez_compressed(ByteWriter& writer, const NamedArrays& arrays);

struct Safetensors {
  NamedArrays arrays;
  Metadata metadata;
};

Safetensors load_safetensors(const std::string& path);
Safetensors load_safetensors(std::shared_ptr<const ByteReader> reader);
void save_safetensors(const std::string& path, const NamedArrays& arrays,
                      const Metadata& metadata = {});
void save_safetensors(ByteWriter& writer, const NamedArrays& arrays, const Metadata& metadata = {});

struct GgufLists;
/// An array here has at most one axis, and is bool, integer, float32 or float64.
using GgufValue = std::variant<Array, std::string, std::vector<std::string>, GgufLists>;
/// A list of lists. It is read but never written, since ggml does not read it.
struct GgufLists {
  std::vector<GgufValue> items;
};
using GgufMetadata = std::map<std::string, GgufValue>;

struct Gguf {
  NamedArrays arrays;
  GgufMetadata metadata;
};

/// A Q4_0, Q4_1 or Q8_0 tensor "x.weight" comes as "x.weight", "x.scales" and "x.biases", affine in
/// groups of 32. Other quantized tensors come as float16. Any part of a split model gives all of
/// it, if that part is a path or comes from `open_file`.
Gguf load_gguf(const std::string& path);
Gguf load_gguf(std::shared_ptr<const ByteReader> reader);
/// The arrays must be of a floating or signed integer dtype, with at most 4 axes and names of at
/// most 63 bytes.
void save_gguf(const std::string& path, const NamedArrays& arrays,
               const GgufMetadata& metadata = {});
void save_gguf(ByteWriter& writer, const NamedArrays& arrays, const GgufMetadata& metadata = {});

}  // namespace treadle
TREADLE_PUBLIC_END
