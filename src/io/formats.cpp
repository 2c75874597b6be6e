#include "io/formats.h"

#include <algorithm>

#include "base/error.h"

namespace treadle {
namespace {

using namespace std::string_view_literals;

constexpr const char* extensions[] = {"npy", "npz", "safetensors", "gguf"};

struct Signature {
  std::string_view start;
  const char* description;
  std::optional<FileFormat> format = std::nullopt;
};

constexpr Signature signatures[] = {
    {"\x93NUMPY", "a NumPy .npy file", FileFormat::npy},
    {"PK\x03\x04", "a zip archive, such as an .npz file or a PyTorch checkpoint", FileFormat::npz},
    {"PK\x05\x06", "an empty zip archive", FileFormat::npz},
    {"GGUF", "a GGUF file", FileFormat::gguf},
    {"version https://git-lfs", "a Git LFS pointer; fetch the real file with 'git lfs pull'"},
    {"\x1f\x8b\x08", "compressed with gzip; unpack it first"},
    {"\x28\xb5\x2f\xfd", "compressed with Zstandard; unpack it first"},
    {"\x89HDF", "an HDF5 file"},
    {"\x80\x02", "a Python pickle, such as an old PyTorch checkpoint"},
    {"\x80\x04\x95", "a Python pickle"},
    {"\x80\x05\x95", "a Python pickle"},
    {"lmgg", "a GGML file, from before GGUF"},
    {"tjgg", "a GGML file, from before GGUF"},
};

Signature identify(const ByteReader& reader) {
  if (reader.size() == 0) return {"", "empty"};
  std::string start(std::min<Index>(reader.size(), 256), '\0');
  reader.read(start.data(), 0, std::ssize(start));
  // First, since a header's length may spell another format's signature.
  if (start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv)
    return {"", "a safetensors file", FileFormat::safetensors};
  for (const Signature& signature : signatures) {
    if (start.starts_with(signature.start)) return signature;
  }
  const std::size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  const bool is_text =
      start.size() > 8 && start.find('\0') == std::string::npos && first != std::string::npos;
  if (is_text && start[first] == '<')
    return {"", "an HTML or XML page, perhaps from a failed download"};
  if (is_text && start[first] == '{') return {"", "JSON text, perhaps from a failed download"};
  return {"", ""};
}

std::optional<FileFormat> format_of_path(std::string_view path) {
  const std::size_t dot = path.rfind('.');
  return dot == std::string_view::npos ? std::nullopt : file_format_named(path.substr(dot + 1));
}

}  // namespace

const char* extension_of(FileFormat format) { return extensions[static_cast<int>(format)]; }

std::string with_extension(const std::string& path, FileFormat format) {
  return format_of_path(path) == format ? path : path + "." + extension_of(format);
}

std::string describe_impostor(const ByteReader& reader, std::optional<FileFormat> expected) {
  const Signature found = identify(reader);
  return found.format && found.format == expected ? "" : found.description;
}

std::optional<FileFormat> file_format_named(std::string_view name) {
  std::string lower(name);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  const auto* found = std::ranges::find(extensions, lower);
  if (found == std::end(extensions)) return std::nullopt;
  return static_cast<FileFormat>(found - std::begin(extensions));
}

FileFormat file_format_of(const ByteReader& reader) {
  if (const std::optional<FileFormat> named = format_of_path(reader.name())) return *named;
  const Signature found = identify(reader);
  if (found.format) return *found.format;
  fail("load", "'{}' is no npy, npz, safetensors or gguf file{}{}", reader.name(),
       *found.description != '\0' ? ": it is " : "", found.description);
}

}  // namespace treadle
