#include "file_objects.h"

#include <algorithm>
#include <cstring>

#include "treadle/error.h"

namespace treadle::python {
namespace {

// Bytes pass through Python in copies of this size, since a file object may keep what it is given.
constexpr Index piece_bytes = 1 << 20;

bool is_path(nb::handle object) {
  return PyUnicode_Check(object.ptr()) || PyBytes_Check(object.ptr()) ||
         nb::hasattr(object.type(), "__fspath__");
}

std::string encoded_path(nb::handle path) {
  const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(path));
  return {bytes.c_str(), bytes.size()};
}

nb::object io_class(const char* name) { return nb::module_::import_("io").attr(name); }

class FileObjectReader final : public ByteReader {
 public:
  explicit FileObjectReader(nb::handle file) : file_(nb::borrow(file)) {
    const nb::object name = nb::getattr(file, "name", nb::none());
    name_ =
        is_path(name) ? encoded_path(name) : std::string("<") + nb::inst_name(file).c_str() + ">";
    const bool seeks = nb::hasattr(file, "seekable")
                           ? nb::bool_(file.attr("seekable")()).is(Py_True)
                           : nb::hasattr(file, "seek");
    if (!seeks) file_ = io_class("BytesIO")(file.attr("read")());
    start_ = nb::cast<Index>(file_.attr("tell")());
    file_.attr("seek")(0, SEEK_END);
    size_ = std::max<Index>(nb::cast<Index>(file_.attr("tell")()) - start_, 0);
  }

  std::string name() const override { return name_; }
  Index size() const override { return size_; }

  void read(void* out, Index offset, Index bytes) const override {
    file_.attr("seek")(start_ + offset);
    for (Index done = 0; done < bytes;) {
      const Index wanted = std::min(piece_bytes, bytes - done);
      const nb::bytes piece(file_.attr("read")(wanted));
      const auto length = static_cast<Index>(piece.size());
      if (length == 0 || length > wanted) {
        throw FileError("[load] '" + name_ + "' gave " + std::to_string(length) +
                        " bytes when asked for " + std::to_string(wanted));
      }
      std::memcpy(static_cast<char*>(out) + done, piece.data(), length);
      done += length;
    }
  }

 private:
  nb::object file_;
  std::string name_;
  Index start_ = 0;
  Index size_ = 0;
};

}  // namespace

std::optional<std::string> as_path(const char* op, nb::handle file, const char* method) {
  if (is_path(file)) return encoded_path(file);
  if (!nb::hasattr(file, method) || nb::isinstance(file, io_class("TextIOBase"))) {
    throw std::invalid_argument(std::string("[") + op +
                                "] the file must be a path or be open in binary mode, got " +
                                nb::inst_name(file).c_str());
  }
  return std::nullopt;
}

std::shared_ptr<const ByteReader> reader_of(nb::handle file) {
  return std::make_shared<FileObjectReader>(file);
}

void FileObjectWriter::write(const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t offered = std::min<std::size_t>(piece_bytes, bytes - done);
    const nb::object count =
        file_.attr("write")(nb::bytes(static_cast<const char*>(data) + done, offered));
    // A raw file may take a part, or say None if it would block. Others need not count at all.
    const std::size_t taken = !count.is_none() ? nb::cast<std::size_t>(count)
                              : nb::isinstance(file_, io_class("RawIOBase")) ? 0
                                                                             : offered;
    if (taken == 0) throw FileError(std::string("[") + op_ + "] the file takes no more bytes");
    done += std::min(taken, offered);
  }
}

void FileObjectWriter::flush() {
  if (nb::hasattr(file_, "flush")) file_.attr("flush")();
}

}  // namespace treadle::python
