#pragma once

// Compiled kernels on disk. An entry appears whole or not at all, so processes need no lock.

#include <filesystem>
#include <string>

namespace treadle::jit {

/// 128 bits of FNV-1a, in hexadecimal.
std::string digest_of(std::string_view text);

/// Makes the folder if need be. Throws `FileError` unless it belongs to this user and nobody else
/// can write to it.
std::filesystem::path cache_folder(const char* op);

/// Empty if the file cannot be read.
std::string read_file(const std::filesystem::path& path);
void write_file(const char* op, const std::filesystem::path& path, std::string_view text);

/// Moves `built` to `entry`, with a digest of its contents at its end.
void store_entry(const char* op, const std::filesystem::path& built,
                 const std::filesystem::path& entry);
/// Empty for a missing or damaged entry, which a loader might crash on.
std::string read_entry(const std::filesystem::path& entry);

/// A new folder that is removed with this.
class WorkFolder {
 public:
  WorkFolder(const char* op, const std::filesystem::path& parent);
  ~WorkFolder();
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;

  std::filesystem::path operator/(const char* name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace treadle::jit
