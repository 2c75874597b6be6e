#pragma once

// What the writers of all formats share.

#include <functional>

#include "io/formats.h"

namespace treadle {

/// Bytes put together field by field.
class Record {
 public:
  /// Adds `value` as a little-endian `T`.
  template <class T>
  Record& number(auto value) {
    const auto stored = static_cast<T>(value);
    return text({reinterpret_cast<const char*>(&stored), sizeof stored});
  }
  Record& text(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }

  const std::string& bytes() const { return bytes_; }
  Index size() const { return std::ssize(bytes_); }
  void write_to(ByteWriter& writer) const {
    if (!bytes_.empty()) writer.write(bytes_.data(), bytes_.size());
  }

 private:
  std::string bytes_;
};

/// `array`, evaluated, and copied if it is not in row-major order.
Array in_row_major_order(const Array& array);
/// The memory of an array that is in row-major order.
std::string_view bytes_of(const Array& dense);
void write_elements(ByteWriter& writer, const Array& array);
void eval_values(const NamedArrays& arrays);

/// Puts what `write` gives at exactly `path`, or if it throws, changes nothing.
void write_file(const char* op, const std::string& path,
                const std::function<void(ByteWriter&)>& write);

}  // namespace treadle
