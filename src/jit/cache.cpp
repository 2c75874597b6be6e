#include "jit/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "runtime/system.h"

namespace treadle::jit {
namespace {

namespace fs = std::filesystem;
constexpr std::size_t digest_length = 32;

// Why `folder` cannot hold code that this process will run, or nothing.
std::string fault_of(const fs::path& folder, bool may_be_link) {
  fs::path made;
  for (const fs::path& part : folder) {
    made /= part;
    mkdir(made.c_str(), 0700);
  }
  struct stat status{};
  if ((may_be_link ? stat : lstat)(folder.c_str(), &status) != 0) return "cannot be made";
  if (!S_ISDIR(status.st_mode)) return "is not a folder";
  if (status.st_uid != geteuid()) return "belongs to another user";
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return "is not private: others can write to it";
  return access(folder.c_str(), W_OK | X_OK) == 0 ? "" : "is not writable";
}

}  // namespace

std::string digest_of(std::string_view text) {
  __extension__ using Wide = unsigned __int128;
  Wide hash = Wide{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
  for (const unsigned char byte : text) hash = (hash ^ byte) * (Wide{1} << 88 | 0x13b);
  std::string digest(digest_length, '0');
  for (char& digit : digest) {
    digit = "0123456789abcdef"[static_cast<int>(hash & 15)];
    hash >>= 4;
  }
  return digest;
}

fs::path cache_folder(const char* op) {
  fs::path folder = environment("TREADLE_KERNEL_CACHE");
  const bool is_chosen = !folder.empty();
  if (!is_chosen) {
    fs::path base = environment("XDG_CACHE_HOME");
    if (!base.is_absolute()) base = fs::path(environment("HOME")) / ".cache";
    if (base.is_absolute() && fault_of(base / "treadle/kernels", true).empty())
      return base / "treadle/kernels";
    base = environment("TMPDIR");
    folder =
        (base.is_absolute() ? base : "/tmp") / ("treadle-kernels-" + std::to_string(geteuid()));
  }
  const std::string fault = fault_of(folder, is_chosen);
  require<FileError>(fault.empty(), op,
                     "the kernel cache '{}' {}; name another folder in TREADLE_KERNEL_CACHE",
                     folder.native(), fault);
  return fs::absolute(folder);
}

std::string read_file(const fs::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::string text;
  char block[16384];
  for (ssize_t count = 0; (count = read(file, block, sizeof block)) > 0;) text.append(block, count);
  close(file);
  return text;
}

void write_file(const char* op, const fs::path& path, std::string_view text) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  for (ssize_t count = 0; file >= 0 && !text.empty(); text.remove_prefix(count)) {
    count = write(file, text.data(), text.size());
    if (count <= 0) break;
  }
  const int error = errno;
  if (file >= 0) close(file);
  require<FileError>(file >= 0 && text.empty(), op, "cannot write '{}': {}", path.native(),
                     std::strerror(error));
}

void store_entry(const char* op, const fs::path& built, const fs::path& entry) {
  write_file(op, built, digest_of(read_file(built)));
  if (chmod(built.c_str(), 0700) != 0 || rename(built.c_str(), entry.c_str()) != 0)
    fail<FileError>(op, "cannot write '{}': {}", entry.native(), std::strerror(errno));
}

std::string read_entry(const fs::path& entry) {
  const std::string stored = read_file(entry);
  const std::string contents = stored.substr(0, stored.size() - digest_length);
  return stored.ends_with(digest_of(contents)) ? contents : "";
}

WorkFolder::WorkFolder(const char* op, const fs::path& parent) {
  std::string name = parent / "build-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    fail<FileError>(op, "cannot write in '{}': {}", parent.native(), std::strerror(errno));
  path_ = name;
}

WorkFolder::~WorkFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace treadle::jit
