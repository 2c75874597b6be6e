#include "io/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"
#include "io/file_access.h"

namespace treadle {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

const std::string& checked_path(const char* op, const std::string& path) {
  require(path.find('\0') == std::string::npos, op, "a path must not hold a null character");
  return path;
}

// Saving through a symbolic link replaces the file that it leads to, and keeps the link.
std::string without_links(std::filesystem::path path) {
  std::error_code error;
  for (int hops = 0; hops < 40 && std::filesystem::is_symlink(path, error); ++hops) {
    path = path.parent_path() / std::filesystem::read_symlink(path, error);
  }
  return path;
}

std::string folder_of(std::filesystem::path path) { return path.replace_filename("."); }

// Some file systems cannot sync.
bool make_durable(int descriptor) { return fsync(descriptor) == 0 || errno == EINVAL; }

// The only path by which a file with no name can be given one.
std::string link_to(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

constexpr Index largest_small_file = 64 << 10;
std::atomic<rlim_t> kept_descriptors{0};

// Loaded files leave most descriptors to the rest of the program.
bool may_keep_descriptor() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && kept_descriptors < limit.rlim_cur / 4;
}

class Descriptor {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  Descriptor(const char* op, const std::string& path)
      : number_(open(checked_path(op, path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (number_ < 0) fail<FileError>(op, "cannot open '{}': {}", path, last_error());
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

std::chrono::nanoseconds duration_of(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// File times advance in ticks of a few milliseconds, so a write in the tick of the last one would
// not show.
void wait_for_next_tick(const timespec& modified) {
  constexpr std::chrono::milliseconds longest_tick{20};
  while (true) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    const std::chrono::nanoseconds ahead = duration_of(modified) - duration_of(now);
    if (ahead.count() < 0 || ahead > longest_tick) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

bool is_unchanged(int descriptor, const struct stat& then) {
  struct stat now{};
  return fstat(descriptor, &now) == 0 && now.st_dev == then.st_dev && now.st_ino == then.st_ino &&
         now.st_size == then.st_size && duration_of(now.st_mtim) == duration_of(then.st_mtim);
}

}  // namespace

InputFile::InputFile(const char* op, std::string path) : op_(op), path_(std::move(path)) {
  Descriptor descriptor(op, path_);
  if (fstat(descriptor.number(), &status_) != 0 || !S_ISREG(status_.st_mode)) {
    fail<FileError>(op, "'{}' is {}", path_,
                    S_ISDIR(status_.st_mode) ? "a directory" : "not a regular file");
  }
  size_ = status_.st_size;
  if (size_ <= largest_small_file) {
    contents_.resize(size_);
    read_from(descriptor.number(), contents_.data(), 0, size_);
    return;
  }
  wait_for_next_tick(status_.st_mtim);
  if (may_keep_descriptor()) {
    descriptor_ = descriptor.release();
    ++kept_descriptors;
  } else {
    absolute_path_ = std::filesystem::absolute(path_);
  }
}

InputFile::~InputFile() {
  if (descriptor_ < 0) return;
  close(descriptor_);
  --kept_descriptors;
}

void InputFile::read(void* out, Index offset, Index bytes) const {
  if (descriptor_ >= 0) return read_from(descriptor_, out, offset, bytes);
  if (!absolute_path_.empty())
    return read_from(Descriptor(op_, absolute_path_).number(), out, offset, bytes);
  require<FileError>(offset + bytes <= size_, op_, "'{}' is truncated: it ends before byte {}",
                     path_, offset + bytes);
  std::memcpy(out, contents_.data() + offset, bytes);
}

// A write sets the file's time before it changes a byte, so a check after reading is enough.
void InputFile::read_from(int descriptor, void* out, Index offset, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const ssize_t count =
        pread(descriptor, static_cast<char*>(out) + done, bytes - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail<FileError>(op_, "cannot read '{}': {}", path_, last_error());
    require<FileError>(count > 0, op_, "'{}' is truncated: it ends before byte {}", path_,
                       offset + bytes);
    done += count;
  }
  require<FileError>(is_unchanged(descriptor, status_), op_,
                     "'{}' has been rewritten since it was loaded; load it again", path_);
}

std::shared_ptr<const ByteReader> open_file(const std::string& path) {
  return std::make_shared<InputFile>("load", path);
}

OutputFile::OutputFile(const char* op, const std::string& path)
    : op_(op), path_(without_links(checked_path(op, path))) {
  struct stat old{};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  // Renaming would replace a write-protected file, or a link in a loop, where writing does not.
  check(replaces ? faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) == 0 : errno == ENOENT);
  require<FileError>(!replaces || S_ISREG(old.st_mode), op,
                     "cannot write '{}': it is not a regular file", path_);
  // Until it has the older file's access, nobody else may open the new one.
  const mode_t mode = replaces ? 0600 : 0666;
  open_unnamed(mode);
  if (descriptor_ < 0) {
    take_temporary_path([this, mode](const char* free_path) {
      descriptor_ = open(free_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      return descriptor_ >= 0;
    });
  }
  if (replaces) copy_access(path_, old, descriptor_);
}

void OutputFile::open_unnamed(mode_t mode) {
  descriptor_ = open(folder_of(path_).c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  if (descriptor_ >= 0 && access(link_to(descriptor_).c_str(), F_OK) != 0)
    close(std::exchange(descriptor_, -1));
}

void OutputFile::take_temporary_path(const std::function<bool(const char*)>& create) {
  const std::string prefix =
      std::filesystem::path(path_).replace_filename(".treadle-" + std::to_string(getpid()) + "-");
  for (int attempt = 0; temporary_path_.empty(); ++attempt) {
    std::string candidate = prefix + std::to_string(attempt) + ".tmp";
    if (create(candidate.c_str())) {
      temporary_path_ = std::move(candidate);
    } else {
      check(errno == EEXIST);
    }
  }
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void OutputFile::write(const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::write(descriptor_, static_cast<const char*>(data) + done, bytes - done);
    check(count >= 0 || errno == EINTR);
    done += std::max<ssize_t>(count, 0);
  }
}

void OutputFile::commit() {
  check(make_durable(descriptor_));
  if (temporary_path_.empty()) {  // A link cannot replace a file, as a rename does.
    const std::string unnamed = link_to(descriptor_);
    take_temporary_path([&](const char* free_path) {
      return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, free_path, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  check(close(std::exchange(descriptor_, -1)) == 0);
  check(rename(temporary_path_.c_str(), path_.c_str()) == 0);
  temporary_path_.clear();
  sync_folder();
}

// Without this, a crash of the machine could undo the rename.
void OutputFile::sync_folder() {
  descriptor_ = open(folder_of(path_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0 && errno == EACCES) return;  // It may be written to, but not read.
  if (descriptor_ < 0 || !make_durable(descriptor_))
    fail<FileError>(op_, "'{}' is written, but its folder cannot be synced: {}", path_,
                    last_error());
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded) fail<FileError>(op_, "cannot write '{}': {}", path_, last_error());
}

}  // namespace treadle
