#pragma once

// What the readers of all formats share: extents that are checked, messages, and lazy arrays.

#include <cstring>
#include <functional>

#include "base/error.h"
#include "graph/node.h"
#include "io/formats.h"

namespace treadle {

/// The little-endian number at `bytes`, which need not be aligned.
template <class T>
T number_at(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Reverses the bytes of each number among `bytes`; a complex element is two numbers.
void swap_byte_order(char* data, Index bytes, Dtype dtype);

/// Bytes that should be of one format. Copies share the reader.
class Input {
 public:
  /// Messages call the format `label`, or else by its extension.
  Input(std::shared_ptr<const ByteReader> reader, FileFormat format, const char* label = nullptr);

  Index size() const { return size_; }

  /// Throws a `FileError` that gives the fault, or what the file is if it is something else.
  template <class... Values>
  [[noreturn]] void refuse(const char* pattern, const Values&... values) const {
    refuse_with(pattern, {values...});
  }
  template <class... Values>
  void check(bool condition, const char* pattern, const Values&... values) const {
    if (!condition) refuse(pattern, values...);
  }
  void check_present(std::uint64_t offset, std::uint64_t bytes, std::string_view what) const;
  void check_limit(std::uint64_t bytes, Index most, std::string_view what) const;
  /// Refuses a shape that no array can have.
  Index element_count(const Shape& shape, std::string_view what) const;

  /// The range must have been checked.
  void read(void* out, Index offset, Index bytes) const;
  std::string bytes(std::uint64_t offset, std::uint64_t count, std::string_view what) const;
  /// Calls `task(i)` for each `i` below `count`, on several threads if the reader allows that.
  void for_each(Index count, const std::function<void(Index)>& task) const;

  /// Writes the elements of row-major arrays.
  using Fill = std::function<void(const Input& input, std::span<char* const> out)>;
  /// Arrays that `fill` makes from a range of the bytes: when they are first needed if the reader
  /// lasts, and otherwise now. The range is checked then, before any memory is taken.
  Arrays arrays(Index offset, Index bytes, std::span<const Spec> specs, Fill fill) const;
  /// The same for one array that is stored as its elements.
  Array array(Index offset, const Spec& spec, bool is_big_endian = false) const;

 private:
  [[noreturn]] void refuse_with(const char* pattern, std::initializer_list<Shown> values) const;

  std::shared_ptr<const ByteReader> reader_;
  FileFormat format_;
  const char* label_;
  Index size_ = 0;
};

}  // namespace treadle
