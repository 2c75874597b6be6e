#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "families/factory.h"
#include "treadle/memory.h"

namespace treadle::torch {
namespace {

// A file of raw elements. As a storage's mirror, it is brought up to date after each write.
class RawFile final : public Storage::Mirror {
 public:
  RawFile(std::string path, bool is_written)
      : path_(std::move(path)),
        descriptor_(open(path_.c_str(),
                         (is_written ? O_RDWR | O_CREAT : O_RDONLY) | O_CLOEXEC | O_NONBLOCK,
                         S_IRUSR | S_IWUSR)) {
    check(descriptor_ >= 0);
  }
  ~RawFile() override { close(descriptor_); }
  RawFile(const RawFile&) = delete;
  RawFile& operator=(const RawFile&) = delete;

  Index length() const {
    struct stat status{};
    check(fstat(descriptor_, &status) == 0);
    require(S_ISREG(status.st_mode), "{} is not a regular file", path_);
    return status.st_size;
  }
  void extend(Index bytes) const { check(ftruncate(descriptor_, bytes) == 0); }

  Array read(Index count, Dtype dtype) const {
    std::vector<char> bytes(count * size_of(dtype));
    transfer(pread, bytes);
    return Array::copy_of(bytes.data(), {count}, dtype);
  }

  void update(const Array& elements) override {
    std::vector<char> bytes(elements.nbytes());
    elements.copy_to(bytes.data(), elements.dtype());
    transfer(pwrite, bytes);
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) fail("cannot use {}: {}", path_, std::strerror(errno));
  }

  void transfer(auto move, std::vector<char>& bytes) const {
    for (std::size_t done = 0; done < bytes.size();) {
      const ssize_t moved = move(descriptor_, &bytes[done], bytes.size() - done, done);
      check(moved >= 0);
      require(moved > 0, "{} ends early", path_);
      done += moved;
    }
  }

  std::string path_;
  int descriptor_;
};

}  // namespace

Tensor ops::from_file(const std::string& filename, std::optional<bool> shared,
                      std::optional<Index> size, const Options& options) {
  const Dtype dtype = options.dtype_or();
  const Index count = count_of({size.value_or(0)});
  const Index bytes = count * static_cast<Index>(size_of(dtype));
  require(bytes <= system_memory(), "{} elements do not fit in memory", count);
  const bool is_shared = shared.value_or(false);
  const auto file = std::make_shared<RawFile>(filename, is_shared);
  if (file->length() < bytes) {
    require(is_shared, "{} has {} bytes, but {} are needed", filename, file->length(), bytes);
    file->extend(bytes);
  }
  Tensor result(file->read(count, dtype));
  if (is_shared) result.storage().mirror = file;
  return result;
}

}  // namespace treadle::torch
